"""From points as a file holds them to points that are fit to register."""

from collections.abc import Iterable

import numpy as np

from foldreg.errors import InputError
from foldreg.geometry.compiled import kernel
from foldreg.geometry.downsampling import distinct
from foldreg.geometry.neighbours import Tree, nearest
from foldreg.geometry.normals import fit_normals

FEWEST_POINTS = 30
MOST_SAMPLED = 500_000  # more would fill no further voxels
_STRAY_DISTANCE = 3.0  # times the radius that holds the bulk of the cloud
_BULK = 0.95
_LINE_WIDTH = 1e-4  # of its length
_LARGEST_COORDINATE = 1e100  # its square still fits a float64
_NEIGHBOURS = 12
_SPARSE = 1.7  # times the usual distance to the last of the neighbours
_SCATTERED = 0.25  # their thickness over their length


def clean(chunks: Iterable[np.ndarray], count: int, name: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Of `count` float64 points in chunks: the usable ones less their centre, that centre, and the invalid count.

    Where the chunks end makes no difference. Raises InputError where what is left cannot fix a pose.
    """
    points, invalid = _valid_sample(chunks, count)
    points = distinct(np.require(points, requirements=("C", "W")))
    if len(points) >= FEWEST_POINTS:
        points = _without_strays(points)
    if len(points) < FEWEST_POINTS:
        raise InputError(f"{name}: too few points: {len(points)} are valid and distinct, of {FEWEST_POINTS} needed")
    # The middle of the bounds, unlike the mean, does not depend on the order of the points.
    centre = np.array([(column.min() + column.max()) / 2 for column in points.T])
    points = points - centre
    spreads = np.linalg.eigvalsh(np.cov(_spread_sample(points).T))
    if spreads[1] <= _LINE_WIDTH**2 * spreads[2]:
        raise InputError(f"{name}: the points are collinear, which leaves the pose undetermined")
    return points, centre, invalid


def are_outliers(tree: Tree, rows: np.ndarray) -> np.ndarray:
    """Whether each of some `rows` of a renumbered tree floats apart: its neighbours are far and form no surface.

    The far part of a tripod's scan is sparse too, but flat.
    """

    def around(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        neighbours = nearest(tree, queries, _NEIGHBOURS)
        shapes = fit_normals(np.ascontiguousarray(queries), tree.points, neighbours)[1]
        return np.linalg.norm(tree.points[neighbours[:, -1]] - queries, axis=1), shapes[:, 0]

    distances, thickness = around(tree.points[rows])
    return (distances > _SPARSE * np.median(around(_spread_sample(tree.points)[::4])[0])) & (thickness > _SCATTERED)


def _valid_sample(chunks: Iterable[np.ndarray], count: int) -> tuple[np.ndarray, int]:
    """About MOST_SAMPLED of the valid points at the most, in their order, and the number of invalid ones.

    Each row draws a lot, since a fixed stride could skip whole beams of a LiDAR. It stays while its lot is under a
    share that falls as more valid rows are seen, so one pass is enough.
    """
    rng = np.random.default_rng(0)
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    measured, at_origin, alone_at_origin = 0, 0, False
    for chunk in chunks:
        valid = np.empty(len(chunk), np.bool_)
        zeros = _mark_valid(chunk, valid)
        found = int(np.count_nonzero(valid))
        if len(chunk) == count <= MOST_SAMPLED:
            return chunk if found == count else chunk.compress(valid, axis=0), count - found
        measured += found - (zeros == 1)
        at_origin += zeros
        alone_at_origin |= zeros == 1
        share = MOST_SAMPLED / max(measured, 1)
        lots = rng.random(len(chunk), np.float32)
        parts.append(_kept(chunk, lots, valid & (lots < share)))
        if sum(len(lots) for _, lots in parts) > 2 * MOST_SAMPLED:
            for index, (points, lots) in enumerate(parts):
                parts[index] = _kept(points, lots, lots < share)
    points = np.concatenate([points.compress(lots < share, axis=0) for points, lots in parts])
    if at_origin > 1 and alone_at_origin:  # a pile after all, spread over several chunks
        points = points.compress(points.any(axis=1), axis=0)
    return points, count - measured - (at_origin == 1)


def _kept(points: np.ndarray, lots: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(chosen)
    return points.take(rows, axis=0), lots.take(rows)


def _spread_sample(points: np.ndarray) -> np.ndarray:
    return points[:: (len(points) // 2000) | 1]


def _without_strays(points: np.ndarray) -> np.ndarray:
    offsets = points - np.median(_spread_sample(points), axis=0)
    squared = np.einsum("ni,ni->n", offsets, offsets)
    close = squared <= _STRAY_DISTANCE**2 * np.quantile(_spread_sample(squared), _BULK, method="lower")
    return points if close.all() else points.compress(close, axis=0)


@kernel
def _mark_valid(points: np.ndarray, valid: np.ndarray) -> int:
    """Returns the number of rows at the origin."""
    at_origin, last_at_origin = 0, 0
    for i in range(len(points)):
        size = abs(points[i, 0]) + abs(points[i, 1]) + abs(points[i, 2])
        valid[i] = 0 < size < _LARGEST_COORDINATE
        if size == 0:
            at_origin, last_at_origin = at_origin + 1, i
    if at_origin == 1:  # one point there is a point; several are a scanner's way to say "no return"
        valid[last_at_origin] = True
    return at_origin
