"""Other libraries' pipelines, at the settings of their own documentation. Poses take the source into the target."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from foldreg.benchmarks.views import SensorView
from foldreg.executors.threads import usable_cores
from foldreg.geometry.transforms import apply_transform, rigid


def open3d_ransac(source: tuple[Any, Any], target: tuple[Any, Any], voxel_size: float) -> np.ndarray:
    """The pose between two results of `open3d_fpfh`, as in Open3D's global registration tutorial."""
    import open3d

    registration = open3d.pipelines.registration
    (source_cloud, source_features), (target_cloud, target_features) = source, target
    inlier_distance = 1.5 * voxel_size
    open3d.utility.random.seed(0)
    result = registration.registration_ransac_based_on_feature_matching(
        source_cloud,
        target_cloud,
        source_features,
        target_features,
        mutual_filter=True,
        max_correspondence_distance=inlier_distance,
        checkers=[
            registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            registration.CorrespondenceCheckerBasedOnDistance(inlier_distance),
        ],
        criteria=registration.RANSACConvergenceCriteria(100_000, 0.999),
    )
    return np.array(result.transformation)


def kiss_matcher_pose(source: SensorView, target: SensorView, voxel_size: float) -> np.ndarray:
    """KISS-Matcher with its defaults."""
    from kiss_matcher import KISSMatcher, KISSMatcherConfig

    # It does best with each sensor at the origin, and refuses voxels of a few millimetres, so both are arranged.
    source_sensor, target_sensor = (view.viewpoint.reshape(-1, 3).mean(axis=0) for view in (source, target))
    config = KISSMatcherConfig()
    scale = config.voxel_size / voxel_size
    solution = KISSMatcher(config).estimate(
        (scale * (source.points - source_sensor)).astype(np.float32),
        (scale * (target.points - target_sensor)).astype(np.float32),
    )
    return rigid(solution.rotation, solution.translation / scale + target_sensor - solution.rotation @ source_sensor)


def gicp_pose(
    source: SensorView, target: SensorView, guess: np.ndarray, voxel_size: float, threads: int | None = None
) -> np.ndarray:
    """Refine `guess` with small_gicp, on centred points measured in voxels, which its defaults suit."""
    import small_gicp

    centre = target.points.mean(axis=0)
    result = small_gicp.align(
        (target.points - centre) / voxel_size,
        (apply_transform(guess, source.points) - centre) / voxel_size,
        downsampling_resolution=0.5,
        max_correspondence_distance=2.0,
        num_threads=threads or usable_cores(),
    )
    rotation, translation = result.T_target_source[:3, :3], result.T_target_source[:3, 3]
    return rigid(rotation, translation * voxel_size + centre - rotation @ centre) @ guess


def gicp_on_map(points: np.ndarray, spacing: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Prepare a map once, as odometry does. The function that it returns takes a sweep and a guess to a pose."""
    import small_gicp

    prepare = partial(small_gicp.preprocess_points, downsampling_resolution=spacing, num_threads=usable_cores())
    area, tree = prepare(points)
    return lambda sweep, guess: (
        small_gicp.align(area, prepare(sweep)[0], tree, guess, num_threads=usable_cores()).T_target_source
    )


def open3d_fpfh(view: SensorView, voxel_size: float) -> tuple[Any, Any]:
    """Open3D's downsampled cloud, with normals that face the sensor, and its features."""
    import open3d

    vectors, search = open3d.utility.Vector3dVector, open3d.geometry.KDTreeSearchParamHybrid
    cloud = open3d.geometry.PointCloud(vectors(np.ascontiguousarray(view.points)))
    # Open3D keeps the side of normals that are already there, so the lines of sight orient them.
    cloud.normals = vectors(np.ascontiguousarray(view.viewpoint - view.points))
    cloud = cloud.voxel_down_sample(voxel_size)
    cloud.estimate_normals(search(radius=2 * voxel_size, max_nn=30))
    cloud.normalize_normals()
    registration: Any = open3d.pipelines.registration  # its stub demands an argument that is optional
    return cloud, registration.compute_fpfh_feature(cloud, search(radius=5 * voxel_size, max_nn=100))
