"""What `align` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

FORMAT, VERSION = "foldreg.alignment", 1


@dataclass(frozen=True, eq=False)
class Link:
    """A pose between two of the scans. Lengths are in the unit of `Alignment.voxel_size`.

    Attributes:
        source, target: the scans' indices.
        transform: 4x4 that takes the source into the target, both in their own coordinates.
        confidence: the probability that `transform` is right, judged from these two scans alone. None where the
            link was not searched for, but found from the poses.
        overlap: the larger of the two scans' shares of surface that touch the other.
        kept: whether the poses rest on it.
        reason: a sentence on why it was not kept; empty where it was.
        rmse: the root mean square gap between the surfaces under `transform`, which is mostly the sensors' noise.
            This and the rest are None for a link that was not kept.
        residual: how far the final poses pull the surfaces from that fit, as a root mean square.
        uncertainty: the standard deviation of where `transform` puts the source's points.
        checked: whether other links would show up an error in this one.
        information: (6, 6) for a small rotation and translation of the source, in its own coordinates.
    """

    source: int
    target: int
    transform: np.ndarray
    confidence: float | None
    overlap: float
    kept: bool
    reason: str
    rmse: float | None = None
    residual: float | None = None
    uncertainty: float | None = None
    checked: bool | None = None
    information: np.ndarray | None = None


@dataclass(frozen=True)
class Quality:
    """How well one scan is placed in its group. Lengths are in the unit of `Alignment.voxel_size`.

    Attributes:
        residual: the largest among its links.
        uncertainty: the standard deviation of its points' places, beside the group's first scan or the fixed ones.
        seen_through: of its surface in view of other scans, the share that they saw through. None where no
            neighbour's sensor was located.
        checked: whether any of its links is.
        doubt: a sentence on why its place cannot be trusted; empty where it can.
    """

    residual: float
    uncertainty: float
    seen_through: float | None
    checked: bool
    doubt: str


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where each scan lies. `names`, `poses`, `group_poses`, `reasons` and `quality` have an entry for each, in order.

    Attributes:
        names: a file's path, or "scan 3" for an array.
        poses: 4x4 float64 that takes the scan into the common frame, in which the fixed scans, or else the main
            group's first, stay where `init` or their own coordinates put them. None for a scan outside the main group.
        groups: the indices of scans that fit together, for each group of two or more. The main group comes first: the
            one with the fixed scans, or else the largest. Empty where no two scans fit.
        group_poses: 4x4 that takes the scan into the frame of its own group. None for a scan in no group.
        reasons: a sentence on why the scan has no pose in `poses`; empty where it has one.
        links: the poses found between pairs of scans, kept or not.
        voxel_size: the spacing at which the scans were compared.
        seconds: time that the call took.
        quality: None for a scan in no group.
        likeliest_links: for each group or lone scan that stays apart, its likeliest link to another, then that link's
            rivals. Their confidence is judged from all the scans of the two.
        settings: the options that the result depends on.
    """

    names: tuple[str, ...]
    poses: tuple[np.ndarray | None, ...]
    groups: tuple[tuple[int, ...], ...]
    group_poses: tuple[np.ndarray | None, ...]
    reasons: tuple[str, ...]
    links: tuple[Link, ...]
    voxel_size: float
    seconds: float
    quality: tuple[Quality | None, ...] = ()
    likeliest_links: tuple[Link, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def doubts(self) -> dict[int, str]:
        """Why each scan that is placed in doubt is so, by its index."""
        return {scan: quality.doubt for scan, quality in enumerate(self.quality) if quality and quality.doubt}

    def anchors(self, group: int = 0) -> tuple[int, ...]:
        """The scans that give a group its frame: the fixed ones, or else its first."""
        return (not group and tuple(self.settings.get("fixed", ()))) or self.groups[group][:1]

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, strings and lists, ready for JSON."""
        return {"format": FORMAT, "version": VERSION, **_plain(self)}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple) else np.asarray(value).tolist()
