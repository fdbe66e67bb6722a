"""Which side of a cloud's surface is its front, where only the points are known."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.m3c2 import cylinder_radii, m3c2
from foldreg.geometry.neighbours import Tree, build_tree, closest, neighbourhoods

_NEIGHBOURS = 10
_VIEWS = 32


class OrientedPatches(NamedTuple):
    """A few thousand of a cloud's points, each standing for the surface about it. Rows are in the tree's order."""

    tree: Tree  # of the points, from `centre` in units of `size`
    centre: np.ndarray
    size: float
    neighbours: np.ndarray  # (N, k)
    normals: np.ndarray  # (N, 3) of any sign
    radii: np.ndarray  # (N,) of the planes that gave them
    areas: np.ndarray  # (N,) in units of `size`, up to a common factor

    @property
    def points(self) -> np.ndarray:
        return self.tree.points * np.float64(self.size) + self.centre

    def closest(self, points: np.ndarray) -> np.ndarray:
        return closest(self.tree.renumbered(), np.clip((points - self.centre) / self.size, -10, 10), np.inf)


def fit_patches(points: np.ndarray, centre: np.ndarray, size: float) -> OrientedPatches:
    """From a random sample (N, 3) of a cloud that lies about `centre` and is `size` across."""
    tree = build_tree((points - centre) / size)
    neighbours, radii = neighbourhoods(tree, tree.points, _NEIGHBOURS)
    areas = np.minimum(radii, np.quantile(radii, 0.99)) ** 2 + 1e-20  # A stray point stands for no surface.
    radii = cylinder_radii(tree, own := tree.renumbered(), own)
    return OrientedPatches(
        tree, centre, size, neighbours, m3c2(tree.points, radii, own, own, tree.points, 1).normals, radii, areas
    )


def are_oriented(patches: OrientedPatches, normals: np.ndarray) -> bool:
    """Whether a file's (N, 3) normals at the patches agree with their neighbours', as unoriented ones do not."""
    return bool(np.mean(np.einsum("ni,ni->n", normals, normals[patches.neighbours[:, 1]]) > 0) > 0.85)


def is_camera_view(points: np.ndarray) -> bool:
    """Whether (N, 3) points lie as a depth camera's do, which looks along z from the origin."""
    x, y, z = points.T
    in_view = np.mean((np.abs(x) < z) & (np.abs(y) < z)) > 0.8
    return bool(in_view and z.mean() < 5 * np.ptp(points, axis=0).max() and not _is_flat_site(points))


def open_side(patches: OrientedPatches) -> tuple[np.ndarray, np.ndarray]:
    """Directions (N, 3) to the side from which each patch is best seen, and the direction that decides for a sheet.

    The patches are drawn from all round, and each view votes for the side that it sees. Views from behind count for
    little: they tell only where the surface is closed.
    """
    points, normals, ahead = patches.tree.points, patches.normals, _main_direction(patches)
    pixel, votes = np.average(patches.radii, weights=patches.areas), np.zeros(len(points))
    for number in range(_VIEWS):
        height, angle = 1 - (2 * number + 1) / _VIEWS, number * np.pi * (3 - np.sqrt(5))  # a Fibonacci spiral
        across = np.array([np.cos(angle), np.sin(angle), 0])
        view = across * np.sqrt(1 - height**2) + [0, 0, height]
        right, top = np.array([-across[1], across[0], 0]), -across * height + [0, 0, np.sqrt(1 - height**2)]
        x, y, depth = np.einsum("ni,ki->kn", points, np.array([right, top, view]) / pixel)
        _, cells = np.unique(np.floor(x) * 2**26 + np.floor(y), return_inverse=True)
        np.maximum.at(foremost := np.full(len(points), -np.inf), cells, depth)
        cosines = np.einsum("ni,i->n", normals, view)
        votes += (depth > foremost[cells] - 1) * cosines * cosines * cosines * max(view @ ahead, 0.05)
    directions = normals * np.sign(votes).astype(np.float32)[:, None]
    for _ in range(2):  # outvotes a patch that was seen through a gap, and rounds the edges
        directions = directions[patches.neighbours].mean(axis=1)
    return directions, ahead


def _is_flat_site(points: np.ndarray) -> bool:
    x, y, z = points.std(axis=0)
    return bool(z < 0.3 * min(x, y))


def _main_direction(patches: OrientedPatches) -> np.ndarray:
    """Back at a depth camera; up from anything level; else the way that the surface bulges, or towards the origin."""
    points, normals, areas = patches.points, patches.normals, patches.areas
    if is_camera_view(points):
        return np.array([0.0, 0.0, -1.0])
    if _is_flat_site(points) or np.average(np.abs(normals[:, 2]) > 0.995, weights=areas) > 0.15:
        return np.array([0.0, 0.0, 1.0])
    offsets = patches.tree.points - np.average(patches.tree.points, axis=0, weights=areas)
    bulge = np.average(normals * np.einsum("ni,ni->n", normals, offsets)[:, None], axis=0, weights=areas)
    axis = np.linalg.eigh(np.einsum("n,ni,nj->ij", areas, normals, normals, dtype=np.float64))[1][:, 2]
    if abs(axis[2]) > 0.5 and np.abs(patches.centre[:2]).max() > 100 * patches.size:  # a slope, in map coordinates
        return axis * np.sign(axis[2])
    if np.linalg.norm(bulge) > 0.003:
        return bulge / np.linalg.norm(bulge)
    return -axis if axis @ patches.centre > 0 else axis
