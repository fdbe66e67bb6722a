"""`foldreg bench 3dmatch`, `scans`, `unlike` and `score-logs`: recall on pairs that overlap."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldreg.cli.bench.options import DEFAULT_OUT, Data, Json, Out, Scenes, positive
from foldreg.cli.progress import Scheduler, resumable, tracker

if TYPE_CHECKING:
    from foldreg.benchmarks.feature_matching import MatchRow
    from foldreg.benchmarks.pairs import Pair
    from foldreg.benchmarks.results import ResultsFile, RowType
    from foldreg.benchmarks.runner import PoseRow
    from foldreg.benchmarks.threedmatch import Scene
    from foldreg.executors import Executor


class Part(StrEnum):
    REGISTRATION = "registration"
    FEATURES = "features"


Methods = Annotated[
    list[str] | None,
    typer.Option("--method", help="foldreg (default), open3d or kiss-matcher; +gicp refines a peer. Repeatable."),
]
Every = Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth pair.")]
Plain = Annotated[bool, typer.Option("--plain", help="Leave the clouds as stored, with no random motion.")]
Refine = Annotated[bool, typer.Option(help="Whether foldreg refines its pose.")]
PeerVoxelSize = Annotated[
    float | None, typer.Option(callback=positive, help="The peers' voxel size, in place of each suite's own.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Discard this run's earlier results and start again.")]


def threedmatch(
    data: Data,
    out: Out = DEFAULT_OUT,
    methods: Methods = None,
    scene: Scenes = None,
    only: Annotated[Part | None, typer.Option(help="Run one of the two parts.")] = None,
    unrelated: Annotated[int, typer.Option(min=0, metavar="N", help="Add N pairs from two different scenes.")] = 0,
    every: Every = 1,
    plain: Plain = False,
    refine: Refine = True,
    peer_voxel_size: PeerVoxelSize = None,
    feature_voxel_size: Annotated[float, typer.Option(callback=positive, help="For feature matching.")] = 0.05,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """Registration recall, verdicts and feature matching on 3DMatch and 3DLoMatch."""
    from foldreg.benchmarks.log_scores import write_logs
    from foldreg.benchmarks.pairs import sample_each_suite
    from foldreg.benchmarks.summary import summarise_matches, summarise_poses
    from foldreg.benchmarks.tables import match_tables, pose_tables
    from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs, unrelated_pairs

    run = _Run("3dmatch", [data], out, methods, every, plain, fresh, scheduler)
    scenes = find_scenes(data, scene or ())
    summary, tables = {}, list[str]()
    if only != Part.FEATURES:
        pairs = sample_each_suite(registration_pairs(scenes), every) + unrelated_pairs(scenes, unrelated)
        rows = run.register(pairs, refine, peer_voxel_size)
        write_logs(out / f"logs-{run.variant}", scenes, rows)
        summary["registration"] = summarise_poses(rows)
        tables += pose_tables(summary["registration"], "scene")
    if only != Part.REGISTRATION:
        summary["features"] = summarise_matches(run.match_features(scenes, feature_voxel_size))
        tables += match_tables(summary["features"])
    _print(run.heading() | summary, tables, as_json)


def scans(
    folders: Annotated[list[Path], typer.Argument(help="Folders of views, each with a groundTruth.txt.")],
    out: Out = DEFAULT_OUT,
    methods: Methods = None,
    kind: Annotated[str | None, typer.Option(help="objects or lidar. By default, told from each folder.")] = None,
    every: Every = 1,
    plain: Plain = False,
    refine: Refine = True,
    peer_voxel_size: PeerVoxelSize = None,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """Registration recall on views of objects and on LiDAR sweeps."""
    from foldreg.benchmarks.scans import scan_pairs

    run = _Run("scans", folders, out, methods, every, plain, fresh, scheduler)
    run.report(scan_pairs(folders, kind), refine, peer_voxel_size, as_json)


def unlike(
    data: Data,
    out: Out = DEFAULT_OUT,
    methods: Methods = None,
    case: Annotated[list[str] | None, typer.Option(help="Only this case, such as view-to-model. Repeatable.")] = None,
    every: Every = 1,
    plain: Plain = False,
    refine: Refine = True,
    peer_voxel_size: PeerVoxelSize = None,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """Registration recall on pairs of unlike extent or density."""
    from foldreg.benchmarks.unlike import unlike_pairs

    run = _Run("unlike", [data], out, methods, every, plain, fresh, scheduler)
    run.report(unlike_pairs(data, case or ()), refine, peer_voxel_size, as_json, sizes=True)


def score_logs(
    data: Data,
    logs: Annotated[Path, typer.Argument(help="A folder with a folder of .log files for each scene.")],
    suite: Annotated[str, typer.Option(help="3DMatch or 3DLoMatch.")] = "3DMatch",
    name: Annotated[str | None, typer.Option(help="The log to score, where a scene has several.")] = None,
    scene: Scenes = None,
    as_json: Json = False,
) -> None:
    """Score any method's .log files by 3DMatch's rule."""
    from foldreg.benchmarks import log_scores
    from foldreg.benchmarks.tables import log_score_table
    from foldreg.benchmarks.threedmatch import find_scenes

    scores = log_scores.score_logs(logs, find_scenes(data, scene or ()), suite, name)
    _print(scores, [log_score_table(scores, suite)], as_json)


@dataclass(frozen=True)
class _Run:
    """The options that the suites share."""

    name: str
    data: Sequence[Path]
    out: Path
    asked_methods: list[str] | None
    every: int
    plain: bool
    fresh: bool
    scheduler: str | None

    @property
    def methods(self) -> list[str]:
        return sorted(set(self.asked_methods or ["foldreg"]))

    @property
    def variant(self) -> str:
        return "plain" if self.plain else "rotated"

    def heading(self) -> dict[str, Any]:
        from foldreg.benchmarks.results import FORMAT_VERSION

        return {"format_version": FORMAT_VERSION, "benchmark": self.name, "variant": self.variant, "every": self.every}

    def register(self, pairs: Sequence["Pair"], refine: bool, peer_voxel_size: float | None) -> list["PoseRow"]:
        from foldreg.benchmarks.methods import method_named
        from foldreg.benchmarks.runner import PoseRow, run

        methods = [method_named(name, refine=refine, peer_voxel_size=peer_voxel_size) for name in self.methods]
        with self._working() as executor:
            results = self._results(Part.REGISTRATION, PoseRow, refine=refine, peer_voxel_size=peer_voxel_size)
            rows = run(pairs, methods, results, plain=self.plain, track=tracker("Pairs"), executor=executor)
        if crashed := [row for row in rows if row.crash]:
            first = crashed[0]
            typer.echo(f"{len(crashed)} crashed, first {first.method} on {first.pair}: {first.crash}", err=True)
        return rows

    def match_features(self, scenes: Sequence["Scene"], voxel_size: float) -> list["MatchRow"]:
        from foldreg.benchmarks.feature_matching import MatchRow, run_feature_matching
        from foldreg.benchmarks.methods import describers_named

        describers = describers_named(self.methods, voxel_size)
        if not describers:
            typer.echo("No feature matching: only foldreg and open3d describe chosen keypoints.", err=True)
            return []
        with self._working() as executor:
            results = self._results(Part.FEATURES, MatchRow, feature_voxel_size=voxel_size)
            return run_feature_matching(
                scenes,
                describers,
                results,
                every=self.every,
                plain=self.plain,
                track=tracker("Matches"),
                executor=executor,
            )

    def report(
        self, pairs: Sequence["Pair"], refine: bool, peer_voxel_size: float | None, as_json: bool, sizes: bool = False
    ) -> None:
        from foldreg.benchmarks.pairs import sample_each_suite
        from foldreg.benchmarks.summary import summarise_poses
        from foldreg.benchmarks.tables import pose_tables

        summary = summarise_poses(self.register(sample_each_suite(pairs, self.every), refine, peer_voxel_size))
        _print(self.heading() | {"registration": summary}, pose_tables(summary, "set", sizes), as_json)

    @contextmanager
    def _working(self) -> Iterator["Executor"]:
        """One pair at a time unless on a cluster, since each call is timed with all cores to itself."""
        from foldreg.executors import open_executor

        with resumable(), open_executor(self.scheduler, workers=1) as executor, _native_output_on_stderr():
            yield executor

    def _results(self, part: Part, row_type: Callable[..., "RowType"], **settings: Any) -> "ResultsFile[RowType]":
        from foldreg.benchmarks.results import ResultsFile, environment

        path = self.out / f"{self.name}-{part}-{self.variant}.jsonl"
        data = sorted(str(folder.resolve()) for folder in self.data)
        settings |= {"data": data, "methods": self.methods, "plain": self.plain, **environment()}
        if self.scheduler is not None:
            settings["cluster"] = True  # its times do not compare with local ones
        results = ResultsFile(path, row_type, settings, self.fresh)
        typer.echo(f"Resuming {path} from {len(results.rows)} rows" if results.rows else f"Writing {path}", err=True)
        return results


@contextmanager
def _native_output_on_stderr() -> Iterator[None]:
    """The peers print warnings to stdout from C++, which would spoil the summary."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def _print(summary: dict[str, Any], tables: Iterable[str], as_json: bool) -> None:
    typer.echo(json.dumps(summary) if as_json else "\n".join(tables).rstrip())
