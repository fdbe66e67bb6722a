"""Triangle meshes, and the simple shapes that everything else is put together from.

Shapes stand on the point `at`: it is the middle of their base.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from foldreg.geometry.transforms import apply_transform, rigid, unit
from foldreg.training.scenes.chance import Rng, warp

Vector = Sequence[float] | np.ndarray
ORIGIN = (0.0, 0.0, 0.0)
CORNERS = tuple(product((-1, 1), repeat=2))


def rotation(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Turn about y by `roll`, then about x by `pitch`, then about z by `yaw`, in radians."""
    (cos_z, cos_x, cos_y), (sin_z, sin_x, sin_y) = np.cos((yaw, pitch, roll)), np.sin((yaw, pitch, roll))
    about_z = np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]])
    about_x = np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
    about_y = np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
    return about_z @ about_x @ about_y


def angles_of(direction: np.ndarray) -> tuple[float, float]:
    """The yaw and pitch that turn the y axis into `direction`."""
    x, y, z = direction
    return np.arctan2(-x, y), np.arctan2(z, np.hypot(x, y))


class Mesh(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3) indices
    darkness: np.ndarray  # (F,) from 0 to 1: how poorly a face returns a scanner's light

    @property
    def low(self) -> np.ndarray:
        return self.vertices.min(axis=0)

    @property
    def high(self) -> np.ndarray:
        return self.vertices.max(axis=0)

    def with_vertices(self, vertices: np.ndarray) -> Mesh:
        return Mesh(vertices, self.faces, self.darkness)

    def moved(self, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Mesh:
        return self.with_vertices(np.add(self.vertices, (x, y, z)))

    def scaled(self, factor: float | Vector) -> Mesh:
        return self.with_vertices(self.vertices * factor)

    def turned(self, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> Mesh:
        return self.with_vertices(apply_transform(rigid(rotation(yaw, pitch, roll), np.zeros(3)), self.vertices))

    def rumpled(self, rng: Rng, size: float, amplitude: float) -> Mesh:
        return self.with_vertices(warp(rng, self.vertices, size, amplitude))

    def darkened(self, darkness: float) -> Mesh:
        return Mesh(self.vertices, self.faces, np.maximum(self.darkness, darkness))


def mesh(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    return Mesh(vertices, faces, np.zeros(len(faces)))


def join(parts: Iterable[Mesh]) -> Mesh:
    vertices, faces, darkness = zip(*parts, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])[:-1]
    shifts = np.repeat(starts, list(map(len, faces)))[:, None]
    return Mesh(np.concatenate(vertices), np.concatenate(faces) + shifts, np.concatenate(darkness))


def split_quads(quads: np.ndarray) -> np.ndarray:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


@cache
def _grid_faces(rows: int, columns: int) -> np.ndarray:
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return split_quads(first + np.array([0, 1, columns + 1, columns]))


def sheet(x: np.ndarray | float, y: np.ndarray | float, z: np.ndarray | float) -> Mesh:
    """The surface through a grid of points, whose coordinates broadcast to (rows, columns)."""
    grid = np.stack(np.broadcast_arrays(x, y, z), axis=-1)
    return mesh(grid.reshape(-1, 3), _grid_faces(*grid.shape[:2]))


_CUBE = mesh(
    np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0)))),
    split_quads(np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])),
)


def box(size: Vector, at: Vector = ORIGIN) -> Mesh:
    return _CUBE.with_vertices(_CUBE.vertices * size + at)


def lathe(radii: Vector, heights: Vector, sides: int = 14, squareness: float = 2.0) -> Mesh:
    """A profile spun about z. The section is a circle, and nears a square as `squareness` grows past 2."""
    around = np.linspace(0, 2 * np.pi, sides + 1)
    x, y = np.cos(around), np.sin(around)
    reach = np.array(radii)[:, None] / (np.abs(x) ** squareness + np.abs(y) ** squareness) ** (1 / squareness)
    return sheet(reach * x, reach * y, np.array(heights)[:, None])


@cache
def _unit_cylinder(sides: int) -> Mesh:
    return lathe((0, 1, 1, 0), (0, 0, 1, 1), sides)


def cylinder(radius: float, height: float, at: Vector = ORIGIN, sides: int = 12) -> Mesh:
    return _unit_cylinder(sides).scaled((radius, radius, height)).moved(*at)


def rod(start: Vector, end: Vector, radius: float) -> Mesh:
    span = np.subtract(end, start)
    yaw, pitch = angles_of(span)
    return cylinder(radius, float(np.linalg.norm(span)), sides=6).turned(yaw, pitch - np.pi / 2).moved(*start)


@cache
def _unit_ball(rows: int) -> Mesh:
    latitude = np.linspace(0, np.pi, rows + 1)
    return lathe(np.sin(latitude), -np.cos(latitude), 2 * rows)


def cushion(size: Vector, at: Vector = ORIGIN, squareness: float = 4.0, rows: int = 8) -> Mesh:
    """An ellipsoid when `squareness` is 2, and an ever sharper rounded box above that."""
    ball = _unit_ball(rows)
    vertices = ball.vertices / ((np.abs(ball.vertices) ** squareness).sum(axis=1) ** (1 / squareness))[:, None]
    return ball.with_vertices((vertices + np.array([0, 0, 1])) / 2 * size + at)


def leaves(rng: Rng, centres: np.ndarray, size: float) -> Mesh:
    """A triangle of random shape around each of the (N, 3) centres."""
    vertices = (centres[:, None] + rng.normal(0, size / 2, (len(centres), 3, 3))).reshape(-1, 3)
    return mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def foliage(rng: Rng, radii: Vector, leaf_size: float, count: int, taper: float = 0.0) -> Mesh:
    """Clumps of leaves in an ellipsoid about the origin, which `taper` narrows towards a cone."""
    clumps = unit(rng.normal(size=(count // 12 + 1, 3))) * rng.uniform(0.4, 1, (count // 12 + 1, 1))
    centres = clumps[rng.integers(len(clumps), size=count)] + rng.normal(0, 0.12, (count, 3))
    centres[:, :2] *= 1 - taper * centres[:, 2:]
    return leaves(rng, centres * radii, leaf_size)
