"""What `register` returns."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from foldreg.pose.verdict import Verdict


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
