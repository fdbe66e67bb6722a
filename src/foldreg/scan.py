"""A scan as every stage takes it: read, cleaned and centred once, and described on demand."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.descriptors.ppf_pyramid import Voxels, describe_voxels
from foldreg.executors.threads import Mapper
from foldreg.geometry.cleaning import MOST_SAMPLED, clean
from foldreg.geometry.dense_surface import DenseSurface
from foldreg.geometry.scale import Coverage, measure_coverage
from foldreg.geometry.sensor import RAYS, FreeSpace, consecutive_triplets
from foldreg.geometry.transforms import translation
from foldreg.geometry.triangles import TriangleTree, build_triangle_tree
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.io import as_stream, surface_points
from foldreg.io.measuring import measurable, stated_units, unit_ratio
from foldreg.model import Model

_DESCRIPTIONS_KEPT = 9


@dataclass(frozen=True, eq=False)
class Scan:
    """Valid, distinct `points` (N, 3) with no far strays, given from `centre`, so that survey offsets cost no digits.

    `cloud` is the scan as it was given, with its attributes, faces and range grid. It is None for a file that is
    read in chunks and never held whole. Its points, like `points`, are the given ones times `factors`, which put z
    into the unit of x and y, and one scan into the unit of another.
    """

    points: np.ndarray
    centre: np.ndarray
    coverage: Coverage
    invalid: int  # rows with NaN or infinity, and those in a pile at the origin
    name: str
    triplets: np.ndarray  # (K, 3, 3) returns in a row, which show where the sensor stood
    cloud: Cloud | None = None
    unit: float | None = None  # in metres, where the file states it
    factors: np.ndarray = field(default_factory=lambda: np.ones(4))  # for x, y, z and a homogeneous 1
    free_space: FreeSpace | None = None  # kept from before `points` were downsampled
    _described: dict[tuple[float, bytes, Model], Voxels] = field(default_factory=dict, init=False, repr=False)
    _surface: list[DenseSurface] = field(default_factory=list, init=False, repr=False)

    def scaled(self, factor: float) -> Scan:
        """The same scan in another unit."""
        if factor == 1:
            return self
        coverage = self.coverage._replace(area=self.coverage.area * factor**2)
        cloud = self.cloud and replace(self.cloud, points=self.cloud.points * factor)
        lengths = {name: getattr(self, name) * factor for name in ("points", "centre", "triplets")}
        units = {"unit": self.unit and self.unit / factor, "factors": self.factors * (factor, factor, factor, 1)}
        free_space = self.free_space and self.free_space.scaled(factor)
        return replace(self, **lengths, **units, coverage=coverage, cloud=cloud, free_space=free_space)

    def in_unit(self, unit: float | None) -> Scan:
        """The same scan in a unit of so many metres. It stays as it is unless both units are known."""
        return self.scaled(unit_ratio(self.unit, unit))

    @property
    def sparse_points(self) -> np.ndarray:
        """Up to 500 of the points, which is enough to measure how far a pose moves the scan."""
        return self.points[:: len(self.points) // 500 + 1]

    @property
    def surface(self) -> DenseSurface:
        """The scan at its sensor's resolution, which is built on first use and kept."""
        return self.build_surface(map)

    def build_surface(self, mapper: Mapper) -> DenseSurface:
        """`surface`, on more threads."""
        if not self._surface:
            area, triangles = self.coverage.area, self._triangles()
            self._surface.append(DenseSurface(self.points, area, self.triplets, triangles, self.free_space, mapper))
        return self._surface[0]

    def _triangles(self) -> TriangleTree | None:
        """None for a cloud, and for a file in which most vertices belong to no face."""
        if self.cloud is None or self.cloud.faces is None or not len(self.cloud.faces):
            return None
        valid = np.count_nonzero(np.isfinite(self.cloud.points).all(axis=1))
        if 2 * np.count_nonzero(np.bincount(self.cloud.faces.ravel())) < valid:
            return None
        tree = build_triangle_tree(self.cloud.points - self.centre, self.cloud.faces)
        return tree if len(tree.faces) else None

    def voxels(self, frame: VoxelFrame, model: Model) -> Voxels:
        """Its description in `frame`. The latest few are kept, so one scan against many is described once a size."""
        key = (frame.voxel_size, frame.rotation.tobytes(), model)
        voxels = self._described.get(key)
        if voxels is None:
            self._described[key] = voxels = describe_voxels(
                frame.points_in(self.points), model.descriptor, model.device
            )
            for old in list(self._described)[:-_DESCRIPTIONS_KEPT]:
                self._described.pop(old, None)
        return voxels


def prepare(given: Any, name: str, scale: float = 1.0) -> Scan:
    """From a path, Cloud, Description or (N, 3) array, multiplied by `scale`. `name` is for a cloud that has none.

    Raises InputError where the valid points cannot fix a pose.
    """
    if isinstance(scan := getattr(given, "_scan", given), Scan):
        return scan.scaled(scale)
    stream = as_stream(given, name)
    unit, height_factor = stated_units(stream.head)
    stream = stream.map(lambda chunk: measurable(chunk, height_factor))
    cloud = stream.whole() if stream.is_whole else None
    if cloud is None:
        chunks, count = (chunk.points for chunk in stream.chunks(attributes=False)), stream.count
    else:
        count = len(rows := surface_points(cloud))
        chunks = (rows[start : start + MOST_SAMPLED] for start in range(0, max(count, 1), MOST_SAMPLED))
    runs = []

    def noting_triplets(chunk: np.ndarray) -> np.ndarray:  # before a large scan is sampled, which parts neighbours
        runs.append(consecutive_triplets(chunk, -(-RAYS * len(chunk) // max(count, 1))))
        return chunk

    points, centre, invalid = clean(map(noting_triplets, chunks), count, stream.head.name)
    triplets, factors = np.concatenate(runs) - centre, np.array([1, 1, height_factor, 1])
    scan = Scan(points, centre, measure_coverage(points), invalid, stream.head.name, triplets, cloud, unit, factors)
    return scan.scaled(scale)


def in_own_coordinates(poses: np.ndarray, source: Scan, target: Scan) -> np.ndarray:
    """Poses (..., 4, 4) between two scans' `points`, as matrices between the coordinates that they were given in."""
    return translation(target.centre) @ poses @ translation(-source.centre) * (source.factors / target.factors[:, None])
