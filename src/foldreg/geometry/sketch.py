"""A scan at one voxel size, with no network: a point and an unsigned normal for each voxel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldreg.geometry.downsampling import downsample
from foldreg.geometry.neighbours import Tree, build_tree, closest, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.proximity import Proximity, build_proximity
from foldreg.geometry.transforms import unit

CELL = 2.4  # voxels
_NEIGHBOURS = 12
_RIM_NEIGHBOURS = 28
_LOPSIDED = 0.4  # the neighbours' mean offset over their mean distance; a straight edge has 0.64
_FLAT = 0.2  # their thickness over their length


@dataclass(frozen=True)
class Sketch:
    """Arrays are float32, in voxels. `cells` are the rows of a sparser sample."""

    points: np.ndarray
    normals: np.ndarray
    cells: np.ndarray
    is_rim: np.ndarray
    tree: Tree

    @classmethod
    def of(cls, points: np.ndarray) -> Sketch:
        """From (N, 3) float64 points that are measured in voxels."""
        tree = build_tree(downsample(points, 1.0)).renumbered()
        normals, _ = fit_normals(tree.points, tree.points, nearest(tree, tree.points, _NEIGHBOURS))
        return cls(tree.points, normals, _spread(tree), np.zeros(len(normals), np.bool_), tree)

    def with_rims(self) -> Sketch:
        """With more points where a flat surface ends, which face outwards as if a wall stood there.

        A plate seen from the front shows no wall, and nothing else would stop it from sliding.
        """
        rows = np.arange(len(self.points))
        for count in (_NEIGHBOURS // 2 + 2, _RIM_NEIGHBOURS):  # the first is only a quick sieve
            neighbours = nearest(self.tree, self.points[rows], count)
            offsets = self.points[rows, None] - self.points[neighbours]
            outwards, reach = offsets.mean(axis=1), np.sqrt(np.einsum("nki,nki->nk", offsets, offsets)).mean(axis=1)
            kept = np.linalg.norm(outwards, axis=1) > _LOPSIDED * reach
            rows, outwards, neighbours = rows[kept], outwards[kept], neighbours[kept]
        normals, shapes = fit_normals(self.points[rows], self.points, neighbours)
        kept = (shapes[:, 0] < _FLAT) & (shapes[:, 1] > 2 * _FLAT)
        if not kept.any():
            return self
        outwards = unit(outwards - normals * np.vecdot(outwards, normals)[:, None])[kept].astype(np.float32)
        rim = self.points[rows[kept]] + np.float32(0.5) * outwards
        points, cells = (
            np.vstack([self.points, rim]),
            np.append(self.cells, len(self.points) + _spread(build_tree(rim))),
        )
        is_rim = np.arange(len(points)) >= len(self.points)
        return Sketch(points, np.vstack([self.normals, outwards]), cells, is_rim, build_tree(points))

    @cached_property
    def proximity(self) -> Proximity:
        return build_proximity(self.points)

    def oriented(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As ICP takes them, with no sureness of the normals' signs."""
        return self.points[rows], self.normals[rows], np.zeros(len(self.points[rows]), np.float32)


def _spread(tree: Tree) -> np.ndarray:
    return np.unique(closest(tree, downsample(tree.points.astype(np.float64), CELL), np.inf))
