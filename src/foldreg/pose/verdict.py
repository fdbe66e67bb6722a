"""Whether the likeliest pose can be trusted, and if not, why."""

from typing import Literal, NamedTuple

import numpy as np

from foldreg.pose.motion import FREEDOMS, Motion
from foldreg.pose.ranking import Ranking

Verdict = Literal["aligned", "ambiguous", "failed"]

TRUSTED = 0.9
TRUSTED_ODDS = float(np.log(TRUSTED / (1 - TRUSTED)))  # log-odds
NO_RIVALS = np.empty((0, 4, 4))
NO_EVIDENCE = "No pose has enough evidence."
_ADVICE = "Try scans that share more, crop them to what they share, or give a rough pose with --init."
_LEAST_EIGENVALUE = 0.002  # as if one inlier in 500 resisted the motion head-on
# By roughness: a little over the most that copies of generated planes, pipes and balls show.
_EIGENVALUE_OF_NOISE = ((0, 0.15, 0.34, 0.4, 0.48), (0, 0.016, 0.018, 0.055, 0.09))
AMPLE_OVERLAP = 0.5
_SNUG_FIT = 0.8  # of the inliers
_RIVAL_CHANCE = 0.1  # of the likeliest pose's
_RIVAL_FIT = 0.93  # of the likeliest pose's


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    confidence: float
    rivals: np.ndarray  # (R, 4, 4)
    is_free: bool = False  # to slide or turn


def failed(reason: str, confidence: float = 0.0) -> Judgement:
    return Judgement("failed", reason, confidence, NO_RIVALS)


def _judge_likeliest(ranking: Ranking, motion: Motion, is_held: bool) -> Judgement:
    chances, evidence = ranking.chances, ranking.evidence
    # The ranker has learned which of two equal fits is the more usual, but that is no evidence about these scans.
    fits = evidence.inliers - 3 * evidence.conflicting
    twins = (fits >= _RIVAL_FIT * fits[0]) & (evidence.overlap >= AMPLE_OVERLAP) & (chances > 1e-3 * chances[0])
    twins[0] = True
    confidence = float(chances[twins].sum() / twins.sum())
    rivals = ranking.poses[twins | (chances >= _RIVAL_CHANCE * chances[0])][1:]

    # A pose that slides freely has no chance of being the one, yet it shows that the scans have a shape in common.
    snug = (evidence.overlap >= AMPLE_OVERLAP) & (fits > _SNUG_FIT * evidence.inliers)
    snug[0] |= chances.sum() >= TRUSTED
    if snug.any():
        if freedom := "" if is_held else _free_motions(ranking, int(snug.argmax()), motion):
            reason = f"The shared surface leaves the source free to {freedom}."
            return Judgement("ambiguous", reason, min(confidence, 0.5), rivals, is_free=True)
        if snug[0] and len(rivals) and confidence < TRUSTED:
            return Judgement("ambiguous", repeats_reason(len(rivals)), confidence, rivals)
    if confidence >= TRUSTED:
        return Judgement("aligned", "", confidence, rivals[:0])
    return failed(f"{NO_EVIDENCE} The best shares {evidence.overlap[0]:.0%} of a scan. {_ADVICE}", confidence)


def repeats_reason(rivals: int) -> str:
    others = "One other pose fits" if rivals == 1 else f"{rivals} other poses fit"
    return f"{others} about as well: the shape is symmetric or repeats."


def judge(ranking: Ranking, motion: Motion = "rigid", is_held: bool = False) -> Judgement:
    """Judge the chosen pose. Only the likeliest can be aligned. With `is_held`, finer evidence stops every slide."""
    entry = ranking.chosen
    best, chance = _judge_likeliest(ranking, motion, is_held), float(ranking.chances[entry])
    if entry == 0:
        return best
    is_own = (best.rivals == ranking.poses[entry]).all(axis=(1, 2))
    is_rival = is_own.any()
    if best.verdict == "ambiguous" and (is_rival or ranking.evidence.overlap[entry] >= AMPLE_OVERLAP):
        rivals = np.concatenate([ranking.poses[:1], best.rivals[~is_own]])
        return Judgement("ambiguous", best.reason, best.confidence if is_rival else chance, rivals, best.is_free)
    reason = best.reason if best.verdict == "failed" else "The default search finds a pose that fits better."
    return failed(reason, chance)


def _free_motions(ranking: Ranking, pose: int, motion: Motion) -> str:
    """In words, the motions that meet next to no resistance. Empty if there are none."""
    evidence, axes = ranking.evidence, np.kron(np.eye(2), ranking.attempt.frame.rotation)
    allowed = [index for index in FREEDOMS[motion] if index < 6]
    hessian, roughness = (axes.T @ evidence.hessian[pose] @ axes)[np.ix_(allowed, allowed)], evidence.roughness[pose]
    turns = sum(index < 3 for index in allowed)
    # Two copies of one scan share their noise too, and it resists a little in every direction.
    from_noise = np.interp(roughness, *_EIGENVALUE_OF_NOISE)
    least = _LEAST_EIGENVALUE + evidence.overlap[pose] ** 4 * from_noise
    free = int(np.count_nonzero(np.linalg.eigvalsh(hessian) < least))
    slides = int(np.count_nonzero(np.linalg.eigvalsh(hessian[turns:, turns:]) < least))
    motions = [
        f"slide in {slides} direction{'s' * (slides > 1)}" * (slides > 0),
        f"turn about {free - slides} {'axes' if free - slides > 1 else 'axis'}" * (free > slides),
    ]
    return " and to ".join(filter(None, motions))
