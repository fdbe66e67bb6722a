"""What `register` returns."""

import time
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from foldreg.geometry.transforms import invert, translation
from foldreg.pose.information import information_matrix
from foldreg.pose.pair import Pairing
from foldreg.pose.ranking import Ranking
from foldreg.pose.units import unit_hint
from foldreg.pose.verdict import Judgement, Verdict


@dataclass(frozen=True, eq=False)
class Registration:
    """The pose of one scan in another, and how far it can be trusted. Lengths are in the target's units.

    Attributes:
        transform: 4x4 float64 that takes source points into the target, both in their own coordinates. It is the
            best guess whatever the verdict.
        verdict: "aligned", "ambiguous" (the geometry allows other poses) or "failed" (no pose has enough evidence).
        reason: a sentence on why the verdict is not "aligned"; empty where it is.
        confidence: the probability that `transform` is right.
        overlap: the larger of the two scans' shares of surface that touch the other.
        rmse: the root mean square gap between the two surfaces where they touch, at the spacing of `voxel_size`.
        voxel_size: the spacing at which the scans were last compared.
        information: 6x6 inverse covariance of a small motion (turns about x, y, z in radians, then shifts) applied
            after `transform`, about the target's origin.
        rivals: other 4x4 poses that fit about as well, where the verdict is "ambiguous".
        ignored_points: invalid returns left out of the source and of the target.
        seconds: time that the call took.
    """

    transform: np.ndarray
    verdict: Verdict
    reason: str
    confidence: float
    overlap: float
    rmse: float
    voxel_size: float
    information: np.ndarray
    rivals: tuple[np.ndarray, ...]
    ignored_points: tuple[int, int]
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, strings and lists, ready for JSON."""
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}


def conclude(pair: Pairing, pose: np.ndarray, ranking: Ranking, judgement: Judgement, started: float) -> Registration:
    """The result in the caller's own coordinates."""
    fit, frame = ranking.attempt.verify(pose[None]), ranking.attempt.frame
    transforms = pair.transforms(np.stack([pose, *ranking.poses[judgement.rivals]]))
    target_from_fixed = translation(pair.target.centre) @ (invert(pose) if pair.is_swapped else np.eye(4))
    hint = unit_hint(pair.source, pair.target, pair.source_scale) if judgement.verdict == "failed" else ""
    return Registration(
        transform=transforms[0],
        verdict=judgement.verdict,
        reason=judgement.reason + hint,
        confidence=judgement.confidence,
        overlap=float(fit.overlap[0]),
        rmse=float(fit.rmse[0] * frame.voxel_size),
        voxel_size=frame.voxel_size,
        information=information_matrix(fit, frame, target_from_fixed),
        rivals=tuple(transforms[1:]),
        ignored_points=(pair.source.invalid, pair.target.invalid),
        seconds=time.perf_counter() - started,
    )


def failure(pair: Pairing, reason: str, started: float) -> Registration:
    """A result with no pose to verify: the two centres are put together for want of a better guess."""
    reason += unit_hint(pair.source, pair.target, pair.source_scale)
    ignored, seconds = (pair.source.invalid, pair.target.invalid), time.perf_counter() - started
    return Registration(
        pair.transforms(np.eye(4)), "failed", reason, 0, 0, 0, 0, np.zeros((6, 6)), (), ignored, seconds
    )
