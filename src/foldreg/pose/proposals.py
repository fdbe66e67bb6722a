"""Poses from another method or descriptor, put to the same test as the search's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import pose_distances
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.evidence import Evidence
from foldreg.pose.indexed import SearchCloud
from foldreg.pose.search import Finding, ranked

_SAME_FIT = 1.5  # voxels; settled poses that lie farther apart than this compete


class Scan(NamedTuple):
    cloud: SearchCloud
    given: Any  # as the caller passed it, with any faces or grid
    scale: float  # takes `given` into the cloud's units


Proposer = Callable[[Scan, Scan, VoxelFrame, Mapper], np.ndarray]
"""From the moving scan, the fixed one and the search's finest frame, poses (H, 4, 4) between the centred clouds.

It declines by giving none.
"""


def enter_best(proposals: np.ndarray, finding: Finding, mapper: Mapper = map) -> tuple[Finding, int]:
    """Rank the best of the proposals among the finding's poses. Returns the new finding, and its place in it.

    The ranker's chances hold only for a pose that has met its strongest rivals, which a proposer may not find.
    """
    attempt = finding.attempt
    own = ranked(attempt.settle(proposals), attempt, finding.earlier, mapper)  # settled twice: they may be rough
    in_voxels, cells = attempt.frame.poses_in, attempt.moving.described.cells.points
    same = pose_distances(in_voxels(own.poses[:1]), in_voxels(finding.poses), cells)[0] < _SAME_FIT
    # A second look at the same pose must not raise its chance.
    scores = np.append(finding.scores[same].min(initial=own.scores[0]), finding.scores[~same])
    order = np.argsort(-scores, kind="stable")

    def merged(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.concatenate([new[:1], old[~same]])[order]

    evidence = Evidence(*map(merged, own.evidence, finding.evidence))
    entered = replace(finding, poses=merged(own.poses, finding.poses), scores=scores[order], evidence=evidence)
    return entered, int(order.argmin())
