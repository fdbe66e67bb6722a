"""An even sample of a scan's surface."""

from dataclasses import dataclass

import numpy as np

from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.transforms import rigid
from foldreg.scan import Scan

MOST_KEPT, MOST_SHOWN = 500_000, 120_000  # of one scan
_PLANE_POINTS = 14
_LEAST_WIDTH = 0.35  # of a neighbourhood's length
_MOST_FOR_PLANES = 200_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a scan's own points. They are given from `centre` in units of `size`, so float32 holds any scan."""

    points: np.ndarray  # (N, 3) float32, within -1 to 1
    shown: np.ndarray  # (K,) indices of the fewer points that go into the page, in random order
    normals: np.ndarray  # (K, 3) float32 at those, of any sign
    rows: np.ndarray  # (K,) where those stood among the scan's points
    centre: np.ndarray
    size: float
    area: float  # in the scan's units

    @property
    def own_from_sample(self) -> np.ndarray:
        """The 4x4 that takes `points` back to the scan's coordinates."""
        return rigid(self.size * np.eye(3), self.centre)


def take_sample(scan: Scan, most_kept: int, most_shown: int, points: np.ndarray | None = None) -> Sample:
    """From the scan's points, or from other `points` that are given from its centre."""
    size = float(np.abs(points := scan.points if points is None else points).max())
    points, area = points / size, scan.coverage.area / size**2
    dense = _evenly(points, area, max(most_kept, min(4 * most_kept, _MOST_FOR_PLANES)))
    rows = dense[_evenly(points[dense], area, most_kept)]
    rows = rows[build_tree(points[rows]).order]  # Neighbours in memory make the searches much quicker.
    kept, chosen = points[rows].astype(np.float32), _evenly(points[rows], area, most_shown)
    order = np.random.default_rng(0).permutation(len(chosen))
    normals, shown = _normals(kept[chosen], points[dense], area)[order], chosen[order]
    return Sample(kept, shown, normals, rows[shown], scan.centre, size, scan.coverage.area)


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
