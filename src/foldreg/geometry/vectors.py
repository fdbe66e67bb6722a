"""Three numbers as a tuple, which kernels keep in registers where an array would be allocated."""

import numpy as np

from foldreg.geometry.compiled import subroutine

Vector = tuple[float, float, float]
Index = int | np.integer  # An unsigned one spares Numba's check for negative indices.


@subroutine
def row(array: np.ndarray, index: Index) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@subroutine
def dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@subroutine
def cross(first: Vector, second: Vector) -> Vector:
    (a, b, c), (x, y, z) = first, second
    return b * z - c * y, c * x - a * z, a * y - b * x


@subroutine
def plus(start: Vector, factor: float, step: Vector) -> Vector:
    """`start + factor * step`. With float32 vectors, give a float32 factor to stay in that precision."""
    return start[0] + factor * step[0], start[1] + factor * step[1], start[2] + factor * step[2]


@subroutine
def minus(first: Vector, second: Vector) -> Vector:
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]
