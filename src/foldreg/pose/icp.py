"""A few quick steps of point-to-plane ICP for many poses, so that each is judged at its best."""

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.proximity import Proximity, look_up, turned
from foldreg.pose.hypotheses import set_rotation
from foldreg.pose.indexed import IndexedCloud

Real = float | np.float32
Sided = tuple[np.ndarray, np.ndarray, np.ndarray]  # float32 points in voxels, normals, and the sureness of their signs

_SCALES = np.array([2.5, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])  # voxels; at each step, gaps well past this hardly count
_MOST_POINTS = 2000
_DAMPING = 0.1  # as stiff as a tenth of a point, which holds the motions that the surfaces leave free


def settle(poses: np.ndarray, moving: IndexedCloud, fixed: IndexedCloud) -> np.ndarray:
    """The poses (H, 4, 4), each moved to where the two surfaces touch best."""
    own, other = moving.described, fixed.described
    surface = other.fine.points, other.fine.normals, other.sureness[other.parents]
    return settle_points(poses, (own.cells.points, own.cells.normals, own.sureness), surface, fixed.proximity)


def settle_points(poses: np.ndarray, moving: Sided, fixed: Sided, proximity: Proximity) -> np.ndarray:
    """`settle` on arrays. `proximity` indexes the fixed points."""
    settled, stride = poses.copy(), -(-len(moving[0]) // _MOST_POINTS)
    _settle(settled, *moving, stride, *fixed, *proximity, np.empty((7, 7)), np.empty(7), np.empty((2, 4, 4)))
    return settled


@kernel
def set_jacobian(row: np.ndarray, x: Real, y: Real, z: Real, nx: Real, ny: Real, nz: Real) -> None:
    """How a point's height above a plane changes with a small turn (first three) and shift (next three)."""
    row[0], row[1], row[2], row[3], row[4], row[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx, nx, ny, nz


@kernel
def _settle(
    poses: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    sureness: np.ndarray,
    stride: int,
    fixed_points: np.ndarray,
    fixed_normals: np.ndarray,
    fixed_sureness: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    system: np.ndarray,
    row: np.ndarray,
    scratch: np.ndarray,
) -> None:
    step, before = scratch[0], scratch[1]
    for index in range(len(poses)):
        pose = poses[index]
        for scale in _SCALES:
            for i in range(7):
                for j in range(7):
                    system[i, j] = _DAMPING * (i == j) * (50.0 if i < 3 else 1.0)
            cx, cy, cz = np.float32(pose[0, 3]), np.float32(pose[1, 3]), np.float32(pose[2, 3])  # the centre of turns
            for point in range(0, len(points), stride):
                x, y, z = turned(pose, points, point, 1.0)
                near = look_up(slots, cells, x, y, z)
                if near < 0:
                    continue
                nx, ny, nz = fixed_normals[near, 0], fixed_normals[near, 1], fixed_normals[near, 2]
                mx, my, mz = turned(pose, normals, point, 0.0)
                dx, dy, dz = fixed_points[near, 0] - x, fixed_points[near, 1] - y, fixed_points[near, 2] - z
                cosine, height = nx * mx + ny * my + nz * mz, dx * nx + dy * ny + dz * nz
                squared = dx * dx + dy * dy + dz * dz
                past_the_edge = squared - height * height > 1 + 0.5 * scale * scale
                far_side = cosine < 0 and sureness[point] * fixed_sureness[near] > 0.3  # of something thin
                if abs(cosine) < 0.75 or squared > 2 + 3 * scale * scale or past_the_edge or far_side:
                    continue
                # Along the mean of the two normals, a curved surface leaves no gap between nearby points.
                sign, length = (1 if cosine > 0 else -1), np.sqrt(2 + 2 * abs(cosine))
                nx, ny, nz = (nx + sign * mx) / length, (ny + sign * my) / length, (nz + sign * mz) / length
                set_jacobian(row, x - cx, y - cy, z - cz, nx, ny, nz)
                row[6] = dx * nx + dy * ny + dz * nz
                weight = 1 / (1 + row[6] * row[6] / (scale * scale))
                for i in range(6):
                    weighted = weight * weight * row[i]
                    for j in range(i, 7):
                        system[i, j] += weighted * row[j]
            for i in range(6):  # Gaussian elimination on the upper triangle
                for below in range(i + 1, 6):
                    factor = system[i, below] / system[i, i]
                    for j in range(below, 7):
                        system[below, j] -= factor * system[i, j]
            for i in range(5, -1, -1):
                row[i] = system[i, 6]
                for j in range(i + 1, 6):
                    row[i] -= system[i, j] * row[j]
                row[i] /= system[i, i]
            set_rotation(step, 2.0, row[0], row[1], row[2])
            for i in range(3):
                pose[i, 3] += row[3 + i]
                for j in range(3):
                    before[i, j] = step[i, 0] * pose[0, j] + step[i, 1] * pose[1, j] + step[i, 2] * pose[2, j]
            for i in range(3):
                for j in range(3):
                    pose[i, j] = before[i, j]
