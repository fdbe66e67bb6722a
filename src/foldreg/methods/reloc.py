"""ReLOC (Petrelli and Di Stefano 2015): local frames at flat places vote for where the source's centroid goes."""

import math
from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.io.meshes import runs
from foldreg.methods.flare import flare_frames
from foldreg.methods.flat_points import flat_points
from foldreg.methods.view import View
from foldreg.pose.hypotheses import fit_poses

_MATCH_TOLERANCE = 0.01  # of the widest difference in height
_BIN = 2.0
_GRID_REACH = 5.6  # standard deviations of the target
_MOST_BINS = 2**24
_MOST_MATCHES = 3_000_000
_INLIER_DISTANCE = 8.0
_MOST_DRAWS = 1000
_DRAWS_AT_ONCE = 25
_CONFIDENCE = 0.99


class Frames(NamedTuple):
    """Keypoints in order of height, and the view's first two moments."""

    points: np.ndarray  # (K, 3)
    axes: np.ndarray  # (K, 3, 3), an axis to a row
    heights: np.ndarray  # (K,)
    centroid: np.ndarray
    deviations: np.ndarray


def describe(view: View) -> Frames:
    points, axes, heights = flare_frames(view, flat_points(view))
    order = np.argsort(heights, kind="stable")
    everything = view.points.astype(np.float64)
    return Frames(points[order], axes[order], heights[order], everything.mean(axis=0), everything.std(axis=0))


def find_pose(source: Frames, target: Frames, rng: np.random.Generator) -> np.ndarray | None:
    if not len(source.points) or not len(target.points):
        return None
    rows, columns = hough_vote(source, target, *match_heights(source.heights, target.heights))
    return ransac(source.points[rows], target.points[columns], rng)


def match_heights(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of every pair of like heights, from two sorted arrays."""
    tolerance = _MATCH_TOLERANCE * max(abs(target[-1] - source[0]), abs(source[-1] - target[0]))
    first = np.searchsorted(target, source - tolerance)
    counts = np.searchsorted(target, source + tolerance, side="right") - first
    # Where planes make nearly all heights alike, only some source keypoints vote.
    counts[np.arange(len(counts)) % (1 + counts.sum() // _MOST_MATCHES) > 0] = 0
    return np.repeat(np.arange(len(source)), counts), runs(first, counts)


def hough_vote(source: Frames, target: Frames, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matches whose votes fall in the fullest block of 3 x 3 x 3 bins."""
    reach = _GRID_REACH * np.maximum(target.deviations, _BIN)
    side = max(_BIN, float(np.cbrt(np.prod(2 * reach) / _MOST_BINS)))
    shape = np.ceil(2 * reach / side).astype(np.int64) + 2  # an empty rim, so that every block is whole
    to_centroid = np.einsum("kij,kj->ki", source.axes, source.centroid - source.points) / side
    in_grid = (target.points - (target.centroid - reach)) / side + 1
    bins, counts = np.empty(len(rows), np.int64), np.zeros(shape.prod(), np.int32)
    _cast_votes(to_centroid, in_grid, target.axes, rows, columns, shape, bins, counts)
    block = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [shape[1] * shape[2], shape[2], 1]
    best = _fullest_block(counts, block)
    counts[best + block] = -1
    kept = (bins > 0) & (counts[bins] < 0)
    return rows[kept], columns[kept]


def ransac(source: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The motion that the most of the (K, 3) matched points agree on."""
    if len(source) < 3:
        return None
    best, drawn, needed = np.zeros(len(source), np.bool_), 0, float(_MOST_DRAWS)
    while drawn < min(needed, _MOST_DRAWS):
        triples = np.array([rng.choice(len(source), 3, replace=False) for _ in range(_DRAWS_AT_ONCE)])
        poses = fit_poses(source[triples], target[triples])
        gaps = poses[:, :3, :3] @ source.T + poses[:, :3, 3:] - target.T
        inliers = np.einsum("hik,hik->hk", gaps, gaps) < _INLIER_DISTANCE**2
        best = max(best, *inliers, key=np.count_nonzero)
        drawn += _DRAWS_AT_ONCE
        needed = math.log(1 - _CONFIDENCE) / math.log1p(-np.clip(best.mean() ** 3, 1e-9, 1 - 1e-9))
    return fit_poses(source[None, best], target[None, best])[0] if best.sum() >= 3 else None


@kernel
def _cast_votes(
    to_centroid: np.ndarray,
    points: np.ndarray,
    axes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    shape: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A vote that falls outside the grid gets bin 0, which is on the rim."""
    for match in range(len(rows)):
        own, other = rows[match], columns[match]
        flat, inside = 0, True
        for axis in range(3):
            place = points[other, axis]
            for along in range(3):
                place += to_centroid[own, along] * axes[other, along, axis]
            inside &= 1 <= place < shape[axis] - 1
            flat = flat * shape[axis] + int(place)
        bins[match] = flat if inside else 0
        counts[bins[match]] += inside


@kernel
def _fullest_block(counts: np.ndarray, block: np.ndarray) -> int:
    best, most = block[-1], 0
    for middle in range(len(counts)):
        if counts[middle]:
            total = 0
            for step in range(27):
                total += counts[np.uint64(middle + block[step])]
            if total > most:
                best, most = middle, total
    return best
