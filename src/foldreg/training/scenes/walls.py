"""Stretches of wall and what is fixed to them. A stretch is centred on x, with its face at y = 0 and the room at +y."""

import numpy as np

from foldreg.training.scenes.chance import Rng, pick, pick_weighted, sometimes
from foldreg.training.scenes.clutter import bag, books, gadget, strew
from foldreg.training.scenes.furniture import drape
from foldreg.training.scenes.shapes import Mesh, box, cylinder, join, rod


def plain_wall(width: float, height: float, thickness: float = 0.12) -> Mesh:
    return box((width, thickness, height), (0, -thickness / 2, 0))


def _frame(width: float, bottom: float, top: float, border: float, depth: float) -> Mesh:
    """Four boards around an opening, centred on y = 0."""
    uprights = [box((border, depth, top - bottom), (side * (width + border) / 2, 0, bottom)) for side in (-1, 1)]
    return join(uprights + [box((width + 2 * border, depth, border), (0, 0, z)) for z in (bottom - border, top)])


def _pierced_wall(width: float, height: float, gap: float, bottom: float, top: float, thickness: float) -> list[Mesh]:
    piers = [plain_wall((width - gap) / 2, height, thickness).moved(side * (width + gap) / 4) for side in (-1, 1)]
    return [*piers, plain_wall(gap, bottom, thickness), plain_wall(gap, height - top, thickness).moved(z=top)]


def doorway(rng: Rng, width: float, height: float) -> Mesh:
    gap, top, thickness = min(width - 0.2, rng.uniform(0.7, 1.0)), rng.uniform(1.95, 2.15), rng.uniform(0.1, 0.3)
    parts = _pierced_wall(width, height, gap, 0, top, thickness)
    parts.append(_frame(gap, 0, top, rng.uniform(0.05, 0.1), rng.uniform(0.02, 0.08)))
    leaf = [box((gap, 0.04, top)), box((0.12, 0.16, 0.04), (gap / 2 - 0.1, 0, 1))]
    if rng.random() < 0.5:
        leaf += [_frame(gap - 0.25, low, high, 0.12, 0.07) for low, high in ((0.15, 0.85), (1.05, top - 0.12))]
    swing = pick(rng, (0, 0, rng.uniform(0.1, 1.7), -rng.uniform(0.3, 1.6)))
    parts.append(join(leaf).moved(gap / 2).turned(swing).moved(-gap / 2, -rng.uniform(0.02, thickness)))
    parts.append(plain_wall(width + 1, height).moved(y=-rng.uniform(1.1, 2.5)))
    return join(parts).scaled((pick(rng, (-1, 1)), 1, 1))


def window(rng: Rng, width: float, height: float) -> Mesh:
    gap, bottom, top = width * rng.uniform(0.6, 0.88), rng.uniform(0.4, 1.1), height - rng.uniform(0.15, 0.5)
    recess = rng.uniform(0.08, 0.35)
    parts = _pierced_wall(width, height, gap, bottom, top, recess + 0.05)
    columns, rows = rng.integers(1, 4, 2)
    pane = _frame(gap / columns - 0.06, 0.03, (top - bottom) / rows - 0.03, 0.035, 0.06)
    for column, row in np.ndindex(columns, rows):
        parts.append(pane.moved(((column + 0.5) / columns - 0.5) * gap, -recess, bottom + row * (top - bottom) / rows))
    parts.append(box((gap + 0.1, rng.uniform(0.04, 0.25), 0.04), (0, 0, bottom - 0.035)))
    if rng.random() < 0.45:
        slat = box((gap, 0.06, 0.004)).turned(0, rng.uniform(0.7, 1.4))
        parts += [slat.moved(0, -recess / 2, z) for z in np.arange(top, bottom + sometimes(rng, 0.5, 0.8), -0.055)]
    if rng.random() < 0.5:
        hem, drawn = pick(rng, (0.05, bottom - 0.1)), width * rng.uniform(0.15, 0.52)
        parts += [drape(rng, drawn, top + 0.1 - hem).moved(side * (width - drawn) / 2, 0.13, hem) for side in (-1, 1)]
        parts.append(box((width, 0.2, rng.uniform(0.03, 0.2)), (0, 0.1, top + 0.05)))
    if rng.random() < 0.45:
        parts.append(_radiator(rng, gap * rng.uniform(0.6, 1), min(bottom - 0.2, 0.65)))
    return join(parts)


def alcove(rng: Rng, width: float, height: float) -> Mesh:
    """A niche or a fireplace."""
    gap, bottom, depth = width * rng.uniform(0.5, 0.9), sometimes(rng, 0.5, 1.0), rng.uniform(0.15, 0.7)
    top = min(bottom + rng.uniform(0.6, 2.2), height - 0.1)
    parts = [*_pierced_wall(width, height, gap, bottom, top, depth), plain_wall(width, height).moved(y=-depth)]
    parts += [item.moved(y=-depth / 2) for item in strew(rng, 0.6, gap, depth, bottom)]
    if top < 1.5:
        parts.append(box((width, 0.36, 0.07), (0, 0, top + 0.15)))
    return join(parts)


def _radiator(rng: Rng, width: float, height: float) -> Mesh:
    depth = rng.uniform(0.08, 0.25)
    if rng.random() < 0.5:
        return box((width, depth, height), (0, depth / 2 + 0.02, 0.1))
    fins = np.arange(-width / 2, width / 2, rng.uniform(0.06, 0.1))
    return join(box((0.04, depth, height), (x, depth / 2 + 0.02, 0.1)) for x in fins)


def _picture(rng: Rng, width: float) -> Mesh:
    """Also a mirror, a whiteboard or a flat television."""
    wide, tall, depth = width * rng.uniform(0.3, 0.9), rng.uniform(0.3, 1.0), rng.uniform(0.03, 0.14)
    glass = box((wide, 0.7 * depth, tall)).darkened(sometimes(rng, 0.4, 1.6))
    return join([glass, _frame(wide, 0, tall, rng.uniform(0.02, 0.08), depth)])


def _shelf(rng: Rng, width: float) -> Mesh:
    wide, depth = width * rng.uniform(0.5, 1), rng.uniform(0.18, 0.35)
    parts = []
    for z in np.arange(rng.integers(1, 4)) * 0.36:
        load = books(rng, wide, depth, 0.33) if rng.random() < 0.5 else strew(rng, 0.8, wide, depth, 0, 0.25)
        parts.append(join([box((wide, depth, 0.03), (0, 0, -0.03)), *load]).moved(0, depth / 2, z))
    return join(parts)


def _cabinet(rng: Rng, width: float) -> Mesh:
    return box((width * rng.uniform(0.3, 1), rng.uniform(0.15, 0.75), rng.uniform(0.2, 0.8)))


def _towel(rng: Rng, width: float) -> Mesh:
    wide, tall = min(width, rng.uniform(0.3, 0.7)), rng.uniform(0.35, 0.8)
    return join([drape(rng, wide, tall), rod((-0.7 * wide, 0, tall), (0.7 * wide, 0, tall), 0.015)]).moved(
        0, 0.08, -0.4
    )


def _coat(rng: Rng, width: float) -> Mesh:
    return bag(rng, 0.6).scaled((0.8, 0.5, 1.5)).moved(0, 0.06, -0.4)


def _device(rng: Rng, width: float) -> Mesh:
    return gadget(rng, rng.uniform(0.12, 0.35))


def wall_hanging(rng: Rng, width: float, lowest: float) -> Mesh:
    make = pick_weighted(rng, {_picture: 5, _shelf: 2, _cabinet: 1, _towel: 0.8, _coat: 0.6, _device: 2})
    return make(rng, width).moved(rng.normal(0, 0.1 * width), 0, max(lowest, 0.7) + rng.uniform(0.1, 0.6))


def pilaster(rng: Rng, width: float, height: float) -> Mesh:
    """A pier, a short partition or pipes, standing out from a plain wall."""
    if rng.random() < 0.25:
        radius = rng.uniform(0.025, 0.09)
        parts = [cylinder(radius, height, (3 * radius * i, radius + 0.03, 0)) for i in range(rng.integers(1, 4))]
    elif rng.random() < 0.3:
        parts = [box((0.12, rng.uniform(1, 2.6), pick(rng, (height, rng.uniform(0.9, 1.6)))))]
    else:
        parts = [plain_wall(width, height, depth := rng.uniform(0.08, 0.55)).moved(y=depth)]
    return join([plain_wall(width, height), *parts])
