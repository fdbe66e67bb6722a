"""Large interiors that repeat themselves: stores with rows of racks, open offices, and car parks on pillars."""

from itertools import product

import numpy as np

from foldreg.training.scenes import furniture
from foldreg.training.scenes.chance import Rng, heading, pick, sometimes
from foldreg.training.scenes.clutter import carton, thing
from foldreg.training.scenes.rooms import Room
from foldreg.training.scenes.shapes import CORNERS, Mesh, box, cylinder, join


def build_hall(rng: Rng) -> Room:
    hall = Room(rng.uniform((10, 7, 2.7), (30, 18, 3.2 + sometimes(rng, 0.5, 5))))
    width, depth, height = hall.size
    hall.fixed.append(box(hall.size, (width / 2, depth / 2, 0)))
    bay, side = rng.uniform(3.5, 8, 2), rng.uniform(0.25, 0.7)
    pillar = pick(rng, (box((side, side, height)), cylinder(side / 2, height)))
    for x in np.arange(0, width, bay[0]):
        hall.fixed.append(box((side, depth, 0.4), (x, depth / 2, height - 0.4)))
        hall.fixed += [pillar.moved(x, y) for y in np.arange(0, depth, bay[1])]
    for _ in range(rng.integers(5)):  # partitions and cores
        wall = (pick(rng, (0.15, rng.uniform(1, 5))), rng.uniform(2, 0.6 * depth), height)
        hall.add(rng, box(wall).turned(pick(rng, (0, np.pi / 2))).moved(*rng.random(2) * (width, depth)))

    if is_store := rng.random() < 0.5:
        size = np.array([*rng.uniform((1.2, 0.6), (2.8, 1.2)), rng.uniform(0.6, 0.9) * height])
        levels = np.arange(0.15, size[2], rng.uniform(0.6, 1.5))
        stock = [_rack(rng, size, levels) for _ in range(rng.integers(2, 9))]
    else:
        makers = (furniture.desk, furniture.desk, furniture.table_with_chairs, furniture.shelves, furniture.sofa)
        stock = [pick(rng, makers)(rng, 0.3) for _ in range(rng.integers(1, 5))]
    gaps = np.array([0.05 if is_store else 1, rng.uniform(1.5, 4)])
    pitch = np.max([piece.high - piece.low for piece in stock], 0)[:2] + gaps
    filled = rng.uniform(0.3, 1.1)
    for x, y in product(np.arange(1.5, width - 2, pitch[0]), np.arange(0.7, depth, pitch[1])):
        if rng.random() < filled:
            hall.add(rng, pick(rng, stock).moved(x, y))
    for _ in range(rng.integers(3, 25)):
        hall.add(rng, thing(rng, rng.uniform(0.5, 1.5)).turned(heading(rng)).moved(*rng.random(2) * (width, depth)))
    return hall


def _rack(rng: Rng, size: np.ndarray, levels: np.ndarray) -> Mesh:
    parts = [box((0.08, 0.08, size[2]), (i * size[0] / 2, j * size[1] / 2, 0)) for i, j in CORNERS]
    for level in levels:
        parts.append(box((*size[:2], 0.06), (0, 0, level)))
        parts += [carton(rng, 0.7).moved(x, 0, level) for x in size[0] * rng.uniform(-0.4, 0.4, rng.integers(4))]
    return join(parts)
