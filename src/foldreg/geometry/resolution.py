"""Mesh resolution: the mean side of a view's triangles, and the unit of the classic methods and their benchmark."""

from typing import Literal

import numpy as np

from foldreg.geometry.downsampling import distinct
from foldreg.geometry.neighbours import build_tree, nearest

Basis = Literal["faces", "range grid", "estimate"]

_LONGEST_SIDE = 4.0  # times a grid's median side; a longer one spans a jump in depth
_SIDE_OVER_SPACING = 1.5  # diagonals and slopes make a side longer than the gap to the nearest point
_MOST_QUERIES = 20_000


def mesh_resolution(
    points: np.ndarray, faces: np.ndarray | None = None, grid: np.ndarray | None = None
) -> tuple[float, Basis]:
    """The resolution of (N, 3) points, and what it was measured on.

    That is the (M, 3) `faces`, else the triangles of the range `grid`, else 1.5 times the median distance from a
    point to its nearest neighbour. It is 0 where there are not two distinct points.
    """
    if faces is not None and (side := _mean_side(points, faces)):
        return side, "faces"
    if grid is not None and (side := _mean_side(points, grid_triangles(points, grid))):
        return side, "range grid"
    return _SIDE_OVER_SPACING * _median_spacing(points), "estimate"


def grid_triangles(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(M, 3) triangles between a range grid's neighbours, anticlockwise to its sensor, and none across a jump."""
    top_left, top_right, bottom_left, bottom_right = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    halves = np.stack([top_left, bottom_left, top_right, top_right, bottom_left, bottom_right], axis=-1).reshape(-1, 3)
    triangles = halves[(halves[:, 0] >= 0) & (halves[:, 1] >= 0) & (halves[:, 2] >= 0)]
    if not len(triangles):
        return triangles
    sides = _sides(points, triangles)
    return triangles[sides.max(axis=0) <= _LONGEST_SIDE * np.median(sides)]


def _sides(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    corners = points.take(triangles.T, axis=0)
    with np.errstate(invalid="ignore"):
        edges = corners - corners[[1, 2, 0]]
    return np.sqrt(np.einsum("smi,smi->sm", edges, edges))


def _mean_side(points: np.ndarray, triangles: np.ndarray) -> float:
    sides = _sides(points, triangles)
    sides = sides[np.isfinite(sides)]
    return float(sides.mean()) if len(sides) else 0.0


def _median_spacing(points: np.ndarray) -> float:
    points = distinct(np.ascontiguousarray(points[np.isfinite(points).all(axis=1)], np.float64))
    if len(points) < 2:
        return 0.0
    step = -(-len(points) // _MOST_QUERIES)
    points = points - np.median(points[::step], axis=0)
    scaled = points / np.abs(points[::step]).max(axis=1).mean()  # the tree holds float32
    closest = nearest(build_tree(scaled), scaled[::step], 2)[:, 1]
    return float(np.median(np.linalg.norm(points[closest] - points[::step], axis=1)))
