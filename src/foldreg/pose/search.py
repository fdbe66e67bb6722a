"""The search for a pose. It starts coarse and cheap, and looks harder only while it is unsure."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldreg.descriptors.networks import Device
from foldreg.executors.threads import Mapper
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.attempt import Attempt, Effort, make_attempt
from foldreg.pose.evidence import Evidence
from foldreg.pose.indexed import SearchCloud
from foldreg.pose.ranking import chances, score_poses

_SURE_ENOUGH = 0.98
_FINALISTS = 8  # from each attempt


@dataclass(frozen=True)
class Finding:
    """Distinct poses (H, 4, 4) between the centred clouds, likeliest first, with the last attempt's evidence."""

    poses: np.ndarray
    scores: np.ndarray  # the mean of the ranker's log-odds over `attempt` and `earlier`
    evidence: Evidence
    attempt: Attempt
    earlier: list[Attempt]

    @property
    def chances(self) -> np.ndarray:
        return chances(self.scores)


def search(
    moving: SearchCloud,
    fixed: SearchCloud,
    plan: Iterator[tuple[VoxelFrame, Effort]],
    mapper: Mapper = map,
    device: Device = "cpu",
) -> Finding:
    """Work through `plan` until one pose is nearly certain. Every attempt so far has a vote on each finalist."""
    attempts: list[Attempt] = []
    for frame, effort in plan:
        earlier = [attempt for attempt in attempts if attempt.frame is not frame]  # one vote for each description
        attempt = make_attempt(moving, fixed, frame, effort, mapper, device)
        attempts = [*earlier, attempt]
        latest = ranked(attempt.proposals, attempt, [], mapper)
        if not earlier:
            finding = latest
        else:
            finalists = np.concatenate([latest.poses[:_FINALISTS], finding.poses[:_FINALISTS]])
            finding = ranked(finalists, attempt, earlier, mapper)
        if finding.chances[0] >= _SURE_ENOUGH:
            break
    return finding


def _settled(attempt: Attempt, poses: np.ndarray, mapper: Mapper) -> tuple[np.ndarray, Evidence]:
    def check(share: np.ndarray) -> tuple[np.ndarray, Evidence]:
        settled = attempt.settle(share)
        return settled, attempt.weigh(settled)

    settled, evidence = zip(*mapper(check, np.array_split(poses, min(len(poses), 2))), strict=True)
    return np.concatenate(settled), Evidence(*map(np.concatenate, zip(*evidence, strict=True)))


def ranked(poses: np.ndarray, attempt: Attempt, earlier: list[Attempt], mapper: Mapper) -> Finding:
    """Settle the poses in `attempt`, and order them by the votes of all the attempts."""
    poses, evidence = _settled(attempt, poses, mapper)
    votes = [evidence, *(other.weigh(poses) for other in earlier)]
    scores = np.mean([score_poses(vote.features) for vote in votes], axis=0)
    order = np.argsort(-scores, kind="stable")
    order = order[attempt.distinct(poses[order])]
    return Finding(poses[order], scores[order], Evidence(*(part[order] for part in evidence)), attempt, earlier)
