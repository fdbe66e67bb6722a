"""The runner that every benchmark uses, and the trial of a method on a pair: move, time, judge and record."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from foldreg.benchmarks.methods import Estimate, PoseMethod
from foldreg.benchmarks.pairs import Pair, motion_for
from foldreg.benchmarks.results import ResultsFile, Row
from foldreg.benchmarks.views import SensorView
from foldreg.errors import raise_if_interrupted
from foldreg.executors import Executor, Track
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.transforms import invert


def run_missing[Item, RowType: Row](
    results: ResultsFile[RowType] | None,
    tasks: Mapping[tuple[str, str], Item],
    work: Callable[..., RowType],
    arguments: Callable[[Item], Iterable[Any]],
    executor: Executor | None = None,
    track: Track = iter,
) -> list[RowType]:
    """The row of each task, by its pair and method. Those that `results` lacks come from `work(*arguments(task))`.

    `arguments` runs here and `work` on the executor. Without one, each task has the machine to itself.
    """
    rows = dict(results.rows if results else {})
    missing = [key for key in tasks if key not in rows]
    for key, row in (executor or Executor()).each(work, missing, lambda key: arguments(tasks[key]), track):
        rows[key] = row
        if results:
            results.add(row)
    return [rows[key] for key in tasks]


@dataclass(frozen=True)
class PoseRow(Row):
    """`pose` is between the scans as stored. The ratios are the larger scan's size over the smaller's."""

    related: bool
    right: bool
    error: float | None
    error_degrees: float | None
    verdict: str | None
    confidence: float | None
    seconds: float
    pose: list[list[float]] | None
    crash: str | None
    point_ratio: float
    area_ratio: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A pair as a method meets it. The source's motion may also scale, and `options` are keywords for the method."""

    pair: Pair
    source_motion: np.ndarray
    target_motion: np.ndarray
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, pair: Pair, plain: bool = False) -> Trial:
        source, target = pair.load_source(), pair.load_target()
        motions = motion_for(f"{pair.id}/source", source, plain), motion_for(f"{pair.id}/target", target, plain)
        return cls(pair.holding(replace(source, resolution=target.resolution), target), *motions)

    @cached_property
    def source(self) -> SensorView:
        return self.pair.load_source().moved(self.source_motion)

    @cached_property
    def target(self) -> SensorView:
        return self.pair.load_target().moved(self.target_motion)

    def stored_pose(self, transform: np.ndarray) -> np.ndarray:
        """Restate a 4x4 between the moved scans as one between the stored scans, which `Pair.judge` takes."""
        return invert(self.target_motion) @ transform @ self.source_motion

    def moved_pose(self, transform: np.ndarray) -> np.ndarray:
        """The reverse of `stored_pose`."""
        return self.target_motion @ transform @ np.linalg.inv(self.source_motion)


def run(
    pairs: Sequence[Pair],
    methods: Sequence[PoseMethod],
    results: ResultsFile[PoseRow],
    *,
    plain: bool = False,
    vary: Callable[[Trial], Trial] = lambda trial: trial,
    track: Track = iter,
    executor: Executor | None = None,
) -> list[PoseRow]:
    """The rows of these methods on these pairs. `vary` may change each trial, to add a guess or a scale."""
    executor = executor or Executor()
    warm = executor.share(set())  # each worker has its own

    @lru_cache(maxsize=1)
    def load(pair: Pair) -> tuple[SensorView, SensorView]:
        return pair.load_source(), pair.load_target()

    def arguments(task: tuple[Pair, PoseMethod]) -> tuple[object, ...]:
        pair, method = task
        return method, pair.without_views(), *map(executor.share, load(pair)), warm

    def work(method: PoseMethod, pair: Pair, source: SensorView, target: SensorView, warm: set[str]) -> PoseRow:
        trial = vary(Trial.of(pair.holding(source, target), plain))
        if method.name not in warm:
            attempt(method, trial)
            warm.add(method.name)
        return attempt(method, trial)

    tasks = {}
    for number, pair in enumerate(pairs):
        # Methods take turns to go first, so that none always inherits another's caches and spinning threads.
        for method in [*methods[number % len(methods) :], *methods[: number % len(methods)]]:
            if pair.truth is not None or method.gives_verdict:
                tasks[pair.id, method.name] = pair, method
    return run_missing(results, tasks, work, arguments, executor, track)


def attempt(method: PoseMethod, trial: Trial) -> PoseRow:
    """Run and judge one method on one pair. A method that raises has failed the pair."""
    pair, voxel_size = trial.pair, trial.pair.peer_voxel_size
    fresh = replace(trial)  # moves the views anew, so that a method may write to them
    views, estimate, crash = (fresh.source, fresh.target), Estimate(None), None
    counts = [len(view.points) for view in views]
    areas = [len(downsample(load().points, 2 * voxel_size)) for load in (pair.load_source, pair.load_target)]
    start = time.perf_counter()
    try:
        found = method.estimate(*(method.prepare(view, voxel_size) for view in views), voxel_size, **trial.options)
        if (pose := found.transform) is not None and not (np.shape(pose) == (4, 4) and np.isfinite(pose).all()):
            raise ValueError("the pose is not a finite 4x4 matrix")
        estimate = found
    except Exception as error:
        raise_if_interrupted(error)
        crash = f"{type(error).__name__}: {error}"
    seconds = time.perf_counter() - start
    pose = None if estimate.transform is None else trial.stored_pose(estimate.transform)
    return PoseRow(
        pair=pair.id,
        method=method.name,
        suite=pair.suite,
        group=pair.group,
        tuning=pair.tuning,
        related=pair.truth is not None,
        **pair.judge(pose)._asdict(),
        verdict=estimate.verdict,
        confidence=estimate.confidence,
        seconds=seconds,
        pose=None if pose is None else pose.tolist(),
        crash=crash,
        point_ratio=max(counts) / min(counts),
        area_ratio=max(areas) / min(areas),
    )
