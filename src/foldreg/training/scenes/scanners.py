"""Scanners that measure each ray once. A sensor looks along its y axis, with z up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldreg.geometry.downsampling import label_voxels, mean_by_label
from foldreg.geometry.transforms import apply_transform, random_motion, rigid, unit
from foldreg.training.scenes.chance import Noise, Rng, heading, log_uniform, sometimes
from foldreg.training.scenes.shapes import Mesh, angles_of, rotation
from foldreg.training.scenes.stage import MISS, Stage

View = tuple[np.ndarray, np.ndarray]  # a sensor's position (3,) and the points (N, 3) seen from there


@dataclass(frozen=True)
class SimulatedScan:
    points: np.ndarray  # (N, 3) float64, in the scene's frame
    facing: np.ndarray  # (N, 3) unit vectors to the side that each point was seen from
    sensor: np.ndarray | None  # (3,) mean position of the sensor; None for fused maps and whole surfaces

    def select(self, rows: np.ndarray) -> SimulatedScan:
        return replace(self, points=self.points[rows], facing=self.facing[rows])


def merge(
    rng: Rng, views: Sequence[View], spacing: float, *, is_map: bool = False, most_points: int = 150_000
) -> SimulatedScan:
    """Thin views into one scan, widening `spacing` if it would leave too many points."""
    positions = np.array([position for position, _ in views])
    seen = np.concatenate([points for _, points in views])
    # On a shared grid, two scans would be left with the same points, which gives their matches away.
    on_grid = apply_transform(random_motion(rng, reach=1.0), seen)
    labels, count = label_voxels(on_grid, spacing)
    while count > most_points:
        spacing *= 1.2
        labels, count = label_voxels(on_grid, spacing)
    points = mean_by_label(seen, labels, count)
    seen_from = mean_by_label(np.repeat(positions, [len(view[1]) for view in views], axis=0), labels, count)
    return SimulatedScan(points, unit(seen_from - points), None if is_map else positions.mean(axis=0))


def pinhole_rays(half_width: float, columns: int, rows: int) -> np.ndarray:
    """Unit rays (rows, columns, 3) through square pixels. `half_width` is the tangent of half the field of view."""
    x = np.linspace(-half_width, half_width, columns)
    z = np.linspace(-half_width, half_width, rows)[:, None] * rows / columns
    return unit(np.stack(np.broadcast_arrays(x, np.ones(1), z), axis=-1))


def turn_rays(rays: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return apply_transform(rigid(turn, np.zeros(3)), rays.reshape(-1, 3)).reshape(rays.shape)


@dataclass(frozen=True)
class Lidar:
    """A spinning LiDAR or, with many beams over a wide angle, a terrestrial scanner."""

    beams: int
    steps: int
    elevation_degrees: tuple[float, float]
    reach: float
    noise: float
    wobble: float = 0.01  # radians off level

    def sweep(self, rng: Rng, stage: Stage, position: np.ndarray) -> View:
        elevation = np.radians(np.linspace(*self.elevation_degrees, self.beams))[:, None]
        azimuth = np.linspace(0, 2 * np.pi, self.steps, endpoint=False)
        level = np.cos(elevation)
        rays = np.stack(np.broadcast_arrays(level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)), -1)
        rays = turn_rays(rays, rotation(heading(rng), *rng.normal(0, self.wobble, 2)))
        hits = stage.cast(position, rays)
        strength = (0.3 + hits.cosine) * (1 - hits.darkness) * rng.uniform(0.8, 2, hits.distance.shape)
        kept = hits.distance < self.reach * np.minimum(strength, 1)
        error = rng.normal(0, self.noise, kept.shape) + rng.normal(0, self.noise / 2, (self.beams, 1))
        return position, position + rays[kept] * (hits.distance + error)[kept, None]


def aerial_view(rng: Rng, stage: Stage, centre: np.ndarray, half_width: float, pulses: int = 180) -> View:
    """A square of ground as an aircraft's scanner sees it, with so many `pulses` along a side."""
    altitude = half_width * rng.uniform(2, 8)
    position = centre + altitude * np.array([*rng.normal(0, 0.2, 2), 1])
    grid = pinhole_rays(half_width / altitude, pulses, pulses)
    rays = turn_rays(grid, rotation(*angles_of(centre - position), heading(rng)))
    distance = stage.cast(position, rays).distance
    kept = distance < MISS
    return position, position + rays[kept] * rng.normal(distance[kept], rng.uniform(0.01, 0.06))[:, None]


def range_image(rng: Rng, stage: Stage, position: np.ndarray, pixels: int, roughness: float) -> SimulatedScan:
    """One view of an object within about a unit of the origin.

    `roughness` is 0 for a laser scanner. Near 1 it is a depth camera: blotchy noise, coarse steps and ragged edges.
    """
    standoff = float(np.linalg.norm(position))
    grid = pinhole_rays(1 / standoff, pixels, pixels)
    aim = rng.normal(0, 0.05 + sometimes(rng, 0.2, 0.4), 3)
    rays = turn_rays(grid, rotation(*angles_of(aim - position), heading(rng)))
    hits = stage.cast(position, rays)
    kept = hits.distance < MISS
    rays, axial, distance, cosine = rays[kept], grid[kept, 1], hits.distance[kept], hits.cosine[kept]
    exact = position + rays * distance[:, None]

    kept = cosine > rng.uniform(0.1, 0.35) + (0.05 + 0.25 * roughness) * Noise(rng, 0.12)(exact)
    kept &= Noise(rng, 0.3)(exact) < 1 - sometimes(rng, 0.3, 0.5)
    if rng.random() < 0.6:  # triangulation also needs the point in sight of a projector off to one side
        projector = position + unit(rng.normal(size=3)) * standoff * rng.uniform(0.1, 0.5)
        light = stage.cast(projector, unit(exact - projector)).distance
        kept &= light > np.linalg.norm(exact - projector, axis=1) - 0.02

    distance += rng.normal(0, log_uniform(rng, 0.0003, 0.002) + 0.003 * roughness, len(distance))
    distance += roughness * (0.016 * Noise(rng, 0.05)(exact) + 0.02 * Noise(rng, 0.4)(exact))
    if step := roughness * sometimes(rng, 0.8, 0.025):
        distance = np.round(distance * axial / step) * step / axial
    return SimulatedScan(position + rays[kept] * distance[kept, None], -rays[kept], position)


def sample_surface(rng: Rng, surface: Mesh, count: int) -> SimulatedScan:
    """Points spread evenly over a mesh whose faces wind anticlockwise seen from outside."""
    triangles = surface.vertices[surface.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    chosen = rng.choice(len(areas), count, p=areas / areas.sum())
    points = np.einsum("nk,nki->ni", rng.dirichlet(np.ones(3), count), triangles[chosen])
    return SimulatedScan(points, unit(normals[chosen]), None)
