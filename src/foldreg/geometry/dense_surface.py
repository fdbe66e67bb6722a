"""A scan at its sensor's resolution: all its points, with a plane fitted around each when it is first asked for."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper, together
from foldreg.geometry.compiled import kernel
from foldreg.geometry.downsampling import downsample, label_voxels
from foldreg.geometry.neighbours import Tree, build_tree, closest, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.sensor import RAYS, FreeSpace, build_free_space, locate_sensor
from foldreg.geometry.triangles import TriangleTree, closest_points, face_normals

_NEIGHBOURS = 14
_LEAST_WIDTH = 0.4  # of a neighbourhood, over its length; one scan line has no normal
_MOST_THICKNESS = 0.3  # likewise
_COARSER = 2.5  # from each level of downsampling to the next
_LEVELS = 4
_SAMPLING_CELLS = 8000
_MOST_SAMPLES = 100_000
_PROBES = 200
_LEAST_NOISE = 1e-6  # of the scan's size, which is about what float32 resolves
NO_NORMAL = 1.0  # the tilt of a plane that means nothing


class Planes(NamedTuple):
    """Small pieces of surface, as views of one (N, 9) array."""

    table: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return self.table[:, :3]

    @property
    def normals(self) -> np.ndarray:
        """Of unit length, and towards the sensor where its place is known."""
        return self.table[:, 3:6]

    @property
    def thickness(self) -> np.ndarray:
        """The root mean square height of the neighbours: noise on a flat surface, and more at an edge."""
        return self.table[:, 6]

    @property
    def radii(self) -> np.ndarray:
        """How far each piece reaches."""
        return self.table[:, 7]

    @property
    def tilts(self) -> np.ndarray:
        """The standard error of each normal, in radians."""
        return self.table[:, 8]

    def take(self, rows: np.ndarray) -> Planes:
        return Planes(self.table.take(rows, axis=0))


class DenseSurface:
    """Centred (N, 3) `points` that cover `area`. With `triangles`, they are samples of that mesh.

    A downsampled scan no longer shows its rays, so it is given the `free_space` of the whole one.
    Rows are numbered in the order of the tree. Threads may share one: they would only fit some planes twice.
    """

    def __init__(
        self,
        points: np.ndarray,
        area: float,
        triplets: np.ndarray,
        triangles: TriangleTree | None = None,
        free_space: FreeSpace | None = None,
        mapper: Mapper = map,
    ) -> None:
        rays = triplets[:0] if free_space or triangles else triplets  # the one names its sensor, and the other has none
        tasks = partial(build_tree, points), partial(_even_order, points, area), partial(locate_sensor, rays)
        tree, ranking, sensor = together(mapper, *tasks)
        self.points, self.area, self.triangles = points.take(tree.order, axis=0), area, triangles
        self._levels: dict[int, Tree] = {0: tree.renumbered()}
        self._planes, self._is_fitted = np.empty((len(points), 9)), np.zeros(len(points), np.bool_)
        rows = np.empty(len(points), np.intp)
        rows[tree.order] = np.arange(len(points))
        self._ranking = rows[ranking]
        probes = self.points[self.sample(_PROBES)]
        if free_space:
            self.free_space, sensor = free_space, free_space.sensor
        elif sensor is None and not triangles:
            sensor = self._sensor_from_neighbours()
        self.sensor: np.ndarray | None = sensor
        fitted, shapes = self._fit(probes, 0)
        least = _LEAST_NOISE * float(np.abs(tree.boxes[0]).max())
        flat = fitted.thickness[shapes[:, 1] > _LEAST_WIDTH]
        self.noise = max(float(np.median(flat if len(flat) else fitted.thickness)), least)

    @property
    def tree(self) -> Tree:
        return self._levels[0]

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` rows, spread evenly over the area and not as densely as the points are."""
        return np.sort(self._ranking[:count])

    def bare_samples(self, count: int) -> Planes:
        """With no normals, which take most of the time."""
        rows = self.sample(count)
        planes = Planes(np.zeros((len(rows), 9)))
        planes.points[:], planes.thickness[:], planes.tilts[:] = self.points.take(rows, axis=0), self.noise, NO_NORMAL
        return planes

    def planes(self, rows: np.ndarray) -> Planes:
        if len(missing := np.sort(rows[~self._is_fitted[rows]])):  # neighbours in a row are quicker to search
            self._planes[missing] = self._fit_at_any_level(self.points[missing]).table
            self._is_fitted[missing] = True
        return Planes(self._planes).take(rows)

    def closest(self, queries: np.ndarray, limit: float, hints: np.ndarray | None = None) -> np.ndarray:
        """The row nearest to each query, or -1 where none is within `limit`."""
        return closest(self._levels[0], queries, limit, hints)

    def closest_faces(self, queries: np.ndarray, limit: float, normals: np.ndarray, min_cosine: float) -> Planes:
        """On the mesh itself, among the faces that lie either way up to `normals`; a zero normal takes any face.

        A query with no face within `limit` gets a plane with no normal.
        """
        assert self.triangles
        table, free = np.zeros((len(queries), 9)), ~normals.any(axis=1)
        for rows, wanted in ((np.flatnonzero(free), None), (np.flatnonzero(~free), normals[~free])):
            places, faces = closest_points(self.triangles, queries[rows], limit, normals=wanted, min_cosine=min_cosine)
            table[rows, :3], table[rows, 3:6] = np.nan_to_num(places), face_normals(self.triangles, faces)
            table[rows, 8] = NO_NORMAL * (faces < 0)
        return Planes(table)

    @cached_property
    def free_space(self) -> FreeSpace | None:
        return None if self.sensor is None else build_free_space(self.points, self.sensor)

    def _sensor_from_neighbours(self) -> np.ndarray | None:
        """Where the file's order is not the scanner's: from each point and a neighbour on each side."""
        middles = self.points[self.sample(RAYS // 3)]
        firsts = self.points[nearest(self._levels[0], middles, 2)[:, 1]]
        lasts = self.points[self.closest(2 * middles - firsts, np.inf)]
        between = (lasts != middles).any(axis=1)
        return locate_sensor(np.stack([firsts, middles, lasts], axis=1)[between])

    def _fit_at_any_level(self, points: np.ndarray) -> Planes:
        """Where the nearest neighbours lie on one scan line or within the noise, take them from a downsampled copy."""
        planes, shapes = self._fit(points, 0)
        is_line = shapes[:, 1] < _LEAST_WIDTH
        is_blurred = (shapes[:, 0] > _MOST_THICKNESS) & (planes.thickness < 1.5 * self.noise)
        planes.tilts[is_line], left = NO_NORMAL, np.flatnonzero(is_line | is_blurred)
        for level in range(1, _LEVELS):
            if not len(left) or self.triangles or _COARSER ** (2 * level) * 10 * _NEIGHBOURS > len(self.points):
                break
            wider, shapes = self._fit(points[left], level)
            good = (shapes[:, 1] > _LEAST_WIDTH) & (shapes[:, 0] < _MOST_THICKNESS)
            planes.table[left[good]] = wider.table[good]
            left = left[~good]
        np.maximum(planes.thickness, 0.8 * self.noise, out=planes.thickness)
        return planes

    def _fit(self, points: np.ndarray, level: int) -> tuple[Planes, np.ndarray]:
        if level not in self._levels:
            spacing = _COARSER**level * np.sqrt(self.area / len(self.points))
            self._levels[level] = build_tree(downsample(self.points, spacing)).renumbered()
        tree, centres, table = self._levels[level], points.astype(np.float32), np.empty((len(points), 9))
        neighbours = nearest(tree, centres, _NEIGHBOURS)
        normals, shapes = fit_normals(centres, tree.points, neighbours)
        _measure(points, normals, tree.points, neighbours, np.zeros(3) if self.sensor is None else self.sensor, table)
        planes = Planes(table)
        planes.tilts[:] = np.minimum(0.6 * planes.thickness / (planes.radii * shapes[:, 1] + 1e-300), NO_NORMAL / 2)
        return planes, shapes


def _even_order(points: np.ndarray, area: float) -> np.ndarray:
    """Rows in an order whose every beginning is an even sample: each draws a lot, times its cell's crowd."""
    labels, _ = label_voxels(points, np.sqrt(area / _SAMPLING_CELLS))
    lots = np.random.default_rng(0).random(len(labels), np.float32) * np.bincount(labels).astype(np.float32)[labels]
    rows = np.flatnonzero(lots <= np.quantile(lots[::16], min(_MOST_SAMPLES / len(lots), 1), method="higher"))
    return rows[np.argsort(lots[rows])]


@kernel
def _measure(
    centres: np.ndarray,
    normals: np.ndarray,
    points: np.ndarray,
    neighbours: np.ndarray,
    sensor: np.ndarray,
    table: np.ndarray,
) -> None:
    count = neighbours.shape[1]
    for i in range(len(centres)):
        x, y, z = centres[i, 0], centres[i, 1], centres[i, 2]
        nx, ny, nz = np.float64(normals[i, 0]), np.float64(normals[i, 1]), np.float64(normals[i, 2])
        side = np.copysign(1.0, (sensor[0] - x) * nx + (sensor[1] - y) * ny + (sensor[2] - z) * nz)
        heights = squared_heights = squared_distances = 0.0
        for k in range(count):
            j = np.uint32(neighbours[i, k])
            dx, dy, dz = points[j, 0] - x, points[j, 1] - y, points[j, 2] - z
            height = dx * nx + dy * ny + dz * nz
            heights, squared_heights = heights + height, squared_heights + height * height
            squared_distances += dx * dx + dy * dy + dz * dz
        table[i, 0], table[i, 1], table[i, 2] = x, y, z
        table[i, 3], table[i, 4], table[i, 5] = side * nx, side * ny, side * nz
        table[i, 6] = np.sqrt(abs(squared_heights - heights * heights / count) / (count - 3))  # a plane takes three
        table[i, 7] = np.sqrt(squared_distances / count)
