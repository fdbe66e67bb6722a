"""Checking poses against the data: how much of one view each lays onto the other."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import is_over, touch
from foldreg.geometry.proximity import Proximity, build_proximity
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.methods.view import View
from foldreg.pose.icp import icp_on_points

VOXELS = VoxelFrame(2.0, np.eye(3))  # the pose code measures in voxels, and one is two mesh resolutions here
_PROBES = 600
_LEAST_COSINE = 0.8
_GLANCE = 40  # probes after which a hopeless pose is dropped


class PoseProbes(NamedTuple):
    """A view in voxels: probes to lay onto another view, in random order, and a surface for the other's probes."""

    places: np.ndarray
    probe_normals: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    proximity: Proximity


def make_probes(view: View) -> PoseProbes:
    probes, probe_normals = view.sample(view.spacing_for(_PROBES))
    order = np.random.default_rng(0).permutation(len(probes))
    points, normals = view.smoothed(VOXELS.voxel_size)
    points /= VOXELS.voxel_size
    return PoseProbes(probes[order] / VOXELS.voxel_size, probe_normals[order], points, normals, build_proximity(points))


def after_icp(poses: np.ndarray, source: PoseProbes, target: PoseProbes) -> np.ndarray:
    """The poses (H, 4, 4) after a few steps of ICP on the probes."""
    moving = source.places, source.probe_normals, np.ones(len(source.places), np.float32)
    fixed = target.points, target.normals, np.ones(len(target.points), np.float32)
    return VOXELS.poses_out(icp_on_points(VOXELS.poses_in(poses), moving, fixed, target.proximity))


def best_pose(poses: np.ndarray, source: PoseProbes, target: PoseProbes, tolerance: float) -> np.ndarray | None:
    """Of (H, 4, 4) poses, the one that lays the most probes within `tolerance` of the target, facing as it does."""
    best = _find_best(
        VOXELS.poses_in(poses),
        *(source.places, source.probe_normals, target.points, target.normals),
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
            at = touch(pose, probes, probe_normals, probe, points, normals, slots, cells)
            landed += int(is_over(at, 2) and abs(at.depth) < tolerance and at.cosine > _LEAST_COSINE)
        if landed > most:
            best, most = index, landed
    return best
