"""Try methods on pairs: move both scans at random, time each call, judge the pose and record it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldreg.benchmarks.methods import Estimate, Method
from foldreg.benchmarks.pairs import Pair, Scan, motion_for
from foldreg.benchmarks.results import ResultsFile, Row
from foldreg.executors import Executor, Track
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.transforms import invert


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
    """A pair as the methods see it, with the motions that its scans were given."""

    pair: Pair
    source: Scan
    target: Scan
    source_motion: np.ndarray
    target_motion: np.ndarray

    @classmethod
    def of(cls, pair: Pair, plain: bool = False) -> "Trial":
        source, target = pair.load_source(), pair.load_target()
        source_motion = motion_for(f"{pair.id}/source", source, plain)
        target_motion = motion_for(f"{pair.id}/target", target, plain)
        return cls(pair, source.moved(source_motion), target.moved(target_motion), source_motion, target_motion)

    def stored_pose(self, transform: np.ndarray) -> np.ndarray:
        """Restate a 4x4 between the moved scans as one between the stored scans, which `Pair.judge` takes."""
        return invert(self.target_motion) @ transform @ self.source_motion


def run(
    pairs: Sequence[Pair],
    methods: Sequence[Method],
    results: ResultsFile[PoseRow],
    *,
    plain: bool = False,
    track: Track = iter,
    executor: Executor | None = None,
) -> list[PoseRow]:
    """The rows of these pairs and methods, running those that `results` does not hold yet.

    Without an `executor` the pairs run one at a time, so that each call has the machine to itself.
    """
    executor = executor or Executor()

    def wanted(pair: Pair) -> list[Method]:
        return [method for method in methods if pair.truth is not None or method.gives_verdict]

    def missing(pair: Pair) -> list[Method]:
        return [method for method in wanted(pair) if (pair.id, method.name) not in results.rows]

    def arguments(job: tuple[int, Pair]) -> tuple[object, ...]:
        number, pair = job
        waiting = missing(pair)
        # Methods take turns to go first, so that none always inherits another's caches and spinning threads.
        first = number % len(waiting)
        scans = executor.share(pair.load_source()), executor.share(pair.load_target())
        return (
            replace(pair, load_source=_absent, load_target=_absent),
            *scans,
            waiting[first:] + waiting[:first],
            plain,
            warm,
        )

    warm = executor.share(set())  # each worker has its own
    jobs = list(enumerate(pair for pair in pairs if missing(pair)))
    for _, rows in executor.each(_attempt_all, jobs, arguments, track):
        for row in rows:
            results.add(row)
    return [results.rows[pair.id, method.name] for pair in pairs for method in wanted(pair)]


def _attempt_all(
    pair: Pair, source: Scan, target: Scan, methods: Sequence[Method], plain: bool, warm: set[str]
) -> list[PoseRow]:
    trial = Trial.of(replace(pair, load_source=lambda: source, load_target=lambda: target), plain)
    rows = []
    for method in methods:
        if method.name not in warm:
            attempt(method, trial)
            warm.add(method.name)
        rows.append(attempt(method, trial))
    return rows


def _absent() -> Scan:
    """Replaces a loader on the way to a worker, which has no files. The scan travels beside the pair."""
    raise LookupError("the scan was sent on its own")


def attempt(method: Method, trial: Trial) -> PoseRow:
    """Run and judge one method on one pair. A method that raises has failed the pair."""
    pair = trial.pair
    source, target = (Scan(scan.points.copy(), scan.viewpoints.copy()) for scan in (trial.source, trial.target))
    estimate, crash = None, None
    start = time.perf_counter()
    try:
        estimate = _checked(method.estimate(source, target, pair.peer_voxel_size))
    except Exception as error:
        crash = f"{type(error).__name__}: {error}"
    seconds = time.perf_counter() - start
    pose = trial.stored_pose(estimate.transform) if estimate else None
    judgement = pair.judge(pose)
    counts = [len(scan.points) for scan in (trial.source, trial.target)]
    areas = [len(downsample(scan.points, 2 * pair.peer_voxel_size)) for scan in (trial.source, trial.target)]
    return PoseRow(
        pair=pair.id,
        method=method.name,
        suite=pair.suite,
        group=pair.group,
        tuning=pair.tuning,
        related=pair.truth is not None,
        right=judgement.right,
        error=judgement.error,
        error_degrees=judgement.error_degrees,
        verdict=estimate.verdict if estimate else None,
        confidence=estimate.confidence if estimate else None,
        seconds=seconds,
        pose=None if pose is None else pose.tolist(),
        crash=crash,
        point_ratio=max(counts) / min(counts),
        area_ratio=max(areas) / min(areas),
    )


def _checked(estimate: Estimate) -> Estimate:
    if np.shape(estimate.transform) != (4, 4) or not np.isfinite(estimate.transform).all():
        raise ValueError("the pose is not a finite 4x4 matrix")
    return estimate
