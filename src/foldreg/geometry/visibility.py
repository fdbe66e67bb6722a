"""What a sensor saw in each direction. The space between it and the surface is known to be empty."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel, subroutine

UNSEEN = 1e9


class Visibility(NamedTuple):
    """Ranges over the whole sphere of directions, unfolded from an octahedron onto a square."""

    sensor: np.ndarray  # (3,) float32
    ranges: np.ndarray  # (S, S) float32, to the nearest surface, or `UNSEEN`
    hidden_share: float  # of the points, that the sensor could not have seen: high for a map or a whole model


def build_visibility(points: np.ndarray, normals: np.ndarray, sensor: np.ndarray) -> Visibility:
    """Look at (N, 3) float32 points, one to a voxel, from `sensor`. Their normals point to the side that was seen."""
    offsets = points - sensor
    typical_range = float(np.sqrt(np.einsum("ni,ni->n", offsets, offsets)).mean())
    side = int(min(max(2.6 * typical_range, 16), 768))
    ranges = np.full((side, side), UNSEEN, np.float32)
    return Visibility(sensor, ranges, _draw(offsets, normals, ranges) / len(points))


@subroutine
def _pixel(side: int, x: np.float32, y: np.float32, z: np.float32) -> tuple[int, int]:
    size = abs(x) + abs(y) + abs(z) + 1e-9
    u, v = x / size, y / size
    if z < 0:
        u, v = np.copysign(1 - abs(v), u), np.copysign(1 - abs(u), v)
    return int((u + 1) * 0.4999 * (side - 2)) + 1, int((v + 1) * 0.4999 * (side - 2)) + 1


@subroutine
def clearance(ranges: np.ndarray, x: np.float32, y: np.float32, z: np.float32) -> float:
    """How far a place, given from the sensor, lies in front of all that was seen around its direction.

    It is negative behind the surface, and `UNSEEN` where nothing was seen in that direction.
    """
    row, column = _pixel(len(ranges), x, y, z)
    closest = ranges[row, column]
    if closest == UNSEEN:
        return UNSEEN
    for i in range(row - 1, row + 2):
        for j in range(column - 1, column + 2):
            closest = ranges[i, j] if ranges[i, j] < closest else closest
    return closest - np.sqrt(x * x + y * y + z * z)


@kernel
def _draw(offsets: np.ndarray, normals: np.ndarray, ranges: np.ndarray) -> int:
    side = len(ranges)
    for index in range(len(offsets)):
        x, y, z = offsets[index, 0], offsets[index, 1], offsets[index, 2]
        distance = np.sqrt(x * x + y * y + z * z)
        row, column = _pixel(side, x, y, z)
        spread = int(side / (4 * distance + side / 4))  # a near voxel covers several pixels
        for i in range(row - spread, row + spread + 1):
            for j in range(column - spread, column + spread + 1):
                if 0 <= i < side and 0 <= j < side and distance < ranges[i, j]:
                    ranges[i, j] = distance
    hidden = 0
    for index in range(len(offsets)):
        x, y, z = offsets[index, 0], offsets[index, 1], offsets[index, 2]
        row, column = _pixel(side, x, y, z)
        distance = np.sqrt(x * x + y * y + z * z)
        cosine = -(x * normals[index, 0] + y * normals[index, 1] + z * normals[index, 2]) / (distance + 1e-9)
        hidden += cosine < -0.2 or (distance - ranges[row, column]) * cosine > 3
    return hidden
