"""`foldreg bench paper`: the experiments of the PPF-FoldNet paper."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldreg.cli.bench.options import Data, Scenes
from foldreg.cli.files import Force, note
from foldreg.cli.progress import resumable, tracker

if TYPE_CHECKING:
    from foldreg.benchmarks.paper.experiments import Table
    from foldreg.benchmarks.paper.matching import Matcher

app = typer.Typer(no_args_is_help=True, help="The PPF-FoldNet paper's experiments. Each writes a CSV table and a plot.")


class Pose(StrEnum):
    PLAIN = "plain"
    ROTATED = "rotated"


Keypoints = Annotated[int, typer.Option(min=1, metavar="N", help="Keypoints a fragment.")]
OnePose = Annotated[Pose, typer.Option(help="Fragments as stored, or each moved at random.")]


@dataclass(frozen=True)
class _Run:
    """The arguments and options that the experiments share."""

    data: Data
    descriptors: Annotated[
        list[str] | None,
        typer.Argument(help="Descriptor names (ppf-foldnet by default), model files, or folders of .npz descriptors."),
    ] = None
    out: Annotated[Path, typer.Option(help="The folder for results and the cache.")] = Path("runs/paper")
    scene: Scenes = None
    fragments: Annotated[int | None, typer.Option(min=2, metavar="N", help="Only each scene's first N.")] = None
    suite: Annotated[str, typer.Option(help="3DMatch or 3DLoMatch.")] = "3DMatch"
    keypoints: Keypoints = 5000
    radius: Annotated[float, typer.Option(help="Of a patch, in metres; six voxels for ppf-pyramid.")] = 0.3
    patch_points: Annotated[int, typer.Option(min=1, metavar="N", help="The most points in a patch.")] = 2048
    face_camera: Annotated[bool, typer.Option("--face-camera", help="Turn normals to the fragment's origin.")] = False
    force: Force = False

    def report(self, name: str, experiment: Callable[..., "Table"], draw: Callable[..., None], *options: Any) -> None:
        """Run an experiment, print its table, and write `name`.csv and `name`.png."""
        from foldreg.benchmarks.paper.contenders import find_contenders
        from foldreg.benchmarks.tables import markdown_table
        from foldreg.io.atomic import check_writable
        from foldreg.io.spreadsheets import write_csv
        from foldreg.visual.figures import check_picture_path

        contenders = find_contenders(self.descriptors or ["ppf-foldnet"])
        table_path, plot_path = self.out / f"{name}.csv", self.out / f"{name}.png"
        with self._matcher() as matcher:
            check_writable(table_path, overwrite=self.force)
            check_picture_path(plot_path, overwrite=self.force)
            header, rows = experiment(matcher, contenders, *options)
        pairs, scenes = sum(len(scene.links) for scene in matcher.scenes), len(matcher.scenes)
        title = f"{name}: {pairs:,} {self.suite} pair{'s' * (pairs > 1)} of {scenes} scene{'s' * (scenes > 1)}"
        title = f"Time to describe {self.keypoints:,} keypoints" if name == "time" else title
        rows = [[round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in rows]
        typer.echo(markdown_table(title, header, rows, decimals=2 if name == "time" else 1), nl=False)
        write_csv(table_path, header, rows, overwrite=self.force)
        draw(plot_path, title, header, rows, overwrite=self.force)
        note(f"Wrote {table_path} and {plot_path}")

    @contextmanager
    def _matcher(self) -> Iterator["Matcher"]:
        from foldreg.benchmarks.paper.contenders import Settings
        from foldreg.benchmarks.paper.experiments import sample
        from foldreg.benchmarks.paper.matching import Matcher
        from foldreg.benchmarks.threedmatch import find_scenes
        from foldreg.executors import open_executor
        from foldreg.io.damage import named

        settings = Settings(self.keypoints, self.radius, self.patch_points, self.face_camera)
        scenes = sample(find_scenes(self.data, self.scene or ()), self.suite, self.fragments)
        with named(self.out):
            self.out.mkdir(parents=True, exist_ok=True)
        with resumable(), open_executor() as executor:
            yield Matcher(scenes, self.out / "cache", settings, executor, tracker)


def _experiment(function: Callable[..., None]) -> None:
    """Make a command whose parameters are the fields of `_Run`, then those of `function` after its first."""
    own = list(inspect.signature(function).parameters.values())[1:]

    def command(**given: Any) -> None:
        options = {parameter.name: given.pop(parameter.name) for parameter in own}
        function(_Run(**given), **options)

    parameters = [*inspect.signature(_Run).parameters.values(), *own]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__.replace("_", "-"), help=function.__doc__)(command)


@app.callback()
def _one_blas_thread(context: typer.Context) -> None:
    if context.invoked_subcommand != "time":  # each core works on a pair of its own
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@_experiment
def recall(run: _Run, variant: Annotated[Pose | None, typer.Option(help="Run only one of the two.")] = None) -> None:
    """Feature-match recall by scene, plain and rotated, beside the published figures."""
    from foldreg.benchmarks.paper import experiments, variants
    from foldreg.visual.charts import plot_recall_by_scene

    chosen = [variants.VARIANTS[pose] for pose in ([variant] if variant else Pose)]
    run.report(f"recall-{variant}" if variant else "recall", experiments.recall_by_scene, plot_recall_by_scene, chosen)


@_experiment
def ratio_sweep(run: _Run, variant: OnePose = Pose.PLAIN) -> None:
    """Recall as the inlier ratio that a pair needs goes from 1 to 21 %."""
    from foldreg.benchmarks.paper import experiments, variants
    from foldreg.visual.charts import plot_curves

    run.report(f"ratio-sweep-{variant}", experiments.ratio_sweep, plot_curves, variants.VARIANTS[variant])


@_experiment
def distance_sweep(run: _Run, variant: OnePose = Pose.PLAIN) -> None:
    """Recall as the distance that makes a match true goes from 0 to 20 cm."""
    from foldreg.benchmarks.paper import experiments, variants
    from foldreg.visual.charts import plot_curves

    run.report(f"distance-sweep-{variant}", experiments.distance_sweep, plot_curves, variants.VARIANTS[variant])


@_experiment
def sparsity(run: _Run) -> None:
    """Recall with all, 1/2, 1/4, 1/8 and 1/16 of the points."""
    from foldreg.benchmarks.paper import experiments
    from foldreg.visual.charts import plot_curves

    run.report("sparsity", experiments.sparsity, plot_curves)


@_experiment
def turn(run: _Run) -> None:
    """Recall as one fragment of each pair turns about z in steps of 60 degrees."""
    from foldreg.benchmarks.paper import experiments
    from foldreg.visual.charts import plot_curves

    run.report("turn", experiments.turn, plot_curves)


@_experiment
def pair_features(run: _Run) -> None:
    """Rotated recall of PPF-FoldNet models that were trained on different pair features."""
    from foldreg.benchmarks.paper import experiments
    from foldreg.visual.charts import plot_bars

    run.report("pair-features", experiments.pair_features, plot_bars)


@_experiment
def time(run: _Run) -> None:
    """The time to describe one fragment."""
    from foldreg.benchmarks.paper import experiments
    from foldreg.visual.charts import plot_bars

    run.report("time", experiments.timing, plot_bars)


@app.command()
def export(
    data: Data,
    folder: Annotated[Path, typer.Argument(help="Where to write <variant>/<scene>/cloud_bin_<N>.npz.")],
    variant: Annotated[
        list[str] | None,
        typer.Option(help="plain and rotated by default; also sparse-2 to sparse-16, turned-60 to turned-300."),
    ] = None,
    scene: Scenes = None,
    keypoints: Keypoints = 5000,
    force: Force = False,
) -> None:
    """Write the experiments' own fragments and keypoints, for other software to describe."""
    from foldreg.benchmarks.paper.outside import export_fragments
    from foldreg.benchmarks.paper.variants import variant_named
    from foldreg.benchmarks.threedmatch import find_scenes

    scenes, variants = find_scenes(data, scene or ()), [variant_named(name) for name in variant or Pose]
    count = export_fragments(folder, scenes, variants, keypoints, overwrite=force, track=tracker("Fragments"))
    note(f"Wrote {count} files under {folder}")
