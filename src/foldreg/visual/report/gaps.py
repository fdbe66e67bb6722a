"""The signed distances that a page shows: those of `compare`, on its samples of the scans."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldreg.cloud import Cloud
from foldreg.comparison import default_max_distance
from foldreg.deviation.inputs import MeshReference, load_reference
from foldreg.deviation.surfaces import CloudSurface, MeshSurface, in_float32
from foldreg.geometry.neighbours import build_tree, closest
from foldreg.geometry.sensor import locate_sensor
from foldreg.geometry.transforms import apply_transform
from foldreg.io import Stream
from foldreg.scan import Scan
from foldreg.visual.report.samples import Sample

NO_GAP = -(2**15)
_FINEST = 1e-5  # of the reach
_LARGEST_CODE = 2**14 - 1


class Gaps(NamedTuple):
    """For each point shown of a scan."""

    distances: np.ndarray  # signed, and NaN where it has no counterpart
    is_rough: np.ndarray  # whether noise or an edge could account for the distance

    @classmethod
    def none(cls, count: int) -> Gaps:
        return cls(np.full(count, np.nan, np.float32), np.zeros(count, bool))


class Counterpart(NamedTuple):
    """A scan to measure against, in its own coordinates."""

    surface: MeshSurface | CloudSurface
    reach: float
    front: str

    def gaps(self, sample: Sample, own_from_other: np.ndarray) -> Gaps:
        """Of another scan's `sample`."""
        points = apply_transform(own_from_other @ sample.own_from_sample, sample.points)
        if isinstance(self.surface, MeshSurface):
            found = self.surface.measure(points[sample.shown], self.reach)
        else:
            found = self.surface.measure(points, self.reach, cores=sample.shown)
        return Gaps(found.distances, np.abs(found.distances) < found.margins)


def is_mesh(scan: Scan) -> bool:
    return scan.cloud is not None and scan.cloud.faces is not None and len(scan.cloud.faces) > 0


def counterpart(scan: Scan, sample: Sample, triangles: bool = True) -> Counterpart:
    """A mesh's triangles, unless those are not wanted; or else the scan's `sample`."""
    cloud = scan.cloud if scan.cloud and (triangles or not is_mesh(scan)) else Cloud(scan.points + scan.centre)
    sensor = None if scan.cloud else locate_sensor(scan.triplets)  # A sample no longer shows it.
    reference = load_reference(Stream.of(cloud), None if sensor is None else sensor + scan.centre)
    if isinstance(reference, MeshReference):
        return Counterpart(reference.surface, default_max_distance(reference.size), reference.front)
    known, points = reference.rows.sample, apply_transform(sample.own_from_sample, sample.points)
    tree = build_tree(in_float32(known.points, reference.centre, reference.size))
    nearest = closest(tree, in_float32(points, reference.centre, reference.size), np.inf)
    surface = CloudSurface(points, reference.fronts(known)[nearest], reference.centre, reference.size)
    return Counterpart(surface, default_max_distance(reference.size), reference.front)


def median_gaps(layers: Sequence[Gaps]) -> Gaps:
    """For each point, the one of the `layers` that is the median by size. The least would hide a misplaced scan."""
    distances, is_rough = map(np.array, zip(*layers, strict=True))
    columns = np.arange(distances.shape[1])
    rows = np.argsort(np.abs(distances), axis=0)[(np.isfinite(distances).sum(axis=0) - 1) // 2, columns]
    return Gaps(distances[rows, columns], is_rough[rows, columns])


class GapCode(NamedTuple):
    """16 bits a point: twice `asinh(distance / unit) / step`, plus one if rough. Any size keeps three digits."""

    unit: float
    step: float

    @classmethod
    def reaching(cls, reach: float) -> GapCode:
        return cls(_FINEST * reach, math.asinh(2 / _FINEST) / _LARGEST_CODE)

    def encoded(self, gaps: Gaps) -> np.ndarray:
        codes = np.rint(np.arcsinh(gaps.distances / np.float64(self.unit)) / self.step)
        return np.nan_to_num(2 * codes.clip(-_LARGEST_CODE, _LARGEST_CODE) + gaps.is_rough, nan=NO_GAP)
