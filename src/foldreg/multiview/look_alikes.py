"""Telling a place that has changed from another place that looks like it.

Both put a few percent of their surface into free space. But like rooms share little more than their shell, while a
changed place shares most of what stands in it. So this counts planes, whatever their size, and not points.
"""

import numpy as np

from foldreg.geometry.dense_surface import Planes
from foldreg.geometry.transforms import apply_transform
from foldreg.multiview.free_space import MARGIN
from foldreg.pose.refinement import Refiner
from foldreg.pose.residuals import measure_residuals

LOOK_ALIKE = "More of the detail differs than agrees, so they may show two places that only look alike."
_SAMPLES = 8000
_MOST_TILT = 0.1
_FEWEST_SAMPLES = 3  # on a plane
# Set by hand on generated rooms and yards. The counts are over both scans.
_SHELL = 12
_FEWEST_AGAINST = 5
_LEAST_RATIO = 0.9


def is_look_alike(refiner: Refiner, pose: np.ndarray) -> bool:
    """For a finished pose."""
    agreeing = against = 0
    for onto, own, other in refiner.both_ways(pose):
        samples, size = own.planes(own.sample(_SAMPLES)), refiner.voxel_size
        agreeing += _count_planes(samples, measure_residuals(onto, samples, own, other, size).fit(0.0), size)
        if other.free_space:
            clearance = other.free_space.clearance(apply_transform(onto, samples.points))
            against += _count_planes(samples, clearance > MARGIN * size, size)
    return against >= _FEWEST_AGAINST and agreeing - _SHELL < _LEAST_RATIO * against


def _count_planes(samples: Planes, chosen: np.ndarray, voxel_size: float) -> int:
    """The surest of the chosen samples takes all that lie in its plane, then the surest that is left, and so on."""
    rows = np.flatnonzero(chosen & (samples.tilts < _MOST_TILT))
    left, count = samples.take(rows[np.argsort(samples.tilts[rows], kind="stable")]), 0
    while len(left.table):
        offsets, normal = left.points - left.points[0], left.normals[0]
        is_near = np.abs(np.vecdot(offsets, normal)) < 0.1 * voxel_size + 0.02 * np.linalg.norm(offsets, axis=1)
        is_on = is_near & (np.vecdot(left.normals, normal) > 0.9)
        is_on[0] = True
        left, count = left.take(np.flatnonzero(~is_on)), count + int(is_on.sum() >= _FEWEST_SAMPLES)
    return count
