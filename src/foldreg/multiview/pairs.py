"""Searching pairs of described scans for their poses."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.multiview.contact import Contact, measure_contact
from foldreg.multiview.journal import Journal
from foldreg.multiview.scans import Scans
from foldreg.pose.attempt import Effort, make_attempt
from foldreg.pose.icp import coarse_icp
from foldreg.pose.planning import EFFORTS
from foldreg.pose.search import search
from foldreg.pose.verdict import judge

Pair = tuple[int, int]
"""A source and its target."""

_LEAST_CHANCE = 0.03
_MOST_POSES = 4


def search_pairs(scans: Scans, pairs: Sequence[Pair], thorough: bool, journal: Journal) -> dict[Pair, list[Contact]]:
    """The poses worth keeping for each pair, likeliest first: from the cheapest effort, or from all the others."""
    efforts = EFFORTS[1:] if thorough else EFFORTS[:1]

    def rungs(pair: Pair) -> list[int]:
        return [scans.usual_rung(*pair), *(scans.rung(*pair, effort.cells) for effort in efforts[1:])]

    def arguments(pair: Pair) -> Iterable[Any]:
        plan = [(scans.frame(rung), effort) for rung, effort in zip(rungs(pair), efforts, strict=True)]
        share = scans.work.executor.share
        return (
            pair,
            plan,
            share(scans.model),
            *(share(scans.described(scan, rung)) for scan in pair for rung in rungs(pair)),
        )

    found = journal.found[thorough]
    left = [pair for pair in pairs if pair not in found]
    scans.describe((scan, rung) for pair in left for scan in pair for rung in rungs(pair))
    title = "Searching harder" if thorough else "Searching pairs"
    for pair, contacts in scans.work.each(title, _search_pair, left, arguments):
        journal.add(pair, thorough, contacts)
    return {pair: found[pair] for pair in pairs}


def nearest_contact(scans: Scans, pair: Pair, pose: np.ndarray) -> Contact:
    """The contact nearest to a rough pose."""
    rung = scans.usual_rung(*pair)
    frame, (source, target) = scans.frame(rung), (scans.described(scan, rung) for scan in pair)
    fitted = frame.poses_out(coarse_icp(frame.poses_in(pose[None]), source, target))[0]
    return measure_contact(pair, fitted, source, target, frame)


def _search_pair(pair: Pair, plan: list[tuple[VoxelFrame, Effort]], model: Model, *described: Voxels) -> list[Contact]:
    """`described` holds the source for each step of the plan, then the target."""
    source, target = described[: len(plan)], described[len(plan) :]
    ranking = search(
        make_attempt(one, other, *step, model) for one, other, step in zip(source, target, plan, strict=True)
    )
    judgement, chances = judge(ranking), ranking.chances
    if judgement.verdict == "ambiguous":
        kept = [(pose, judgement.confidence) for pose in (ranking.poses[0], *judgement.rivals)]
        ambiguity = judgement.reason
    else:
        kept = [
            (pose, min(float(chance), judgement.confidence))
            for pose, chance in zip(ranking.poses, chances, strict=True)
        ]
        kept, ambiguity = [(pose, chance) for pose, chance in kept if chance >= _LEAST_CHANCE], ""
    first_look = source[0], target[0], plan[0][0]
    return [
        measure_contact(pair, pose, *first_look, confidence=confidence, ambiguity=ambiguity)
        for pose, confidence in kept[:_MOST_POSES]
    ]
