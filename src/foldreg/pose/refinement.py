"""Fine alignment by small_gicp's generalised ICP."""

import numpy as np
import small_gicp

from foldreg.geometry.proximity import is_near
from foldreg.geometry.scale import measure_coverage
from foldreg.geometry.thinning import thin
from foldreg.geometry.transforms import apply_transform, invert
from foldreg.pose.attempt import Attempt

_POINTS = 5000  # in the overlap, for each cloud
_FEWEST_POINTS = 30
_NEIGHBOURS = 10


def refine_pose(pose: np.ndarray, moving: np.ndarray, fixed: np.ndarray, attempt: Attempt) -> np.ndarray:
    """Improve a pose between the attempt's centred (N, 3) clouds, on their overlap at a finer spacing."""
    frame = attempt.frame
    start = frame.poses_in(pose)
    moved, fixed = apply_transform(start, frame.points_in(moving)), frame.points_in(fixed)
    moved = moved.compress(is_near(attempt.fixed.proximity, moved), axis=0)
    fixed = fixed.compress(is_near(attempt.moving.proximity, apply_transform(invert(start), fixed)), axis=0)
    if min(len(moved), len(fixed)) < _FEWEST_POINTS:
        return pose
    spacing = np.sqrt(measure_coverage(moved).area / _POINTS)
    (source, _), (target, tree) = (_prepared(thin(points, spacing)) for points in (moved, fixed))
    # One thread, because several would add up their sums in a different order on each run.
    result = small_gicp.align(
        target,
        source,
        tree,
        max_correspondence_distance=max(1.4 * spacing, 0.55),  # any farther, and it pairs the two sides of thin things
        num_threads=1,
        translation_epsilon=0.01,
        rotation_epsilon=5e-4,
    )
    return frame.poses_out(result.T_target_source @ start)


def _prepared(points: np.ndarray) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
    cloud = small_gicp.PointCloud(points)
    tree = small_gicp.KdTree(cloud)
    small_gicp.estimate_covariances(cloud, tree, _NEIGHBOURS)
    return cloud, tree
