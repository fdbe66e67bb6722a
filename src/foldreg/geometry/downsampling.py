"""Downsampling on a voxel grid, in time linear in the number of points."""

import numpy as np

from foldreg.geometry.compiled import kernel


@kernel
def label_voxels(points: np.ndarray, voxel_size: float) -> tuple[np.ndarray, int]:
    """Number the occupied voxels in order of first appearance: each point's voxel (N,), and how many there are."""
    bits = 4
    while (1 << bits) < 2 * len(points):
        bits += 1
    slots = np.zeros(1 << bits, np.int32)  # a voxel's number plus one, so that zero is a free slot
    keys = np.empty(len(points), np.uint64)
    labels = np.empty(len(points), np.int32)
    per_length = 1.0 / voxel_size
    count = 0
    for i in range(len(points)):
        # A 64-bit hash stands in for the three indices, so the grid has no edge to fall off.
        key = np.uint64(0)
        for axis in range(3):
            middle = np.float64(np.floor(points[i, axis] * per_length) + 0.5)
            key = (key + middle.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
        slot = np.int64(key >> np.uint64(64 - bits))
        while slots[slot] != 0 and keys[slots[slot] - 1] != key:
            slot = (slot + 1) & ((1 << bits) - 1)
        if slots[slot] == 0:
            keys[count] = key
            count += 1
            slots[slot] = count
        labels[i] = slots[slot] - 1
    return labels, count


@kernel
def mean_by_label(values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The mean of the (N, 3) `values` that share each of `count` labels."""
    means = np.zeros((count, 3))
    members = np.zeros(count)
    for i in range(len(values)):
        members[labels[i]] += 1.0
        for axis in range(3):
            means[labels[i], axis] += values[i, axis]
    for label in range(count):
        for axis in range(3):
            means[label, axis] /= members[label]
    return means


def downsample(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """The centroid of each occupied voxel, from finite (N, 3) float64 points."""
    return mean_by_label(points, *label_voxels(points, voxel_size))


def distinct(points: np.ndarray) -> np.ndarray:
    """The points without their exact repeats."""
    labels, count = label_voxels(points, 2.0**-200)  # so fine that no two coordinates share a voxel
    if count == len(points):
        return points
    kept = np.empty((count, 3))
    kept[labels] = points
    return kept
