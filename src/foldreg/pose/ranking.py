"""Ranking candidate poses from any source: ICP, verification, and a small trained network that scores the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldreg.descriptors.networks import Weights, run_network
from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import pose_distances
from foldreg.pose.attempt import Attempt
from foldreg.pose.verification import Evidence

_SAME_FIT = 1.5  # voxels; poses that lie farther apart than this after ICP compete


@dataclass(frozen=True)
class Ranking:
    """Distinct poses (H, 4, 4) between the centred scans, likeliest first, with the last attempt's evidence."""

    poses: np.ndarray
    scores: np.ndarray  # the mean of the ranker's log-odds over `attempt` and `earlier`
    evidence: Evidence
    attempt: Attempt
    earlier: Sequence[Attempt]
    chosen: int = 0  # the pose to answer with, which is the likeliest unless the user asked for another source's
    is_imposed: bool = False  # that pose came from such a source, and no other may take its place

    @property
    def chances(self) -> np.ndarray:
        return chances(self.scores)

    def take(self, rows: np.ndarray) -> Ranking:
        evidence = Evidence(*(part[rows] for part in self.evidence))
        return replace(self, poses=self.poses[rows], scores=self.scores[rows], evidence=evidence)


def rank(poses: np.ndarray, attempt: Attempt, earlier: Sequence[Attempt] = (), mapper: Mapper = map) -> Ranking:
    """Improve the poses by ICP in `attempt`, and order them by their mean score over all the attempts."""

    def check(share: np.ndarray) -> tuple[np.ndarray, Evidence]:
        improved = attempt.icp(share)
        return improved, attempt.verify(improved)

    shares, evidences = zip(*mapper(check, np.array_split(poses, min(len(poses), 2))), strict=True)
    poses, evidence = np.concatenate(shares), Evidence(*map(np.concatenate, zip(*evidences, strict=True)))
    votes = [evidence, *(other.verify(poses) for other in earlier)]
    scores = np.mean([score_poses(vote.features, attempt.model.ranker) for vote in votes], axis=0)
    order = np.argsort(-scores, kind="stable")
    return Ranking(poses, scores, evidence, attempt, earlier).take(order[attempt.distinct(poses[order])])


def with_chosen(ranking: Ranking, candidates: np.ndarray, mapper: Mapper = map) -> Ranking:
    """Add the best of another source's candidates to the ranking, as its chosen pose.

    The ranker's chances hold only for a pose that has met its strongest rivals, which that source may not find.
    """
    attempt = ranking.attempt
    own = rank(attempt.icp(candidates), attempt, ranking.earlier, mapper)  # ICP twice, since they may be rough
    in_voxels = attempt.frame.poses_in
    same = (
        pose_distances(in_voxels(own.poses[:1]), in_voxels(ranking.poses), attempt.moving.cells.points)[0] < _SAME_FIT
    )
    # A second look at the same pose must not raise its chance.
    scores = np.append(ranking.scores[same].min(initial=own.scores[0]), ranking.scores[~same])
    order = np.argsort(-scores, kind="stable")

    def merged(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.concatenate([new[:1], old[~same]])[order]

    poses, evidence = (
        merged(own.poses, ranking.poses),
        Evidence(*map(merged, own.evidence, ranking.evidence, strict=True)),
    )
    return replace(
        ranking, poses=poses, scores=scores[order], evidence=evidence, chosen=int(order.argmin()), is_imposed=True
    )


def score_poses(features: np.ndarray, ranker: Weights) -> np.ndarray:
    """For each row of evidence, the log-odds of that pose being right against none being right."""
    return run_network(ranker, {"features": features})[0].astype(np.float64)


def chances(scores: np.ndarray) -> np.ndarray:
    """The chance that each of several distinct poses is the right one. What is left of 1 is that none is."""
    return np.exp(scores - np.logaddexp.reduce(scores, initial=0.0))
