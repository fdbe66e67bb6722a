"""Adding up a comparison tile by tile, and its verdict."""

import math
from dataclasses import replace

import numpy as np

from foldreg.deviation.inputs import CloudReference, MeshReference, Probes
from foldreg.deviation.result import Comparison, format_share
from foldreg.deviation.surfaces import Deviations, in_float32
from foldreg.deviation.tiles import Tile
from foldreg.deviation.tolerance import Outside, find_outside, find_regions
from foldreg.geometry.m3c2 import Z_95
from foldreg.geometry.neighbours import Tree, build_tree, closest, neighbourhoods

MOST_STRAY, MOST_UNCERTAIN, LEAST_SHARED = 0.01, 0.1, 0.1
_SAMPLED, _MOST_IN_REGIONS = 30_000, 200_000
_NEIGHBOURS = 9


class Tally:
    def __init__(
        self, count: int, reference: MeshReference | CloudReference, tolerance: float | None, registration_error: float
    ) -> None:
        self.reference, self.tolerance, self.pose_level = reference, tolerance, Z_95 * registration_error
        self.distances, self.outside = np.full(count, np.nan, np.float32), np.zeros(count, bool)
        self.levels = np.full(count if isinstance(reference, CloudReference) else 0, np.nan, np.float32)
        self.is_rough = np.zeros(count, bool)
        self.valid = self.compared = self.over = self.uncertain = 0
        self.total = self.squares = 0.0
        self.least, self.greatest = math.inf, -math.inf
        self.outside_parts: list[Outside] = []
        self.samples: list[tuple[np.ndarray, ...]] = []

    def add(self, tile: Tile, found: Deviations) -> None:
        if self.pose_level:
            found = found._replace(margins=found.margins + np.float32(self.pose_level))
        kept = np.flatnonzero(tile.own & np.isfinite(found.distances))
        rows, distances = tile.rows[kept], found.distances[kept]
        self.distances[rows] = distances
        if len(self.levels):
            self.levels[rows] = found.levels_of_detection[kept] + self.pose_level
        if len(self.levels) or self.pose_level:
            self.is_rough[rows] = np.abs(distances) < found.margins[kept]
        self.valid += int(np.count_nonzero(tile.own))
        self.compared += len(kept)
        self.total += float(distances.sum(dtype=np.float64))
        self.squares += float(np.square(distances, dtype=np.float64).sum())
        self.least = float(distances.min(initial=self.least))
        self.greatest = float(distances.max(initial=self.greatest))
        some = np.random.default_rng(0).choice(kept, math.ceil(len(kept) * min(_SAMPLED / len(self.outside), 1)), False)
        self.samples.append(tuple(column.take(some, axis=0) for column in (tile.points, *found)))
        if self.tolerance is not None:
            over = kept[np.abs(distances) > self.tolerance]
            self.over += len(over)
            self.uncertain += int(np.count_nonzero(np.abs(found.distances[over]) <= found.margins[over]))
            chosen, outside = find_outside(tile.points, found, self.tolerance, self.reference.size)
            self.outside[tile.rows[chosen[own := tile.own[chosen]]]] = True
            self.outside_parts.append(Outside(*(column[own] for column in outside)))
            if sum(len(part.points) for part in self.outside_parts) > _MOST_IN_REGIONS:
                most = _MOST_IN_REGIONS // len(self.outside_parts)
                self.outside_parts = [part.thinned(most) for part in self.outside_parts]

    def result(self, max_distance: float, transform: np.ndarray, height_factor: float, doubt: str) -> Comparison:
        """The reference's z was multiplied by `height_factor`. `doubt` is any reason to distrust the pose."""
        unseen, level = self._unseen_and_level() if self.compared else (1.0, None)
        parts = map(np.concatenate, zip(*self.outside_parts, strict=True))
        regions = find_regions(Outside(*parts), self.reference.size) if self.outside_parts else ()
        regions = tuple(replace(one, position=(*one.position[:2], one.position[2] / height_factor)) for one in regions)
        measured = self.compared > 0
        result = Comparison(
            distances=self.distances,
            levels_of_detection=self.levels if len(self.levels) else _repeated(level, len(self.distances)),
            outside=self.outside,
            is_rough=self.is_rough,
            passed=None,
            reason=doubt,
            regions=regions,
            compared=self.compared,
            unmatched=self.valid - self.compared,
            invalid=len(self.distances) - self.valid,
            stray=self.over - self.uncertain - int(np.count_nonzero(self.outside)),
            uncertain=self.uncertain,
            unseen=unseen,
            mean=self.total / self.compared if measured else None,
            rms=math.sqrt(self.squares / self.compared) if measured else None,
            least=self.least if measured else None,
            greatest=self.greatest if measured else None,
            level_of_detection=level,
            front=self.reference.front,
            tolerance=self.tolerance,
            max_distance=max_distance,
            transform=transform,
        )
        reason = doubt or _fault(result)
        return replace(result, passed=None if self.tolerance is None else not reason, reason=reason)

    def _unseen_and_level(self) -> tuple[float, float]:
        """Both come from a sample of the points compared, put on the reference where they were measured to."""
        points, distances, levels, _, directions = map(np.concatenate, zip(*self.samples, strict=True))
        centre, size, probes = self.reference.centre, self.reference.size, self.reference.probes
        feet = build_tree(in_float32(points - distances[:, None] * directions, centre, size))
        seen = _seen(feet, directions[feet.order], probes._replace(points=in_float32(probes.points, centre, size)))
        if isinstance(self.reference, MeshReference):
            # Neighbours share any real deviation, so their difference is noise: its median is 0.954 sigma.
            pairs = neighbourhoods(feet, feet.points[:: len(points) // 3000 + 1], 2)[0]
            levels = Z_95 * np.abs(np.diff(distances[feet.order][pairs])) / 0.954
        return float(np.average(~seen, weights=probes.areas)), float(np.median(levels)) + self.pose_level


def _seen(feet: Tree, fronts: np.ndarray, probes: Probes) -> np.ndarray:
    """Whether each probe has a point on its own side of the surface, as near as those points are to each other."""
    rows, places = np.unique(closest(feet.renumbered(), probes.points, np.inf), return_inverse=True)
    neighbours, radii = (column[places] for column in neighbourhoods(feet, feet.points[rows], _NEIGHBOURS))
    # A few stray points lie far apart, and have not seen all that is between them.
    radii = np.minimum(radii, 10 * np.median(radii))
    near = np.linalg.norm(feet.points[neighbours] - probes.points[:, None], axis=2) <= radii[:, None]
    facing = np.einsum("nki,ni->nk", fronts[neighbours], probes.fronts) >= (0.1 if probes.fronts.any() else 0)
    return (near & facing).any(axis=1)


def _repeated(level: float | None, count: int) -> np.ndarray:
    return np.broadcast_to(np.float32(np.nan if level is None else level), count)


def _fault(result: Comparison) -> str:
    """Why the scan does not pass, or nothing."""
    matched = result.compared / (result.compared + result.unmatched)
    if not result.compared or (result.tolerance is not None and max(matched, 1 - result.unseen) < LEAST_SHARED):
        return (
            f"Only {format_share(matched)} of the scan has a counterpart on the reference."
            " Check that they are aligned and in one unit."
        )
    if result.regions:
        regions = "one region" if len(result.regions) == 1 else "several regions"
        return f"{format_share(result.share_outside)} of the points compared are outside the tolerance, in {regions}."
    if (share := result.stray / result.compared) > MOST_STRAY:
        return f"{format_share(share)} of the points are over the tolerance: too many to set aside as stray noise."
    if (share := result.uncertain / result.compared) > MOST_UNCERTAIN:
        return f"{format_share(share)} of the points are over the tolerance, which is finer than the scans can show."
    return ""
