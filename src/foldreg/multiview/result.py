"""What `align` returns."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Link:
    """A pose between two of the scans.

    Attributes:
        source, target: the scans' indices.
        transform: 4x4 that takes the source into the target, both in their own coordinates.
        confidence: the probability that `transform` is right, judged from these two scans alone. None where the
            link was not searched for, but found from the poses.
        overlap: the larger of the two scans' shares of surface that touch the other.
        kept: whether the poses rest on it.
        reason: a sentence on why it was not kept; empty where it was.
    """

    source: int
    target: int
    transform: np.ndarray
    confidence: float | None
    overlap: float
    kept: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where each scan lies. `names`, `poses`, `group_poses` and `reasons` have an entry for each, in the order given.

    Attributes:
        names: a file's path, or "scan 3" for an array.
        poses: 4x4 float64 that takes the scan into the common frame, which is that of the main group's first scan.
            None for a scan outside the main group.
        groups: the indices of scans that fit together, for each group of two or more. The largest is the main group,
            and comes first. Empty where no two scans fit.
        group_poses: 4x4 that takes the scan into the frame of its own group's first scan. None for a scan in no group.
        reasons: a sentence on why the scan has no pose in `poses`; empty where it has one.
        links: the poses found between pairs of scans, kept or not.
        voxel_size: the spacing at which the scans were compared.
        seconds: time that the call took.
    """

    names: tuple[str, ...]
    poses: tuple[np.ndarray | None, ...]
    groups: tuple[tuple[int, ...], ...]
    group_poses: tuple[np.ndarray | None, ...]
    reasons: tuple[str, ...]
    links: tuple[Link, ...]
    voxel_size: float
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, strings and lists, ready for JSON."""
        return {"format": "foldreg.alignment", "version": 1, **_plain(self)}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple) else np.asarray(value).tolist()
