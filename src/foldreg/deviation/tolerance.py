"""Which points are outside a tolerance, stray noise aside, and the regions that they form."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foldreg.deviation.surfaces import Deviations, in_float32
from foldreg.geometry.neighbours import build_tree, neighbourhoods
from foldreg.io.records import blocks

VOTERS = 9
_SPARSEST = 3.0  # times the spacing that nine tenths of the scan are within
_MOST_REGIONS = 1000


@dataclass(frozen=True)
class Region:
    """A connected patch of points that are outside the tolerance on one side.

    Attributes:
        worst: its greatest signed distance, after taking the median of each point and its neighbours.
        position: where that is, in the reference's coordinates.
        points: the number of its points; an estimate where over 200,000 are outside in all.
        extent: the diagonal of its bounds.
    """

    worst: float
    position: tuple[float, float, float]
    points: int
    extent: float

    @property
    def place(self) -> str:
        """The position as text, to a hundredth of the extent or finer."""
        decimals = max(0, 2 - math.floor(math.log10(self.extent or abs(self.worst))))
        return " ".join(f"{value:.{decimals}f}" for value in self.position)


class Outside(NamedTuple):
    """Points that are outside a tolerance."""

    points: np.ndarray  # (K, 3)
    medians: np.ndarray  # (K,) of their own and their neighbours' distances
    radii: np.ndarray  # (K,) that hold those neighbours
    weights: np.ndarray  # (K,) how many points each stands for

    def thinned(self, most: int) -> Outside:
        """At most so many, the worst among them."""
        if len(self.points) <= most:
            return self
        rows = np.random.default_rng(0).choice(len(self.points), most, replace=False)
        rows[0], factor = np.abs(self.medians).argmax(), len(self.points) / most
        return Outside(
            self.points[rows], self.medians[rows], self.radii[rows] * factor**0.5, self.weights[rows] * factor
        )


def find_outside(points: np.ndarray, found: Deviations, tolerance: float, size: float) -> tuple[np.ndarray, Outside]:
    """The rows of the points that are over the tolerance and their margin, as are most of their near neighbours."""
    over = np.abs(found.distances) > np.maximum(found.margins, tolerance)
    rows, medians, radii = np.flatnonzero(over), np.empty(0, np.float32), np.empty(0, np.float32)
    if len(rows):
        matched = np.flatnonzero(np.isfinite(found.distances))
        tree = build_tree(in_float32(points[matched], points[rows[len(rows) // 2]], size))
        matched = matched[tree.order]
        distances, over = found.distances[matched], over[matched]
        sides, suspects = np.sign(distances).astype(np.int8) * over, np.flatnonzero(over)
        usual = np.quantile(neighbourhoods(tree, tree.points[:: len(matched) // 2000 + 1], VOTERS)[1], 0.9)
        parts = []
        for block in blocks(len(suspects)):
            neighbours, reach = neighbourhoods(tree, tree.points[asked := suspects[block]], VOTERS)
            kept = (2 * (sides[neighbours] == sides[asked, None]).sum(axis=1) > VOTERS) & (reach <= _SPARSEST * usual)
            parts.append((matched[asked[kept]], np.sort(distances[neighbours[kept]])[:, VOTERS // 2], reach[kept]))
        rows, medians, radii = map(np.concatenate, zip(*parts, strict=True))
    return rows, Outside(points[rows], medians, radii * size, np.ones(len(rows)))


def find_regions(outside: Outside, size: float) -> tuple[Region, ...]:
    """The worst regions, worst first."""
    if not len(outside.points):
        return ()
    tree = build_tree(in_float32(outside.points, outside.points[0], size))
    points, medians, radii, weights = (column[tree.order] for column in outside)
    second = neighbourhoods(tree, tree.points, 2 * VOTERS)[0].ravel()
    first = np.repeat(np.arange(len(points)), 2 * VOTERS)
    lengths = np.linalg.norm(tree.points[first] - tree.points[second], axis=1) * size
    joined = (lengths <= 4 * radii[first]) & (medians[first] * medians[second] > 0)
    links = coo_array((np.ones(joined.sum(), bool), (first[joined], second[joined])), shape=(len(points),) * 2)
    labels = connected_components(links, directed=False)[1]
    order = np.lexsort((-np.abs(medians), labels))
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    worst, counts = order[starts], np.add.reduceat(weights[order], starts)
    spans = np.maximum.reduceat(points[order], starts) - np.minimum.reduceat(points[order], starts)
    return tuple(
        Region(
            float(medians[worst[k]]),
            tuple(points[worst[k]].tolist()),
            round(counts[k]),
            float(np.hypot.reduce(spans[k])),
        )
        for k in np.argsort(-np.abs(medians[worst]), kind="stable")[:_MOST_REGIONS]
    )
