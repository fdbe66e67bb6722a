"""Large planes, such as a table or a floor, which hold most of a scan's points and say little about its pose."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.neighbours import build_tree, nearest

_TRIES = 48
_JUDGES = 1500
_LEAST_COSINE = 0.9
_MOST_PLANES = 8


class Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray

    def heights(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("ni,i->n", points - self.point, self.normal)


def dominant_plane(points: np.ndarray, normals: np.ndarray, tolerance: float) -> tuple[Plane, np.ndarray]:
    """By RANSAC, the plane that most of the (N, 3) oriented points lie on, and whether each does."""
    rng = np.random.default_rng(0)
    tries, judges = rng.integers(len(points), size=_TRIES), rng.integers(len(points), size=_JUDGES)
    heights = np.einsum("tji,ti->tj", points[judges] - points[tries, None], normals[tries])
    is_parallel = np.abs(np.einsum("ji,ti->tj", normals[judges], normals[tries])) > _LEAST_COSINE
    best = tries[((np.abs(heights) < 2 * tolerance) & is_parallel).sum(axis=1).argmax()]
    plane = Plane(points[best], normals[best])
    for width in (3, 2, 1, 1):
        is_on = np.abs(plane.heights(points)) < width * tolerance
        is_on &= np.abs(np.einsum("ni,i->n", normals, plane.normal)) > _LEAST_COSINE
        if np.count_nonzero(is_on) < 3:
            break
        plane = fit_plane(points[is_on])
    return plane, is_on


def fit_plane(points: np.ndarray) -> Plane:
    middle = points.mean(axis=0, dtype=np.float64)
    return Plane(middle, np.linalg.eigh(np.einsum("ni,nj->ij", points - middle, points - middle))[1][:, 0])


def on_wide_planes(
    points: np.ndarray, normals: np.ndarray, spacing: float, tolerance: float, width: float
) -> np.ndarray:
    """Whether each of the (N, 3) points, `spacing` apart, lies on an unbroken plane that is longer than `width`."""
    is_wide, left = np.zeros(len(points), np.bool_), np.arange(len(points))
    for _ in range(_MOST_PLANES):
        if len(left) < width / spacing:
            break
        is_on = dominant_plane(points[left], normals[left], tolerance)[1]
        rows, left = left[is_on], left[~is_on]
        if len(rows) < 4 * width / spacing:
            break
        labels = _pieces(points[rows], 2 * spacing)
        for label in np.flatnonzero(np.bincount(labels) > 4 * width / spacing):
            piece = points[rows[labels == label]]
            is_wide[rows[labels == label]] = diameter(piece) > width
    return is_wide


def diameter(points: np.ndarray) -> float:
    """Nearly the greatest distance between two of the (N, 3) points."""
    end = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    return float(np.linalg.norm(points - end, axis=1).max())


def _pieces(points: np.ndarray, gap: float) -> np.ndarray:
    """A label for each point, shared by those that steps shorter than `gap` join."""
    from scipy.sparse import coo_array  # slow to load, and most pairs never need it
    from scipy.sparse.csgraph import connected_components

    neighbours = nearest(build_tree(points), points, 7)
    rows, columns = np.nonzero(np.linalg.norm(points[neighbours] - points[:, None], axis=2) < gap)
    graph = coo_array((np.ones(len(rows), np.bool_), (rows, neighbours[rows, columns])), shape=(len(points),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])
