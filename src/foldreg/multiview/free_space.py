"""Surface that lies where another scan's sensor saw through. It is the evidence that walls which fit cannot give."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.sensor import FreeSpace
from foldreg.geometry.transforms import apply_transform, invert
from foldreg.scan import Scan

_PROBES = 1500
MARGIN = 0.5  # voxels, which covers the error of a pose that has not been finished
SHOWN = 1 / 3  # of the change between two groups, from which one pair of their scans can speak for it
_IN_VIEW = -2.5  # voxels; a clearance under this is behind what the sensor saw
_PRIOR = 50  # keeps a few probes from saying much


class Viewpoint(NamedTuple):
    probes: np.ndarray  # (P, 3) of the scan's own points, spread evenly
    free_space: FreeSpace | None

    @classmethod
    def of(cls, scan: Scan) -> Viewpoint:
        labels, _ = label_voxels(scan.points, np.sqrt(scan.coverage.area / _PROBES))
        return cls(scan.points[np.unique(labels, return_index=True)[1]], scan.free_space)


def count_seen_through(
    viewpoints: Sequence[Viewpoint], pairs: Iterable[tuple[int, int, np.ndarray, float]]
) -> dict[int, np.ndarray]:
    """For each scan: how many probes any of its partners saw through, and how many any had in view.

    Each of `pairs` is a source, a target, the pose between them and their voxel size.
    """
    clearances: dict[int, np.ndarray] = defaultdict(lambda: np.array(-np.inf))
    for source, target, pose, voxel_size in pairs:
        for own, other, onto in ((source, target, pose), (target, source, invert(pose))):
            if free_space := viewpoints[other].free_space:
                clearance = free_space.clearance(apply_transform(onto, viewpoints[own].probes))
                clearances[own] = np.maximum(clearances[own], clearance / voxel_size)
    return {scan: np.array([(most > MARGIN).sum(), (most > _IN_VIEW).sum()]) for scan, most in clearances.items()}


def share_seen_through(counts: Mapping[int, np.ndarray], *sides: Iterable[int]) -> float:
    """Of the probes in view, the share that was seen through, on whichever side of scans has most."""
    totals = [np.sum([np.zeros(2), *(counts[scan] for scan in side if scan in counts)], axis=0) for side in sides]
    return max(float(through / (in_view + _PRIOR)) for through, in_view in totals)


def share_between(source: Viewpoint, target: Viewpoint, pose: np.ndarray, voxel_size: float) -> float:
    return share_seen_through(count_seen_through([source, target], [(0, 1, pose, voxel_size)]), [0], [1])


class Change(NamedTuple):
    """How much surface in free space is innocent: what moved between scans, foliage, and stray returns."""

    usual: float = 0.0  # the share between two scans of this survey

    @property
    def unremarkable(self) -> float:
        return 0.015 + 2.5 * self.usual

    @property
    def most(self) -> float:
        """Past this, the scans show different places."""
        return 0.1 + 2 * self.usual

    def penalty(self, share: float) -> float:
        """In log-odds."""
        return 4 + 2 * float(np.log(share / self.unremarkable)) if share > self.unremarkable else 0.0
