"""Which side of a surface is its outside. Each function gives (N,) numbers: negative where a normal must be turned."""

import numpy as np

from foldreg.geometry.neighbours import Tree, build_tree, nearest
from foldreg.io.meshes import area_vectors

_NEAR_TRIANGLES = 4
_NEIGHBOURS = 8
_GRAZING = 0.2  # below this cosine to the line of sight, a normal's side is in doubt


def directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors spread evenly over the sphere."""
    heights, turns = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights]).astype(np.float32)


def facing_by_triangles(points: np.ndarray, normals: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    """By the winding of the (M, 3, 3) triangles around each point. None if no triangle has an area."""
    with np.errstate(invalid="ignore", over="ignore"):
        areas, centres = area_vectors(corners), (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
        sizes = np.sqrt(np.einsum("mi,mi->m", areas, areas))
    sound = (sizes > 0) & (sizes < 1e12)
    if not sound.any():
        return None
    centres, faces = centres[sound].astype(np.float32), (areas[sound] / sizes[sound, None]).astype(np.float32)
    around = nearest(build_tree(centres), points, _NEAR_TRIANGLES)
    centres, faces = centres.take(around, axis=0), faces.take(around, axis=0)
    # A large triangle's centre may be farther than those on the back of a thin wall, but its plane is closer.
    heights = np.einsum("nki,nki->nk", centres - points[:, None], faces)
    return (np.einsum("nki,ni->nk", faces, normals) / (0.1 + heights**2)).sum(axis=1)


def facing_by_shape(points: np.ndarray, normals: np.ndarray, tree: Tree, sample: np.ndarray) -> np.ndarray:
    """Towards the viewpoint that best makes neighbouring normals agree, or away from it if that makes them convex.

    The `sample` of the points chooses among places all around the scan, near and far, and its own middle.
    """
    places, axes = points[sample], normals[sample]
    middle = places.mean(axis=0)
    radius = np.sqrt(np.square(places - middle).sum(axis=1).mean())
    rings = [(1, 0), (24, 0.7), (64, 2), (160, 6)]
    viewpoints = middle + radius * np.concatenate([directions(count) * reach for count, reach in rings])
    heights = axes @ viewpoints.T - np.einsum("ni,ni->n", axes, places)[:, None]
    squared = np.square(places).sum(axis=1)[:, None] + np.square(viewpoints).sum(axis=1) - 2 * places @ viewpoints.T
    sides = np.tanh(heights / np.sqrt(np.abs(squared) + 1e-6) / (_GRAZING / 2))
    agreement = np.zeros(len(viewpoints))
    for others in nearest(build_tree(places), places, 6).T[1:]:
        agreement += np.einsum("ni,ni->n", axes, axes[others]) ** 3 @ (sides * sides[others])

    sight = viewpoints[agreement.argmax()] - points
    facing = np.tanh(np.einsum("ni,ni->n", normals, sight) / (np.linalg.norm(sight, axis=1) + 1e-6) / _GRAZING)
    doubtful = np.flatnonzero(np.abs(facing) < 0.9)
    around = nearest(tree, points[doubtful], _NEIGHBOURS)
    cosines = np.einsum("ni,nki->nk", normals[doubtful], normals[around])
    for _ in range(12):
        facing[doubtful] = np.tanh((cosines * facing[around]).sum(axis=1) / 4)
    bulge = np.sign(facing[sample]) @ np.einsum("ni,ni->n", axes, places - middle)
    return facing if bulge >= 0 else -facing
