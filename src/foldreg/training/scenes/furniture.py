"""Furniture. Each piece stands on the origin and faces +y; `mess`, from 0 to about 1, is how much lies on it."""

from itertools import pairwise

import numpy as np

from foldreg.geometry.transforms import unit
from foldreg.training.scenes.chance import Rng, heading, pick, sometimes
from foldreg.training.scenes.clutter import bag, books, cloth, gadget, lamp, plant, screen, strew, thing
from foldreg.training.scenes.shapes import CORNERS, Mesh, box, cushion, cylinder, join, lathe, rod, sheet


def _legs(rng: Rng, width: float, depth: float, height: float) -> list[Mesh]:
    thickness, splay = rng.uniform(0.025, 0.07), 1 + sometimes(rng, 0.3, 0.25)
    x, y = width / 2 - thickness, depth / 2 - thickness
    if splay > 1:
        return [rod((i * x * splay, j * y * splay, 0), (i * x, j * y, height), thickness / 2) for i, j in CORNERS]
    return [box((thickness, thickness, height), (i * x, j * y, 0)) for i, j in CORNERS]


def _pedestal(rng: Rng, radius: float, height: float) -> list[Mesh]:
    column = cylinder(rng.uniform(0.025, 0.06), height, sides=8)
    if rng.random() < 0.3:
        return [column, cylinder(radius, 0.04)]
    spoke, count = rod((0, 0, 0.13), (radius, 0, 0.05), 0.025), pick(rng, (4, 5, 5))
    return [column, *(spoke.turned(2 * np.pi * i / count) for i in range(count))]


def chair(rng: Rng, mess: float = 0.0) -> Mesh:
    width, depth, seat = rng.uniform(0.4, 0.55), rng.uniform(0.4, 0.52), rng.uniform(0.4, 0.5)
    tall, swivels = rng.uniform(0.33, 0.65), rng.random() < 0.4
    parts = _pedestal(rng, 0.32, seat) if swivels else _legs(rng, width, depth, seat)
    posts = (0,) if swivels else (-0.45 * width, 0.45 * width)
    back = [box((0.045, 0.035, 0.9 * tall), (x, -0.02, 0)) for x in posts]
    if swivels or rng.random() < 0.5:
        padding, gap = rng.uniform(0.04, 0.11), tall * rng.uniform(0, 0.45)
        parts.append(cushion((width, depth, padding), (0, 0, seat - 0.02), rng.uniform(3, 8)))
        rest = cushion((width, padding, tall - gap), (0, 0, gap), rng.uniform(2.5, 8))
        rest.vertices[:, 1] += rng.uniform(0, 1.3) * rest.vertices[:, 0] ** 2
        back.append(rest)
    else:
        parts.append(box((width, depth, 0.045), (0, 0, seat - 0.02)))
        rails = np.linspace(tall - 0.07, 0.1, rng.integers(1, 4))
        back += [box((width, 0.03, 0.07), (0, 0, z)) for z in rails]
        back += [box((0.035, 0.02, tall), (x * width, 0, 0)) for x in np.linspace(-0.25, 0.25, pick(rng, (0, 3, 4)))]
    parts.append(join(back).turned(0, rng.uniform(0.03, 0.25)).moved(0, 0.02 - depth / 2, seat))
    if rng.random() < 0.45:
        arm = join([box((0.055, 0.7 * depth, 0.035), (0, -0.04, 0.2)), box((0.03, 0.04, 0.2), (0, 0.08, 0))])
        parts += [arm.moved(side * (width / 2 + 0.02), 0, seat) for side in (-1, 1)]
    if rng.random() < 0.3 * mess:
        parts.append(bag(rng, 0.45).moved(0, rng.uniform(-0.25, 0), seat + rng.uniform(0.05, 0.2)))
    return join(parts)


def _table(rng: Rng, mess: float, width: float, depth: float, height: float, is_round: bool = False) -> list[Mesh]:
    thickness, style = rng.uniform(0.025, 0.07), rng.random()
    under = height - thickness
    if is_round:
        disc = lathe((0, 0.5, 0.5, 0), (under, under, height, height), 28, 2 + sometimes(rng, 0.4, 4))
        top = disc.scaled((width, depth, 1))
        width, depth = 0.75 * width, 0.75 * depth
    else:
        top = box((width, depth, thickness), (0, 0, under))
    parts = [top.darkened(sometimes(rng, 0.2, 0.6)), *strew(rng, mess / max(width * depth, 1), width, depth, height)]
    if style < 0.2:
        foot = join(_pedestal(rng, 0.4 * depth, under))
        return parts + [foot.moved(x * width) for x in ((-0.3, 0.3) if width > 1.4 else (0,))]
    if style < 0.4:
        return parts + [box((0.04, 0.9 * depth, under), (side * 0.46 * width, 0, 0)) for side in (-1, 1)]
    if style < 0.7:
        parts.append(box((width - 0.08, depth - 0.08, 0.09), (0, 0, under - 0.09)))
    elif style < 0.8:
        parts.append(box((width - 0.06, depth - 0.06, 0.03), (0, 0, 0.3 * height)))
    return parts + _legs(rng, width, depth, under)


def low_table(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.45, 0.4, 0.35), (1.3, 0.7, 0.7))
    return join(_table(rng, mess, width, depth, height, rng.random() < 0.3))


def _seated(rng: Rng, seat: Mesh, x: float, y: float, disorder: float) -> Mesh:
    """A chair drawn up to an edge that lies towards -y."""
    return seat.turned(np.pi + rng.normal(0, disorder)).moved(x + rng.normal(0, 0.05), y + rng.uniform(-0.12, 0.35))


def table_with_chairs(rng: Rng, mess: float, longest: float = 1.9) -> Mesh:
    width, depth = rng.uniform(0.5 * longest, longest), rng.uniform(0.75, 0.7 + 0.2 * longest)
    parts = _table(rng, 0.7 * mess, width, depth, rng.uniform(0.7, 0.78), rng.random() < 0.25)
    seat, disorder = chair(rng), rng.uniform(0.03, 0.5)
    for side, (length, across) in enumerate([(width, depth), (depth, width)] * 2):
        places = max(int(length / 0.65), 1)
        for x in ((np.arange(places) + 0.5) / places - 0.5) * length:
            if rng.random() < (0.5 if side % 2 else 0.85):
                parts.append(_seated(rng, seat, x, across / 2, disorder).turned(side * np.pi / 2))
    return join(parts)


def meeting_table(rng: Rng, mess: float) -> Mesh:
    return table_with_chairs(rng, 0.5 * mess, longest=3.8)


def chair_row(rng: Rng, mess: float) -> Mesh:
    seat, pitch = chair(rng), rng.uniform(0.58, 0.8)
    return join(seat.turned(rng.normal(0, 0.15 * mess)).moved(i * pitch) for i in range(rng.integers(2, 5)))


def desk(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((1.0, 0.55, 0.7), (2.1, 0.85, 0.8))
    parts = _table(rng, mess, width, depth, height)
    monitor = screen(rng, rng.uniform(0.38, 0.62))
    for x in rng.permutation([-0.3, 0.0, 0.3])[: rng.integers(3)] * width:
        parts.append(monitor.turned(rng.normal(0.6 * x, 0.15)).moved(x, -0.2 * depth, height))
        parts.append(box((0.42, 0.14, 0.025), (x, 0.25 * depth, height)))
    if rng.random() < 0.6:
        drawers = _cupboard(rng, rng.uniform(0.2, 0.45), 0.85 * depth, rng.uniform(0.45, height - 0.05))
        parts.append(drawers.moved(pick(rng, (-1, 1)) * (width / 2 - 0.25)))
    if rng.random() < 0.35:
        parts.append(box((width, 0.05, rng.uniform(0.7, 1.6)), (0, -depth / 2, 0)))
        parts += [box((0.05, depth, 1.3), (width / 2, 0, 0))] * rng.integers(2)
    if rng.random() < 0.8:
        parts.append(_seated(rng, chair(rng, mess), rng.normal(0, 0.2), depth / 2 + 0.1, 0.7))
    return join(parts)


def _cupboard(rng: Rng, width: float, depth: float, height: float, plinth: float = 0.0) -> Mesh:
    """A carcass fronted by doors or drawers."""
    parts = [box((width, depth, height - plinth), (0, 0, plinth)), box((width, depth - 0.08, height), (0, -0.04, 0))]
    columns = max(round(width / rng.uniform(0.4, 0.7)), 1)
    rows = max(round(height / rng.uniform(0.2, 0.4)), 1) if height < 1.4 and rng.random() < 0.5 else 1
    wide, tall, gap = width / columns, (height - plinth) / rows, rng.uniform(0.005, 0.05)
    handle = box(
        (0.5 * wide, 0.04, 0.025) if rows > 1 else (0.025, 0.04, 0.15), (0.3 * wide * (rows == 1), 0.03, tall / 2)
    )
    front = join([box((wide - gap, 0.04, tall - gap), (0, 0, gap / 2)), handle])
    for column, row in np.ndindex(columns, rows):
        leaf = front
        if rows == 1 and rng.random() < 0.04:
            leaf = front.moved(wide / 2).turned(rng.uniform(0.2, 1.6)).moved(-wide / 2)
        parts.append(leaf.moved((column + 0.5) * wide - width / 2, depth / 2, plinth + row * tall))
    return join(parts)


def sideboard(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.45, 0.35, 0.45), (1.9, 0.6, 1.3))
    parts = [_cupboard(rng, width, depth, height, sometimes(rng, 0.6, 0.15)), *strew(rng, mess, width, depth, height)]
    parts.append(box((width + 0.04, depth + 0.06, 0.035), (0, 0.02, height - 0.03)))
    if width > 0.9 and height < 1 and rng.random() < 0.5:
        parts.append(screen(rng, rng.uniform(0.6, width)).turned(rng.normal(0, 0.15)).moved(z=height))
    return join(parts)


def wardrobe(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.55, 0.4, 1.4), (1.7, 0.75, 2.2))
    return join([_cupboard(rng, width, depth, height, 0.08), *strew(rng, 0.4 * mess, width, depth, height)])


def shelves(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.55, 0.25, 0.8), (1.6, 0.5, 2.2))
    pitch, has_books = height / round(height / rng.uniform(0.28, 0.5)), rng.random() < 0.55
    if rng.random() < 0.75:
        parts = [box((0.03, depth, height), (x * width, 0, 0)) for x in np.linspace(-0.5, 0.5, rng.integers(2, 5))]
    else:
        parts = _legs(rng, width, depth, height)
    for z in np.arange(0.03, height + 0.04, pitch):
        parts.append(box((width, depth, 0.03), (0, 0, z - 0.03)))
        if has_books and z < height and rng.random() < 0.4 + mess:
            parts += [run.moved(z=z) for run in books(rng, width, depth, pitch)]
        else:
            parts += strew(rng, mess, width, depth, z, largest=0.8 * pitch)
    return join(parts)


def _basin_top(rng: Rng, width: float, depth: float, height: float, drop: float) -> Mesh:
    """A rectangular top with a bowl sunk into it, and a tap."""
    around = np.linspace(0, 2 * np.pi, 25)
    x, y = np.cos(around), np.sin(around)
    squareness = 2 + sometimes(rng, 0.7, 6)
    edge = 1 / np.maximum(np.abs(x), np.abs(y))
    rim = rng.uniform(0.65, 0.85) / (np.abs(x) ** squareness + np.abs(y) ** squareness) ** (1 / squareness)
    rings = np.stack([edge, edge, rim, 0.9 * rim, 0.65 * rim, 0 * rim])
    drops = drop * np.array([1, 0, 0, 0.7, 1, 1])[:, None]
    spout = (0, -0.44 * depth, height + rng.uniform(0.1, 0.3))
    tap = [rod((*spout[:2], height), spout, 0.02), rod(spout, (0, -0.15 * depth, spout[2] - 0.03), 0.015)]
    return join([sheet(rings * x * width / 2, rings * y * depth / 2, height - drops), *tap])


def washstand(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.5, 0.42, 0.78), (1.1, 0.6, 0.9))
    stand = _cupboard(rng, width, depth - 0.05, height - 0.17, 0.08) if rng.random() < 0.6 else cylinder(0.1, 0.7)
    toiletries = [item.moved(y=-0.4 * depth) for item in strew(rng, mess, width, 0.1, height, 0.18)]
    return join([_basin_top(rng, width, depth, height, 0.16), stand, *toiletries])


def bathtub(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((1.4, 0.7, 0.4), (1.8, 0.85, 0.6))
    parts = [_basin_top(rng, width, depth, height, height - 0.02)]
    if rng.random() < 0.6:
        drawn = rng.uniform(0.3, 1.0)
        parts.append(drape(rng, drawn, 1.7).moved((width - drawn) / 2, depth / 2, 0.3))
    return join(parts)


def toilet(rng: Rng, mess: float) -> Mesh:
    inside = pick(rng, (0.25, 0.44))
    bowl = lathe((0.13, 0.11, 0.18, 0.19, 0.13, 0.08, 0), (0, 0.15, 0.33, 0.42, 0.43, inside, inside))
    tank = cushion((rng.uniform(0.38, 0.5), 0.2, rng.uniform(0.35, 0.45)), (0, -0.33, 0.38), 8)
    return join([bowl.scaled((1, rng.uniform(1.2, 1.45), 1)), tank, box((0.22, 0.3, 0.38), (0, -0.25, 0))])


def counter(rng: Rng, mess: float) -> Mesh:
    """A run of kitchen units."""
    width, depth, height = rng.uniform((0.5, 0.56, 0.85), (0.9, 0.66, 0.95))
    base, count = _cupboard(rng, width, depth - 0.06, height - 0.04, 0.1), rng.integers(2, 5)
    overhead = _cupboard(rng, width, 0.33, rng.uniform(0.5, 0.9)).moved(0, 0.17 - depth / 2, rng.uniform(1.35, 1.55))
    share_overhead, parts = pick(rng, (0, 0.7, 1, 1)), []
    for place, use in enumerate(rng.permutation(["sink", "stove", "top", "top", "top"])[:count]):
        if use == "sink":
            module = [base.scaled((1, 1, 0.8)), _basin_top(rng, width, depth, height, 0.19)]
        elif use == "stove":
            module = [box((width, depth + 0.04, height)).darkened(sometimes(rng, 0.6, 0.8))]
            module += [cylinder(0.09, 0.03, (i * width / 4, j * 0.14, height), 8) for i, j in CORNERS]
            module += [
                box((width, 0.08, 0.18), (0, 0.04 - depth / 2, height)),
                box((width, 0.5, 0.14), (0, -0.05, 1.55)),
            ]
        else:
            module = [base, box((width, depth, 0.04), (0, 0, height - 0.04)), *strew(rng, mess, width, depth, height)]
            if rng.random() < 0.25:
                module.append(gadget(rng, 0.42).moved(0, -0.08, height))
        if rng.random() < share_overhead:
            module.append(overhead)
        parts.append(join(module).moved(place * width))
    return join(parts)


def appliance(rng: Rng, mess: float) -> Mesh:
    """A refrigerator, a washing machine or a copier."""
    width, depth, height = rng.uniform(0.55, 0.85), rng.uniform(0.55, 0.75), pick(rng, (0.85, 1.1, 1.5, 1.8))
    split = height * rng.uniform(0.3, 0.75)
    parts = [box((width, depth, height)), *strew(rng, 0.6 * mess, width, depth, height)]
    for bottom, top in ((0.05, split - 0.01), (split + 0.01, height)):
        parts.append(cushion((width, 0.12, top - bottom), (0, depth / 2, bottom), 14))
        parts.append(box((0.03, 0.05, 0.5 * (top - bottom)), (0.4 * width, depth / 2 + 0.08, bottom + 0.1)))
    return join(parts).darkened(sometimes(rng, 0.3, 0.7))


def _pillow(rng: Rng, width: float, depth: float) -> Mesh:
    shape = cushion((width, depth, rng.uniform(0.12, 0.22)), squareness=rng.uniform(2.4, 3.6))
    return shape.rumpled(rng, 0.2, 0.025).turned(rng.normal(0, 0.15), -sometimes(rng, 0.8, 1.2))


def sofa(rng: Rng, mess: float) -> Mesh:
    places, wide, depth = pick(rng, (1, 1, 2, 2, 3)), rng.uniform(0.52, 0.75), rng.uniform(0.7, 0.95)
    width, softness, lift = places * wide, rng.uniform(3, 9), sometimes(rng, 0.5, 0.15)
    tall, arm_width, arm_top = rng.uniform((0.7, 0.1, 0.52), (1.05, 0.28, 0.7))
    parts = [box((width, depth - 0.06, 0.3 - lift), (0, 0, lift)), *_legs(rng, width, depth, 0.2)]
    parts.append(cushion((width + arm_width, 0.2, tall - 0.1), (0, 0.08 - depth / 2, lift), 8))
    arm = cushion((arm_width, depth, arm_top - lift), (0, 0, lift), softness)
    parts += [arm.moved(side * (width + 0.8 * arm_width) / 2) for side in (-1, 1) if rng.random() < 0.92]
    back = cushion((wide, 0.22, tall - 0.38), squareness=softness).turned(0, rng.uniform(0.1, 0.35))
    place = join([cushion((wide, depth, 0.2), (0, 0.03, 0.26), softness), back.moved(0, 0.28 - depth / 2, 0.4)])
    for x in (np.arange(places) + 0.5) * wide - width / 2:
        parts.append(place.moved(x).rumpled(rng, 0.25, 0.015))
        if rng.random() < 0.45:
            parts.append(_pillow(rng, 0.45, 0.42).moved(x + rng.normal(0, 0.1), 0, 0.54))
    return join(parts + strew(rng, 0.2 * mess, width, 0.4, 0.45))


def _cover(rng: Rng, width: float, length: float, height: float) -> Mesh:
    """Cloth over a rectangular top, hanging down all round."""
    half = np.array([width, length]) / 2
    hang, rounding = height * rng.uniform(0.4, 1), rng.uniform(0.04, 0.12)
    x, y = np.linspace(-half - hang, half + hang, 40).T
    # The cloth is laid flat, then whatever passes the edge is bent down.
    flat = sheet(x, y[:, None], height)
    supported = flat.vertices[:, :2].clip(-half, half)
    beyond = flat.vertices[:, :2] - supported
    overhang = np.linalg.norm(beyond, axis=1, keepdims=True)
    bent = np.minimum(overhang / rounding, np.pi / 2)
    fall = rounding * (1 - np.cos(bent)) + overhang - rounding * bent
    cover = flat.with_vertices(np.hstack([supported + unit(beyond) * rounding * np.sin(bent), height - fall]))
    return cover.rumpled(rng, 0.13, rng.uniform(0.003, 0.025)).rumpled(rng, 0.4, rng.uniform(0.005, 0.06))


def covered_table(rng: Rng, mess: float) -> Mesh:
    width, depth, height = rng.uniform((0.4, 0.4, 0.4), (1.6, 0.9, 0.9))
    legs = _legs(rng, width, depth, height - 0.08)
    return join([_cover(rng, width, depth, height), *legs, *strew(rng, mess, width, depth, height)])


def trolley(rng: Rng, mess: float) -> Mesh:
    """An open frame with loaded trays and odd tubes: also a stool, an easel or an exercise machine."""
    width, depth, height = rng.uniform((0.35, 0.35, 0.45), (0.9, 0.6, 1.3))
    parts = _legs(rng, width, depth, height)
    for z in np.linspace(height, 0.15, rng.integers(1, 4)):
        parts += [box((width, depth, 0.04), (0, 0, z - 0.04)), *strew(rng, mess, width, depth, z, 0.3)]
    joints = rng.uniform((-0.6, -0.6, 0), (0.6, 0.6, 1.4), (rng.integers(6), 3)) * (width, depth, height)
    return join(parts + [rod(start, end, 0.025) for start, end in pairwise(joints)])


def bed(rng: Rng, mess: float) -> Mesh:
    width, length, height = rng.uniform((0.9, 1.9, 0.42), (1.9, 2.1, 0.7))
    board = (width + rng.uniform(0, 0.3), 0.08, rng.uniform(0.8, 1.4))
    headboard = box(board) if rng.random() < 0.6 else cushion(board, squareness=rng.uniform(3, 8))
    parts = [
        _cover(rng, width, length, height),
        box((width - 0.05, length - 0.05, height - 0.1)),
        headboard.moved(y=-length / 2),
    ]
    abreast = 1 + (width > 1.25) + (width > 1.7)
    for column, row in np.ndindex(abreast, int(rng.integers(1, 3))):
        at = (((column + 0.5) / abreast - 0.5) * width, 0.22 * (row + 1) - length / 2, height + 0.06)
        parts.append(_pillow(rng, min(0.95 * width / abreast, 0.75), 0.45).moved(*at))
    if rng.random() < 0.2 + 0.5 * mess:
        parts.append(cloth(rng, rng.uniform(0.4, 0.55 * width + 0.1)).moved(0, rng.uniform(0, 0.5), height))
    parts += strew(rng, 0.1 * mess, width, length, height, 0.5)
    stand = _cupboard(rng, *rng.uniform((0.4, 0.35, 0.45), (0.6, 0.48, 0.7)))
    stand = join([stand, *[lamp(rng, rng.uniform(0.25, 0.36)).moved(z=stand.high[2])] * (rng.random() < 0.75)])
    parts += [stand.moved(side * (width / 2 + 0.45), 0.22 - length / 2) for side in (-1, 1) if rng.random() < 0.6]
    return join(parts)


def drape(rng: Rng, width: float, height: float) -> Mesh:
    """Cloth that hangs in folds in the xz plane."""
    x = np.linspace(-width / 2, width / 2, int(width / 0.03) + 3)
    pace = np.repeat(rng.uniform(0.5, 1.5, len(x)), 4)[: len(x)]
    folds = np.sin(np.cumsum(pace) * rng.uniform(0.5, 1.3)) * rng.uniform(0.015, 0.06)
    level = np.linspace(0, 1, 6)[:, None]
    return sheet(x, folds * (1 - 0.5 * level), level * height).rumpled(rng, 0.5, 0.03)


def clothes_rail(rng: Rng, mess: float) -> Mesh:
    width, height = rng.uniform((0.6, 1.4), (1.5, 1.8))
    parts = [rod((-width / 2, 0, height), (width / 2, 0, height), 0.02), box((width, 0.45, 0.03), (0, 0, height + 0.1))]
    for x in rng.uniform(-width / 2, width / 2, rng.integers(3, 10)):
        length = rng.uniform(0.6, 1.2)
        garment = cushion((0.1, 0.48, length), (0, 0, height - length), rows=6).rumpled(rng, 0.18, 0.035)
        parts.append(garment.turned(rng.normal(0, 0.35)).moved(x))
    return join(parts)


def stairs(rng: Rng, mess: float) -> Mesh:
    """A flight that climbs along x."""
    rise, going, width = rng.uniform((0.16, 0.24, 0.8), (0.2, 0.3, 1.4))
    count, is_open = rng.integers(4, 13), rng.random() < 0.3
    parts = []
    for step in range(count):
        top = (step + 1) * rise
        parts.append(box((going + 0.03, width + 0.02, 0.04), (step * going, 0, top - 0.035)))
        if not is_open:
            parts.append(box((going, width, top), (step * going, 0, 0)))
    if rng.random() < 0.7:
        parts.append(rod((0, width / 2, rise + 0.9), ((count - 1) * going, width / 2, count * rise + 0.9), 0.03))
        steps = range(0, count, rng.integers(1, 4))
        parts += [box((0.035, 0.035, 0.9), (step * going, width / 2, (step + 1) * rise)) for step in steps]
    return join(parts).scaled((pick(rng, (-1, 1)), 1, 1))


def floor_lamp(rng: Rng, mess: float) -> Mesh:
    return lamp(rng, rng.uniform(0.3, 0.42), stem=rng.uniform(0.8, 1.2))


def house_plant(rng: Rng, mess: float) -> Mesh:
    return plant(rng, rng.uniform(0.35, 0.7))


def heap(rng: Rng, mess: float) -> Mesh:
    """Boxes, bins and bags on the floor."""
    things = [thing(rng, rng.uniform(0.3, 0.65)).turned(heading(rng)) for _ in range(1 + rng.poisson(1.5 * mess))]
    return join(item.moved(*rng.normal(0, (0.25, 0.1))) for item in things)


def sculpture(rng: Rng, mess: float) -> Mesh:
    """Solids at any angle, so that not everything the network meets is level and square."""
    size = rng.uniform(0.4, 1.2)
    solids = [thing(rng, size * rng.uniform(0.4, 1)).turned(*rng.uniform(-3, 3, 3)) for _ in range(rng.integers(1, 6))]
    return join(solid.moved(*size * rng.uniform((-0.4, -0.4, 0), (0.4, 0.4, 1.3))) for solid in solids)
