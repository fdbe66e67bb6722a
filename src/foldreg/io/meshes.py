"""Polygons as triangles, and points spread over a mesh's surface."""

from typing import NamedTuple

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io.records import blocks

_FEWEST_SAMPLES = 100_000
# Steps of the R2 sequence, which covers a square evenly however few points are taken from it.
_EVEN_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


class Lists(NamedTuple):
    """Lists of differing lengths, end to end."""

    sizes: np.ndarray
    values: np.ndarray


def runs(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """For each start in turn, `size` indices that go up from it by `step`."""
    sizes = sizes.astype(np.int64)
    return np.repeat(starts - step * (np.cumsum(sizes) - sizes), sizes) + step * np.arange(sizes.sum())


def triangulate(polygons: Lists | np.ndarray, point_count: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A Cloud's `faces` and `polygon_sizes`, from the corners of each polygon."""
    if isinstance(polygons, np.ndarray):
        if polygons.ndim != 2:
            raise InputError(f"has faces of shape {polygons.shape}, not (M, 3)")
        polygons = Lists(np.full(len(polygons), polygons.shape[1]), polygons.reshape(-1))
    sizes, corners = polygons.sizes.astype(np.int64), polygons.values
    if not len(sizes):
        return None, None
    if sizes.min() < 3:
        raise InputError("has a face with fewer than three corners")
    if not 0 <= corners.min() <= corners.max() < point_count:
        raise InputError(f"is damaged: a face uses a vertex that is not among its {point_count:,}")
    corners = corners.astype(np.int32)
    if sizes.max() == 3:
        return corners.reshape(-1, 3), None
    first = np.cumsum(sizes) - sizes
    second = runs(first + 1, sizes - 2)
    return corners[np.column_stack([np.repeat(first, sizes - 2), second, second + 1])], sizes


def polygons_of(faces: np.ndarray, sizes: np.ndarray | None) -> Lists | np.ndarray:
    """The corners of each polygon: the reverse of `triangulate`."""
    if sizes is None:
        return faces
    is_new_corner = np.zeros(faces.shape, bool)
    is_new_corner[:, 2] = True
    is_new_corner[np.cumsum(sizes - 2) - (sizes - 2)] = True
    return Lists(sizes, faces[is_new_corner])


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """For (M, 3, 3) corners, each triangle's normal times twice its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def surface_points(cloud: Cloud) -> np.ndarray:
    """The (N, 3) points to register: a cloud's own, or a mesh's surface sampled evenly, the same on every call."""
    points, faces = cloud.points, cloud.faces
    if faces is None or not len(faces):
        return points
    with np.errstate(invalid="ignore", over="ignore"):
        areas = np.concatenate(
            [np.linalg.norm(area_vectors(points[faces[block]]), axis=1) for block in blocks(len(faces))]
        )
    usable = np.isfinite(areas)
    covered = np.cumsum(np.where(usable, areas, 0))
    if not 0 < covered[-1] < np.inf:
        return points

    steps = np.arange(max(_FEWEST_SAMPLES, len(faces) // 2)) + 0.5
    chosen = faces.take(np.searchsorted(covered, steps * (covered[-1] / len(steps))), axis=0)
    weights = _EVEN_STEPS[:, None] * steps
    weights -= np.floor(weights)
    weights = np.where(weights[0] + weights[1] > 1, 1 - weights, weights)[:, :, None]
    origins, *ends = (points.take(corner, axis=0) for corner in chosen.T)
    samples = origins + weights[0] * (ends[0] - origins) + weights[1] * (ends[1] - origins)

    # Vertices that no triangle covers are still measurements, or invalid returns to be counted.
    loose = np.ones(len(points), bool)
    loose[faces[usable]] = False
    return np.concatenate([samples, points[loose]])
