"""Timings of the jobs that go beyond a plain pair: from a guess, on large maps, and at ten times the usual size."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np

import foldreg
from foldreg.benchmarks import generated, peers
from foldreg.benchmarks.pairs import judge_by_rmse
from foldreg.benchmarks.speed import time_call
from foldreg.benchmarks.summary import Table
from foldreg.benchmarks.unlike import LIDAR_DRAWS, unlike_pairs
from foldreg.benchmarks.views import SensorView
from foldreg.geometry.transforms import random_motion
from foldreg.io import surface_points
from foldreg.pose.motion import small_motion

_SCENES = 5
_SWEEP_SPACING = 0.25  # metres; small_gicp's default
_GICP_SPACINGS = (0.005, 0.01, 0.02, 0.04)  # of the scan's spread
_MAP_VOXEL_SIZES = (0.5, 1.0, 2.0, 3.0)

Outcomes = dict[str, list[tuple[float, bool]]]
"""For each method and pair, the milliseconds and whether the pose was right."""


def from_a_guess(data: Path) -> Iterator[Table]:
    """Each sweep starts 0.3 m and a degree off. Both methods have prepared the map."""
    outcomes: Outcomes = defaultdict(list)
    for pair in unlike_pairs(data, ["sweep-to-map"])[::LIDAR_DRAWS]:
        assert pair.truth is not None
        sweep, area = pair.load_source().points, pair.load_target().points
        guess = pair.truth @ small_motion(np.array([0, 0, 0.02, 0.25, 0.15, 0.02, 0]), np.zeros(3))
        ours = partial(foldreg.register, sweep, foldreg.describe(area), init=guess, within=0.5)
        theirs = partial(peers.gicp_on_map(area, _SWEEP_SPACING), sweep, guess)
        outcomes["foldreg"].append((time_call(ours), pair.judge(ours().transform).right))
        outcomes["small_gicp"].append((time_call(theirs), pair.judge(theirs()).right))
    yield _medians("sweeps against a map, from a guess", outcomes)


def refining() -> Iterator[Table]:
    """Each scan starts half a degree off, and shifted by as much. Errors are in millionths of its spread."""
    kinds: dict[str, Callable[[np.random.Generator], tuple[foldreg.Cloud, ...]]] = {
        "Tripod scans": lambda rng: _neighbours(generated.tripod_scans(rng, 5, 500_000)),
        "A scan against its CAD model": partial(generated.scan_and_model, pixels=500),
    }
    for title, make in kinds.items():
        figures = np.median([_refined(*make(np.random.default_rng(seed))) for seed in range(_SCENES)], axis=0)
        names = ["foldreg", *(f"small_gicp, voxels of {spacing:.1%} of the spread" for spacing in _GICP_SPACINGS)]
        yield Table(title, ["method", "median ms", "median error"], list(zip(names, *figures.T, strict=True)))


def large_maps() -> Iterator[Table]:
    """A pose is right within 2 m, which ICP would finish."""
    methods: dict[str, Callable[[SensorView, SensorView], np.ndarray]] = {
        "foldreg": lambda source, target: foldreg.register(source.points, target.points).transform,
        **{f"KISS-Matcher, {size:g} m": partial(peers.kiss_matcher_pose, voxel_size=size) for size in _MAP_VOXEL_SIZES},
    }
    outcomes: Outcomes = defaultdict(list)
    for rng in map(np.random.default_rng, range(_SCENES)):
        (source, target), motion = generated.town_maps(rng), random_motion(rng, reach=100)
        for name, method in methods.items():
            moved, started = source.moved(motion), time.perf_counter()
            pose = method(moved, target)
            milliseconds = 1000 * (time.perf_counter() - started)
            outcomes[name].append((milliseconds, judge_by_rmse(2, pose @ motion, source.points).right))
    yield _medians("pairs of maps of a town", outcomes)


def tenfold() -> Iterator[Table]:
    columns = []
    for times in (1, 10):
        rng, side = partial(np.random.default_rng, 0), np.sqrt(times)
        scan, model = generated.scan_and_model(rng(), int(500 * side))
        stations = [view.points for view in generated.tripod_scans(rng(), 6, 200_000 * times)]
        calls: dict[str, Callable[[], object]] = {
            "register, a model in a frame 640 pixels wide": partial(
                foldreg.register, *generated.part_and_frame(rng(), int(640 * side), copies=1)
            ),
            "find, three copies in such a frame": partial(
                foldreg.find, *generated.part_and_frame(rng(), int(640 * side))
            ),
            f"refine, a scan of {len(scan):,} on a mesh": partial(foldreg.refine, scan, model),
            "compare, the same": partial(foldreg.compare, scan, model),
            "align, 6 stations of 200,000": partial(foldreg.align, stations),
        }
        columns.append({name: time_call(call, runs=1) / 1000 for name, call in calls.items()})
    rows = [[*usual, large] for usual, large in zip(columns[0].items(), columns[1].values(), strict=True)]
    yield Table("Ten times the points", ["call", "s", "s, at ten times"], rows, 2)


def _neighbours(stations: list[SensorView]) -> tuple[foldreg.Cloud, ...]:
    """The two that stand closest. Others may share nothing but the floor, which no method can refine."""
    pair = min(combinations(stations, 2), key=lambda two: math.dist(two[0].viewpoint, two[1].viewpoint))
    return tuple(view.cloud for view in pair)


def _medians(title: str, outcomes: Outcomes) -> Table:
    rows = [[name, median(ms for ms, _ in own), sum(right for _, right in own)] for name, own in outcomes.items()]
    return Table(f"{len(outcomes['foldreg'])} {title}", ["method", "median ms", "right"], rows)


def _refined(source: foldreg.Cloud, target: foldreg.Cloud) -> list[tuple[float, float]]:
    """Each method's time and error."""
    spread = float(np.linalg.norm(source.points.std(0)))
    start = small_motion(0.005 * np.array([1, -1, 1, spread, spread, -spread, 0]), source.points.mean(0))
    moving, fixed = (SensorView(foldreg.Cloud(surface_points(one)), np.zeros(3), 0, 0) for one in (source, target))
    calls: list[Callable[[], np.ndarray]] = [lambda: foldreg.refine(source, target, start).transform]
    calls += [partial(peers.gicp_pose, moving, fixed, start, 2 * spacing * spread) for spacing in _GICP_SPACINGS]
    errors = [judge_by_rmse(0, call(), source.points).error or 0 for call in calls]
    return [(time_call(call, runs=1), 1e6 * error / spread) for call, error in zip(calls, errors, strict=True)]
