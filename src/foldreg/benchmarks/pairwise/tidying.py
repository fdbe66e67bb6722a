"""From a file's contents to a view that the protocol can use."""

from dataclasses import replace

import numpy as np

from foldreg.benchmarks.pairwise.views import valid_points
from foldreg.benchmarks.scans import object_viewpoint
from foldreg.cloud import NORMAL, Cloud
from foldreg.errors import InputError
from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.transforms import unit
from foldreg.io.attributes import spread
from foldreg.io.meshes import area_vectors

_FAR = 10  # times a view's size


def tidy(cloud: Cloud) -> Cloud:
    """A mesh as the protocol loads it, or a cloud with NaN for any pile of invalid returns at its origin."""
    if cloud.faces is not None and len(cloud.faces):
        cloud = _tidy_mesh(cloud, cloud.faces)
    elif np.count_nonzero(at_origin := ~np.any(cloud.points, axis=1, keepdims=True)) > 1:
        cloud = replace(cloud, points=np.where(at_origin, np.nan, cloud.points))
    if not len(valid_points(cloud)):
        raise InputError(f"{cloud.name}: holds no finite point")
    return cloud


def find_viewpoint(cloud: Cloud) -> np.ndarray:
    """A mesh was seen from the origin if nearly all of it faces that way, and else from far along its mean normal."""
    if cloud.faces is None or not len(cloud.faces):
        return object_viewpoint(valid_points(cloud))
    corners = cloud.points[cloud.faces]
    fronts = area_vectors(corners)
    if np.mean(np.einsum("mi,mi->m", fronts, corners[:, 0]) < 0) > 0.95:
        return np.zeros(3)
    return cloud.points.mean(axis=0) + _FAR * np.linalg.norm(np.ptp(cloud.points, axis=0)) * unit(fronts.sum(axis=0))


def _tidy_mesh(cloud: Cloud, faces: np.ndarray) -> Cloud:
    """Normals from the faces as they are wound; then coincident vertices merged, and unused ones dropped."""
    faces = faces[np.isfinite(cloud.points).all(axis=1)[faces].all(axis=1)]
    normals = np.zeros_like(cloud.points)
    np.add.at(normals, faces, unit(area_vectors(cloud.points[faces]))[:, None])
    used = np.flatnonzero(np.bincount(faces.ravel(), minlength=len(cloud)))
    merged = np.zeros(len(cloud), np.int32)
    merged[used], _ = label_voxels(cloud.points[used], 2.0**-200)  # so fine that only equal points share a voxel
    kept = used[np.unique(merged[used], return_index=True)[1]]
    attributes = {**cloud.attributes, **spread(NORMAL, unit(normals).astype(np.float32))}
    columns = {name: column[kept] for name, column in attributes.items()}
    return Cloud(cloud.points[kept], columns, merged[faces], cloud.name, native=cloud.native)
