"""Small scenes with an exact truth, and scanners for them. Every scan is in its scene's frame."""

import numpy as np

import foldreg
from foldreg.geometry.transforms import apply_transform, random_motion, unit
from foldreg.training.scenes.scanners import pinhole_rays, turn_rays
from foldreg.training.scenes.shapes import angles_of, box, cylinder, join, rotation
from foldreg.training.scenes.stage import Stage


def cast(scene, eye, rays, noise, rng, far=60):
    hits = Stage(scene).cast(np.array(eye, float), rays)
    seen = (hits.distance < far) & (hits.cosine > 0.1)
    return eye + rays[seen] * rng.normal(hits.distance[seen], noise)[:, None]


def tripod(scene, eye, rng, noise=0.002, step=1.2):
    up, around = np.radians(np.mgrid[-55:85:step, 0:360:step]) + rng.uniform(0, 0.02)
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)
    return cast(scene, eye, rays, noise, rng)


def camera(scene, eye, at, rng, noise, half_width=0.6, pixels=160, far=1e3):
    turn = rotation(*angles_of(unit(np.subtract(at, eye))), rng.uniform(0, 0.3))
    return cast(scene, eye, turn_rays(pinhole_rays(half_width, pixels, pixels), turn), noise, rng, far)


def all_round(part, rng, noise=0.02):
    """Four merged views of a part some 150 mm across."""
    angles = rng.uniform(0, 6) + np.arange(4) * np.pi / 2
    eyes = np.column_stack([350 * np.cos(angles), 350 * np.sin(angles), np.full(4, 450)])
    return np.vstack([camera(part, eye, (0, 0, 10), rng, noise, 0.19, 200) for eye in eyes])


def as_cloud(mesh):
    return foldreg.Cloud(mesh.vertices, faces=mesh.faces)


def furniture(rng, count=6):
    places = [(x, y) for x in (-2.2, -0.8, 0.7, 2.1) for y in (-1.7, 1.7)]
    return [
        box(rng.uniform((0.5, 0.35, 0.5), (1.1, 0.6, 2))).turned(rng.normal(0, 0.1)).moved(*places[place])
        for place in rng.permutation(len(places))[:count]
    ]


def room(pieces):
    """Its bare walls are the same after any half turn."""
    return join([box((6, 4.2, 2.7)), *pieces])


def two_rooms(rng):
    """A wall 0.1 thick along x = 3, with a door in it."""
    wall = [box((0.1, 1.2, 2.7), (3, -1.5, 0)), box((0.1, 2, 2.7), (3, 1.1, 0)), box((0.1, 1, 0.6), (3, -0.4, 2.1))]
    return join([box((9, 4.2, 2.7), (1.5, 0, 0)), *wall, *furniture(rng), box((0.6, 1, 1.4), (5.6, -1.2, 0))])


def staircase():
    steps = [box((0.3, 1.4, 0.18 * k + 1), (0.3 * k, 0, -1)) for k in range(-5, 40)]
    return join([*steps, box((20, 0.1, 12), (5, 0.75, -2))])


def stair_views(rng):
    def view(step):
        foot = step * np.array([0.3, 0, 0.18])
        return camera(staircase(), *(foot + np.array([[-1.3, -0.4, 1.3], [0.2, 0.2, 0.1]])), rng, 0.003, far=3)

    return view(15), view(17.3)


def tray(wall):
    """Sheet metal with two flanges and a rib."""
    flanges = [box((160, wall, 22), (0, 50 - wall / 2, 0)), box((wall, 100, 14), (80 - wall / 2, 0, 0))]
    return join([box((160, 100, wall)), *flanges, box((40, wall, 9), (-30, -15, 0))])


def bracket(boss=30.0):
    return join([box((130, 80, 12)), box((12, 80, 55), (-59, 0, 0)), cylinder(14, boss, (25, -15, 0), 48)])


def cover(keyed):
    """The same after half a turn, but for one small pin."""
    return join([box((140, 90, 12)), box((50, 30, 30)), *[cylinder(2.5, 15, (48, 22, 0), 16)] * keyed])


def error(transform, points):
    """How far a matrix that should be the identity moves the points."""
    return np.sqrt(np.square(apply_transform(transform, points) - points).sum(axis=1).mean())


def register_moved(source, target, rng, **options):
    """The result for the source moved at random, and its error."""
    motion = random_motion(rng, source.std())
    result = foldreg.register(apply_transform(motion, source), target, **options)
    return result, error(result.transform @ motion, source)
