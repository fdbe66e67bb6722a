"""What `compare` returns."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from foldreg.deviation.tolerance import Region


@dataclass(frozen=True, eq=False)
class Comparison:
    """Where a scan differs from a reference. Lengths and positions are in the reference's unit and frame.

    Attributes:
        distances: (N,) float32, one for each row of the scan; positive outside or in front of the reference. NaN for
            a row that is invalid or has no counterpart.
        levels_of_detection: (N,) noise alone gives a larger distance than this one time in twenty.
        outside: (N,) whether each point is outside the tolerance, stray noise aside.
        is_rough: (N,) whether noise or an edge could account for each distance.
        passed: whether the scan is within the tolerance; None where none was given.
        reason: a sentence on why it did not pass; empty otherwise.
        regions: the connected patches of points outside, worst first; at most a thousand.
        compared, unmatched, invalid: the numbers of rows with a distance, with no counterpart, and with no return.
        stray: the number over the tolerance that their neighbours do not bear out.
        uncertain: the number over the tolerance where the clouds are too rough to tell.
        unseen: the share of the reference's area that the scan does not cover.
        mean, rms, least, greatest: of the distances; None where there are none.
        level_of_detection: the median of `levels_of_detection`; None where there are none.
        front: in words, which side of the reference is positive.
        tolerance, max_distance, transform: as they were used.
    """

    distances: np.ndarray = field(repr=False)
    levels_of_detection: np.ndarray = field(repr=False)
    outside: np.ndarray = field(repr=False)
    is_rough: np.ndarray = field(repr=False)
    passed: bool | None
    reason: str
    regions: tuple[Region, ...] = field(repr=False)
    compared: int
    unmatched: int
    invalid: int
    stray: int
    uncertain: int
    unseen: float
    mean: float | None
    rms: float | None
    least: float | None
    greatest: float | None
    level_of_detection: float | None
    front: str
    tolerance: float | None
    max_distance: float
    transform: np.ndarray = field(repr=False)

    @property
    def share_outside(self) -> float:
        """Of the points compared."""
        return int(np.count_nonzero(self.outside)) / max(self.compared, 1)

    def to_dict(self) -> dict[str, Any]:
        """All but the arrays of N rows, as plain numbers, strings and lists, ready for JSON."""
        return {one.name: getattr(self, one.name) for one in fields(self) if one.repr} | {
            "outside": int(np.count_nonzero(self.outside)),
            "share_outside": self.share_outside,
            "regions": [asdict(region) for region in self.regions],
            "transform": self.transform.tolist(),
        }


def format_share(share: float) -> str:
    """A percentage in which a little never reads as none, nor nearly all as all."""
    nearest_end = 100 * min(share, 1 - share)
    return f"{100 * share:.{max(0, 1 - int(np.floor(np.log10(nearest_end)))) if nearest_end > 0 else 0}f}%"
