"""Solids modelled as signed distances on a grid, and then meshed."""

from collections.abc import Callable

import numpy as np

from foldreg.training.scenes.shapes import Mesh, Vector, angles_of, mesh, rotation, split_quads

Distance = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # signed distance at x, y, z
_AXIS = np.linspace(-1.1, 1.1, 80, dtype=np.float32)
_CELL = float(_AXIS[1] - _AXIS[0])
_UPRIGHT = np.eye(3)


class Clay:
    """A volume that solids are added to and carved from."""

    def __init__(self, blend: float) -> None:
        self.blend = blend  # the width of the fillet where solids meet
        self._distance = np.ones((len(_AXIS),) * 3, np.float32)

    def _apply(self, solid: Distance, half: Vector, centre: Vector, turn: np.ndarray, carve: bool) -> None:
        reach = np.abs(turn) @ half + self.blend + 2 * _CELL
        # The outermost cells stay empty, so that the surface is closed.
        bounds = np.searchsorted(_AXIS, [centre - reach, centre + reach]).clip(1, len(_AXIS) - 1)
        window = tuple(slice(low, high) for low, high in bounds.T)
        x, y, z = np.ix_(*(_AXIS[span] - float(middle) for span, middle in zip(window, centre, strict=True)))
        added = solid(*(x * a + y * b + z * c for a, b, c in turn.T.tolist()))
        sign = -1 if carve else 1
        before = sign * self._distance[window]
        fillet = np.maximum(self.blend - np.abs(before - added), 0) ** 2 / (4 * self.blend)
        self._distance[window] = sign * (np.minimum(before, added) - fillet)

    def ellipsoid(self, half: Vector, centre: Vector, turn: np.ndarray = _UPRIGHT, carve: bool = False) -> None:
        a, b, c = map(float, half)

        def solid(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return (np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) - 1) * (a * b * c) ** (1 / 3)

        self._apply(solid, half, centre, turn, carve)

    def block(self, half: Vector, centre: Vector, turn: np.ndarray = _UPRIGHT, carve: bool = False) -> None:
        a, b, c = map(float, half)

        def solid(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return np.maximum(np.maximum(np.abs(x) - a, np.abs(y) - b), np.abs(z) - c)

        self._apply(solid, half, centre, turn, carve)

    def cylinder(self, half: Vector, centre: Vector, turn: np.ndarray = _UPRIGHT, carve: bool = False) -> None:
        """About its own z axis, with radius `half[0]`."""
        radius, _, length = map(float, half)

        def solid(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return np.maximum(np.sqrt(x * x + y * y) - radius, np.abs(z) - length)

        self._apply(solid, (radius, radius, length), centre, turn, carve)

    def limb(self, start: np.ndarray, end: np.ndarray, start_radius: float, end_radius: float) -> None:
        length, widest = float(np.linalg.norm(end - start)), max(start_radius, end_radius)

        def solid(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            along = y.clip(-length / 2, length / 2)
            radius = start_radius + (end_radius - start_radius) * (along / length + 0.5)
            return np.sqrt(x * x + (y - along) ** 2 + z * z) - radius

        turn = rotation(*angles_of(end - start))
        self._apply(solid, (widest, widest + length / 2, widest), (start + end) / 2, turn, carve=False)

    def surface(self) -> Mesh:
        """Mesh by surface nets: a quad across each grid edge that changes sign, joining the four cells around it."""
        distance = self._distance
        strides = np.array([len(_AXIS) ** 2, len(_AXIS), 1])
        cells, crossings = [], []
        for axis in range(3):
            nodes = np.argwhere(np.diff(distance < 0, axis=axis))
            first = (nodes * strides).sum(axis=1)
            here, there = distance.ravel()[first], distance.ravel()[first + strides[axis]]
            crossings.append(nodes + np.outer(here / (here - there), np.eye(3)[axis]))
            u, v = strides[(axis + 1) % 3], strides[(axis + 2) % 3]
            around = first[:, None] - np.array([u + v, v, 0, u])
            cells.append(np.where(here[:, None] < 0, around, around[:, ::-1]))
        _, corners, members = np.unique(np.concatenate(cells).ravel(), return_inverse=True, return_counts=True)
        sums = [np.bincount(corners, np.repeat(column, 4)) for column in np.concatenate(crossings).T]
        vertices = np.stack(sums, axis=1) / members[:, None] * _CELL + _AXIS[0]
        return mesh(vertices, split_quads(corners.reshape(-1, 4)))
