"""One look at a pair of clouds, at one voxel size: it proposes poses, and weighs its own or another look's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import WEIGHTS, describe_voxels
from foldreg.geometry.transforms import distinct_poses
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.evidence import Evidence, weigh
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.icp import settle
from foldreg.pose.indexed import IndexedCloud, index_cloud
from foldreg.pose.matching import Matches, match

SAME_POSE = 3.0  # voxels, as a root mean square over the moving cloud

Mapper = Callable[..., Iterable[Any]]
"""`map`, or a thread pool's."""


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
    proposals: np.ndarray  # (H, 4, 4), distinct and not yet settled
    best_support: float

    def settle(self, poses: np.ndarray) -> np.ndarray:
        return self.frame.poses_out(settle(self.frame.poses_in(poses), self.moving, self.fixed))

    def distinct(self, poses: np.ndarray) -> list[int]:
        """Indices of the poses that are not the same as an earlier one."""
        return distinct_poses(self.frame.poses_in(poses), self.moving.described.cells.points, SAME_POSE)

    def weigh(self, poses: np.ndarray) -> Evidence:
        return weigh(self.frame.poses_in(poses), self.moving, self.fixed, self.matches, self.best_support)


def make_attempt(
    moving: np.ndarray,
    fixed: np.ndarray,
    frame: VoxelFrame,
    effort: Effort,
    mapper: Mapper = map,
    weights: Path = WEIGHTS,
) -> Attempt:
    """Describe and match two centred (N, 3) clouds. It is quicker where `moving` covers less than `fixed`."""
    first, second = mapper(
        lambda points: index_cloud(describe_voxels(frame.points_in(points), weights)), (moving, fixed)
    )
    matches = match(first.described, second.described, effort.matches)
    poses, support = propose_poses(matches, effort.seeds)
    kept = distinct_poses(poses[: 3 * effort.poses], first.described.cells.points, SAME_POSE)[: effort.poses]
    return Attempt(frame, first, second, matches, frame.poses_out(poses[kept]), float(support[0]))
