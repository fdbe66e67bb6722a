"""An even sample of a scan's surface, and its gaps to another scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.transforms import apply_transform, rigid
from foldreg.scan import Scan

_PLANE_POINTS = 14
_LEAST_WIDTH = 0.35  # of a neighbourhood's length
_MOST_FOR_PLANES = 200_000
_REACH_IN_VOXELS = 2.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a scan's own points. They are given from `centre` in units of `size`, so float32 holds any scan."""

    points: np.ndarray  # (N, 3) float32, within -1 to 1
    normals: np.ndarray  # (N, 3) float32, of any sign
    shown: np.ndarray  # indices of the fewer points that go into the page, in random order
    centre: np.ndarray
    size: float
    area: float  # in the scan's units

    @property
    def own_from_sample(self) -> np.ndarray:
        """The 4x4 that takes `points` back to the scan's coordinates."""
        return rigid(self.size * np.eye(3), self.centre)

    @property
    def spacing(self) -> float:
        return float(np.sqrt(self.area / len(self.points)))

    @cached_property
    def tree(self) -> KDTree:
        """SciPy's, since it gives up at a set distance, and many of the points asked about are far away."""
        return KDTree(self.points, balanced_tree=False)


def take_sample(cloud: Scan, most_kept: int, most_shown: int) -> Sample:
    size = float(np.abs(cloud.points).max())
    points, area = cloud.points / size, cloud.coverage.area / size**2
    dense = points[_evenly(points, area, max(most_kept, min(4 * most_kept, _MOST_FOR_PLANES)))]
    kept = dense[_evenly(dense, area, most_kept)]
    kept = kept[build_tree(kept).order]  # Neighbours in memory make the searches much quicker.
    shown = np.random.default_rng(0).permutation(_evenly(kept, area, most_shown))
    kept = kept.astype(np.float32)
    return Sample(kept, _normals(kept, dense, area), shown, cloud.centre, size, cloud.coverage.area)


def _normals(places: np.ndarray, points: np.ndarray, area: float) -> np.ndarray:
    """Where the nearest points lie along one scan line, which fixes no plane, try again on fewer of them."""
    normals, pending = np.empty_like(places), np.arange(len(places))
    for _ in range(3):
        single, centres = points.astype(np.float32), places[pending]
        normals[pending], shapes = fit_normals(centres, single, nearest(build_tree(single), centres, _PLANE_POINTS))
        pending = pending[shapes[:, 1] < _LEAST_WIDTH]
        if len(pending) < 0.02 * len(places) or len(points) < 100 * _PLANE_POINTS:
            break
        points = points[_evenly(points, area, len(points) // 5)]
    return normals


def _evenly(points: np.ndarray, area: float, most: int) -> np.ndarray:
    """Rising indices of up to `most` points, one to a voxel: a scanner's points crowd round where it stood."""
    if len(points) <= most:
        return np.arange(len(points))
    size = np.sqrt(area / most)
    for _ in range(6):
        labels, count = label_voxels(points, size)
        if 0.8 * most < count < 1.1 * most:
            break
        size *= (count / most) ** 0.6
    rng = np.random.default_rng(0)
    order, members = rng.permutation(len(points)), np.empty(count, np.int64)
    members[labels[order]] = order
    return np.sort(rng.permutation(members)[:most])


def gap_reach(voxel_size: float, samples: list[Sample]) -> float:
    """The widest gap that counts as one. Surfaces farther apart are taken for different things."""
    return _REACH_IN_VOXELS * (voxel_size or 4 * min(sample.spacing for sample in samples))


def measure_gaps(sample: Sample, other: Sample, other_from_own: np.ndarray, reach: float) -> np.ndarray:
    """How far each shown point is from the other surface, along their normals; NaN where that has no counterpart."""
    centred = rigid(np.eye(3), -other.centre) @ other_from_own @ sample.own_from_sample
    rows, places = np.unique(sample.shown, return_inverse=True)
    points = apply_transform(centred, sample.points[rows]) / other.size
    sideways, gaps = max(reach / 4, 1.2 * other.spacing), np.full(len(points), np.nan)
    distances, found = other.tree.query(points, distance_upper_bound=np.hypot(reach, sideways) / other.size)
    close = np.isfinite(distances)
    found = found[close]
    offsets, normals = (points[close] - other.points[found]) * other.size, other.normals[found]
    covered = _dots(offsets, offsets) - np.minimum(_dots(offsets, normals) ** 2, reach**2) <= sideways**2
    # The mean of the two normals, unlike either, does not take the surface's curve between the points for a gap.
    own = apply_transform(rigid(other_from_own[:3, :3], np.zeros(3)), sample.normals[rows[close]])
    means = normals + own * np.where(_dots(own, normals) < 0, -1, 1)[:, None]
    heights = np.abs(_dots(offsets, means)) / np.sqrt(_dots(means, means))
    gaps[close] = np.where(covered & (heights <= reach), heights, np.nan)
    return gaps[places]


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", first, second)
