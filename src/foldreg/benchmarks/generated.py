"""Generated scans that are larger and more precise than the public ones. Each comes in its scene's own frame."""

import numpy as np

from foldreg.benchmarks.views import SensorView
from foldreg.cloud import Cloud
from foldreg.geometry.transforms import unit
from foldreg.training.scenes.halls import build_hall
from foldreg.training.scenes.parts import machined_part
from foldreg.training.scenes.scanners import Lidar, View, merge, range_image
from foldreg.training.scenes.shapes import join
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.streets import build_street
from foldreg.training.scenes.surveys import standpoint
from foldreg.training.scenes.tables import depth_frame, lay_table

_BLOCK = np.array([170.0, 140.0, 0.0])  # metres from one street of a town to the next


def tripod_scans(rng: np.random.Generator, stations: int, points: int) -> list[SensorView]:
    """Of one hall, with 2 mm of noise."""
    hall, beams = build_hall(rng), int(np.sqrt(points / 2.5))
    stage, scanner = Stage(join(hall.fixed + hall.loose)), Lidar(beams, points // beams, (-60, 85), 70, 0.002)
    views = (scanner.sweep(rng, stage, standpoint(rng, hall)) for _ in range(stations))
    return [SensorView(Cloud(seen), place, 0.02, points) for place, seen in views]


def scan_and_model(rng: np.random.Generator, pixels: int) -> tuple[Cloud, Cloud]:
    """One view of a machined part that is about 1.7 long, and its mesh."""
    part = machined_part(rng)
    view = range_image(rng, Stage(part), 6 * unit(np.array([1, 0.8, 1.2])), pixels, roughness=0)
    return Cloud(view.points), Cloud(part.vertices, faces=part.faces)


def part_and_frame(rng: np.random.Generator, columns: int, copies: int = 3) -> tuple[Cloud, Cloud]:
    """A machined part's mesh, and a depth frame of its copies among other things."""
    part = machined_part(rng)
    stage = Stage(join(lay_table(rng, part, copies, 7)[0]))
    frame = depth_frame(rng, stage, np.array([6.0, 0, 11]), 6, columns, 0.004)
    return Cloud(part.vertices, faces=part.faces), Cloud(frame.points)


def town_maps(rng: np.random.Generator) -> list[SensorView]:
    """Two drives through a town of nine streets, 500 m across. They share its middle third."""
    lidar, drives = Lidar(32, 450, (-25, 12), 70, 0.02), (list[View](), list[View]())
    for column, row in np.ndindex(3, 3):
        street = build_street(rng)
        stage, corner = Stage(join(street.fixed + street.cars)), _BLOCK * (column, row, 0)
        for drive in drives[max(column - 1, 0) : column + 1]:
            stops = street.route[rng.integers(8) :: 8] + np.array([0, 0, 1.8])
            drive += [(place + corner, seen + corner) for place, seen in (lidar.sweep(rng, stage, at) for at in stops)]
    maps = (merge(rng, drive, 0.4, is_map=True, most_points=10**6).points for drive in drives)
    return [SensorView(Cloud(points), points.mean(0), 0.4, len(points)) for points in maps]
