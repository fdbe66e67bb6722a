"""Candidates from what the user knows, and a ranking cut down to the poses that it allows."""

from dataclasses import replace

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import apply_transform, distinct_poses
from foldreg.pose.attempt import SAME_POSE, Attempt
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.matching import Matches
from foldreg.pose.motion import FREEDOMS, small_motion
from foldreg.pose.pair import Pairing
from foldreg.pose.ranking import Ranking, rank
from foldreg.pose.rivals import find_repeats
from foldreg.pose.search import SURE_ENOUGH

SLACK = 1.0  # voxels by which a coarse pose may miss what the user knows
_HYPOTHESES = 16
_STARTS = 24  # around the guess
_LEAST_COPY_SCORE = -2.0  # for noisy scans, in which no finer evidence could expose a false copy


def with_prior(ranking: Ranking, pair: Pairing, is_precise: bool, mapper: Mapper) -> tuple[Ranking, str]:
    """The search's poses and more, less those that the prior rules out; and a reason if none can be trusted.

    Where the scans are precise, a pose that the search rates far below one beyond the bound still gets its hearing.
    """
    attempt, voxel_size = ranking.attempt, ranking.attempt.frame.voxel_size
    best, copies = ranking.poses[0], find_repeats(ranking.poses[0], ranking.poses[1:], attempt)
    guided = [_from_matches(one, pair) for one in (attempt, *ranking.earlier)] if pair.prior.narrows else []
    candidates = np.concatenate([*guided, attempt.icp(_around_guess(pair, voxel_size))])
    candidates = np.concatenate([ranking.poses, copies, candidates])
    candidates = candidates[pair.admits(candidates, 3 * SLACK * voxel_size)]
    if not len(candidates):
        candidates = pair.held((best if pair.guess is None else pair.start)[None])
    widened = rank(candidates, attempt, ranking.earlier, mapper)
    if not pair.prior.narrows:
        return widened, ""
    kept = np.flatnonzero(pair.admits(widened.poses, SLACK * voxel_size))
    if not len(kept):
        return widened.take(np.arange(1)), beyond_reason(pair)
    narrowed = widened.take(kept)
    if pair.admits(best[None], SLACK * voxel_size)[0]:
        return narrowed, ""
    # The ranker marks a pose down for a copy that shares more. With that copy ruled out, its score is this pose's.
    for index, pose in enumerate(
        narrowed.poses[:3][narrowed.scores[:3] > (-np.inf if is_precise else _LEAST_COPY_SCORE)]
    ):
        copies = find_repeats(pose, best[None], attempt, is_precise)
        if len(copies) and pair.distances(copies, best[None]).min() < SAME_POSE * voxel_size:
            scores = np.where(np.arange(len(kept)) == index, ranking.scores[0], narrowed.scores)
            return replace(narrowed, scores=scores).take(np.argsort(-scores, kind="stable")), ""
    is_outdone = (
        not is_precise and ranking.chances[0] >= SURE_ENOUGH and (pair.prior.within or narrowed.chances[0] < 0.5)
    )
    return narrowed, beyond_reason(pair) if is_outdone else ""


def beyond_reason(pair: Pairing) -> str:
    limits = [f"lies within {pair.prior.within:g} of the guess"] if pair.prior.within else []
    limits += [f"is a {pair.prior.motion} motion"] * (len(FREEDOMS[pair.prior.motion]) < 6)
    return f"No pose that fits {' and '.join(limits)}. Check that, or try without it."


def _around_guess(pair: Pairing, voxel_size: float) -> np.ndarray:
    """The guess, and starts spread over its bound where that is wider than ICP reaches."""
    if pair.guess is None:
        return np.empty((0, 4, 4))
    within, points = pair.prior.within or 0, pair.moving.sparse_points
    free = [index for index in FREEDOMS[pair.prior.motion] if index < 6]
    steps = np.zeros((_STARTS if within > 1.5 * voxel_size else 1, 7))
    steps[1:, free] = np.random.default_rng(0).normal(0, 0.7 * within / np.sqrt(len(free)), (len(steps) - 1, len(free)))
    steps[:, :3] /= np.sqrt(points.var(axis=0).sum())
    return np.array([pair.start @ small_motion(step, points.mean(axis=0)) for step in steps])


def _from_matches(attempt: Attempt, pair: Pairing) -> np.ndarray:
    """Hypotheses from only those matches that some allowed pose could explain."""
    frame, (moving, fixed, weights), motion = attempt.frame, attempt.matches, pair.prior.motion
    first, second = frame.points_out(moving[:3].T), frame.points_out(fixed[:3].T)
    up, allowed = frame.rotation[:, 2], np.ones(len(weights), np.bool_)
    if pair.guess is not None and pair.prior.within:
        misses = np.linalg.norm(apply_transform(pair.start, first) - second, axis=1)
        allowed &= misses < 1.7 * pair.prior.within + 3 * frame.voxel_size
    if motion == "planar":
        allowed &= np.abs(second[:, 2] - first[:, 2] - pair.held(np.eye(4)[None])[0, 2, 3]) < 3 * frame.voxel_size
    if motion in ("level", "planar", "translation"):
        slopes = [np.abs(up @ side[3:]) / (np.linalg.norm(side[3:], axis=0) + 1e-9) for side in (moving, fixed)]
        allowed &= np.abs(slopes[0] - slopes[1]) < 0.35
    if np.count_nonzero(allowed) < 3:
        return np.empty((0, 4, 4))
    poses, _ = propose_poses(Matches(*(np.ascontiguousarray(part[..., allowed]) for part in attempt.matches)), 300)
    poses = poses[pair.admits(frame.poses_out(poses), 3 * SLACK * frame.voxel_size)][: 4 * _HYPOTHESES]
    return frame.poses_out(poses[distinct_poses(poses, attempt.moving.cells.points, SAME_POSE)[:_HYPOTHESES]])
