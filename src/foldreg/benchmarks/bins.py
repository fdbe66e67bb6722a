"""`find` on generated bins, each with 5 to 20 copies of one part in a pile."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

import foldreg
from foldreg.benchmarks.summary import Table
from foldreg.geometry.neighbours import build_tree, closest
from foldreg.geometry.transforms import apply_transform, invert, random_motion, translation, unit
from foldreg.training.scenes.chance import log_uniform
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.scanners import sample_surface
from foldreg.training.scenes.shapes import Mesh, box, join
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.tables import depth_frame

_HALF_WIDTH = 3.0  # of the bin, where a part is 1.8 long
_COLUMN = 0.08  # the side of a cell in the pile's height map
_TUMBLES = 12
_SAME_SURFACE = 0.04
_STREAM = 1  # keeps these scenes apart from those that anything is fitted on


class BinCounts(NamedTuple):
    in_view: int  # copies of which the camera sees at least half of what it would see with nothing in the way
    found: int  # of those
    results: int
    false: int  # results that are no copy, or one that was given before
    seconds: float


def bin_table(seeds: Iterable[int]) -> Table:
    outcomes = [_searched(np.random.default_rng([seed, _STREAM])) for seed in seeds]
    *counts, seconds = zip(*outcomes, strict=True)
    header = ["copies at least half in view", "found", "results", "false results", "median s"]
    return Table(f"{len(outcomes)} bins", header, [[*map(sum, counts), float(np.median(seconds))]])


def _searched(rng: np.random.Generator) -> BinCounts:
    part, eye = build_object(rng), np.append(rng.normal(0, 2, 2), 16)
    surface = sample_surface(rng, part, 40_000).points
    poses = list(_piled(rng, surface, int(rng.integers(5, 21))))
    copies = [part.with_vertices(apply_transform(pose, part.vertices)) for pose in poses]
    stage = Stage(join([*copies, *_bin()]))
    frame = depth_frame(rng, stage, eye, 1.9 * _HALF_WIDTH, 640, log_uniform(rng, 0.001, 0.008)).points
    in_view = set()
    for number, (pose, copy) in enumerate(zip(poses, copies, strict=True)):
        rays = unit(apply_transform(pose, surface[::20]) - eye)
        is_seen = stage.cast(eye, rays).distance > Stage(copy).cast(eye, rays).distance - 1e-3
        in_view |= {number} if is_seen.mean() >= 0.5 else set()

    started = time.perf_counter()
    results = foldreg.find(foldreg.Cloud(part.vertices, faces=part.faces), frame)
    seconds, tree, found = time.perf_counter() - started, build_tree(surface), set[int]()

    def is_on(transform: np.ndarray, pose: np.ndarray) -> bool:
        """Surfaces are compared, so that a symmetric part may lie either way."""
        places = apply_transform(invert(pose) @ transform, surface[::40])
        return bool(np.mean(closest(tree, places, _SAME_SURFACE) >= 0) > 0.95)

    for result in results:
        offered = [result.transform, *result.rivals]
        found.update([number for number, pose in enumerate(poses) if any(is_on(one, pose) for one in offered)][:1])
    return BinCounts(len(in_view), len(in_view & found), len(results), len(results) - len(found), seconds)


def _piled(rng: np.random.Generator, surface: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Each copy is lowered onto those before it, in the lowest of a few random poses, so none cuts another."""
    heights = np.zeros((int(2 * (_HALF_WIDTH + 1) / _COLUMN),) * 2)

    def columns(points: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(((points[:, :2] + _HALF_WIDTH + 1) / _COLUMN).astype(np.intp).T)

    def lowered(pose: np.ndarray) -> np.ndarray:
        points = apply_transform(pose, surface[::4])
        shift = rng.uniform(-_HALF_WIDTH - points.min(0), _HALF_WIDTH - points.max(0))
        shift[2] = (heights[columns(points + shift)] - points[:, 2]).max()
        return translation(shift) @ pose

    for _ in range(count):
        pose = min((lowered(random_motion(rng)) for _ in range(_TUMBLES)), key=lambda one: one[2, 3])
        points = apply_transform(pose, surface)
        np.maximum.at(heights, columns(points), points[:, 2])
        yield pose


def _bin() -> list[Mesh]:
    wall = box((2 * _HALF_WIDTH + 0.2, 0.1, 2.5), (0, _HALF_WIDTH + 0.05, 0))
    return [box((14, 14, 0.2), (0, 0, -0.2)), *(wall.turned(side * np.pi / 2) for side in range(4))]
