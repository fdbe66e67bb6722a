"""ReLOC's keypoints: the flattest points around seeds drawn all over a view."""

import numpy as np

from foldreg.geometry.compiled import kernel, subroutine
from foldreg.geometry.neighbours import build_tree, within
from foldreg.methods.view import View

_FLATNESS_RADIUS = 3.0
_DISCARD_RADIUS = 2.0
_SEARCH_RADII = (2.0, 20.0)  # of the two passes
_COVERAGE = 0.9
_FEWEST_NEIGHBOURS = 5


def flat_points(view: View) -> np.ndarray:
    """Indices of the keypoints among the view's points."""
    starts, members = within(view.tree, view.points, _FLATNESS_RADIUS)
    counts = np.diff(starts)
    sums = np.add.reduceat(view.normals.take(members, axis=0), starts[:-1])
    flatness = np.where(counts >= _FEWEST_NEIGHBOURS, np.einsum("ni,ni->n", sums, view.normals) / counts, -np.inf)
    rng, rows = np.random.default_rng(0), np.arange(len(view.points))
    for radius in _SEARCH_RADII:
        if not len(rows):
            break
        points = view.points[rows]
        tree = build_tree(points)
        close = within(tree, points, _DISCARD_RADIUS)
        searched = close if radius == _DISCARD_RADIUS else within(tree, points, radius)
        kept, flags = np.zeros(len(rows), np.bool_), np.ones((2, len(rows)), np.bool_)
        _choose(flatness[rows], rng.permutation(len(rows)), *close, *searched, flags[0], flags[1], kept)
        rows = rows[kept]
    return rows


@subroutine
def _clear(flags: np.ndarray, starts: np.ndarray, members: np.ndarray, centre: int) -> int:
    cleared = 0
    for member in range(starts[centre], starts[centre + 1]):
        cleared += flags[members[member]]
        flags[members[member]] = False
    return cleared


@kernel
def _choose(
    flatness: np.ndarray,
    seeds: np.ndarray,
    close_starts: np.ndarray,
    close: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    may_seed: np.ndarray,
    may_be_chosen: np.ndarray,
    kept: np.ndarray,
) -> None:
    used_seeds = used_choices = 0
    for seed in seeds:
        if not may_seed[seed]:
            continue
        used_seeds += _clear(may_seed, close_starts, close, seed)
        best, flattest = -1, -2.0
        for member in range(starts[seed], starts[seed + 1]):
            point = members[member]
            if may_be_chosen[point] and flatness[point] > flattest:
                best, flattest = point, flatness[point]
        if best >= 0 and starts[seed + 1] - starts[seed] >= _FEWEST_NEIGHBOURS:
            kept[best] = True
            used_choices += _clear(may_be_chosen, close_starts, close, best)
            if used_seeds > _COVERAGE * len(seeds) or used_choices > _COVERAGE * len(seeds):
                return
