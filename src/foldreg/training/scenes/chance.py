"""Random choices and smooth random fields."""

from collections.abc import Mapping, Sequence

import numpy as np

from foldreg.geometry.compiled import kernel

Rng = np.random.Generator


def pick[Option](rng: Rng, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def pick_weighted[Option](rng: Rng, weights: Mapping[Option, float]) -> Option:
    bounds = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(bounds, rng.random() * bounds[-1])]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def sometimes(rng: Rng, probability: float, most: float) -> float:
    """The strength of an effect: up to `most` with the given probability, and otherwise zero."""
    return rng.uniform(0, most) if rng.random() < probability else 0.0


def heading(rng: Rng) -> float:
    return rng.uniform(0, 2 * np.pi)


class Noise:
    """A smooth random function of position, within -1 and 1, with bumps about `size` across."""

    def __init__(self, rng: Rng, size: float) -> None:
        # Turning the lattice keeps it from lining up with walls.
        self._lattice_from_scene = np.linalg.qr(rng.normal(size=(3, 3)))[0] / size
        self._values = rng.uniform(-1, 1, 4096)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values (...) at finite points (..., 3)."""
        flat = np.ascontiguousarray(points, np.float64).reshape(-1, 3)
        return _interpolate_lattice(flat, self._lattice_from_scene, self._values).reshape(points.shape[:-1])


def warp(rng: Rng, points: np.ndarray, size: float, amplitude: float) -> np.ndarray:
    """Shift (N, 3) points along a smooth random field, by up to `amplitude` on each axis."""
    return points + amplitude * np.stack([Noise(rng, size)(points) for _ in range(3)], axis=1)


@kernel
def _interpolate_lattice(points: np.ndarray, lattice_from_scene: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.zeros(len(points))
    weights = np.empty((3, 2))
    for i in range(len(points)):
        cell = 0
        for axis in range(3):
            along = 0.0
            for column in range(3):
                along += lattice_from_scene[axis, column] * points[i, column]
            whole = np.floor(along)
            part = along - whole
            weights[axis, 1] = part * part * (3 - 2 * part)
            weights[axis, 0] = 1 - weights[axis, 1]
            cell = cell * 1021 + int(whole)
        total = 0.0
        for x in range(2):
            for y in range(2):
                for z in range(2):
                    corner = cell + (x * 1021 + y) * 1021 + z
                    value = values[((corner * 2654435761) >> 13) & 4095]
                    total += weights[0, x] * weights[1, y] * weights[2, z] * value
        result[i] = total
    return result
