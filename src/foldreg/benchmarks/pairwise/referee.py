"""The protocol's judgement of a coarse pose: refine it by GICP, then measure it against the truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import small_gicp
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.pairwise.views import View
from foldreg.benchmarks.rules import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, pose_rmse
from foldreg.benchmarks.scans import OVERLAP_DISTANCE_IN_RESOLUTIONS, share_near
from foldreg.geometry.transforms import apply_transform, rigid, unit
from foldreg.io.meshes import area_vectors

# Lengths here are in mesh resolutions.
GICP_ITERATIONS = 10
GICP_REACH = 8.0
GICP_EPSILON = 0.1
GICP_NEIGHBOURS = 20
HIGH_RESOLUTION_POINTS = 250_000
HIGH_RESOLUTION_SHARE = 0.05
TRIANGLE_REACH = 1.0
TRIANGLE_COSINE = 0.9
OVERLAP_SAMPLES = 10_000


class Score(NamedTuple):
    """RMSEs in mesh resolutions, or None where there was no pose. `overlap` is a share."""

    registered: bool
    coarse_rmse: float | None
    rmse: float | None
    overlap: float


def usual_gicp_share(points_in_a_view: float) -> float:
    return HIGH_RESOLUTION_SHARE if points_in_a_view > HIGH_RESOLUTION_POINTS else 1.0


class Surface:
    """A view about its centroid and in mesh resolutions, which keeps GICP exact at survey coordinates."""

    def __init__(self, view: View, gicp_share: float) -> None:
        self.centre, self.resolution, self.gicp_share = view.points.mean(axis=0), view.resolution, gicp_share
        self.points, self.faces = (view.points - self.centre) / view.resolution, view.cloud.faces

    @cached_property
    def for_gicp(self) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
        count = max(round(self.gicp_share * len(self.points)), GICP_NEIGHBOURS)
        chosen = np.sort(np.random.default_rng(0).permutation(len(self.points))[:count])
        cloud = small_gicp.PointCloud(self.points[chosen])
        tree = small_gicp.KdTree(cloud)
        small_gicp.estimate_covariances(cloud, tree, GICP_NEIGHBOURS)
        return cloud, tree

    @cached_property
    def point_tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def triangles(self) -> tuple[KDTree, np.ndarray]:
        """Their centres, and their normals times twice their areas."""
        corners = self.points[self.faces]
        return KDTree(corners.mean(axis=1)), area_vectors(corners)


@dataclass(frozen=True)
class Referee:
    """GICP gets a random `gicp_share` of each view's points. With 0, the coarse pose is judged as it is."""

    gicp_share: float = 1.0

    def prepare(self, view: View) -> Surface:
        return Surface(view, self.gicp_share)

    def __call__(
        self, source: Surface, target: Surface, pose: np.ndarray | None, truth: np.ndarray, overlap: float | None = None
    ) -> Score:
        """Both 4x4 take the stored source onto the stored target. The overlap is measured unless it is given."""
        truth = _between(source, target, truth)
        if overlap is None:
            overlap = max(_covered(source, target, truth), _covered(target, source, np.linalg.pinv(truth)))
        if pose is None:
            return Score(False, None, None, overlap)
        coarse = _between(source, target, pose)
        final = _refined(source, target, coarse) if self.gicp_share else coarse
        coarse_rmse, rmse = (pose_rmse(found, truth, source.points) for found in (coarse, final))
        return Score(rmse <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, coarse_rmse, rmse, overlap)


def _between(source: Surface, target: Surface, pose: np.ndarray) -> np.ndarray:
    return rigid(pose[:3, :3], (apply_transform(pose, source.centre[None])[0] - target.centre) / source.resolution)


def _refined(source: Surface, target: Surface, pose: np.ndarray) -> np.ndarray:
    fixed, tree = target.for_gicp
    refined = small_gicp.align(
        fixed,
        source.for_gicp[0],
        tree,
        rigid(Rotation.from_matrix(pose[:3, :3]).as_matrix(), pose[:3, 3]),
        max_correspondence_distance=GICP_REACH,
        max_iterations=GICP_ITERATIONS,
        translation_epsilon=GICP_EPSILON,
        num_threads=1,
    ).T_target_source
    return refined if np.isfinite(refined).all() else pose


def _covered(own: Surface, other: Surface, other_from_own: np.ndarray) -> float:
    """The share of one view that the other covers: of its area where both are meshes, and else of its points."""
    if own.faces is None or other.faces is None:
        points = apply_transform(other_from_own, own.points[_some_of(len(own.points))])
        return share_near(points, other.point_tree, OVERLAP_DISTANCE_IN_RESOLUTIONS)
    (centres, fronts), (other_centres, other_fronts) = own.triangles, other.triangles
    chosen = _some_of(len(fronts))
    places, fronts = apply_transform(other_from_own, centres.data[chosen]), fronts[chosen] @ other_from_own[:3, :3].T
    gaps, closest = other_centres.query(places, distance_upper_bound=TRIANGLE_REACH)
    near = np.isfinite(gaps)
    cosines = np.einsum("mi,mi->m", unit(fronts[near]), unit(other_fronts[closest[near]]))
    areas = np.linalg.norm(fronts, axis=1)
    return float(areas[near][np.abs(cosines) > TRIANGLE_COSINE].sum() / (areas.sum() or 1))


def _some_of(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, OVERLAP_SAMPLES), replace=False))
