"""`compare` beside Open3D and py4dgeo, on generated surfaces: how well they agree, and CPU time on one thread."""

import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from foldreg.benchmarks.summary import Table
from foldreg.cloud import Cloud
from foldreg.comparison import compare
from foldreg.errors import require_extra
from foldreg.geometry.m3c2 import CYLINDER_POINTS

NOISE = 0.03
_SIDE = 100.0
_TRIANGLES = (2_000, 50_000, 500_000)


class DistanceScores(NamedTuple):
    job: str
    peer: str
    seconds: float
    peer_seconds: float
    rms_difference: float  # in units of the noise
    greatest_difference: float
    compared: float  # the share of points for which both give a distance


def terrain(places: np.ndarray) -> np.ndarray:
    """Points (N, 3) on rolling ground over (N, 2) places."""
    x, y = places.T
    return np.column_stack([x, y, 3 * np.sin(x / 9) * np.cos(y / 13)])


def ring(triangles: int) -> Cloud:
    """A closed, fluted ring of about so many triangles, `_SIDE` across."""
    side = round((triangles / 2) ** 0.5)
    around, across = np.indices((side, side)).reshape(2, -1) * (2 * np.pi / side)
    tube = _SIDE * (0.14 + 0.02 * np.cos(5 * around))
    reach = 0.34 * _SIDE + tube * np.cos(across)
    first = np.arange(side * side).reshape(side, side)
    second, fourth = np.roll(first, -1, 0), np.roll(first, -1, 1)
    faces = np.stack([first, second, np.roll(second, -1, 1), first, np.roll(second, -1, 1), fourth], -1).reshape(-1, 3)
    points = np.column_stack([reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)])
    return Cloud(points.astype(np.float32).astype(np.float64), faces=faces)  # Open3D holds float32.


def distance_table(points: int, repeats: int = 3) -> Table:
    """Each time is the least of `repeats`, from arrays to distances, with every search tree that they need."""
    rng = np.random.default_rng(0)
    scores = [against_open3d(ring(triangles), points, rng, repeats) for triangles in _TRIANGLES]
    rows = [
        [
            *one[:4],
            one.peer_seconds / one.seconds,
            *(f"{difference:.2g}" for difference in (one.rms_difference, one.greatest_difference)),
            100 * one.compared,
        ]
        for one in [*scores, against_py4dgeo(points, rng, repeats)]
    ]
    header = ["Reference", "Peer", "foldreg s", "Peer s", "Speed-up", "RMS difference", "Greatest", "Compared %"]
    return Table(f"{points:,} points: CPU time on one thread; differences in units of the noise", header, rows, 2)


def against_open3d(mesh: Cloud, points: int, rng: np.random.Generator, repeats: int = 1) -> DistanceScores:
    """Open3D is timed without the sign, which it finds by casting a further ray."""
    open3d = require_extra("open3d", "peers")
    assert mesh.faces is not None
    corners = mesh.points[mesh.faces[np.sort(rng.integers(len(mesh.faces), size=points))]]  # in rows, as scanned
    scan = np.einsum("nk,nki->ni", rng.dirichlet(np.ones(3), points), corners) + rng.normal(0, NOISE, (points, 3))
    single = scan.astype(np.float32)

    def theirs() -> np.ndarray:
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(mesh.points.astype(np.float32), np.asarray(mesh.faces, np.uint32))
        return scene.compute_distance(single, nthreads=1).numpy()

    scan = single.astype(np.float64)
    job = f"{len(mesh.faces):,} triangles"
    return _scores(job, "Open3D", lambda: np.abs(compare(scan, mesh, threads=1).distances), theirs, repeats)


def against_py4dgeo(points: int, rng: np.random.Generator, repeats: int = 1) -> DistanceScores:
    """py4dgeo gets the radius that holds as many points as ours, and cylinders only as long as the change needs."""
    before, after = (terrain(_in_rows(rng.uniform(0, _SIDE, (points, 2)))) for _ in range(2))
    after[:, 2] += 5 * NOISE * np.exp(-np.square(after[:, :2] - _SIDE / 2).sum(axis=1) / 200)
    before, after = (cloud + rng.normal(0, NOISE, cloud.shape) for cloud in (before, after))
    radius = _SIDE * (CYLINDER_POINTS / np.pi / points) ** 0.5
    with TemporaryDirectory() as folder, chdir(folder):  # It writes a log in the working folder.
        py4dgeo = require_extra("py4dgeo", "peers")
        py4dgeo.set_num_threads(1)

        def theirs() -> np.ndarray:
            epochs = py4dgeo.Epoch(before), py4dgeo.Epoch(after)
            sizes = {"cyl_radius": radius, "normal_radii": [radius], "max_distance": max(radius, 10 * NOISE)}
            return py4dgeo.M3C2(epochs=epochs, corepoints=after, **sizes).run()[0]

        ours = partial(compare, after, before, threads=1)
        return _scores(f"{points:,} points", "py4dgeo", lambda: ours().distances, theirs, repeats)


def _in_rows(places: np.ndarray) -> np.ndarray:
    return places[np.lexsort((places[:, 0], np.floor(places[:, 1] * len(places) ** 0.5 / _SIDE)))]


def _scores(
    job: str, peer: str, ours: Callable[[], np.ndarray], theirs: Callable[[], np.ndarray], repeats: int
) -> DistanceScores:
    seconds, distances = [np.inf, np.inf], [np.empty(0), np.empty(0)]
    for _ in range(repeats):
        for index, measure in enumerate((ours, theirs)):
            started = time.process_time()
            distances[index] = measure()
            seconds[index] = min(seconds[index], time.process_time() - started)
    differences = np.abs(distances[0] - distances[1]) / NOISE
    both = differences[np.isfinite(differences)]
    rms = float(np.sqrt(np.mean(both**2)))
    return DistanceScores(job, peer, seconds[0], seconds[1], rms, float(both.max()), len(both) / len(differences))
