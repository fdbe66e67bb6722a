"""One look at a pair of clouds, at one voxel size: it proposes poses, and weighs its own or another look's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldreg.descriptors.networks import Device
from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import distinct_poses
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.evidence import Evidence, weigh
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.icp import settle
from foldreg.pose.indexed import IndexedCloud, SearchCloud
from foldreg.pose.matching import Baselines, Matches, match

SAME_POSE = 3.0  # voxels, as a root mean square over the moving cloud


class Effort(NamedTuple):
    cells: int  # descriptors for each cloud
    matches: int
    seeds: int
    poses: int


@dataclass(frozen=True)
class Attempt:
    """All its poses take the centred moving cloud into the centred fixed one, in the clouds' own units."""

    frame: VoxelFrame
    moving: IndexedCloud
    fixed: IndexedCloud
    matches: Matches
    baselines: Baselines
    proposals: np.ndarray  # (H, 4, 4), distinct and not yet settled
    best_support: float

    def settle(self, poses: np.ndarray) -> np.ndarray:
        return self.frame.poses_out(settle(self.frame.poses_in(poses), self.moving, self.fixed))

    def distinct(self, poses: np.ndarray) -> list[int]:
        """Indices of the poses that are not the same as an earlier one."""
        return distinct_poses(self.frame.poses_in(poses), self.moving.described.cells.points, SAME_POSE)

    def weigh(self, poses: np.ndarray) -> Evidence:
        return weigh(
            self.frame.poses_in(poses), self.moving, self.fixed, self.matches, self.baselines, self.best_support
        )


def make_attempt(
    moving: SearchCloud,
    fixed: SearchCloud,
    frame: VoxelFrame,
    effort: Effort,
    mapper: Mapper = map,
    device: Device = "cpu",
) -> Attempt:
    """Describe and match two clouds. It is quicker where `moving` covers less than `fixed`."""
    first, second = mapper(lambda cloud: cloud.indexed(frame, device), (moving, fixed))
    matches, baselines = match(first.described, second.described, effort.matches, mapper, device)
    poses, best_support = best_proposals(matches, first, effort, mapper)
    return Attempt(frame, first, second, matches, baselines, frame.poses_out(poses), best_support)


def best_proposals(matches: Matches, moving: IndexedCloud, effort: Effort, mapper: Mapper) -> tuple[np.ndarray, float]:
    """The distinct poses, in voxels, that the matches support most, and the support of the first."""
    poses, support = propose_poses(matches, effort.seeds, mapper)
    kept = distinct_poses(poses[: 3 * effort.poses], moving.described.cells.points, SAME_POSE)[: effort.poses]
    return poses[kept], float(support[0])
