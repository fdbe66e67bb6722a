"""How a point of one surface lies against another surface. Every kernel that checks or improves a pose starts here."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import inlined, subroutine
from foldreg.geometry.proximity import look_up, transformed

Real = float | np.float32
Vector = tuple[np.float32, np.float32, np.float32]


class Touch(NamedTuple):
    """All in the other surface's frame. Only `place` means anything where `near` is -1."""

    near: int  # the other surface's point
    place: Vector
    normal: Vector
    other_normal: Vector
    offset: Vector  # from `place` to the other point
    depth: np.float32  # behind the other surface, along its normal
    squared_distance: np.float32
    cosine: np.float32  # between the normals


@inlined
def touch(
    pose: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    index: int,
    other_points: np.ndarray,
    other_normals: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
) -> Touch:
    """Lay one of `points` against the surface that the proximity table (`slots`, `cells`) indexes."""
    x, y, z = transformed(pose, points, index, 1.0)
    near = look_up(slots, cells, x, y, z)
    nx, ny, nz = other_normals[near, 0], other_normals[near, 1], other_normals[near, 2]
    mx, my, mz = transformed(pose, normals, index, 0.0)
    dx, dy, dz = other_points[near, 0] - x, other_points[near, 1] - y, other_points[near, 2] - z
    depth, squared, cosine = dx * nx + dy * ny + dz * nz, dx * dx + dy * dy + dz * dz, nx * mx + ny * my + nz * mz
    return Touch(near, (x, y, z), (mx, my, mz), (nx, ny, nz), (dx, dy, dz), depth, squared, cosine)


@inlined
def is_over(at: Touch, squared_reach: float) -> bool:
    """Whether the point lies over or under the other surface, and not beyond its edge."""
    return at.near >= 0 and bool(at.squared_distance - at.depth * at.depth < squared_reach)


@subroutine
def set_jacobian(row: np.ndarray, x: Real, y: Real, z: Real, nx: Real, ny: Real, nz: Real) -> None:
    """How a point's height above a plane changes with a small rotation (first three) and translation (next three)."""
    row[0], row[1], row[2], row[3], row[4], row[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx, nx, ny, nz


@inlined
def add_to_hessian(hessian: np.ndarray, rows: np.ndarray, at: Touch, weight: Real) -> None:
    """Add one scan's Jacobian times the other's. `rows` (2, 6) is scratch space.

    The noise of the two normals is independent, so it cancels, and a rough plane stays free to slide.
    """
    set_jacobian(rows[0], *at.place, *at.normal)
    set_jacobian(rows[1], *at.place, *at.other_normal)
    for i in range(6):
        for j in range(6):
            hessian[i, j] += weight * rows[0, i] * rows[1, j]
