"""Whether the likeliest pose can be trusted, and if not, why."""

from typing import Literal, NamedTuple

import numpy as np

from foldreg.pose.ranking import Ranking
from foldreg.pose.verification import Evidence

Verdict = Literal["aligned", "ambiguous", "failed"]

_TRUSTED = 0.9
_LEAST_EIGENVALUE = 0.002  # as if one inlier in 500 resisted the motion head-on
# By roughness: a little over the most that copies of generated planes, pipes and balls show.
_EIGENVALUE_OF_NOISE = ((0, 0.15, 0.34, 0.4, 0.48), (0, 0.016, 0.018, 0.055, 0.09))
_AMPLE_OVERLAP = 0.5
_SNUG_FIT = 0.8  # of the inliers
_RIVAL_CHANCE = 0.1  # of the likeliest pose's
_RIVAL_FIT = 0.93  # of the likeliest pose's


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    confidence: float
    rivals: np.ndarray  # indices into the ranking's poses


def _judge_likeliest(ranking: Ranking) -> Judgement:
    chances, evidence = ranking.chances, ranking.evidence
    # The ranker has learned which of two equal fits is the more usual, but that is no evidence about these scans.
    fits = evidence.inliers - 3 * evidence.conflicting
    twins = (fits >= _RIVAL_FIT * fits[0]) & (evidence.overlap >= _AMPLE_OVERLAP) & (chances > 1e-3 * chances[0])
    twins[0] = True
    confidence = float(chances[twins].sum() / twins.sum())
    rivals = np.flatnonzero(twins | (chances >= _RIVAL_CHANCE * chances[0]))[1:]

    # A pose that slides freely has no chance of being the one, yet it shows that the scans have a shape in common.
    snug = (evidence.overlap >= _AMPLE_OVERLAP) & (fits > _SNUG_FIT * evidence.inliers)
    snug[0] |= chances.sum() >= _TRUSTED
    if snug.any():
        if freedom := _free_motions(evidence, int(snug.argmax())):
            reason = f"The shared surface leaves the source free to {freedom}."
            return Judgement("ambiguous", reason, min(confidence, 0.5), rivals)
        if snug[0] and len(rivals) and confidence < _TRUSTED:
            others = "One other pose fits" if len(rivals) == 1 else f"{len(rivals)} other poses fit"
            reason = f"{others} about as well: the shape is symmetric or repeats."
            return Judgement("ambiguous", reason, confidence, rivals)
    if confidence >= _TRUSTED:
        return Judgement("aligned", "", confidence, rivals[:0])
    return Judgement("failed", "No pose has enough evidence: the scans may share too little.", confidence, rivals[:0])


def judge(ranking: Ranking) -> Judgement:
    """Judge the chosen pose. Only the likeliest can be aligned."""
    entry = ranking.chosen
    best, chance = _judge_likeliest(ranking), float(ranking.chances[entry])
    if entry == 0:
        return best
    is_rival = entry in best.rivals
    if best.verdict == "ambiguous" and (is_rival or ranking.evidence.overlap[entry] >= _AMPLE_OVERLAP):
        rivals = np.append(0, best.rivals[best.rivals != entry])
        return Judgement("ambiguous", best.reason, best.confidence if is_rival else chance, rivals)
    reason = best.reason if best.verdict == "failed" else "The default search finds a pose that fits better."
    return Judgement("failed", reason, chance, best.rivals[:0])


def _free_motions(evidence: Evidence, pose: int) -> str:
    """In words, the motions that meet next to no resistance. Empty if there are none."""
    hessian, roughness = evidence.hessian[pose], evidence.roughness[pose]
    # Two copies of one scan share their noise too, and it resists a little in every direction.
    from_noise = np.interp(roughness, *_EIGENVALUE_OF_NOISE)
    least = _LEAST_EIGENVALUE + evidence.overlap[pose] ** 4 * from_noise
    free = int(np.count_nonzero(np.linalg.eigvalsh(hessian) < least))
    slides = int(np.count_nonzero(np.linalg.eigvalsh(hessian[3:, 3:]) < least))
    motions = [
        f"slide in {slides} direction{'s' * (slides > 1)}" * (slides > 0),
        f"turn about {free - slides} {'axes' if free - slides > 1 else 'axis'}" * (free > slides),
    ]
    return " and to ".join(filter(None, motions))
