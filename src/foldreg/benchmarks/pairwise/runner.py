"""Try methods on every pair of a set, with a results file for each method so that separate runs add up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from foldreg.benchmarks.pairs import Scan, motion_for
from foldreg.benchmarks.pairwise.hosts import VIEWS_KEPT, Hosts, Job, Outcome
from foldreg.benchmarks.pairwise.lookup import BUILT_IN, TRUTH
from foldreg.benchmarks.pairwise.plugins import Plugin
from foldreg.benchmarks.pairwise.referee import Referee, Score, usual_gicp_share
from foldreg.benchmarks.pairwise.sets import PairwiseSet
from foldreg.benchmarks.pairwise.views import View
from foldreg.benchmarks.results import ResultsFile, Row, rows_if_alike
from foldreg.benchmarks.scans import TUNING_SETS
from foldreg.errors import InputError
from foldreg.executors import Executor, Track
from foldreg.geometry.transforms import invert

COMPILING_SECONDS = 600


@dataclass(frozen=True)
class PairRow(Row):
    """RMSEs are in mesh resolutions, and `pose` is the coarse one between the views as stored.

    Times are for preparing the source, for preparing the target, and for the pair itself.
    """

    target: str
    source: str
    overlap: float
    registered: bool
    coarse_rmse: float | None
    rmse: float | None
    cpu_seconds: list[float]
    wall_seconds: list[float]
    crash: str | None
    pose: list[list[float]] | None


@dataclass(frozen=True)
class Settings:
    """`gicp_share` is the share of the points that GICP gets: 0 for no GICP, None to go by the size of the views."""

    random_motion: bool = False
    gicp_share: float | None = None
    timeout: float = 300.0

    def gicp_share_for(self, views: PairwiseSet) -> float:
        return usual_gicp_share(views.views[0].usual_count) if self.gicp_share is None else self.gicp_share


def run_set(
    views: PairwiseSet,
    plugins: Sequence[Plugin],
    folder: Path,
    settings: Settings,
    executor: Executor,
    *,
    fresh: bool = False,
    tracker: Callable[[str], Track] = lambda title: iter,
) -> dict[str, list[PairRow]]:
    """Run the pairs that `folder` lacks. Gives the rows of every method that has finished this set there."""
    share = settings.gicp_share_for(views)
    folder = folder / _file_name(views.name)
    common = {"data": views.digest(), "random_motion": settings.random_motion, "gicp_share": share}
    files = [
        ResultsFile(
            folder / f"{_file_name(plugin.name)}.jsonl",
            PairRow,
            common | {"method": plugin.name, "code": plugin.fingerprint, "timeout": settings.timeout},
            fresh,
        )
        for plugin in plugins
    ]
    with closing(Hosts(Job("the referee", partial(Referee, share)))) as referees:
        for plugin, results in zip(plugins, files, strict=True):
            track = tracker(f"{views.name}, {plugin.name}")
            _run_method(views, plugin, referees, results, settings, executor, track)
    finished = {}
    for path in sorted(folder.glob("*.jsonl")):
        rows = {row.pair: row for row in rows_if_alike(path, PairRow, common)}
        if rows.keys() == set(map(views.pair_id, views.truths)):
            ordered = [rows[views.pair_id(pair)] for pair in views.truths]
            finished[ordered[0].method] = ordered
    return finished


def _run_method(
    views: PairwiseSet,
    plugin: Plugin,
    referees: Hosts,
    results: ResultsFile[PairRow],
    settings: Settings,
    executor: Executor,
    track: Track,
) -> None:
    def arguments(pair: tuple[int, int]) -> tuple[Any, ...]:
        target, source = (views.views[index] for index in pair)
        names = views.view_names[pair[0]], views.view_names[pair[1]]
        problem = _Problem(*names, views.truths[pair], views.overlaps.get(pair), settings.random_motion)
        method = None if plugin.name == TRUTH else executor.share(hosts)
        return method, *map(executor.share, (referees, source, target)), problem

    warm_up = settings.timeout + (COMPILING_SECONDS if plugin.name in BUILT_IN else 0)
    waiting = [pair for pair in views.truths if (views.pair_id(pair), plugin.name) not in results.rows]
    # A block of targets meets each source in turn, so that the views in use fit among those that a process keeps.
    waiting.sort(key=lambda pair: (pair[0] // (VIEWS_KEPT - 4), pair[1], pair[0]))
    with closing(Hosts(Job(f"method {plugin.name!r}", plugin, settings.timeout, warm_up))) as hosts:
        for pair, (outcome, score) in executor.each(_attempt, waiting, arguments, track):
            row = PairRow(
                pair=views.pair_id(pair),
                method=plugin.name,
                suite="pairwise",
                group=views.name,
                tuning=views.name in TUNING_SETS,
                target=views.view_names[pair[0]],
                source=views.view_names[pair[1]],
                **score._asdict(),
                cpu_seconds=outcome.cpu_seconds,
                wall_seconds=outcome.wall_seconds,
                crash=outcome.failure,
                pose=None if outcome.value is None else outcome.value.tolist(),
            )
            results.add(row)


@dataclass(frozen=True, eq=False)
class _Problem:
    target: str
    source: str
    truth: np.ndarray
    overlap: float | None
    random_motion: bool


def _attempt(
    hosts: Hosts | None, referees: Hosts, source: View, target: View, problem: _Problem
) -> tuple[Outcome, Score]:
    stored = [(problem.source, source), (problem.target, target)]
    if hosts is None:
        outcome = Outcome(problem.truth, None, [0.0] * 3, [0.0] * 3)
    elif problem.random_motion:
        motions = [motion_for(name, Scan.seen_from(view.points)) for name, view in stored]
        outcome = hosts.run(*((name, view.moved(motion)) for (name, view), motion in zip(stored, motions, strict=True)))
        if outcome.value is not None:
            outcome = outcome._replace(value=invert(motions[1]) @ outcome.value @ motions[0])
    else:
        outcome = hosts.run(*stored)
    judged = referees.run(stored[0], stored[1], outcome.value, problem.truth, problem.overlap)
    if judged.failure:
        raise InputError(f"{problem.source} onto {problem.target}: could not be judged: {judged.failure}")
    return outcome, judged.value


def _file_name(name: str) -> str:
    return quote(name, safe=" ", errors="surrogateescape")
