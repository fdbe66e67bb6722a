"""Loose things that lie on tables, shelves and floors. Each stands on the origin and is about `size` across."""

import numpy as np

from foldreg.training.scenes.chance import Rng, heading, log_uniform, pick_weighted, sometimes
from foldreg.training.scenes.shapes import Mesh, box, cushion, cylinder, foliage, join, lathe, rod, sheet


def carton(rng: Rng, size: float) -> Mesh:
    return box(size * rng.uniform(0.3, 1.1, 3))


def pile(rng: Rng, size: float) -> Mesh:
    footprint, step = size * rng.uniform(0.7, 1.1, 2), size * rng.uniform(0.1, 0.4)
    return join(
        box((*footprint * rng.uniform(0.7, 1, 2), step), (0, 0, level * step)).turned(rng.normal(0, 0.25))
        for level in range(rng.integers(1, 5))
    )


def vase(rng: Rng, size: float) -> Mesh:
    radii = size * rng.uniform(0.15, 0.45) * rng.uniform(0.4, 1, 5)
    return lathe([*radii, 0], size * rng.uniform(0.7, 1.5) * np.array([0, 0.25, 0.5, 0.75, 1, 1]), 10)


def tub(rng: Rng, size: float) -> Mesh:
    """A bin, a basket, a pot or a bowl."""
    rim, height = size * rng.uniform(0.3, 0.55), size * rng.uniform(0.3, 1.2)
    base, filled = rim * rng.uniform(0.55, 1), rng.uniform(0.05, 1)
    radii = (base, rim, 0.9 * rim, 0.9 * base, 0)
    shape = lathe(radii, height * np.array([0, 1, 1, filled, filled]), 16, 2 + sometimes(rng, 0.5, 10))
    return shape.scaled((1, 1 - sometimes(rng, 0.4, 0.4), 1))


def bag(rng: Rng, size: float) -> Mesh:
    shape = cushion(size * rng.uniform(0.45, 1.3, 3), (0, 0, -0.08 * size), rng.uniform(2, 5), rows=6)
    return shape.rumpled(rng, size * rng.uniform(0.25, 0.6), size * rng.uniform(0.03, 0.18))


def cloth(rng: Rng, size: float) -> Mesh:
    across = np.linspace(-1, 1, 12)
    mound = np.maximum(1 - across**2 - across[:, None] ** 2, -0.1) * rng.uniform(0.1, 0.45)
    return sheet(across, across[:, None] * rng.uniform(0.5, 1), mound).rumpled(rng, 0.35, 0.17).scaled(0.8 * size)


def gadget(rng: Rng, size: float) -> Mesh:
    """A few solids stuck together, which stands in for every appliance, toy and tool."""
    parts = [carton(rng, size)]
    for _ in range(rng.integers(1, 4)):
        part = pick_weighted(rng, {carton: 3, vase: 1, bag: 1})(rng, size * rng.uniform(0.4, 0.9))
        parts.append(
            part.turned(0, sometimes(rng, 0.4, 1.6)).moved(*size * rng.uniform((-0.3, -0.3, 0), (0.3, 0.3, 0.6)))
        )
    return join(parts)


def plant(rng: Rng, size: float) -> Mesh:
    radii = size * rng.uniform(0.4, 0.9) * np.array([1, 1, rng.uniform(0.8, 1.8)])
    crown = size * rng.uniform(0.5, 1) + radii[2]
    greenery = foliage(rng, radii, rng.uniform(0.05, 0.12), int(40 + 1500 * size**2), sometimes(rng, 0.3, 0.8))
    return join([tub(rng, 0.7 * size), cylinder(0.015, crown, sides=5), greenery.moved(z=crown)])


def lamp(rng: Rng, size: float, stem: float = 0.0) -> Mesh:
    neck, rim = stem + size * rng.uniform(0.8, 1.3), size * rng.uniform(0.4, 0.65)
    shade = lathe((rim, rim * rng.uniform(0.4, 1)), (neck, neck + size * rng.uniform(0.5, 0.9)))
    return join([vase(rng, 0.8 * size), cylinder(0.018, neck + 0.1, sides=6), shade])


def screen(rng: Rng, width: float) -> Mesh:
    """A monitor or television that faces +y."""
    lift, height = rng.uniform(0.06, 0.18), width * rng.uniform(0.55, 0.8)
    panel = [
        box((width, rng.uniform(0.03, 0.08), height)),
        box((width - 0.06, 0.09, height - 0.06), (0, 0.003, 0.03)).darkened(sometimes(rng, 0.6, 1.2)),
    ]
    stand = [box((0.45 * width, 0.2, 0.02)), rod((0, -0.05, 0), (0, -0.05, lift + 0.15), 0.03)]
    return join([*stand, join(panel).turned(0, rng.uniform(0, 0.15)).moved(z=lift)])


_THINGS = {carton: 4, pile: 3, vase: 3, tub: 2.5, bag: 3, cloth: 1.2, gadget: 3, plant: 0.5, lamp: 0.4}


def thing(rng: Rng, size: float) -> Mesh:
    return pick_weighted(rng, _THINGS)(rng, size).darkened(sometimes(rng, 0.12, 1.0))


def strew(rng: Rng, mess: float, width: float, depth: float, height: float, largest: float = 0.4) -> list[Mesh]:
    """Things on a surface centred over the origin. `mess` runs from 0, bare, to about 1, crowded."""
    things: list[Mesh] = []
    for _ in range(rng.poisson(mess * (1 + 6 * width * depth))):
        if not things or rng.random() < 0.8:
            latest = thing(rng, log_uniform(rng, 0.1, max(largest, 0.12)))
        x, y = rng.uniform(-0.4, 0.4, 2) * (width, depth)
        things.append(latest.turned(heading(rng) if rng.random() < 0.6 else 0).moved(x, y, height))
    return things


def books(rng: Rng, width: float, depth: float, height: float) -> list[Mesh]:
    """A row along x, in runs of like size, with gaps."""
    runs, x = [], -width / 2
    while (thickness := rng.uniform(0.04, 0.22)) + x < width / 2:
        if rng.random() < 0.8:
            size = (thickness, depth * rng.uniform(0.55, 0.95), min(height, 0.36) * rng.uniform(0.55, 0.95))
            runs.append(box(size).turned(roll=sometimes(rng, 0.15, 0.35)).moved(x + thickness / 2))
        x += thickness
    return runs
