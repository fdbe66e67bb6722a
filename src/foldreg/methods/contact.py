"""Checking poses against the data: how much of one view each lays onto the other."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.proximity import Proximity, build_proximity, look_up, turned
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.methods.view import View
from foldreg.pose.icp import settle_points

VOXELS = VoxelFrame(2.0, np.eye(3))  # the pose code measures in voxels, and one is two mesh resolutions here
_PROBES = 600
_LEAST_COSINE = 0.8
_GLANCE = 40  # probes after which a hopeless pose is dropped


class Contact(NamedTuple):
    """A view in voxels: probes to lay onto another view, in random order, and a surface for the other's probes."""

    probes: np.ndarray
    probe_normals: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    proximity: Proximity


def make_contact(view: View) -> Contact:
    probes, probe_normals = view.sample(view.spacing_for(_PROBES))
    order = np.random.default_rng(0).permutation(len(probes))
    points, normals = view.smoothed(VOXELS.voxel_size)
    points /= VOXELS.voxel_size
    return Contact(probes[order] / VOXELS.voxel_size, probe_normals[order], points, normals, build_proximity(points))


def settled(poses: np.ndarray, source: Contact, target: Contact) -> np.ndarray:
    """The poses (H, 4, 4) after a few steps of ICP on the probes."""
    moving = source.probes, source.probe_normals, np.ones(len(source.probes), np.float32)
    fixed = target.points, target.normals, np.ones(len(target.points), np.float32)
    return VOXELS.poses_out(settle_points(VOXELS.poses_in(poses), moving, fixed, target.proximity))


def best_pose(poses: np.ndarray, source: Contact, target: Contact, tolerance: float) -> np.ndarray | None:
    """Of (H, 4, 4) poses, the one that lays the most probes within `tolerance` of the target, facing as it does."""
    best = _find_best(
        VOXELS.poses_in(poses),
        *(source.probes, source.probe_normals, target.points, target.normals),
        *target.proximity,
        tolerance / VOXELS.voxel_size,
    )
    return poses[best] if best >= 0 else None


@kernel
def _find_best(
    poses: np.ndarray,
    probes: np.ndarray,
    probe_normals: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    tolerance: float,
) -> int:
    best, most = -1, 2
    for index in range(len(poses)):
        pose, landed = poses[index], 0
        for probe in range(len(probes)):
            expected = most * probe / len(probes)
            if probe % _GLANCE == 0 and landed < expected - 2.5 * np.sqrt(expected):
                break
            x, y, z = turned(pose, probes, probe, 1.0)
            near = look_up(slots, cells, x, y, z)
            if near >= 0:
                nx, ny, nz = normals[near, 0], normals[near, 1], normals[near, 2]
                mx, my, mz = turned(pose, probe_normals, probe, 0.0)
                dx, dy, dz = points[near, 0] - x, points[near, 1] - y, points[near, 2] - z
                height = abs(dx * nx + dy * ny + dz * nz)
                is_over = dx * dx + dy * dy + dz * dz - height * height < 2
                landed += is_over and height < tolerance and nx * mx + ny * my + nz * mz > _LEAST_COSINE
        if landed > most:
            best, most = index, landed
    return best
