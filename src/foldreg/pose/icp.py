"""A few quick steps of point-to-plane ICP for many poses, so that each is judged at its best."""

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import is_over, set_jacobian, touch
from foldreg.geometry.proximity import Proximity
from foldreg.pose.hypotheses import set_rotation

Oriented = tuple[np.ndarray, np.ndarray, np.ndarray]  # float32 points in voxels, normals, and their signs' sureness

_SCALES = np.array([2.5, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])  # voxels; of the robust weight at each step
_MOST_POINTS = 2000
_DAMPING = 0.1  # the Hessian of a tenth of a point, which holds the motions that the surfaces leave free


def coarse_icp(poses: np.ndarray, moving: Voxels, fixed: Voxels) -> np.ndarray:
    """The poses (H, 4, 4), each moved to where the two surfaces touch best."""
    surface = fixed.fine.points, fixed.fine.normals, fixed.sureness[fixed.parents]
    return icp_on_points(poses, (moving.cells.points, moving.cells.normals, moving.sureness), surface, fixed.proximity)


def icp_on_points(poses: np.ndarray, moving: Oriented, fixed: Oriented, proximity: Proximity) -> np.ndarray:
    """`coarse_icp` on arrays. `proximity` indexes the fixed points."""
    improved, stride = poses.copy(), -(-len(moving[0]) // _MOST_POINTS)
    _iterate(improved, *moving, stride, *fixed, *proximity, np.empty((7, 7)), np.empty(7), np.empty((2, 4, 4)))
    return improved


@kernel
def _iterate(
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
            cx, cy, cz = np.float32(pose[0, 3]), np.float32(pose[1, 3]), np.float32(pose[2, 3])  # the pivot
            for point in range(0, len(points), stride):
                at = touch(pose, points, normals, point, fixed_points, fixed_normals, slots, cells)
                if not is_over(at, 1 + 0.5 * scale * scale) or at.squared_distance > 2 + 3 * scale * scale:
                    continue
                cosine = at.cosine
                far_side = cosine < 0 and sureness[point] * fixed_sureness[at.near] > 0.3  # of something thin
                if abs(cosine) < 0.75 or far_side:
                    continue
                (x, y, z), (mx, my, mz), (nx, ny, nz), (dx, dy, dz) = at.place, at.normal, at.other_normal, at.offset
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
