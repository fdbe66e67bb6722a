"""The frame in which a cloud is described: rotated at random, and measured in voxels."""

from dataclasses import dataclass

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.transforms import random_motion


@dataclass(frozen=True)
class VoxelFrame:
    """The rotation keeps walls and machined faces from lying along the grid, as they never did in training."""

    voxel_size: float
    rotation: np.ndarray

    @classmethod
    def random(cls, voxel_size: float, rng: np.random.Generator) -> VoxelFrame:
        return cls(voxel_size, np.ascontiguousarray(random_motion(rng)[:3, :3]))

    def points_in(self, points: np.ndarray) -> np.ndarray:
        """Centred (N, 3) float64 points, in this frame."""
        return _mapped(points, self.rotation / self.voxel_size)

    def points_out(self, points: np.ndarray) -> np.ndarray:
        return _mapped(points.astype(np.float64), np.ascontiguousarray(self.rotation.T * self.voxel_size))

    def poses_in(self, poses: np.ndarray) -> np.ndarray:
        """Poses (..., 4, 4) between two centred clouds, as poses between their points in this frame."""
        return _conjugated(poses, self.rotation, 1 / self.voxel_size)

    def poses_out(self, poses: np.ndarray) -> np.ndarray:
        return _conjugated(poses, self.rotation.T, self.voxel_size)


def _conjugated(poses: np.ndarray, rotation: np.ndarray, scale: float) -> np.ndarray:
    changed = poses.copy()
    changed[..., :3, :3] = rotation @ poses[..., :3, :3] @ rotation.T
    changed[..., :3, 3:] = scale * rotation @ poses[..., :3, 3:]
    return changed


def _mapped(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    mapped = np.empty((len(points), 3))
    _multiply(points, matrix, mapped)
    return mapped


@kernel
def _multiply(points: np.ndarray, matrix: np.ndarray, mapped: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            mapped[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
