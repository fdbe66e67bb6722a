"""What a scan is measured against: a mesh's triangles, or a cloud's local planes."""

from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.m3c2 import BESIDE, cylinder_radii, m3c2
from foldreg.geometry.neighbours import build_tree
from foldreg.geometry.triangles import TriangleTree, signed_distances
from foldreg.io.records import blocks

_FACES_IN_CACHE = 5000


class Deviations(NamedTuple):
    """For each of N points, in float32. The distance is NaN where a point has no counterpart."""

    distances: np.ndarray  # (N,) signed
    levels_of_detection: np.ndarray  # (N,) zero against a mesh, which has no noise of its own
    margins: np.ndarray  # (N,) a distance under this may come of noise, or of an edge that two clouds sample unlike
    directions: np.ndarray  # (N, 3) unit vectors along which the distances are measured

    @classmethod
    def empty(cls, count: int) -> Deviations:
        zeros = np.zeros((2, count), np.float32)
        return cls(np.full(count, np.nan, np.float32), zeros[0], zeros[1], np.zeros((count, 3), np.float32))


class MeshSurface(NamedTuple):
    tree: TriangleTree

    def measure(self, points: np.ndarray, max_distance: float, mapper: Mapper = map) -> Deviations:
        """The exact distances of finite (N, 3) points. Those beside an open border have no counterpart."""
        found, tree = Deviations.empty(len(points)), self.tree
        order = None
        if len(tree.faces) > _FACES_IN_CACHE and _is_shuffled(points):  # Neighbours are much quicker one after another.
            order = build_tree(in_float32(points, tree.origin, np.abs(tree.boxes[0]).max())).order

        def measure_block(block: slice) -> None:
            rows = block if order is None else order[block]
            found.distances[rows], found.directions[rows] = signed_distances(tree, points[rows], max_distance, BESIDE)

        list(mapper(measure_block, blocks(len(points))))
        return found


class CloudSurface:
    """Finite (M, 3) `points` about `size` across, with `fronts` (M, 3) that point to their positive side."""

    def __init__(self, points: np.ndarray, fronts: np.ndarray, centre: np.ndarray, size: float) -> None:
        self.centre, self.size = centre, size
        tree = build_tree(self._local(points))
        self.tree, self.fronts = tree.renumbered(), np.asarray(fronts, np.float32)[tree.order]

    def measure(
        self,
        points: np.ndarray,
        max_distance: float,
        mapper: Mapper = map,
        radius: float | None = None,
        cores: np.ndarray | None = None,
    ) -> Deviations:
        """M3C2 at each of a scan's finite (N, 3) points, or only at the rows `cores`."""
        found = Deviations.empty(len(points if cores is None else cores))
        if not len(found.distances):
            return found
        scan = build_tree(local := self._local(points))
        chosen = scan if cores is None else build_tree(local[cores])
        scan = scan.renumbered()
        if radius is None:
            radii = cylinder_radii(chosen, scan, self.tree)
        else:
            radii = np.full(len(chosen.points), radius / self.size, np.float32)

        def measure_block(block: slice) -> None:
            rows = chosen.order[block]
            cylinders = m3c2(chosen.points[block], radii[block], scan, self.tree, self.fronts, max_distance / self.size)
            found.distances[rows] = cylinders.distances * self.size
            found.levels_of_detection[rows] = cylinders.levels_of_detection * self.size
            found.margins[rows] = np.maximum(cylinders.levels_of_detection, 2 * cylinders.roughness) * self.size
            found.directions[rows] = cylinders.normals

        list(mapper(measure_block, blocks(len(radii))))
        return found

    def _local(self, points: np.ndarray) -> np.ndarray:
        return in_float32(points, self.centre, self.size)


def _is_shuffled(points: np.ndarray) -> bool:
    rows = np.arange(1, len(points), len(points) // 1000 + 1)
    steps, leaps = (np.abs(points[rows] - points[other]).sum(axis=1) for other in (rows - 1, rows[::-1]))
    return len(rows) > 0 and bool(np.median(steps) > 0.1 * np.median(leaps))


def in_float32(points: np.ndarray, centre: np.ndarray, size: float) -> np.ndarray:
    """Points from `centre` in units of `size`. Wild ones are pulled in, so that their squares still fit."""
    local = np.empty(points.shape, np.float32)
    for block in blocks(len(points)):
        local[block] = np.clip((points[block] - centre) / size, -1e6, 1e6)
    return local
