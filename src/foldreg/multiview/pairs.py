"""Searching pairs of described scans for their poses, and verifying those that a join is to rest on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.multiview.contact import Contact, measure_contact
from foldreg.multiview.free_space import SHOWN, Change, Viewpoint, share_between
from foldreg.multiview.journal import Journal, Look
from foldreg.multiview.look_alikes import LOOK_ALIKE, is_look_alike
from foldreg.multiview.scans import Scans
from foldreg.pose.attempt import Effort, make_attempt
from foldreg.pose.decision import fine_answer
from foldreg.pose.finishing import Finisher
from foldreg.pose.guided import beyond_reason, with_prior
from foldreg.pose.icp import coarse_icp
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import EFFORTS
from foldreg.pose.prior import Prior
from foldreg.pose.ranking import Ranking
from foldreg.pose.refinement import Refiner
from foldreg.pose.search import search
from foldreg.pose.verdict import NO_EVIDENCE, Judgement, judge
from foldreg.scan import Scan

Pair = tuple[int, int]
"""A source and its target."""

_LEAST_CHANCE = 0.03
_LEAST_IF_PRECISE = 0.5  # other scans' voxels cannot make up for what the points of these two deny
_MOST_POSES = 4
_CONTENDERS = 8
_CONTENDING = 8.0  # log-odds under the best pose


class _Task(NamedTuple):
    pair: Pair
    plan: list[tuple[VoxelFrame, Effort]]
    is_verified: bool
    prior: Prior
    guess: np.ndarray | None


def search_pairs(scans: Scans, pairs: Sequence[Pair], look: Look, journal: Journal) -> dict[Pair, list[Contact]]:
    """The poses worth keeping for each pair, likeliest first."""
    efforts = EFFORTS[1:] if Look.THOROUGH in look else EFFORTS[1:2] if Look.VERIFIED in look else EFFORTS[:1]

    def rungs(pair: Pair) -> list[int]:
        return [scans.usual_rung(*pair), *(scans.rung(*pair, effort.cells) for effort in efforts[1:])]

    def arguments(pair: Pair) -> Iterable[Any]:
        plan = [(scans.frame(rung), effort) for rung, effort in zip(rungs(pair), efforts, strict=True)]
        described = (scans.described(scan, rung) for scan in pair for rung in rungs(pair))
        shared = scans.model, *(scans.clouds[scan] for scan in pair), *described
        task = _Task(pair, plan, Look.VERIFIED in look, *scans.prior(pair))
        return task, [scans.viewpoints[scan].probes for scan in pair], *map(scans.work.executor.share, shared)

    found = journal.found[look]
    left = [pair for pair in pairs if pair not in found]
    scans.describe((scan, rung) for pair in left for scan in pair for rung in rungs(pair))
    title = "Verifying" if Look.VERIFIED in look else "Searching harder" if look else "Searching pairs"
    for pair, contacts in scans.work.each(title, _search_pair, left, arguments):
        journal.add(pair, look, contacts)
    return {pair: found[pair] for pair in pairs}


def nearest_contact(scans: Scans, pair: Pair, pose: np.ndarray) -> Contact:
    """The contact nearest to a rough pose."""
    rung = scans.usual_rung(*pair)
    frame, (source, target) = scans.frame(rung), (scans.described(scan, rung) for scan in pair)
    fitted = frame.poses_out(coarse_icp(frame.poses_in(pose[None]), source, target))[0]
    return measure_contact(pair, fitted, source, target, frame)


def _search_pair(
    task: _Task, probes: list[np.ndarray], model: Model, source: Scan, target: Scan, *described: Voxels
) -> list[Contact]:
    """`described` holds the source for each step of the plan, then the target."""
    plan, pairing = task.plan, Pairing(source, target, task.prior, task.guess)
    moving, fixed, frame = described[: len(plan)], described[len(plan) :], plan[0][0]
    viewpoints = Viewpoint(probes[0], source.free_space), Viewpoint(probes[1], target.free_space)
    ranking = search(
        make_attempt(one, other, *step, model) for one, other, step in zip(moving, fixed, plan, strict=True)
    )
    if task.prior.narrows or task.guess is not None:
        ranking, objection = with_prior(
            ranking, pairing, Finisher(pairing, frame.voxel_size, map).refiner.is_precise, map
        )
        if objection:
            return []
    ranking = _with_free_space(ranking, *viewpoints)

    def contact(pose: np.ndarray, confidence: float, **rest: Any) -> Contact:
        share = share_between(*viewpoints, pose, frame.voxel_size)
        rest |= {"confidence": confidence, "seen_through": share, "is_verified": task.is_verified}
        return measure_contact(task.pair, pose, moving[0], fixed[0], frame, **rest)

    def contacts(pose: np.ndarray, judgement: Judgement) -> list[Contact]:
        if judgement.verdict == "ambiguous":
            poses = [pose, *judgement.rivals][:_MOST_POSES]
            return [contact(one, judgement.confidence, ambiguity=judgement.reason) for one in poses]
        if judgement.verdict == "aligned" and task.is_verified:
            return [contact(pose, judgement.confidence)]
        chances = np.minimum(ranking.chances, judgement.confidence)[:_MOST_POSES]
        return [contact(ranking.poses[row], float(chances[row])) for row in np.flatnonzero(chances >= _LEAST_CHANCE)]

    if not task.is_verified:
        return contacts(ranking.poses[0], judge(ranking, task.prior.motion))
    pose, judgement = fine_answer(pairing, ranking, map)[:2]
    if judgement.reason == beyond_reason(pairing):
        return []
    refiner, objection = Refiner(source.surface, target.surface, frame.voxel_size), ""
    if judgement.verdict == "failed" and not judgement.reason.startswith(NO_EVIDENCE):
        objection = judgement.reason.split(". ")[0].rstrip(".") + "."  # the rest is advice on `register`'s options
    elif judgement.verdict == "failed" and refiner.has_sides and judgement.confidence < _LEAST_IF_PRECISE:
        return []
    elif not task.prior.within and share_between(*viewpoints, pose, frame.voxel_size) > SHOWN * Change().unremarkable:
        objection = LOOK_ALIKE if is_look_alike(refiner, pose) else ""
    return [contact(pose, float(ranking.chances[0]), objection=objection)] if objection else contacts(pose, judgement)


def _with_free_space(ranking: Ranking, source: Viewpoint, target: Viewpoint) -> Ranking:
    """Mark down the poses that put much more surface into free space than a contender does."""
    if source.free_space is None and target.free_space is None:
        return ranking
    ranking = ranking.take(np.flatnonzero(ranking.scores > ranking.scores[0] - _CONTENDING)[:_CONTENDERS])
    shares = [share_between(source, target, pose, ranking.attempt.frame.voxel_size) for pose in ranking.poses]
    scores = ranking.scores - [Change(min(shares)).penalty(share) for share in shares]
    return replace(ranking, scores=scores).take(np.argsort(-scores, kind="stable"))
