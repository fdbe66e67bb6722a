"""A hand-held depth camera whose frames are fused in a truncated signed distance volume.

The fusion is imitated, not run: a few coarse frames are filled in as surfaces, given its artefacts, and thinned.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.transforms import apply_transform, invert, rigid
from foldreg.training.scenes.chance import Noise, Rng, log_uniform, sometimes, warp
from foldreg.training.scenes.scanners import SimulatedScan, View, merge, pinhole_rays, turn_rays
from foldreg.training.scenes.shapes import rotation
from foldreg.training.scenes.stage import Stage

HALF_WIDTH = 0.55  # tangent of half of 58 degrees
_NEAREST = 0.45
_SPACING = 0.025


@dataclass(frozen=True)
class Flaws:
    """How far one camera's scans of one scene stray from the truth. Lengths are in metres."""

    reach: float
    grazing: float  # the cosine below which a surface is lost
    raggedness: float
    holes: float
    rounding: float
    fattening: float  # probability that a frame's silhouettes grow by a pixel
    skirt: float  # how far a surface trails behind its silhouettes
    ripple: float  # at a range of 2 m
    smear: float  # at a range of 2 m; where frames disagree by more than the truncation, a surface fuses into a slab
    tremor: float  # radians of error in tracking each frame
    drift: float
    scraps: float
    shine: Noise  # where dark and glossy things give out, which is much the same in every scan

    @classmethod
    def random(cls, rng: Rng) -> Flaws:
        severity = rng.uniform(0, 0.3) if rng.random() < 0.1 else rng.uniform(0.6, 1.2)
        return cls(
            reach=rng.uniform(3.1, 5),
            grazing=rng.uniform(0.06, 0.27),
            raggedness=severity * rng.uniform(0.3, 1),
            holes=severity * sometimes(rng, 0.5, 0.35),
            rounding=min(severity * rng.uniform(0.3, 1.1), 1),
            fattening=severity * rng.uniform(0, 0.8),
            skirt=severity * sometimes(rng, 0.8, 0.07),
            ripple=severity * log_uniform(rng, 0.003, 0.012),
            smear=severity * log_uniform(rng, 0.006, 0.036),
            tremor=severity * sometimes(rng, 0.7, 0.005),
            drift=severity * log_uniform(rng, 0.005, 0.025),
            scraps=severity * sometimes(rng, 0.7, 10),
            shine=Noise(rng, rng.uniform(0.15, 0.5)),
        )


def fragment(rng: Rng, stage: Stage, flaws: Flaws, pose: np.ndarray) -> SimulatedScan:
    """What a second or two of sweeping about `pose`, from the camera into the scene, fuses into."""
    briskness = rng.uniform(0.3, 1.8)
    swing, stride = briskness * rng.normal(0, (0.17, 0.1, 0.03)), briskness * rng.normal(0, (0.1, 0.1, 0.04))
    poses = [pose @ rigid(rotation(*time * swing), time * stride) for time in (-1, 0, 1)]
    scan = merge(rng, _film(rng, stage, flaws, poses, columns=96, spacing=_SPACING), _SPACING)
    if rng.random() < 0.7:  # the volume is a cube in front of the first frame
        local = apply_transform(invert(poses[0]), scan.points)
        inside = np.abs(local - (0, 2, 0)).max(axis=1) < rng.uniform(1.4, 1.7)
        scan = scan.select(inside)
    return _distort(rng, scan, flaws, np.linalg.norm(scan.points - pose[:3, 3], axis=1))


def fused_map(rng: Rng, stage: Stage, flaws: Flaws, poses: Sequence[np.ndarray]) -> SimulatedScan:
    """One frame from each of many poses, fused."""
    spacing = rng.uniform(0.035, 0.05)
    scan = merge(rng, _film(rng, stage, flaws, poses, columns=56, spacing=spacing), spacing, is_map=True)
    return _distort(rng, scan, flaws, np.full(len(scan.points), 2.0))


def _film(
    rng: Rng, stage: Stage, flaws: Flaws, poses: Sequence[np.ndarray], columns: int, spacing: float
) -> list[View]:
    grid = pinhole_rays(HALF_WIDTH, columns, columns * 3 // 4)
    pixel_angle = 2 * HALF_WIDTH / columns
    off_centre = np.abs(grid / grid[..., 1:2] / (HALF_WIDTH, np.inf, HALF_WIDTH * 3 / 4)).max(axis=-1)
    fraying, patches = Noise(rng, rng.uniform(0.05, 0.14)), Noise(rng, rng.uniform(0.25, 0.6))
    blur, smear = Noise(rng, rng.uniform(0.4, 1.2)), flaws.smear * log_uniform(rng, 0.6, 1.6)
    views = []
    for pose in poses:
        position, rays = pose[:3, 3], turn_rays(grid, pose[:3, :3])
        distance, cosine, darkness = stage.cast(position, rays)
        slope = np.sqrt(np.maximum(1 / np.maximum(cosine, 0.08) ** 2 - 1, 0))
        # The largest step in range between neighbouring pixels that is still one surface.
        tolerance = 0.035 + 1.6 * pixel_angle * np.minimum(distance, flaws.reach) * slope
        for image, steps in ((distance, tolerance), (distance.T, tolerance.T)):
            _round_creases(image, flaws.rounding)
            if rng.random() < flaws.fattening:
                _grow_silhouettes(image, steps)

        points = position + rays * distance[..., None]
        patchiness = patches(points)
        wear = flaws.raggedness * (0.5 * fraying(points) + patchiness)
        kept = (distance > _NEAREST) & (distance * grid[..., 1] < flaws.reach * (1 - 0.12 * wear))
        kept &= cosine > flaws.grazing + 0.15 * wear + darkness * (1 + 0.6 * flaws.shine(points) + 0.3 * wear)
        kept &= (off_centre < 0.97 - 0.1 * wear) & (patchiness + 0.15 * wear < 1.15 - 1.5 * flaws.holes)
        tracked_rays = turn_rays(rays, rotation(*rng.normal(0, flaws.tremor, 3)))
        skirts = flaws.skirt * rng.random(kept.shape)
        offsets = _fill_surface(tracked_rays, np.where(kept, distance, 0.0), tolerance, skirts, 0.8 * spacing)
        thickness = smear * (0.3 + 2 * blur(position + offsets).clip(0))
        views.append((position, position + _smeared(rng, offsets, thickness)))
    return views


def _smeared(rng: Rng, offsets: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """Scatter (N, 3) points given relative to the camera: mostly along their rays, and more with range."""
    distance = np.sqrt(np.einsum("ni,ni->n", offsets, offsets))
    spread = np.minimum(thickness * (0.25 + 0.75 * (distance / 2) ** 2), 0.07)
    stretch = 1 + spread * rng.uniform(-1, 1, len(offsets)) / distance
    return offsets * stretch[:, None] + spread[:, None] * rng.uniform(-0.3, 0.3, offsets.shape)


def _round_creases(distance: np.ndarray, strength: float) -> None:
    """Smooth a range image down its columns, in place, but not across silhouettes."""
    bend = distance[2:] + distance[:-2] - 2 * distance[1:-1]
    distance[1:-1] += np.where(np.abs(bend) < 0.08, strength / 3 * bend, 0)


def _grow_silhouettes(distance: np.ndarray, tolerance: np.ndarray) -> None:
    """Let near things cover the pixels above and below them in a range image, in place."""
    nearest = np.minimum(distance[2:], distance[:-2])
    distance[1:-1] = np.where(distance[1:-1] - nearest > tolerance[1:-1] + 0.1, nearest, distance[1:-1])


@kernel
def _fill_surface(
    rays: np.ndarray, distance: np.ndarray, tolerance: np.ndarray, skirts: np.ndarray, spacing: float
) -> np.ndarray:
    """Points (N, 3) relative to the camera, about `spacing` apart, on a range image in which 0 is no reading."""
    rows, columns = distance.shape
    most_steps = 5
    points = np.empty((rows * columns * most_steps**2, 3))
    count = 0
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            here = distance[row, column]
            if here == 0:
                continue
            right, below, across = distance[row, column + 1], distance[row + 1, column], distance[row + 1, column + 1]
            nearest, farthest = min(here, right, below, across), max(here, right, below, across)
            whole = farthest - nearest < min(tolerance[row, column], tolerance[row + 1, column + 1]) and nearest > 0
            if whole:
                pixel = here * 2 * HALF_WIDTH / columns
                steps_right = min(int(np.sqrt(pixel**2 + (right - here) ** 2) / spacing + 0.8), most_steps)
                steps_down = min(int(np.sqrt(pixel**2 + (below - here) ** 2) / spacing + 0.8), most_steps)
                for i in range(max(steps_right, 1)):
                    for j in range(max(steps_down, 1)):
                        u, v = i / max(steps_right, 1), j / max(steps_down, 1)
                        for axis in range(3):
                            top = (1 - u) * here * rays[row, column, axis] + u * right * rays[row, column + 1, axis]
                            bottom = (1 - u) * below * rays[row + 1, column, axis]
                            bottom += u * across * rays[row + 1, column + 1, axis]
                            points[count, axis] = (1 - v) * top + v * bottom
                        count += 1
            behind = max(farthest, distance[row - 1, column], distance[row, column - 1]) - here
            trailing = int(skirts[row, column] / 0.02) if behind > tolerance[row, column] + 0.05 else 0
            for step in range(int(whole), trailing + 1):
                for axis in range(3):
                    points[count, axis] = (here + 0.02 * step) * rays[row, column, axis]
                count += 1
    return points[:count]


def _distort(rng: Rng, scan: SimulatedScan, flaws: Flaws, distance: np.ndarray) -> SimulatedScan:
    points, facing = scan.points, scan.facing
    if len(points) == 0:
        return scan
    ripples = Noise(rng, rng.uniform(0.04, 0.08))(points) + Noise(rng, rng.uniform(0.15, 0.35))(points)
    ripples += rng.normal(0, rng.uniform(0.05, 0.35), len(points))
    points = points + facing * (flaws.ripple * (0.3 + 0.7 * (distance / 2) ** 2) * ripples)[:, None]

    anchors = rng.integers(len(points), size=rng.poisson(flaws.scraps))
    centres = points[anchors] + facing[anchors] * rng.uniform(-0.3, 0.5, (len(anchors), 1))
    members = np.repeat(np.arange(len(anchors)), rng.integers(2, 25, len(anchors)))
    points = np.concatenate([points, rng.normal(centres[members], 0.025)])
    facing = np.concatenate([facing, facing[anchors[members]]])
    # The lens and the tracking bend each scan in their own way, in short waves and in long ones.
    points = warp(rng, points, rng.uniform(0.2, 0.5), 0.3 * flaws.drift)
    return SimulatedScan(warp(rng, points, rng.uniform(0.9, 2.5), flaws.drift), facing, scan.sensor)
