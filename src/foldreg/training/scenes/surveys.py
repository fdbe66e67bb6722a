"""Where the scanners stand. Each survey builds one scene and yields scans of it for as long as it is asked."""

from collections.abc import Iterator

import numpy as np

from foldreg.geometry.transforms import rigid, unit
from foldreg.training.scenes.chance import Rng, heading, log_uniform, pick, pick_weighted
from foldreg.training.scenes.country import build_country
from foldreg.training.scenes.halls import build_hall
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
from foldreg.training.scenes.shapes import Mesh, angles_of, join, rotation
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.streets import build_street
from foldreg.training.scenes.tables import depth_frame, lay_table
from foldreg.training.scenes.tunnels import build_tunnel

_GLANCE = pinhole_rays(HALF_WIDTH, 8, 6).reshape(-1, 3)


def _stages(rng: Rng, fixed: list[Mesh], loose: list[Mesh], shift: float) -> list[Stage]:
    """The scene and, now and then, the same scene after some loose things have gone or moved by about `shift`."""
    versions = [loose]
    if loose and rng.random() < 0.2:
        fates = rng.random(len(loose)) / log_uniform(rng, 0.08, 0.35)
        moved = [
            item.moved(*rng.normal(0, shift, 2)) if fate < 1 else item for item, fate in zip(loose, fates, strict=True)
        ]
        versions.append([item for item, fate in zip(moved, fates, strict=True) if fate > 0.3])
    return [Stage(join(fixed + version)) for version in versions]


def standpoint(rng: Rng, room: Room, near: np.ndarray | None = None) -> np.ndarray:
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
                position = standpoint(rng, room, earlier if rng.random() < 0.55 else None)
                target = pick(rng, list(sights))
            else:
                position = standpoint(rng, room)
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
            yield merge(rng, [tripod.sweep(rng, stage, standpoint(rng, room))], rng.uniform(0.025, 0.05))
        else:
            yield fragment(rng, stage, flaws, next(walk))
        wants_map = rng.random() < 0.15


def survey_object(rng: Rng) -> Iterator[SimulatedScan]:
    surface = build_object(rng)
    stage = Stage(surface)
    roughness = rng.uniform(0.3, 1) if rng.random() < 0.45 else 0.0
    pixels = int(rng.integers(140, 200) if roughness else rng.integers(190, 270))
    for _ in range(pick(rng, (0, 0, 1, 2))):
        yield sample_surface(rng, surface, int(log_uniform(rng, 5000, 30_000)))
    tilt = rotation(*rng.uniform(-np.pi, np.pi, 3))
    yaw = heading(rng)
    while True:
        yaw += rng.uniform(0.4, 1.3)
        direction = tilt @ rotation(yaw, rng.normal(0.2, 0.35))[:, 1] if rng.random() < 0.75 else rng.normal(size=3)
        yield range_image(rng, stage, unit(direction) * rng.uniform(4, 10), pixels, roughness)


def survey_table(rng: Rng) -> Iterator[SimulatedScan]:
    """The part's whole model, and depth frames: whole, cut to a ball about the part, or fused from several sides."""
    meshes, _ = lay_table(rng, build_object(rng), 1, int(rng.integers(2, 18)))
    stage, noise = Stage(join(meshes)), log_uniform(rng, 0.004, 0.035)

    def eye() -> np.ndarray:
        return rotation(heading(rng), rng.uniform(0.3, 1.3))[:, 1] * rng.uniform(7, 16)

    for _ in range(pick(rng, (0, 2, 3, 3))):
        yield sample_surface(rng, meshes[1], int(log_uniform(rng, 4000, 15_000)))
    while True:
        method, half_width = rng.random(), log_uniform(rng, 1.6, 5)
        if method < 0.2:
            views = [
                (place, depth_frame(rng, stage, place, half_width, 110, noise).points)
                for place in (eye(), eye(), eye())
            ]
            yield merge(rng, views, half_width / 60, is_map=True)
        else:
            view = depth_frame(rng, stage, eye(), half_width, int(rng.integers(130, 200)), noise)
            off_centre = np.linalg.norm(view.points - rng.normal((0, 0, 0.6), 0.2 * half_width), axis=1)
            yield view.select(off_centre < half_width) if method < 0.55 else view


def survey_hall(rng: Rng) -> Iterator[SimulatedScan]:
    hall = build_hall(rng)
    stages = _stages(rng, hall.fixed, hall.loose, shift=0.6)
    tripod = Lidar(110, 300, (rng.uniform(-65, -45), rng.uniform(40, 88)), 70, log_uniform(rng, 0.001, 0.01))
    lidar = pick(rng, (tripod, tripod, Lidar(32, 800, (-22, 22), 60, 0.015), Lidar(16, 1200, (-15, 15), 60, 0.02)))
    while True:
        stage, sweeps = pick(rng, stages), pick(rng, (1, 1, 1, 1, 1, 3))
        views = [lidar.sweep(rng, stage, standpoint(rng, hall)) for _ in range(sweeps)]
        yield merge(rng, views, rng.uniform(0.06, 0.12), is_map=sweeps > 1, most_points=40_000)


def survey_tunnel(rng: Rng) -> Iterator[SimulatedScan]:
    tunnel = build_tunnel(rng)
    stages, noise = _stages(rng, tunnel.fixed, tunnel.loose, shift=0.6), rng.uniform(0.005, 0.03)
    lidar = pick(
        rng,
        (
            Lidar(16, 1200, (-15, 15), 50, noise),
            Lidar(64, 400, (-22, 22), 50, noise),
            Lidar(100, 240, (-60, 85), 50, noise),
        ),
    )
    middle, spread = rng.uniform(0.3, 0.7) * len(tunnel.route), rng.uniform(6, 22)
    while True:
        stage, stops = pick(rng, stages), rng.normal(middle, spread / 2) + 3 * np.arange(pick(rng, (1, 1, 1, 3)))
        places = tunnel.route[stops.clip(2, len(tunnel.route) - 2).astype(int)]
        views = [lidar.sweep(rng, stage, rng.normal(place, 0.3)) for place in places]
        yield merge(rng, views, rng.uniform(0.06, 0.15), is_map=len(views) > 1, most_points=30_000)


def survey_country(rng: Rng) -> Iterator[SimulatedScan]:
    """Square or round plots from the air, or sweeps from the ground."""
    from_air = rng.random() < 0.65
    plot = rng.uniform(22, 55) if from_air else 22.0
    country = build_country(rng, 1.8 * plot)
    stage = Stage(join(country.meshes))
    lidar = pick(rng, (Lidar(110, 300, (-50, 70), 60, 0.005), Lidar(32, 900, (-25, 20), 60, 0.02, 0.05)))
    while True:
        place = rng.normal(0, plot * (0.4 if from_air else 0.22), 3).clip(-0.8 * plot, 0.8 * plot)
        place[2] = country.height(place)
        if from_air:
            passes = [
                aerial_view(rng, stage, place, plot, int(rng.integers(70, 150))) for _ in range(rng.integers(1, 3))
            ]
            scan = merge(rng, passes, 0.2)
            yield scan.select(np.linalg.norm((scan.points - place)[:, :2], axis=1) < plot * pick(rng, (1, 2)))
        else:
            yield merge(rng, [lidar.sweep(rng, stage, place + np.array([0, 0, 1.6]))], rng.uniform(0.08, 0.2))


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
