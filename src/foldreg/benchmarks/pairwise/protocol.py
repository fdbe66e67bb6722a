"""Every pair of a set's views: find a coarse pose, refine it by GICP, and measure it against the truth."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import small_gicp
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.pairs import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, Pair, judge_by_rmse, motion_for
from foldreg.benchmarks.pairwise.hosts import VIEWS_KEPT, HostPool
from foldreg.benchmarks.pairwise.plugins import TRUTH, MethodLoader
from foldreg.benchmarks.results import ResultsFile, Row, read_results
from foldreg.benchmarks.runner import Trial, run_missing
from foldreg.benchmarks.scans import ViewSet
from foldreg.benchmarks.views import SensorView
from foldreg.errors import InputError
from foldreg.executors import Executor, Track
from foldreg.geometry.transforms import apply_transform, rigid

COMPILING_SECONDS = 600
HIGH_RESOLUTION_POINTS = 250_000
HIGH_RESOLUTION_SHARE = 0.05
GICP_NEIGHBOURS = 20
# Lengths are in mesh resolutions.
GICP_SETTINGS = {"max_iterations": 10, "max_correspondence_distance": 8.0, "translation_epsilon": 0.1, "num_threads": 1}


@dataclass(frozen=True)
class PairRow(Row):
    """RMSEs are in mesh resolutions, and `pose` is the coarse one between the views as stored.

    Times are for preparing the source, for preparing the target, and for the pair itself.
    """

    target: str
    source: str
    overlap: float
    registered: bool = False
    coarse_rmse: float | None = None
    rmse: float | None = None
    cpu_seconds: Sequence[float] = (0.0, 0.0, 0.0)
    wall_seconds: Sequence[float] = (0.0, 0.0, 0.0)
    crash: str | None = None
    pose: list[list[float]] | None = None


@dataclass(frozen=True)
class PairwiseRun:
    """Keeps a results file for each set and method under `folder`, so that separate runs add up.

    `gicp_share` is the share of the points that GICP gets: 0 for no GICP, None to go by the size of the views.
    """

    folder: Path
    executor: Executor
    tracker: Callable[[str], Track]
    random_motion: bool = False
    gicp_share: float | None = None
    timeout: float = 300.0
    fresh: bool = False

    def gicp_share_for(self, views: ViewSet) -> float:
        large = next(iter(views.views.values())).usual_count > HIGH_RESOLUTION_POINTS
        return self.gicp_share if self.gicp_share is not None else HIGH_RESOLUTION_SHARE if large else 1.0

    def run(self, views: ViewSet, loaders: Sequence[MethodLoader]) -> dict[str, list[PairRow]]:
        """Run the pairs that are missing. Gives the rows of every method that has finished this set."""
        share, folder = self.gicp_share_for(views), self.folder / _file_name(views.name)
        common = {"data": digest_set(views), "random_motion": self.random_motion, "gicp_share": share}
        files = []
        for loader in loaders:
            settings = common | {"method": loader.name, "code": loader.fingerprint, "timeout": self.timeout}
            files.append(ResultsFile(folder / f"{_file_name(loader.name)}.jsonl", PairRow, settings, self.fresh))
        with closing(HostPool("the scoring", partial(scoring_steps, share))) as scorers:
            for loader, results in zip(loaders, files, strict=True):
                self._run_method(views, loader, scorers, results)
        finished, ids = {}, [_pair_id(views, ends) for ends in views.truths]
        for path in sorted(folder.glob("*.jsonl")):
            with suppress(InputError):  # some other file
                header, rows = read_results(path, PairRow)
                if common.items() <= header.items() and (by_id := {row.pair: row for row in rows}).keys() == set(ids):
                    finished[rows[0].method] = [by_id[pair_id] for pair_id in ids]
        return finished

    def _run_method(
        self, views: ViewSet, loader: MethodLoader, scorers: HostPool, results: ResultsFile[PairRow]
    ) -> None:
        def arguments(ends: tuple[str, str]) -> tuple[Any, ...]:
            pair = views.pair(*ends)
            row = PairRow(
                _pair_id(views, ends), loader.name, "pairwise", pair.group, pair.tuning, *ends, views.overlap(*ends)
            )
            shared = map(self.executor.share, (pair.load_source(), pair.load_target(), hosts, scorers))
            return row, pair.without_views(), *shared, not self.random_motion

        # A block of targets meets each source in turn, so that the views in use fit among those that a process keeps.
        index = {name: number for number, name in enumerate(views.views)}
        order = sorted(views.truths, key=lambda ends: (index[ends[0]] // (VIEWS_KEPT - 4), index[ends[1]]))
        tasks = {(_pair_id(views, ends), loader.name): ends for ends in order}
        warm_up = self.timeout + (0 if loader.is_plugin else COMPILING_SECONDS)
        with closing(HostPool(f"method {loader.name!r}", loader.steps, self.timeout, warm_up)) as hosts:
            track = self.tracker(f"{views.name}, {loader.name}")
            run_missing(results, tasks, _try_pair, arguments, self.executor, track)


def digest_set(views: ViewSet) -> str:
    """Tells a set from any other, wherever it is stored. Results files hold it, so it must never change."""
    names = list(views.views)
    overlaps = {
        (names.index(target), names.index(source)): own for (target, source), own in views.listed_overlaps.items()
    }
    digest = hashlib.sha256(repr((names, views.resolution, overlaps)).encode())
    for numbers in (*(view.cloud.points for view in views.views.values()), *views.truths.values()):
        digest.update(numbers.tobytes())
    return digest.hexdigest()[:16]


def scoring_steps(gicp_share: float) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """What to do for each view, and then for each pair, to score a pose. With a share of 0, GICP is left out."""
    return partial(_GicpView, gicp_share), _score


class _GicpView:
    """A view about its centroid and in mesh resolutions, which keeps GICP exact at survey coordinates."""

    def __init__(self, share: float, view: SensorView) -> None:
        self.centre, self.resolution, self.refined = view.points.mean(axis=0), view.resolution, share > 0
        self.points = (view.points - self.centre) / view.resolution
        count = max(round(share * len(self.points)), GICP_NEIGHBOURS)
        chosen = np.sort(np.random.default_rng(0).permutation(len(self.points))[:count])
        self.cloud = small_gicp.PointCloud(self.points[chosen])
        self.tree = small_gicp.KdTree(self.cloud)
        small_gicp.estimate_covariances(self.cloud, self.tree, GICP_NEIGHBOURS)


def _score(source: _GicpView, target: _GicpView, pose: np.ndarray, truth: np.ndarray) -> list[float | None]:
    """The RMSE of a pose between the stored views, before and after GICP."""
    coarse, truth = (
        rigid(own[:3, :3], (apply_transform(own, source.centre[None])[0] - target.centre) / source.resolution)
        for own in (pose, truth)
    )
    final = coarse
    if source.refined:
        start = rigid(Rotation.from_matrix(coarse[:3, :3]).as_matrix(), coarse[:3, 3])
        refined = small_gicp.align(target.cloud, source.cloud, target.tree, start, **GICP_SETTINGS).T_target_source
        final = refined if np.isfinite(refined).all() else coarse
    return [judge_by_rmse(0, np.linalg.solve(truth, found), source.points).error for found in (coarse, final)]


def _try_pair(
    row: PairRow, pair: Pair, source: SensorView, target: SensorView, hosts: HostPool, scorers: HostPool, plain: bool
) -> PairRow:
    """Fill in a row that has no pose yet. A view's motion depends on its name, so that it is prepared only once."""
    pose = pair.truth
    if row.method != TRUTH:
        motions = motion_for(row.source, source, plain), motion_for(row.target, target, plain)
        trial = Trial(pair.holding(source, target), *motions)
        found = hosts.run((row.source, trial.source), (row.target, trial.target))
        row = replace(row, cpu_seconds=found.cpu_seconds, wall_seconds=found.wall_seconds, crash=found.failure)
        pose = None if found.value is None else trial.stored_pose(found.value)
    if pose is None:
        return row
    scored = scorers.run((row.source, source), (row.target, target), pose, pair.truth)
    if scored.failure:
        raise InputError(f"{row.source} onto {row.target}: could not be judged: {scored.failure}")
    coarse_rmse, rmse = scored.value
    registered = rmse <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS
    return replace(row, registered=registered, coarse_rmse=coarse_rmse, rmse=rmse, pose=pose.tolist())


def _pair_id(views: ViewSet, ends: tuple[str, str]) -> str:
    return "/".join([views.name, *ends])


def _file_name(name: str) -> str:
    return quote(name, safe=" ", errors="surrogateescape")
