"""What speaks against a pose at the sensors' resolution, and so which of several like poses is the right one.

How much two scans share is no evidence: the wrong copy of a repeating shape often shares more. A pose is refuted only
by points that it puts where the other scan shows there is nothing, and that another pose explains.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldreg.geometry.dense_surface import DenseSurface
from foldreg.geometry.transforms import apply_transform
from foldreg.pose.refinement import Fit, Refiner
from foldreg.pose.residuals import measure_residuals

_MARGIN = 5.0  # standard deviations
_RAYS = 60_000  # points of each scan that are tried against the other's free space
_PER_SAMPLE = 4  # points tried against a surface, which is slower, for each sample that ICP takes
_MOST_DISPUTED = 4000
_FEWEST_WITNESSES = 8
_STRAYS = 3e-4  # of the points, which lie in free space by a trick of the silhouettes
_LEAD = 5.0  # times as many witnesses as the other pose has
_UNCHANGED = 0.015
_CHANGED = 0.02  # the share of points against both poses, from which the scene has changed


class Refutations(NamedTuple):
    table: np.ndarray  # (K, K) whether the evidence rules out pose `b` in favour of pose `a`, at [a, b]
    is_irrefutable: np.ndarray  # (K,) too little speaks against it for any pose to rule it out


def refutations(fits: Sequence[Fit], refiner: Refiner) -> Refutations:
    tolerance = min(fit.tolerances.max() for fit in fits)
    poses, moving, fixed = np.array([fit.pose for fit in fits]), refiner.moving, refiner.fixed
    witnesses, against_both = np.zeros((2, len(fits), len(fits)))
    sides = [(poses, moving, fixed)] + [(np.linalg.inv(poses), fixed, moving)] * (moving.sensor is not None)
    tried = 0
    for onto, own, other in sides:
        rows = own.sample(_RAYS if other.free_space else min(_PER_SAMPLE * refiner.sample_count, _RAYS))
        against = np.array([_contradicted(pose, rows, own, other, tolerance, refiner.voxel_size) for pose in onto])
        disputed = np.flatnonzero(against.any(axis=0))
        stride = len(disputed) // _MOST_DISPUTED + 1
        against, samples = 1.0 * against[:, disputed[::stride]], own.planes(rows[disputed[::stride]])
        explained = [measure_residuals(pose, samples, own, other, refiner.voxel_size).fit(tolerance) for pose in onto]
        witnesses += stride * (np.array(explained) * (1 - against)) @ against.T
        against_both += stride * against @ against.T
        tried += len(rows)
    fewest = max(_FEWEST_WITNESSES, _STRAYS * tried)
    leads = witnesses >= _LEAD * witnesses.T + fewest
    # In a like room with other furniture, some pieces coincide under one pose by chance, but most fit under neither.
    if not fixed.triangles:
        leads &= (against_both < _CHANGED * tried) | (witnesses > against_both)
    return Refutations(leads, against_both.diagonal() < fewest)


def is_contradicted(fit: Fit, refiner: Refiner) -> bool:
    """Whether more speaks against the fit than noise does. That may be furniture that moved, or a room turned round."""
    return any(
        _contradicted(pose, own.sample(1000), own, other, fit.tolerances.max(), refiner.voxel_size).mean() > _UNCHANGED
        for pose, own, other in refiner.both_ways(fit.pose)
        if own is refiner.moving or other.free_space
    )


def share_in_free_space(fit: Fit, refiner: Refiner) -> float:
    """Of the points that the other sensor could have seen, the share that it saw through; the larger of the two
    scans'. It is 0 where neither sensor's place is known."""
    shares = [0.0]
    for pose, own, other in refiner.both_ways(fit.pose):
        if other.free_space:
            clearance = other.free_space.clearance(apply_transform(pose, own.points[own.sample(3000)]))
            margin = max(_MARGIN * np.hypot(refiner.noise, fit.tolerances.max()), 0.2 * refiner.voxel_size)
            shares.append(np.count_nonzero(clearance > margin) / (np.count_nonzero(clearance > -5 * margin) + 50))
    return max(shares)


def _contradicted(
    pose: np.ndarray, rows: np.ndarray, own: DenseSurface, other: DenseSurface, tolerance: float, reach: float
) -> np.ndarray:
    """Whether each row lies in the other sensor's free space or, with no sensor, just off the other's surface."""
    if other.free_space is None:
        residuals = measure_residuals(pose, own.planes(rows), own, other, reach)
        return residuals.is_over & (np.abs(residuals.heights) > _MARGIN * np.hypot(residuals.noise, tolerance))
    clearance = other.free_space.clearance(apply_transform(pose, own.points[rows]))
    is_ahead = clearance > _MARGIN * np.hypot(own.noise, tolerance)
    ahead = np.flatnonzero(is_ahead)  # a sensor's noise grows with range, so each is held to that of its own place
    is_ahead[ahead] = clearance[ahead] > _MARGIN * np.hypot(own.planes(rows[ahead]).thickness, tolerance)
    return is_ahead
