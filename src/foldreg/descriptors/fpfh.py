"""Fast point feature histograms (Rusu, Blodow and Beetz 2009), weighted and laid out as in Open3D."""

import math

import numpy as np

from foldreg.descriptors.histograms import SAME_PLACE, fill_by_patch, scaled_to_one
from foldreg.descriptors.protocol import PatchCloud
from foldreg.executors.threads import Mapper
from foldreg.geometry.compiled import inlined, kernel
from foldreg.geometry.neighbours import build_tree, nearest

_BINS = 11
_WIDTH = 3 * _BINS
_TURN_EDGES = tuple(np.float32(math.cos(odd * math.pi / _BINS)) for odd in range(1, _BINS, 2))


def fpfh(cloud: PatchCloud, mapper: Mapper = map) -> np.ndarray:
    """Three histograms of 11 bins (K, 33): the keypoint's own, plus a weighted mean of its neighbours'.

    Each sums to 200, or to 0 where a patch is empty. The neighbours have patches too, so it sees two radii far.
    """
    if len(cloud.keypoints) == 0:
        return np.zeros((0, _WIDTH), np.float32)
    tree = build_tree(cloud.points)
    gaps = cloud.points - cloud.keypoints[nearest(build_tree(cloud.keypoints), cloud.points, 1)[:, 0]]
    needed = tree.order[(np.einsum("ni,ni->n", gaps, gaps) < 1.01)[tree.order]]
    neighbours = cloud._replace(keypoints=cloud.points[needed], keypoint_normals=cloud.normals[needed])
    simple = np.zeros((len(cloud.points), _WIDTH), np.float32)
    simple[needed] = _in_percent(fill_by_patch(neighbours, tree, _WIDTH, _fill_simple, mapper))

    def fill(block: PatchCloud, starts: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
        around = np.zeros_like(rows)
        _fill_simple(block, starts, members, rows)
        _sum_by_nearness(block.points, block.keypoints, starts, members, simple, around)
        rows[:] = _in_percent(rows) + _in_percent(around)

    return fill_by_patch(cloud, tree, _WIDTH, fill, mapper)


def _in_percent(rows: np.ndarray) -> np.ndarray:
    return 100 * scaled_to_one(rows.reshape(-1, _BINS), 1).reshape(rows.shape)


def _fill_simple(block: PatchCloud, starts: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
    most = np.diff(starts).max()
    _count_angles(*block, starts, members, np.empty((6, most), np.float32), np.empty((3, most), np.int32), rows)


@inlined
def _bin_of(cosine: np.float32) -> np.int32:
    place = np.int32((cosine + np.float32(1)) * np.float32(_BINS / 2))
    return np.int32(0 if place < 0 else _BINS - 1 if place >= _BINS else place)


@kernel
def _count_angles(
    points: np.ndarray,
    normals: np.ndarray,
    keypoints: np.ndarray,
    keypoint_normals: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    patch: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Gathering, binning and counting are separate loops, so that the middle one runs on vector instructions."""
    one, tiny = np.float32(1), np.float32(1e-12)
    for k in range(len(keypoints)):
        size = 0
        for member in range(starts[k], starts[k + 1]):
            j = np.uint32(members[member])
            x, y, z = points[j, 0] - keypoints[k, 0], points[j, 1] - keypoints[k, 1], points[j, 2] - keypoints[k, 2]
            at = np.uint32(size)
            patch[0, at], patch[1, at], patch[2, at] = x, y, z
            patch[3, at], patch[4, at], patch[5, at] = normals[j, 0], normals[j, 1], normals[j, 2]
            size += x * x + y * y + z * z > SAME_PLACE
        nx, ny, nz = keypoint_normals[k, 0], keypoint_normals[k, 1], keypoint_normals[k, 2]
        for i in range(size):
            x, y, z, mx, my, mz = patch[0, i], patch[1, i], patch[2, i], patch[3, i], patch[4, i], patch[5, i]
            per_length = one / np.sqrt(x * x + y * y + z * z)
            own, other = (nx * x + ny * y + nz * z) * per_length, (mx * x + my * y + mz * z) * per_length
            twist = ((ny * mz - nz * my) * x + (nz * mx - nx * mz) * y + (nx * my - ny * mx) * z) * per_length
            # The Darboux frame stands on the normal that lies nearer to the line between the two points.
            swap = abs(own) < abs(other)
            first, second = (-other if swap else own), (-own if swap else other)
            per_sine = one / np.sqrt(abs(one - first * first) + tiny)
            cosine = nx * mx + ny * my + nz * mz
            across = (second - first * cosine) * per_sine
            turn_cosine = cosine / np.sqrt(across * across + cosine * cosine + tiny)
            steps = np.int32(0)
            for edge in _TURN_EDGES:
                steps = np.int32(steps + (turn_cosine < edge))
            bins[0, i] = _BINS // 2 + (steps if across > 0 else -steps)
            bins[1, i] = _BINS + _bin_of(twist * per_sine)
            bins[2, i] = 2 * _BINS + _bin_of(first)
        for i in range(size):
            for angle in range(3):
                counts[k, np.uint32(bins[angle, i])] += one


@kernel
def _sum_by_nearness(
    points: np.ndarray,
    keypoints: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
) -> None:
    for k in range(len(keypoints)):
        for j in members[starts[k] : starts[k + 1]]:
            x, y, z = points[j, 0] - keypoints[k, 0], points[j, 1] - keypoints[k, 1], points[j, 2] - keypoints[k, 2]
            squared = x * x + y * y + z * z
            if squared > SAME_PLACE:
                for column in range(sums.shape[1]):
                    sums[k, column] += histograms[j, column] / squared
