"""Outdoor scenes: a road along x, perhaps with a junction, through a town, a park or rough country."""

from dataclasses import dataclass

import numpy as np

from foldreg.training.scenes.chance import Noise, Rng, heading, pick, pick_weighted, sometimes
from foldreg.training.scenes.country import bush, rock, tree
from foldreg.training.scenes.shapes import CORNERS, Mesh, box, cushion, cylinder, join, sheet

_HALF_LENGTH = 75.0


@dataclass(frozen=True)
class Street:
    fixed: list[Mesh]
    cars: list[Mesh]
    route: np.ndarray  # (N, 3) points on the ground a metre apart, along which a scanner can travel


def _building(rng: Rng) -> Mesh:
    width, depth, storeys = rng.uniform(6, 24), rng.uniform(7, 14), rng.integers(1, 6)
    height, relief = 3.0 * storeys, rng.uniform(0.1, 0.5)
    parts = [box((width, depth, height + 2), (0, 0, -2))]
    # Piers and bands stand proud of the core, which leaves the windows as recesses.
    for x in np.linspace(-width / 2, width / 2, int(width / rng.uniform(2, 4.5)) + 1):
        parts.append(box((rng.uniform(0.9, 1.3), depth + relief, height + 2), (x, 0, -2)))
    parts += [box((width + relief, depth + relief, 1.5), (0, 0, z)) for z in np.arange(-0.6, height, 3)]
    for _ in range(rng.integers(4)):  # porches, bays, balconies and garages
        at = (rng.uniform(-0.5, 0.5) * width, pick(rng, (-0.5, 0.5)) * depth, pick(rng, (-0.5, -0.5, 2.7)))
        parts.append(box(rng.uniform((1.5, 1.5, 1), (6, 5, 4)), at))
    if rng.random() < 0.6:
        ridge = np.array([[0], [1], [0]]) * np.array([0, 1, 1, 0]) * rng.uniform(1.5, 4)
        x = np.array([-1, -1, 1, 1]) * (width / 2 + 0.5)
        parts.append(sheet(x, np.array([[-1], [0], [1]]) * (depth / 2 + 0.7), height + 0.6 + ridge))
    return join(parts)


def _car(rng: Rng) -> Mesh:
    length, width, waist = rng.uniform((3.7, 1.6, 0.6), (5, 1.9, 0.85))
    cabin = cushion((length * rng.uniform(0.5, 0.8), 0.9 * width, 1.2), (-0.08 * length, 0, waist - 0.35), 3.5, rows=5)
    parts = [cushion((length, width, waist), (0, 0, 0.2), 6, rows=6), cabin.darkened(rng.uniform(0.3, 0.95))]
    wheel = cylinder(0.32, 0.2, (0, 0, -0.1), sides=8).turned(0, np.pi / 2)
    parts += [wheel.moved(i * 0.3 * length, j * 0.45 * width, 0.32) for i, j in CORNERS]
    if rng.random() < 0.15:
        parts.append(box((0.75 * length, width + 0.1, rng.uniform(1.5, 2.6)), (-0.2 * length, 0, 0.5)))
    return join(parts).darkened(sometimes(rng, 0.3, 0.8))


def _pole(rng: Rng) -> Mesh:
    height = rng.uniform(1, 8)
    head = (
        box((0.2, 2, 0.15), (0, 0.8, height)) if height > 4 else box((0.05, *rng.uniform(0.2, 0.9, 2)), (0, 0, height))
    )
    return join([cylinder(rng.uniform(0.04, 0.14), height + 1, (0, 0, -1), sides=6), head])


def _fence(rng: Rng) -> Mesh:
    length, height = rng.uniform((3, 0.5), (16, 2.2))
    if rng.random() < 0.6:
        return box((length, rng.uniform(0.15, 0.6), height + 1), (0, 0, -1))
    posts = [box((0.1, 0.1, height + 1), (x, 0, -1)) for x in np.arange(-length / 2, length / 2, rng.uniform(0.4, 2))]
    return join(posts + [box((length, 0.06, 0.15), (0, 0, z * height)) for z in (0.4, 0.9)])


def _street_furniture(rng: Rng) -> Mesh:
    """A bin, a kiosk or a passer-by."""
    return pick(rng, (box(rng.uniform((0.5, 0.5, 0.7), (2.5, 1.5, 2.4))), cushion((0.5, 0.35, 1.75), rows=4)))


def build_street(rng: Rng) -> Street:
    is_town = rng.random() < 0.75
    half_road, pavement, kerb = rng.uniform((2.8, 1, 0.05), (8, 3.5, 0.2))
    junction = rng.uniform(-25, 25) if is_town and rng.random() < 0.6 else np.inf
    bend, hilliness = rng.normal(0, 0.002), rng.uniform(0, 1.5) if is_town else rng.uniform(0.5, 6)
    hills, bumps, roughness = Noise(rng, 40), Noise(rng, 5), rng.uniform(0, 0.2 if is_town else 0.9)

    def landscaped(points: np.ndarray) -> np.ndarray:
        """Everything is laid out on a straight, flat plan; this bends it and drapes it over the hills."""
        x, y, z = points.T
        return np.stack([x, y + bend * x**2, z + hilliness * hills(points * (1, 1, 0))], axis=1)

    def off_road(x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.abs(y), np.abs(x - junction)) - half_road

    grid, kerb_lines = np.linspace(-100, 100, 70), np.outer((-1, 1), half_road + np.array([-0.02, 0.02])).ravel()
    ground_x = np.union1d(grid, np.clip(junction + kerb_lines, -100, 100))
    ground = sheet(ground_x, np.union1d(0.7 * grid, kerb_lines)[:, None], 0.0)
    verge = off_road(*ground.vertices.T[:2])
    ground.vertices[:, 2] = kerb * (verge > 0) + roughness * (verge / 6).clip(0, 1) * bumps(ground.vertices)

    fixed = [ground]
    cars: list[Mesh] = []

    def scatter(into: list[Mesh], piece: Mesh, x: float, y: float, yaw: float, clearance: float) -> None:
        if off_road(x, y) > clearance:
            into.append(piece.turned(yaw).moved(x, y))

    makers = {tree: rng.uniform(0.3, 4), bush: rng.uniform(0.3, 3), rock: 0.1 if is_town else 1.5}
    makers |= {_pole: 2, _fence: 2, _street_furniture: 1} if is_town else {_pole: 0.2, _fence: 0.2}
    stock = [pick_weighted(rng, makers)(rng) for _ in range(24)]
    for _ in range(rng.integers(50, 140)):
        y = pick(rng, (-1, 1)) * (half_road + 0.5 + rng.exponential(5 if is_town else 14))
        yaw = pick(rng, (0, 0, np.pi, np.pi / 2)) if is_town and abs(y) > half_road + 7 else 0
        piece = pick(rng, stock).scaled(rng.uniform(0.8, 1.25, 3))
        scatter(fixed, piece, rng.uniform(-60, 60), y, yaw if is_town else heading(rng), 0.3)

    models = [_car(rng) for _ in range(5)]
    for side in (-1, 1) if is_town else ():
        setback, built_up, parked = half_road + pavement + sometimes(rng, 0.7, 9), rng.uniform(0.4, 1.2), rng.random()
        x = -_HALF_LENGTH
        while x < _HALF_LENGTH:
            building = _building(rng)
            half_width, half_depth, _ = building.high
            if rng.random() < built_up:
                y = side * (setback + half_depth + sometimes(rng, 0.5, 4))
                scatter(fixed, building, x + half_width, y, rng.normal(0, 0.06), min(half_width, half_depth))
            x += 2 * half_width + sometimes(rng, 0.7, 8)
        for x in np.arange(-60, 60, rng.uniform(5.5, 7)):
            if rng.random() < 0.8 * parked and abs(x - junction) > half_road + 2:
                yaw = pick(rng, (0, np.pi)) + rng.normal(0, 0.05)
                scatter(cars, pick(rng, models), x + rng.normal(0, 0.4), side * (half_road - 0.6), yaw, -np.inf)

    route = landscaped(np.outer(np.arange(-40.0, 41), (1, 0, 0)))
    fixed, cars = ([part.with_vertices(landscaped(part.vertices)) for part in parts] for parts in (fixed, cars))
    return Street(fixed, cars, route)
