"""Fine alignment by small_gicp's generalised ICP."""

import numpy as np
import small_gicp

from foldreg.executors.threads import Mapper
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.proximity import build_proximity, is_near
from foldreg.geometry.scale import measure_coverage
from foldreg.geometry.transforms import invert
from foldreg.geometry.voxel_frame import VoxelFrame

_POINTS = 5000  # in the overlap, for each cloud
_FEWEST_POINTS = 30
_NEIGHBOURS = 10


def refine_pose(
    pose: np.ndarray, moving: np.ndarray, fixed: np.ndarray, frame: VoxelFrame, mapper: Mapper
) -> np.ndarray:
    """Improve a pose between centred (N, 3) points that is good to a voxel, on their overlap at a finer spacing."""
    start, clouds = frame.poses_in(pose), list(mapper(frame.points_in, (moving, fixed)))

    def overlapping(points: np.ndarray, onto_other: np.ndarray, other: np.ndarray) -> np.ndarray:
        proximity = build_proximity(downsample(other, 1.0).astype(np.float32))
        return points.compress(is_near(proximity, onto_other, points), axis=0)

    shared = list(mapper(overlapping, clouds, (start, invert(start)), clouds[::-1]))
    if min(map(len, shared)) < _FEWEST_POINTS:
        return pose
    spacing = np.sqrt(measure_coverage(shared[0]).area / _POINTS)
    (source, _), (target, tree) = mapper(lambda points: _prepared(downsample(points, spacing)), shared)
    result = small_gicp.align(
        target,
        source,
        tree,
        start,
        max_correspondence_distance=max(1.4 * spacing, 0.55),  # any farther, and it pairs the two sides of thin things
        num_threads=1,  # several would add up their sums in a different order on each run
        translation_epsilon=0.01,
        rotation_epsilon=5e-4,
    )
    return frame.poses_out(result.T_target_source)


def _prepared(points: np.ndarray) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
    cloud = small_gicp.PointCloud(points)
    tree = small_gicp.KdTree(cloud)
    small_gicp.estimate_covariances(cloud, tree, _NEIGHBOURS)
    return cloud, tree
