"""Open country in metres: hills, terraces and woods."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldreg.training.scenes.chance import Noise, Rng, heading, log_uniform, pick, pick_weighted, sometimes
from foldreg.training.scenes.shapes import Mesh, cushion, foliage, join, rod, sheet


class Country(NamedTuple):
    meshes: list[Mesh]
    height: Callable[[np.ndarray], np.ndarray]  # of the ground under (..., 3) places


def tree(rng: Rng) -> Mesh:
    radii = rng.uniform(1.2, 3.8) * np.array([1, 1, rng.uniform(0.8, 1.8)])
    fork = np.array([*rng.normal(0, 0.25, 2), rng.uniform(1.5, 4.5)])
    crown, girth = fork + np.array([0, 0, 0.8 * radii[2]]), rng.uniform(0.1, 0.35)
    parts = [rod((0, 0, -1), fork, girth), *(rod(fork, rng.normal(crown, radii / 3), girth / 2) for _ in range(3))]
    return join([*parts, foliage(rng, radii, 0.2 * radii[0], 300, sometimes(rng, 0.3, 0.8)).moved(*crown)])


def bush(rng: Rng) -> Mesh:
    radii = rng.uniform((0.5, 0.5, 0.5), (3, 1.2, 1.3))
    core = cushion(1.4 * radii, rows=4).rumpled(rng, 1, 0.25)
    return join([core, foliage(rng, radii, 0.3, 150).moved(z=0.6 * radii[2])])


def rock(rng: Rng) -> Mesh:
    size = rng.uniform(0.7, 4)
    return cushion(size * rng.uniform(0.5, 1.3, 3), (0, 0, -0.25 * size), 3, rows=5).rumpled(rng, size / 2, size / 5)


def _forest_tree(rng: Rng, height: float, taper: float) -> Mesh:
    """A tall stem whose crown is open enough for some of an aircraft's pulses to reach the ground."""
    radii = height * np.array([1, 1, 0]) * rng.uniform(0.1, 0.24) + (0, 0, height * rng.uniform(0.18, 0.4))
    top = np.array([*rng.normal(0, 0.02 * height, 2), height - radii[2]])
    crown = foliage(rng, radii, rng.uniform(0.2, 0.35) * radii[0], 160, taper)
    return join([rod((0, 0, -1), top, height * rng.uniform(0.006, 0.016)), crown.moved(*top)])


def build_country(rng: Rng, half_width: float) -> Country:
    """A square of land about the origin."""
    waves = [
        (Noise(rng, size), size * rng.uniform(0, steepest)) for size, steepest in ((70, 0.2), (20, 0.14), (5, 0.1))
    ]
    slope, terrace = rng.normal(0, 0.08, 2), sometimes(rng, 0.25, 5)

    def height(places: np.ndarray) -> np.ndarray:
        level = places[..., :2] @ slope + sum(tall * wave(places * (1, 1, 0)) for wave, tall in waves)
        return level + terrace / 6 * np.sin(2 * np.pi * level / terrace) if terrace > 1 else level

    grid = np.linspace(-half_width, half_width, 100)
    ground = sheet(grid, grid[:, None], 0.0)
    ground.vertices[:, 2] = height(ground.vertices)

    tallest, taper = rng.uniform(10, 34), pick(rng, (0, 0.5, 0.9))
    trees = [_forest_tree(rng, tallest, taper * (rng.random() < 0.8)) for _ in range(8)]
    undergrowth = [pick_weighted(rng, {bush: 2, rock: 1, tree: 1})(rng) for _ in range(10)]
    crowns = (2 * half_width / (0.3 * tallest)) ** 2  # as many as close the canopy
    glades, meshes = Noise(rng, rng.uniform(15, 50)), [ground]
    wooded = log_uniform(rng, 0.15, 1.3) * (rng.random() < 0.8)
    for stock, count in ((trees, min(int(wooded * crowns), 500)), (undergrowth, rng.integers(10, 120))):
        places = rng.uniform(-half_width, half_width, (count, 3))
        places[:, 2] = height(places)
        for place in places[glades(places * (1, 1, 0)) > rng.uniform(-0.8, -0.1)]:
            size = rng.uniform(0.45, 1.1) * rng.uniform(0.85, 1.15, 3)
            meshes.append(pick(rng, stock).scaled(size).turned(heading(rng)).moved(*place))
    return Country(meshes, height)
