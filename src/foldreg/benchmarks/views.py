"""A scan as the methods under test get it: with the place of its sensor and its mesh resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg.cloud import NORMAL, Cloud
from foldreg.errors import InputError
from foldreg.geometry.downsampling import label_voxels, mean_by_label
from foldreg.geometry.resolution import mesh_resolution
from foldreg.geometry.transforms import apply_transform, unit
from foldreg.io import move, read
from foldreg.io.attributes import spread
from foldreg.io.grids import range_grid
from foldreg.io.meshes import area_vectors

_VIEWS_CACHED = 70  # holds the largest 3DMatch scene
_FAR = 10  # times a view's size


@dataclass(frozen=True, eq=False)
class SensorView:
    """One scan of a benchmark.

    Attributes:
        cloud: the file's contents, with its faces or range grid. Invalid returns are NaN.
        viewpoint: (3,) about where the sensor was; in a fused cloud (N, 3), one for each point.
        resolution: the mesh resolution of its set, or its own if it is in none.
        usual_count: the mean number of points in the views of its set.
    """

    cloud: Cloud
    viewpoint: np.ndarray
    resolution: float
    usual_count: float

    @classmethod
    def of(cls, cloud: Cloud, viewpoint: np.ndarray | None = None) -> SensorView:
        """A view that is in no set, seen from the origin by default."""
        resolution = mesh_resolution(cloud.points, cloud.faces, range_grid(cloud))[0]
        return cls(cloud, np.zeros(3) if viewpoint is None else viewpoint, resolution, len(valid_points(cloud)))

    @cached_property
    def points(self) -> np.ndarray:
        """The (N, 3) valid points."""
        return valid_points(self.cloud)

    @cached_property
    def point_tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def triangles(self) -> tuple[KDTree, np.ndarray]:
        """A mesh's triangles: their centres, and their normals times twice their areas."""
        corners = self.cloud.points[self.cloud.faces]
        return KDTree(corners.mean(axis=1)), area_vectors(corners)

    def moved(self, transform: np.ndarray) -> SensorView:
        viewpoint = apply_transform(transform, self.viewpoint.reshape(-1, 3)).reshape(self.viewpoint.shape)
        return replace(self, cloud=move(self.cloud, transform), viewpoint=viewpoint)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """The cached trees do not travel to other processes."""
        return SensorView, (self.cloud, self.viewpoint, self.resolution, self.usual_count)


@lru_cache(maxsize=_VIEWS_CACHED)
def read_view(path: Path) -> SensorView:
    return SensorView.of(read(path))


def valid_points(cloud: Cloud) -> np.ndarray:
    valid = np.isfinite(cloud.points).all(axis=1)
    if not valid.any():
        raise InputError(f"{cloud.name}: holds no finite point")
    return cloud.points if valid.all() else cloud.points[valid]


def fuse(views: Sequence[SensorView], voxel_size: float) -> SensorView:
    """One cloud of even density from views that share a frame."""
    points = np.concatenate([view.points for view in views])
    viewpoints = np.concatenate([np.broadcast_to(view.viewpoint, view.points.shape) for view in views])
    voxels = label_voxels(points, voxel_size)
    return replace(views[0], cloud=Cloud(mean_by_label(points, *voxels)), viewpoint=mean_by_label(viewpoints, *voxels))


def find_viewpoint(cloud: Cloud) -> np.ndarray:
    """About where the sensor was that scanned an object.

    A mesh was seen from the origin if nearly all of it faces that way, and else from far along its mean normal.
    A depth camera's cloud lies away from its origin. A turntable scanner's lies around it, and is seen from +z.
    """
    points = valid_points(cloud)
    centre, size = points.mean(axis=0), np.linalg.norm(np.ptp(points, axis=0))
    if cloud.faces is None or not len(cloud.faces):
        return np.zeros(3) if np.linalg.norm(centre) > size else centre + np.array([0, 0, _FAR * size])
    corners = cloud.points[cloud.faces]
    fronts = area_vectors(corners)
    faces_origin = np.mean(np.einsum("mi,mi->m", fronts, corners[:, 0]) < 0) > 0.95
    return np.zeros(3) if faces_origin else centre + _FAR * size * unit(fronts.sum(axis=0))


def tidy(cloud: Cloud) -> Cloud:
    """A view as Petrelli and Di Stefano load it.

    A mesh gets normals from its faces as they are wound; its coincident vertices are merged and its unused ones
    dropped. In a cloud, a pile of invalid returns at the origin becomes NaN.
    """
    if cloud.faces is None or not len(cloud.faces):
        at_origin = ~np.any(cloud.points, axis=1, keepdims=True)
        return replace(cloud, points=np.where(at_origin, np.nan, cloud.points)) if at_origin.sum() > 1 else cloud
    faces = cloud.faces[np.isfinite(cloud.points).all(axis=1)[cloud.faces].all(axis=1)]
    normals = np.zeros_like(cloud.points)
    np.add.at(normals, faces, unit(area_vectors(cloud.points[faces]))[:, None])
    used = np.flatnonzero(np.bincount(faces.ravel(), minlength=len(cloud)))
    merged = np.zeros(len(cloud), np.int32)
    merged[used], _ = label_voxels(cloud.points[used], 2.0**-200)  # so fine that only equal points share a voxel
    kept = used[np.unique(merged[used], return_index=True)[1]]
    attributes = {**cloud.attributes, **spread(NORMAL, unit(normals).astype(np.float32))}
    columns = {name: column[kept] for name, column in attributes.items()}
    return Cloud(cloud.points[kept], columns, merged[faces], cloud.name, native=cloud.native)
