"""`foldreg bench 3dmatch`, `scans`, `unlike` and `domains`: recall on pairs, and the scores of stored results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foldreg.benchmarks import log_scores, summary
from foldreg.benchmarks.describers import OwnDescriber, describe_with_open3d
from foldreg.benchmarks.domains import crossed_pairs, domain_pairs
from foldreg.benchmarks.feature_matching import PLAIN, ROTATED, Describer, MatchRow, SceneMatcher
from foldreg.benchmarks.methods import FOLDREG, GICP_SUFFIX, OPEN3D, method_named, peer_version
from foldreg.benchmarks.pairs import Pair, sample_each_suite, with_draws
from foldreg.benchmarks.results import ResultsFile, Row, read_results
from foldreg.benchmarks.runner import PoseRow, run
from foldreg.benchmarks.scans import scan_pairs
from foldreg.benchmarks.threedmatch import Scene, find_scenes, registration_pairs, unrelated_pairs
from foldreg.benchmarks.unlike import unlike_pairs
from foldreg.benchmarks.variations import VARIATIONS
from foldreg.cli.bench import options
from foldreg.cli.bench.options import Data, Json, Scenes, positive, show, with_shared_options
from foldreg.cli.files import note
from foldreg.cli.progress import Scheduler, tracker
from foldreg.descriptors.patches import RADIUS_IN_VOXELS
from foldreg.errors import InputError

_METHOD_HELP = "foldreg (default), a classic method, open3d or kiss-matcher; +gicp refines a peer. Repeatable."
_VOXEL_HELP = "The peers' voxel size, in place of each suite's own."

Given = Annotated[
    Literal["guess", "false-guess", "unknown-scale"] | None,
    typer.Option(help="Give foldreg a rough pose, a wrong one, or a source at a random scale."),
]

app = typer.Typer()


@dataclass(frozen=True)
class SuiteOptions:
    """The options that the suites share, and the runs that they set."""

    out: options.Out = options.DEFAULT_OUT
    methods: Annotated[list[str] | None, typer.Option("--method", help=_METHOD_HELP)] = None
    model: options.ModelFile = None
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth pair.")] = 1
    plain: Annotated[bool, typer.Option("--plain", help="Leave the clouds as stored, with no random motion.")] = False
    refine: Annotated[bool, typer.Option(help="Whether foldreg refines its pose.")] = True
    peer_voxel_size: Annotated[float | None, typer.Option(callback=positive, help=_VOXEL_HELP)] = None
    scheduler: Scheduler = None
    fresh: options.Fresh = False
    as_json: Json = False

    @property
    def names(self) -> list[str]:
        return sorted(set(self.methods or [FOLDREG]))

    @property
    def variant(self) -> str:
        return (PLAIN if self.plain else ROTATED).name

    def register(
        self, name: str, data: Sequence[Path], pairs: Sequence[Pair], given: str | None = None
    ) -> list[PoseRow]:
        name, vary = (f"{name}-{given}", VARIATIONS[given]) if given else (name, lambda trial: trial)
        if given and self.names != [FOLDREG]:
            raise InputError("--given: only foldreg takes a guess or an unknown scale")
        methods = [method_named(method, refine=self.refine, model=self.model) for method in self.names]
        pairs = [replace(pair, peer_voxel_size=self.peer_voxel_size or pair.peer_voxel_size) for pair in pairs]
        with options.running(self.scheduler, model=self.model) as executor:
            settings = {"refine": self.refine, "peer_voxel_size": self.peer_voxel_size}
            results = self._open(f"{name}-registration", PoseRow, data, **settings)
            rows = run(pairs, methods, results, plain=self.plain, vary=vary, track=tracker("Pairs"), executor=executor)
        if crashed := [row for row in rows if row.crash]:
            note(f"{len(crashed)} crashed, first {crashed[0].method} on {crashed[0].pair}: {crashed[0].crash}")
        return rows

    def match_features(self, data: Path, scenes: Sequence[Scene], voxel_size: float) -> list[MatchRow]:
        known: dict[str, Describer] = {
            FOLDREG: OwnDescriber.of(FOLDREG, None, self.model, radius=RADIUS_IN_VOXELS * voxel_size),
            OPEN3D: partial(describe_with_open3d, voxel_size),
        }
        libraries = {name.removesuffix(GICP_SUFFIX): peer_version(name) for name in self.names}
        if not (describers := {name: known[name] for name in libraries if name in known}):
            note("No feature matching: only foldreg and open3d describe chosen keypoints.")
            return []
        links, rows = set([link for scene in scenes for link in scene.links][:: self.every]), []
        with options.running(self.scheduler, model=self.model) as executor:
            results = self._open("3dmatch-features", MatchRow, [data], feature_voxel_size=voxel_size)
            variant = PLAIN if self.plain else ROTATED
            for scene in (replace(scene, links=[link for link in scene.links if link in links]) for scene in scenes):
                for name, describe in describers.items():
                    rows += SceneMatcher(scene, name, describe, executor).run(results, variant, variant, tracker)
        return rows

    def show(self, name: str, figures: summary.Figures, tables: Iterable[summary.Table]) -> None:
        show({"benchmark": name, "variant": self.variant, "every": self.every} | figures, tables, self.as_json)

    def report(self, name: str, data: Sequence[Path], pairs: Sequence[Pair], columns: Sequence[str]) -> None:
        figures = summary.summarise_poses(self.register(name, data, sample_each_suite(pairs, self.every)))
        self.show(name, {"registration": figures}, summary.pose_tables(figures, "set", columns))

    def _open[RowType: Row](
        self, name: str, row: Callable[..., RowType], data: Sequence[Path], **settings: Any
    ) -> ResultsFile[RowType]:
        settings |= {
            "data": sorted(str(folder.resolve()) for folder in data),
            "methods": self.names,
            "plain": self.plain,
        }
        path = self.out / f"{name}-{self.variant}.jsonl"
        return options.open_results(path, row, self.fresh, self.model, self.scheduler, **settings)


@app.command("3dmatch")
@with_shared_options
def threedmatch(
    suite: SuiteOptions,
    data: Data,
    scene: Scenes = None,
    only: Annotated[Literal["registration", "features", "unrelated"] | None, typer.Option(help="Run one part.")] = None,
    draws: Annotated[int, typer.Option(min=1, metavar="N", help="Register under N draws of random motions.")] = 1,
    unrelated: Annotated[int, typer.Option(min=0, metavar="N", help="Add N pairs from two different rooms.")] = 0,
    feature_voxel_size: Annotated[float, typer.Option(callback=positive, help="For feature matching.")] = 0.05,
    given: Given = None,
) -> None:
    """Registration recall, verdicts and feature matching on 3DMatch and 3DLoMatch."""
    if draws > 1 and suite.plain:
        raise InputError("--draws: with --plain there are no random motions to draw")
    if only == "unrelated" and not unrelated:
        raise InputError("--only unrelated: say how many pairs with --unrelated N")
    scenes, figures, tables = find_scenes(data, scene or ()), {}, list[summary.Table]()
    if only != "features":
        related = [] if only == "unrelated" else sample_each_suite(registration_pairs(scenes), suite.every)
        pairs = with_draws(related, draws) + unrelated_pairs(scenes, unrelated)
        rows = suite.register("3dmatch", [data], pairs, given)
        if not given:
            log_scores.write_logs(suite.out / f"logs-{suite.variant}", scenes, rows)
        figures["registration"] = summary.summarise_poses(rows)
        tables += summary.pose_tables(figures["registration"], "scene")
    if only in (None, "features"):
        figures["features"] = summary.summarise_matches(suite.match_features(data, scenes, feature_voxel_size))
        tables += summary.match_tables(figures["features"])
    suite.show("3dmatch", figures, tables)


@app.command()
@with_shared_options
def scans(
    suite: SuiteOptions,
    folders: Annotated[list[Path], typer.Argument(help="Folders of views, each with a groundTruth.txt.")],
    kind: Annotated[str | None, typer.Option(help="objects or lidar. By default, told from each folder.")] = None,
) -> None:
    """Registration recall on views of objects and on LiDAR sweeps."""
    suite.report("scans", folders, scan_pairs(folders, kind), summary.POSE_COLUMNS)


@app.command()
@with_shared_options
def unlike(
    suite: SuiteOptions,
    data: Data,
    case: Annotated[list[str] | None, typer.Option(help="Only this case, such as view-to-model. Repeatable.")] = None,
) -> None:
    """Registration recall on pairs of unlike extent or density."""
    suite.report("unlike", [data], unlike_pairs(data, case or ()), summary.POSE_COLUMNS + summary.SIZE_COLUMNS)


@app.command()
@with_shared_options
def domains(
    suite: SuiteOptions,
    folders: Annotated[list[Path], typer.Argument(help="Folders with a pairs.json, or folders of those.")],
    unrelated: Annotated[bool, typer.Option(help="Also try each source against another set's target.")] = True,
    given: Annotated[Literal["unknown-scale"] | None, typer.Option(help="Put each source at a random scale.")] = None,
) -> None:
    """Right poses and verdicts on the pairs that a pairs.json lists, from any field."""
    listed = domain_pairs(folders)
    pairs = listed[:: suite.every] + (crossed_pairs(listed)[:: suite.every] if unrelated else [])
    counts = summary.count_outcomes(suite.register("domains", folders, pairs, given))
    tables = [summary.figure_table(f"Domains: {method}", "set", own) for method, own in counts.items()]
    suite.show("domains", {"registration": counts}, tables)


@app.command()
def score_logs(
    data: Data,
    logs: Annotated[Path, typer.Argument(help="A folder with a folder of .log files for each scene.")],
    suite: Annotated[str, typer.Option(help="3DMatch or 3DLoMatch.")] = "3DMatch",
    name: Annotated[str | None, typer.Option(help="The log to score, where a scene has several.")] = None,
    scene: Scenes = None,
    as_json: Json = False,
) -> None:
    """Score any method's .log files by 3DMatch's rule."""
    scores = log_scores.score_logs(logs, find_scenes(data, scene or ()), suite, name)
    by_scene = {**scores["scenes"], "scene mean": scores["scene_mean"]}
    show(scores, [summary.figure_table(suite, "scene", by_scene, decimals=2)], as_json)


@app.command()
def summarise(file: Annotated[Path, typer.Argument(help="A results file.")], as_json: Json = False) -> None:
    """Print the tables of a stored run of registration or feature matching, from any release."""
    _, rows = read_results(file, lambda **fields: (MatchRow if "matches" in fields else PoseRow)(**fields))
    poses = summary.summarise_poses([row for row in rows if isinstance(row, PoseRow)])
    matches = summary.summarise_matches([row for row in rows if isinstance(row, MatchRow)])
    tables = [*summary.pose_tables(poses, "group"), *summary.match_tables(matches)]
    show({"registration": poses, "features": matches}, tables, as_json)
