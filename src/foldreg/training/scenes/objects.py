"""Free-standing objects: figurines, and a choice among them and made parts."""

import numpy as np

from foldreg.geometry.transforms import unit
from foldreg.training.scenes.chance import Noise, Rng, log_uniform, pick, pick_weighted, sometimes
from foldreg.training.scenes.clay import Clay
from foldreg.training.scenes.parts import machined_part, moulded_part, sheet_part
from foldreg.training.scenes.shapes import Mesh, angles_of, rotation

_MIRROR = np.array([-1, 1, 1])


def build_object(rng: Rng) -> Mesh:
    """A closed surface about the origin, whose longest side is 1.8."""
    shape = pick_weighted(rng, {_figurine: 5.5, machined_part: 2.3, moulded_part: 1, sheet_part: 1.2})(rng)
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
