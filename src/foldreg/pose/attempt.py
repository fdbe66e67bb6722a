"""One look at a pair of scans, at one voxel size. It makes hypotheses, and verifies those or any other poses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import distinct_poses
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.icp import coarse_icp
from foldreg.pose.matching import Baselines, Matches, match
from foldreg.pose.verification import Evidence, verify

SAME_POSE = 3.0  # voxels, as a root mean square over the moving scan


class Effort(NamedTuple):
    cells: int  # descriptors for each scan
    matches: int
    seeds: int
    poses: int


@dataclass(frozen=True)
class Attempt:
    """All its poses take the centred moving scan into the centred fixed one, in the scans' own units."""

    frame: VoxelFrame
    moving: Voxels
    fixed: Voxels
    model: Model
    matches: Matches
    baselines: Baselines
    hypotheses: np.ndarray  # (H, 4, 4), distinct, before ICP
    best_support: float

    def icp(self, poses: np.ndarray) -> np.ndarray:
        return self.frame.poses_out(coarse_icp(self.frame.poses_in(poses), self.moving, self.fixed))

    def distinct(self, poses: np.ndarray) -> list[int]:
        """Indices of the poses that are not the same as an earlier one."""
        return distinct_poses(self.frame.poses_in(poses), self.moving.cells.points, SAME_POSE)

    def verify(self, poses: np.ndarray) -> Evidence:
        in_voxels = self.frame.poses_in(poses)
        return verify(in_voxels, self.moving, self.fixed, self.matches, self.baselines, self.best_support)


def make_attempt(
    moving: Voxels, fixed: Voxels, frame: VoxelFrame, effort: Effort, model: Model, mapper: Mapper = map
) -> Attempt:
    """Match two scans that `model` described in `frame`. It is quicker where `moving` covers less than `fixed`."""
    matches, baselines = match(moving, fixed, effort.matches, model, mapper)
    poses, best_support = best_hypotheses(matches, moving, effort, mapper)
    return Attempt(frame, moving, fixed, model, matches, baselines, frame.poses_out(poses), best_support)


def best_hypotheses(matches: Matches, moving: Voxels, effort: Effort, mapper: Mapper) -> tuple[np.ndarray, float]:
    """The distinct poses, in voxels, that the matches support most, and the support of the first."""
    poses, support = propose_poses(matches, effort.seeds, mapper)
    kept = distinct_poses(poses[: 3 * effort.poses], moving.cells.points, SAME_POSE)[: effort.poses]
    return poses[kept], float(support[0])
