"""Floor plans, and how each sort of room is furnished."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from foldreg.training.scenes import furniture, walls
from foldreg.training.scenes.chance import Rng, heading, pick, pick_weighted, sometimes
from foldreg.training.scenes.shapes import Mesh, box, cylinder, join

Catalogue = dict[Callable[[Rng, float], Mesh], float]  # makers of furniture, and how often each is called


@dataclass(frozen=True, eq=False)
class Theme:
    sides: tuple[float, float]  # shortest and longest wall
    along_walls: Catalogue  # starting with the piece that no such room is without
    in_the_open: Catalogue


_ANYWHERE: Catalogue = {
    furniture.heap: 1.2,
    furniture.chair: 0.5,
    furniture.sideboard: 0.7,
    furniture.shelves: 0.5,
    furniture.house_plant: 0.35,
    furniture.low_table: 0.3,
    furniture.covered_table: 0.2,
    furniture.trolley: 0.2,
}
_KITCHEN = Theme(
    (2.8, 5.5),
    {furniture.counter: 8, furniture.appliance: 2.5},
    {furniture.table_with_chairs: 4, furniture.sideboard: 1},
)
_OFFICE = Theme(
    (3, 7),
    {furniture.desk: 6, furniture.shelves: 3, furniture.wardrobe: 1, furniture.appliance: 0.6, furniture.counter: 0.5},
    {furniture.desk: 3, furniture.chair: 2, furniture.table_with_chairs: 1},
)
_MEETING_ROOM = Theme(
    (4, 7.5),
    {furniture.chair_row: 3, furniture.desk: 1, furniture.shelves: 1, furniture.sofa: 0.5},
    {furniture.meeting_table: 6, furniture.table_with_chairs: 2, furniture.chair_row: 1},
)
_BEDROOM = Theme(
    (3.2, 5.8),
    {
        furniture.bed: 6,
        furniture.sideboard: 2,
        furniture.desk: 1.5,
        furniture.wardrobe: 1.2,
        furniture.sofa: 1,
        furniture.floor_lamp: 0.8,
        furniture.clothes_rail: 0.6,
    },
    {furniture.chair: 1, furniture.low_table: 0.5},
)
_BATHROOM = Theme((2, 3.4), {furniture.bathtub: 1, furniture.toilet: 8, furniture.washstand: 10}, {})
_LIVING_ROOM = Theme(
    (3.5, 7),
    {
        furniture.sofa: 4,
        furniture.sideboard: 2,
        furniture.shelves: 1.5,
        furniture.floor_lamp: 1,
        furniture.house_plant: 1,
    },
    {furniture.low_table: 3, furniture.sofa: 2, furniture.table_with_chairs: 2},
)
_HALL = Theme((2.2, 6), {furniture.stairs: 5, furniture.clothes_rail: 1, furniture.wardrobe: 1}, {})
_GALLERY = Theme((3, 7), {furniture.sculpture: 8}, {furniture.sculpture: 6})
_THEMES = {
    _KITCHEN: 3,
    _OFFICE: 3.5,
    _MEETING_ROOM: 2,
    _BEDROOM: 4,
    _BATHROOM: 1.3,
    _LIVING_ROOM: 3,
    _HALL: 1,
    _GALLERY: 1.2,
}
# Stretches of wall that are built rather than furnished, with their least and greatest widths.
_BUILT_WIDTHS = {walls.doorway: (1, 1.3), walls.window: (1, 2.6), walls.alcove: (0.7, 1.8), walls.pilaster: (0.2, 0.9)}
_BUILT_WEIGHTS = {walls.doorway: 3, walls.window: 3, walls.alcove: 0.8, walls.pilaster: 2}


@dataclass
class Room:
    size: np.ndarray  # (3,); the room reaches from the origin to here
    fixed: list[Mesh] = field(default_factory=list)
    loose: list[Mesh] = field(default_factory=list)
    taken: list[np.ndarray] = field(default_factory=list)  # (2, 3) bounds of whatever fills floor space

    def is_free(self, low: np.ndarray, high: np.ndarray) -> bool:
        """Whether a box lies within the room and clear of what is in it."""
        if (low[:2] < 0).any() or (high[:2] > self.size[:2]).any():
            return False
        taken = np.reshape(self.taken, (-1, 2, 3))
        return not ((low < taken[:, 1]) & (high > taken[:, 0])).all(axis=1).any()

    def add(self, rng: Rng, piece: Mesh) -> bool:
        """Put `piece` in if there is space for it, letting its bounds overlap others a little."""
        low, high = piece.low, piece.high
        slack = np.minimum(0.2, (high - low) / 3)
        if not self.is_free(low + slack, high - slack):
            return False
        self.loose.append(piece.darkened(sometimes(rng, 0.08, 0.7)))
        self.taken.append(np.array([low, high]))
        return True


def _backed(piece: Mesh) -> Mesh:
    """The piece centred on x, with its back at y = 0."""
    low, high = piece.low, piece.high
    return piece.moved(-(low[0] + high[0]) / 2, -low[1])


class _Supplier:
    """Hands out furniture for one room, often the same piece again."""

    def __init__(self, rng: Rng, catalogue: Catalogue, mess: float) -> None:
        self._rng, self._catalogue, self._mess = rng, catalogue, mess
        self._repetition = sometimes(rng, 0.6, 0.4)
        self._made: list[Mesh] = []

    def next_piece(self) -> Mesh:
        if self._made and self._rng.random() < self._repetition:
            return pick(self._rng, self._made[-2:])
        self._made.append(_backed(pick_weighted(self._rng, self._catalogue)(self._rng, self._mess)))
        return self._made[-1]


def build_room(rng: Rng, enlargement: float = 1.0) -> Room:
    theme = pick_weighted(rng, _THEMES)
    room = Room(np.array([*enlargement * rng.uniform(*theme.sides, 2), rng.uniform(2.35, 3.1)]))
    width, depth, height = room.size
    mess = rng.uniform(0, 0.15) if rng.random() < 0.15 else rng.uniform(0.25, 1.5) / enlargement
    slab = box((width + 6, depth + 6, 0.1), (width / 2, depth / 2, -0.1))
    room.fixed += [slab.darkened(sometimes(rng, 0.2, 0.45)), slab.moved(z=height + 0.1)]

    corners = _outline(rng, room)
    in_the_open = _Supplier(
        rng, {furniture.heap: 1, furniture.covered_table: 0.2, furniture.trolley: 0.2, **theme.in_the_open}, mess
    )
    # Large pieces would seldom find space if they had to wait their turn.
    essential = _backed(next(iter(theme.along_walls))(rng, mess))
    room.add(rng, essential.moved(width / 2 + rng.uniform(-1, 1) * (width / 2 - essential.high[0])))
    if theme is _MEETING_ROOM or theme is _KITCHEN:  # the table comes first, and the rest fits round it
        _place_freely(rng, room, in_the_open.next_piece())
    along_walls = _Supplier(rng, _ANYWHERE | theme.along_walls, mess)
    bareness, skirting = rng.uniform(0.02, 0.3), sometimes(rng, 0.7, 0.15)
    for i in rng.permutation(len(corners)):
        _build_wall(rng, room, corners[i - 1], corners[i], along_walls, bareness, skirting)
    for _ in range(rng.poisson(width * depth * rng.uniform(0.05, 0.22))):
        _place_freely(rng, room, in_the_open.next_piece())
    for _ in range(rng.poisson(0.01 * width * depth)):
        side = rng.uniform(0.25, 0.6)
        _place_freely(rng, room, pick(rng, (box((side, side, height)), cylinder(side / 2, height, sides=20))))
    for y in rng.uniform(0, depth, rng.poisson(0.6)):
        drop = rng.uniform(0.1, 0.45)
        room.fixed.append(box((width, rng.uniform(0.15, 0.7), drop), (width / 2, y, height - drop)))
    if rng.random() < 0.3:
        rug = box((*rng.uniform(0.3, 0.6, 2) * (width, depth), rng.uniform(0.01, 0.04)))
        room.fixed.append(rug.moved(*rng.uniform(0.3, 0.7, 2) * (width, depth)))
    if rng.random() < 0.08:  # the slope of a roof
        slope = box((width, 3, 0.1), (width / 2, 1.5, 0)).turned(0, rng.uniform(0.5, 1))
        room.fixed.append(slope.moved(z=rng.uniform(1.1, 1.8)))
    return room


def _outline(rng: Rng, room: Room) -> np.ndarray:
    """The corners (N, 2) of the floor, anticlockwise: a rectangle, perhaps with one corner cut out or cut off."""
    width, depth, height = room.size
    corner = [(width, depth)]
    if min(width, depth) > 3 and rng.random() < 0.5:
        x, y = rng.uniform(0.5, 0.85, 2) * (width, depth)
        corner = [(width, y), (x, y), (x, depth)] if rng.random() < 0.8 else [(width, y), (x, depth)]
        room.taken.append(np.array([(x, y, 0), (width, depth, height)]))
    return np.array([(0, 0), (width, 0), *corner, (0, depth)])


def _build_wall(
    rng: Rng, room: Room, start: np.ndarray, end: np.ndarray, supplier: _Supplier, bareness: float, skirting: float
) -> None:
    """Work along one wall, giving each stretch an opening, a piece of furniture or nothing."""
    run, height = end - start, room.size[2]
    length, yaw = float(np.hypot(*run)), np.arctan2(run[1], run[0])
    done = 0.0

    def placed(part: Mesh, width: float) -> Mesh:
        return part.turned(yaw).moved(*start + run * (done + width / 2) / length)

    while (left := length - done) > 1e-6:
        build = pick_weighted(rng, _BUILT_WEIGHTS)
        width = rng.uniform(*_BUILT_WIDTHS[build])
        if rng.random() < 0.27 and width < left:
            room.fixed.append(placed(build(rng, width, height), width))
            if build is walls.window and rng.random() < 0.5:
                piece = supplier.next_piece()
                if piece.high[2] < 1.3:
                    room.add(rng, placed(piece.moved(y=0.2), width))
            done += width
            continue

        width, top = min(rng.uniform(0.3, 1.3), left), 0.0
        for _ in range(2 if left > 0.5 and rng.random() > bareness else 0):
            piece = supplier.next_piece()
            needed = 2 * piece.high[0] + sometimes(rng, 0.6, 0.3)
            piece = piece.turned(rng.normal(0, 0.2) * (rng.random() < 0.15)).moved(y=sometimes(rng, 0.5, 0.12))
            if needed < left and room.add(rng, placed(piece, needed)):
                width, top = needed, piece.high[2]
                break
        stretch = [walls.plain_wall(width, height), box((width, 0.04, skirting))]
        if top < 1.45 and width > 0.45 and rng.random() < 0.5:
            stretch.append(walls.wall_hanging(rng, min(width, 2), top))
        room.fixed.append(placed(join(stretch), width))
        done += width


def _place_freely(rng: Rng, room: Room, piece: Mesh) -> None:
    yaw = heading(rng) if rng.random() < 0.3 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.04)
    piece = piece.moved(y=-piece.high[1] / 2).turned(yaw)
    for _ in range(6):
        if room.add(rng, piece.moved(*room.size[:2] * rng.uniform(0.2, 0.8, 2))):
            return
