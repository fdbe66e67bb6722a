"""Free-standing objects, modelled as signed distances on a grid and then meshed."""

from collections.abc import Callable

import numpy as np

from foldreg.training.scenes.chance import Noise, Rng, log_uniform, pick, sometimes
from foldreg.training.scenes.shapes import ORIGIN, Mesh, Vector, angles_of, mesh, rotation, split_quads, unit

Distance = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # signed distance at x, y, z
_AXIS = np.linspace(-1.1, 1.1, 80, dtype=np.float32)
_CELL = float(_AXIS[1] - _AXIS[0])
_UPRIGHT = np.eye(3)
_MIRROR = np.array([-1, 1, 1])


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


def build_object(rng: Rng) -> Mesh:
    """A closed surface about the origin, whose longest side is 1.8."""
    shape = _figurine(rng) if rng.random() < 0.72 else _machined_part(rng)
    return shape.moved(*-(shape.low + shape.high) / 2).scaled(1.8 / (shape.high - shape.low).max())


def _figurine(rng: Rng) -> Mesh:
    clay = Clay(blend=rng.uniform(0.03, 0.2))
    girth = rng.uniform(0.2, 0.48)
    masses = []  # centres and radii of the parts that others can grow from
    position, direction = np.array([0, 0, -0.35]), np.array([0.0, 0.0, 1.0])
    for _ in range(rng.integers(2, 6)):
        half = girth * rng.uniform(0.6, 1.25, 3)
        form = clay.ellipsoid if rng.random() < 0.88 else pick(rng, (clay.block, clay.cylinder))
        form(half, position, rotation(*rng.normal(0, 0.4, 3)))
        masses.append((position, float(half.mean())))
        direction = unit(direction + rng.normal(0, (0.25, 0.8, 0.4)))
        position = (position + direction * girth * rng.uniform(0.7, 1.3)).clip(-0.6, 0.6)

    symmetry = rng.random()
    for _ in range(rng.integers(2, 7)):
        centre, radius = pick(rng, masses)
        outward, thickness = unit(rng.normal(size=3)), rng.uniform(0.05, 0.15)
        steps = unit(outward + rng.normal(0, 0.6, (rng.integers(1, 4), 3)).cumsum(axis=0)) * rng.uniform(0.14, 0.3)
        tip = thickness * rng.uniform(0.5, 2, 3).clip(0.04 / thickness)
        for side in (np.ones(3), _MIRROR)[: 1 + (rng.random() < 0.7)]:
            bent = steps + rng.normal(0, 0.1, steps.shape) * (rng.random() > symmetry)
            joints = (side * (centre + np.cumsum([0.7 * radius * outward, *bent], axis=0))).clip(-0.92, 0.92)
            joints += rng.normal(0, 1e-3, joints.shape)  # clipping can make two joints meet
            for i in range(len(joints) - 1):
                clay.limb(joints[i], joints[i + 1], thickness * 0.85**i, thickness * 0.85 ** (i + 1))
            clay.ellipsoid(tip, joints[-1], rotation(*angles_of(bent[-1] * side)))

    clay.blend = rng.uniform(0.015, 0.06)
    for _ in range(rng.integers(3, 30)):  # noses, eyes, ears, fins and dents
        centre, radius = pick(rng, masses)
        half = np.array([log_uniform(rng, 0.035, 0.18) for _ in range(3)])
        spot = centre + radius * unit(rng.normal(size=3))
        clay.ellipsoid(half, spot, rotation(*rng.uniform(-3, 3, 3)), carve=rng.random() < 0.25)
    if rng.random() < 0.25:
        pick(rng, (clay.block, clay.cylinder))(rng.uniform((0.3, 0.3, 0.05), (0.55, 0.55, 0.15)), (0, 0, -0.4 - girth))
    return _with_relief(rng, clay.surface()).rumpled(rng, 0.6, sometimes(rng, 0.7, 0.12))


def _with_relief(rng: Rng, shape: Mesh) -> Mesh:
    """Add fur, scales or folds at several sizes."""
    first, second, third = shape.vertices[shape.faces.T]
    face_normals = np.cross(second - first, third - first)
    normals = unit(np.stack([np.bincount(shape.faces.ravel(), np.repeat(part, 3)) for part in face_normals.T], axis=1))
    height = np.zeros(len(normals))
    for size in (0.05, 0.1, 0.22):
        bumps = Noise(rng, size)(shape.vertices * rng.uniform(0.4, 1.2, 3))
        patches = (Noise(rng, 0.6)(shape.vertices) + 0.7).clip(0, 1)
        height += size * sometimes(rng, 0.75, 0.35) * patches * pick(rng, (bumps, 2 * np.abs(bumps) - 0.6))
    return shape.with_vertices(shape.vertices + normals * height[:, None])


def _machined_part(rng: Rng) -> Mesh:
    clay = Clay(blend=log_uniform(rng, 0.004, 0.05))
    body = np.array([rng.uniform(0.55, 0.85), rng.uniform(0.3, 0.8), log_uniform(rng, 0.06, 0.45)])
    if is_turned := rng.random() < 0.4:
        body[1] = body[0]
        clay.cylinder(body, ORIGIN)
        for _ in range(rng.integers(1, 4)):
            clay.cylinder(rng.uniform(0.12, 0.55, 3), (0, 0, rng.uniform(-0.4, 0.4)))
    else:
        clay.block(body, ORIGIN)

    additions, cuts = rng.integers(2, 8), rng.integers(1, 6)
    for carve in [False] * additions + [True] * cuts:
        half = np.array([log_uniform(rng, 0.05, 0.2 if carve else 0.35) for _ in range(3)])
        half[pick(rng, (1, 2, 2))] *= rng.uniform(1, 2.5) + carve
        centre = body * rng.uniform(-0.9, 0.9, 3)
        centre[2] = pick(rng, (-1, 1, 1)) * body[2]
        yaw, pitch = np.pi / 2 * rng.integers(2, size=2) * (rng.random() < 0.4)
        turn = rotation(yaw, pitch, sometimes(rng, 0.2, 1))
        form = pick(rng, (clay.block, clay.cylinder))
        copies = pick(rng, (1, 1, 3, 4, 6) if is_turned else (1, 1, 1, 2))
        for copy in range(copies):
            spin = rotation(2 * np.pi * copy / copies)
            form(half / (1 + 0.08 * copies), spin @ centre, spin @ turn, carve)
        if rng.random() < 0.3 and not carve:
            clay.cylinder((0.55 * half[:2].min(), 0, half[2] + 0.1), centre, turn, carve=True)
    return clay.surface()
