"""A table that gives a near point of a cloud for any place close to it, in constant time."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import inlined, kernel, subroutine
from foldreg.geometry.downsampling import label_voxels

CELL = 1.25  # the table answers within at least two cells of any point
_INDEX_BITS = 20
MOST_POINTS = 1 << _INDEX_BITS
_EMPTY = 0x7FFFFFFF


class Proximity(NamedTuple):
    """A sparse grid: a hash table of blocks, each of 4 x 4 x 4 cells."""

    slots: np.ndarray  # (2**n, 2) int64: a block's key, or 0 for a free slot, and its row in `cells`
    cells: np.ndarray  # (blocks, 64) int32: the distance to the cell's nearest point, above that point's index


def build_proximity(points: np.ndarray) -> Proximity:
    """Index up to `MOST_POINTS` float32 points (N, 3), measured in voxels."""
    blocks = 8 * label_voxels(points.astype(np.float64) - 2 * CELL, 4 * CELL)[1] + 64
    table = Proximity(np.zeros((2 << blocks.bit_length(), 2), np.int64), np.empty((blocks, 64), np.int32))
    _fill(points, *table, np.indices((4, 4, 4), np.float32).reshape(3, 64) + np.float32(0.5))
    return table


def is_near(table: Proximity, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether the table answers for each of the (N, 3) float64 points, moved by a 4x4 `pose`."""
    near = np.empty(len(points), np.bool_)
    _mark(*table, pose, points, near)
    return near


@inlined
def _find_slot(slots: np.ndarray, x: int, y: int, z: int) -> tuple[int, int]:
    """The block's key, and its slot or the free slot where it belongs."""
    key = ((x & 0xFFFFF) << 41) | ((y & 0xFFFFF) << 21) | ((z & 0xFFFFF) << 1) | 1
    slot = (x * 73856093 + y * 19349663 + z * 83492791) & (len(slots) - 1)
    while slots[slot, 0] != key and slots[slot, 0] != 0:
        slot = (slot + 1) & (len(slots) - 1)
    return key, slot


@subroutine
def look_up(slots: np.ndarray, cells: np.ndarray, x: np.float32, y: np.float32, z: np.float32) -> int:
    """The index of the point nearest to the middle of this place's cell, or -1 where none is close."""
    i, j, k = int(np.floor(x * (1 / CELL))), int(np.floor(y * (1 / CELL))), int(np.floor(z * (1 / CELL)))
    slot = _find_slot(slots, i >> 2, j >> 2, k >> 2)[1]
    if slots[slot, 0] == 0:
        return -1
    return cells[slots[slot, 1], (i & 3) * 16 + (j & 3) * 4 + (k & 3)] & (MOST_POINTS - 1)


@subroutine
def transformed(pose: np.ndarray, vectors: np.ndarray, i: int, w: float) -> tuple[np.float32, np.float32, np.float32]:
    """Row `i` of `vectors` under `pose`: as a point if `w` is 1, as a direction if it is 0."""
    x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, 2]
    return (
        np.float32(pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3] * w),
        np.float32(pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3] * w),
        np.float32(pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3] * w),
    )


@kernel
def _mark(slots: np.ndarray, cells: np.ndarray, pose: np.ndarray, points: np.ndarray, near: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = transformed(pose, points, i, 1.0)
        near[i] = look_up(slots, cells, x, y, z) >= 0


@kernel
def _fill(points: np.ndarray, slots: np.ndarray, cells: np.ndarray, middles: np.ndarray) -> None:
    used = 0
    for index in range(len(points)):
        x, y, z = points[index, 0] / CELL, points[index, 1] / CELL, points[index, 2] / CELL
        for corner in range(8):
            i = int(np.floor((x - 2) / 4)) + (corner >> 2)
            j = int(np.floor((y - 2) / 4)) + ((corner >> 1) & 1)
            k = int(np.floor((z - 2) / 4)) + (corner & 1)
            key, slot = _find_slot(slots, i, j, k)
            if slots[slot, 0] == 0:
                if used == len(cells):  # only where rounding put points in more blocks than were counted
                    continue
                slots[slot, 0], slots[slot, 1] = key, used
                for cell in range(64):
                    cells[used, cell] = _EMPTY
                used += 1
            row = slots[slot, 1]
            u, v, w = np.float32(x - 4 * i), np.float32(y - 4 * j), np.float32(z - 4 * k)
            for cell in range(middles.shape[1]):
                du, dv, dw = u - middles[0, cell], v - middles[1, cell], w - middles[2, cell]
                entry = np.int32((np.int32(np.float32(20) * (du * du + dv * dv + dw * dw)) << _INDEX_BITS) | index)
                cells[row, cell] = entry if entry < cells[row, cell] else cells[row, cell]
