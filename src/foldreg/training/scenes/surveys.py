"""Where the scanners stand. Each survey builds one scene and yields scans of it for as long as it is asked."""

from collections.abc import Iterator

import numpy as np

from foldreg.geometry.transforms import rigid
from foldreg.training.scenes.chance import Rng, heading, log_uniform, pick, pick_weighted
from foldreg.training.scenes.handheld import HALF_WIDTH, Flaws, fragment, fused_map
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.rooms import Room, build_room
from foldreg.training.scenes.scanners import (
    Lidar,
    SimulatedScan,
    aerial_view,
    merge,
    pinhole_rays,
    range_image,
    sample_surface,
    turn_rays,
)
from foldreg.training.scenes.shapes import Mesh, angles_of, join, rotation, unit
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.streets import build_street

_GLANCE = pinhole_rays(HALF_WIDTH, 8, 6).reshape(-1, 3)


def _stages(rng: Rng, fixed: list[Mesh], loose: list[Mesh], shift: float) -> list[Stage]:
    """The scene and, now and then, the same scene after a few loose things have moved by about `shift`."""
    versions = [loose]
    if loose and rng.random() < 0.2:
        moving = rng.integers(len(loose), size=1 + len(loose) // 8)
        versions.append([item.moved(*rng.normal(0, shift, 2)) if i in moving else item for i, item in enumerate(loose)])
    return [Stage(join(fixed + version)) for version in versions]


def _standpoint(rng: Rng, room: Room, near: np.ndarray | None = None) -> np.ndarray:
    """A place to hold a scanner, clear of walls and tall furniture if one can be found."""
    for _ in range(20):
        floor = room.size[:2] * rng.random(2) if near is None else rng.normal(near[:2], 0.45)
        position = np.array([*floor, rng.uniform(1.0, 1.75)])
        if room.is_free(position - 0.25, position + 0.25):
            break
    return position


def _walk(rng: Rng, room: Room, stage: Stage) -> Iterator[np.ndarray]:
    """Camera poses, each looking at or just past something that an earlier one saw."""
    visited: list[tuple[np.ndarray, np.ndarray]] = []  # positions, and a few of the points seen from each
    while True:
        for _ in range(12):
            if visited:
                earlier, sights = pick(rng, visited)
                position = _standpoint(rng, room, earlier if rng.random() < 0.55 else None)
                target = pick(rng, list(sights))
            else:
                position = _standpoint(rng, room)
                anything = pick(rng, room.loose or room.fixed)
                target = (anything.low + anything.high) / 2
            yaw, pitch = angles_of(target - position)
            pitch = np.clip(rng.normal(0.5 * pitch - 0.25, 0.17), -0.95, 0.2)
            turn = rotation(yaw + rng.normal(0, 0.4), pitch, rng.normal(0, 0.07))
            rays = turn_rays(_GLANCE, turn)
            distance = stage.cast(position, rays).distance
            in_range = (distance > 0.6) & (distance < 3.7)
            if in_range.mean() > 0.65 and np.median(distance) > rng.uniform(0.9, 2.0):
                visited.append((position, position + rays[in_range] * distance[in_range, None]))
                break
        yield rigid(turn, position)


def survey_room(rng: Rng) -> Iterator[SimulatedScan]:
    room, flaws = build_room(rng), Flaws.random(rng)
    stages = _stages(rng, room.fixed, room.loose, shift=0.2)
    for pose in _walk(rng, room, stages[0]):
        yield fragment(rng, pick(rng, stages), flaws, pose)


def survey_building(rng: Rng) -> Iterator[SimulatedScan]:
    room, flaws = build_room(rng, enlargement=rng.uniform(1.1, 1.9)), Flaws.random(rng)
    stages = _stages(rng, room.fixed, room.loose, shift=0.3)
    walk = _walk(rng, room, stages[0])
    tripod = Lidar(120, 280, (rng.uniform(-70, -45), rng.uniform(40, 85)), 60, log_uniform(rng, 0.001, 0.012))
    share_tripod = pick(rng, (0.0, 0.3, 0.9))
    wants_map = share_tripod < 0.5
    while True:
        stage = pick(rng, stages)
        if wants_map:
            poses = [next(walk) for _ in range(rng.integers(3, 11))]
            pans = [rigid(rotation(yaw) @ pose[:3, :3], pose[:3, 3]) for pose in poses for yaw in (-0.8, 0, 0.8)]
            yield fused_map(rng, stage, flaws, pans)
        elif rng.random() < share_tripod:
            yield merge(rng, [tripod.sweep(rng, stage, _standpoint(rng, room))], rng.uniform(0.025, 0.05))
        else:
            yield fragment(rng, stage, flaws, next(walk))
        wants_map = rng.random() < 0.15


def survey_object(rng: Rng) -> Iterator[SimulatedScan]:
    surface = build_object(rng)
    stage = Stage(surface)
    roughness = rng.uniform(0.3, 1) if rng.random() < 0.45 else 0.0
    pixels = int(rng.integers(140, 200) if roughness else rng.integers(190, 270))
    if rng.random() < 0.25:
        yield sample_surface(rng, surface, int(rng.integers(15_000, 40_000)))
    tilt = rotation(*rng.uniform(-np.pi, np.pi, 3))
    yaw = heading(rng)
    while True:
        yaw += rng.uniform(0.4, 1.3)
        direction = tilt @ rotation(yaw, rng.normal(0.2, 0.35))[:, 1] if rng.random() < 0.75 else rng.normal(size=3)
        yield range_image(rng, stage, unit(direction) * rng.uniform(4, 10), pixels, roughness)


def survey_street(rng: Rng) -> Iterator[SimulatedScan]:
    street = build_street(rng)
    stages = _stages(rng, street.fixed, street.cars, shift=1.0)
    reach, noise, wobble = rng.uniform(50, 100), rng.uniform(0.008, 0.03), rng.uniform(0.005, 0.03)
    terrestrial = Lidar(110, 400, (-45, 50), reach, noise / 4)
    lidars = {
        Lidar(64, 640, (-25, 3), reach, noise, wobble): 5,
        Lidar(64, 600, (-22, 22), reach, noise, wobble): 1,
        Lidar(32, 900, (-30, 11), reach, noise, wobble): 2,
        Lidar(16, 1200, (-15, 15), reach, noise, wobble): 1.2,
        terrestrial: 1.5,
    }
    usual, mast, spacing = pick_weighted(rng, lidars), rng.uniform(1.2, 2.2), rng.uniform(0.1, 0.2)
    spread = rng.uniform(6, 25)

    def station(along: float) -> np.ndarray:
        ground = street.route[int(np.clip(len(street.route) / 2 + along, 0, len(street.route) - 1))]
        return ground + rng.uniform((-0.5, -1.2, mast), (0.5, 1.2, mast + 0.05))

    while True:
        stage, along, method = pick(rng, stages), rng.uniform(-spread, spread), rng.random()
        if method < 0.05:
            stops = along + np.linspace(-1, 1, 4) * rng.uniform(4, 18)
            yield merge(rng, [usual.sweep(rng, stage, station(stop)) for stop in stops], 0.2, is_map=True)
        elif method < 0.09:
            yield merge(rng, [aerial_view(rng, stage, station(along), rng.uniform(20, 45))], spacing)
        else:
            lidar = usual if method < 0.9 else pick_weighted(rng, lidars)
            yield merge(rng, [lidar.sweep(rng, stage, station(along))], spacing, most_points=40_000)
