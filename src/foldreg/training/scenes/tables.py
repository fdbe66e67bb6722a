"""A part among other things on a table, and a depth camera's view of it. The part is 1.8 long."""

import numpy as np

from foldreg.geometry.transforms import apply_transform, random_motion, translation
from foldreg.training.scenes.chance import Noise, Rng, heading, sometimes
from foldreg.training.scenes.clutter import thing
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.scanners import SimulatedScan, pinhole_rays, turn_rays
from foldreg.training.scenes.shapes import Mesh, angles_of, box, rotation
from foldreg.training.scenes.stage import MISS, Stage


def lay_table(rng: Rng, part: Mesh, copies: int, others: int) -> tuple[list[Mesh], np.ndarray]:
    """The table, the copies and the other things, in that order, and the copies' poses. The first is in the middle."""
    grid = np.indices((5, 5)).reshape(2, -1).T - 2
    places = grid[np.argsort(np.linalg.norm(grid, axis=1) * rng.uniform(1, 1.8, len(grid)))] * rng.uniform(1, 1.9)
    stock = [build_object(rng) for _ in range(2)]
    poses, meshes = [], [box((*rng.uniform(7, 16, 2), 0.2), (0, 0, -0.2))]
    for index, place in enumerate(places[: copies + others]):
        if index >= copies and rng.random() < 0.6:
            meshes.append(thing(rng, rng.uniform(0.8, 2.2)).turned(heading(rng)).moved(*rng.normal(place, 0.2)))
            continue
        shape = part if index < copies else stock[index % 2].scaled(rng.uniform(0.6, 1.3, 3))
        pose = random_motion(rng)
        height = sometimes(rng, 0.3, 1.2) - apply_transform(pose, shape.vertices)[:, 2].min()  # as in a pile
        poses.append(translation(np.append(place, height)) @ pose)
        meshes.append(shape.with_vertices(apply_transform(poses[-1], shape.vertices)))
    return meshes, np.array(poses[:copies])


def depth_frame(
    rng: Rng, stage: Stage, eye: np.ndarray, half_width: float, columns: int, noise: float
) -> SimulatedScan:
    """A view of about `half_width` each side of the origin, with blotchy noise, steps, shadows and ragged edges."""
    standoff = float(np.linalg.norm(eye))
    grid = pinhole_rays(half_width / standoff, columns, columns * 5 // 6)
    rays = turn_rays(grid, rotation(*angles_of(rng.normal((0, 0, 0.5), 0.25 * half_width) - eye)))
    hits = stage.cast(eye, rays)
    seen = hits.distance < MISS
    rays, axial, distance, cosine = rays[seen], grid[seen, 1], hits.distance[seen], hits.cosine[seen]
    exact = eye + rays * distance[:, None]
    kept = cosine > rng.uniform(0.1, 0.35) + hits.darkness[seen] / 2 + 8 * noise * Noise(rng, 0.12)(exact)
    distance += noise * (rng.normal(0, 0.6, len(exact)) + Noise(rng, 0.1)(exact) + 1.5 * Noise(rng, 0.7)(exact))
    if step := sometimes(rng, 0.6, 2 * noise):
        distance = np.round(distance * axial / step) * step / axial
    return SimulatedScan(eye + rays[kept] * distance[kept, None], -rays[kept], eye)
