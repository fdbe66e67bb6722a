"""`foldreg bench paper`: the experiments of the PPF-FoldNet paper."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foldreg.benchmarks.describers import find_describers
from foldreg.benchmarks.feature_matching import KEYPOINTS, PLAIN, ROTATED, VARIANTS
from foldreg.benchmarks.outside import export_fragments
from foldreg.benchmarks.paper import Experiments, sample
from foldreg.benchmarks.plots.charts import plot_bars, plot_curves, plot_recall_by_scene
from foldreg.benchmarks.plots.figures import check_picture_path
from foldreg.benchmarks.summary import Table
from foldreg.benchmarks.threedmatch import find_scenes
from foldreg.cli.bench.options import Data, Scenes, positive, running, with_shared_options
from foldreg.cli.files import Force, note
from foldreg.cli.progress import tracker
from foldreg.errors import InputError
from foldreg.io.atomic import check_writable
from foldreg.io.damage import named
from foldreg.io.spreadsheets import write_csv

_DESCRIPTORS_HELP = "Descriptor names (ppf-foldnet by default), model files, or folders of .npz descriptors."
_RADIUS_HELP = "Of a patch, in metres; six voxels for ppf-pyramid."
_VARIANTS_HELP = "plain and rotated by default; also sparse-2 to sparse-16, turned-60 to turned-300."

Keypoints = Annotated[int, typer.Option(min=1, metavar="N", help="Keypoints a fragment.")]
OneVariant = Annotated[Literal["plain", "rotated"], typer.Option(help="Fragments as stored, or each moved at random.")]
AnyVariant = Annotated[Literal["plain", "rotated"] | None, typer.Option(help="Run only one of the two.")]

app = typer.Typer(no_args_is_help=True, help="The PPF-FoldNet paper's experiments. Each writes a CSV table and a plot.")


@dataclass(frozen=True)
class PaperOptions:
    """The arguments and options that the experiments share."""

    data: Data
    descriptors: Annotated[list[str] | None, typer.Argument(help=_DESCRIPTORS_HELP)] = None
    out: Annotated[Path, typer.Option(help="The folder for results and the cache.")] = Path("runs/paper")
    scene: Scenes = None
    fragments: Annotated[int | None, typer.Option(min=2, metavar="N", help="Only each scene's first N.")] = None
    suite: Annotated[str, typer.Option(help="3DMatch or 3DLoMatch.")] = "3DMatch"
    keypoints: Keypoints = KEYPOINTS
    radius: Annotated[float, typer.Option(callback=positive, help=_RADIUS_HELP)] = 0.3
    patch_points: Annotated[int, typer.Option(min=1, metavar="N", help="The most points in a patch.")] = 2048
    face_camera: Annotated[bool, typer.Option("--face-camera", help="Make normals face the origin.")] = False
    force: Force = False

    def report(self, name: str, experiment: Callable[..., Table], draw: Callable[..., None], *options: Any) -> None:
        """Run an experiment, print its table, and write `name`.csv and `name`.png."""
        settings = {"radius": self.radius, "patch_points": self.patch_points, "face_camera": self.face_camera}
        describers = find_describers(self.descriptors or ["ppf-foldnet"], threads=1, **settings)
        scenes = sample(find_scenes(self.data, self.scene or ()), self.suite, self.fragments)
        table_path, plot_path = self.out / f"{name}.csv", self.out / f"{name}.png"
        with named(self.out):
            self.out.mkdir(parents=True, exist_ok=True)
        check_writable(table_path, overwrite=self.force)
        check_picture_path(plot_path, overwrite=self.force)
        with running(workers=None) as executor:
            experiments = Experiments(scenes, describers, self.out / "cache", self.keypoints, executor, tracker)
            table = experiment(experiments, *options)
        rows = [[round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in table.rows]
        table = table._replace(title=f"{name}: {table.title}", rows=rows)
        typer.echo(table, nl=False)
        write_csv(table_path, table.header, rows, overwrite=self.force)
        draw(plot_path, table, self.force)
        note(f"Wrote {table_path} and {plot_path}")


def _experiment(function: Callable[..., None]) -> None:
    app.command()(with_shared_options(function))


@_experiment
def recall(run: PaperOptions, variant: AnyVariant = None) -> None:
    """Feature-match recall by scene, plain and rotated, beside the published figures."""
    chosen = [VARIANTS[variant]] if variant else [PLAIN, ROTATED]
    run.report(f"recall-{variant}" if variant else "recall", Experiments.recall, plot_recall_by_scene, chosen)


@_experiment
def ratio_sweep(run: PaperOptions, variant: OneVariant = "plain") -> None:
    """Recall as the inlier ratio that a pair needs goes from 1 to 21 %."""
    run.report(f"ratio-sweep-{variant}", Experiments.ratio_sweep, plot_curves, VARIANTS[variant])


@_experiment
def distance_sweep(run: PaperOptions, variant: OneVariant = "plain") -> None:
    """Recall as the distance that makes a match true goes from 0 to 20 cm."""
    run.report(f"distance-sweep-{variant}", Experiments.distance_sweep, plot_curves, VARIANTS[variant])


@_experiment
def sparsity(run: PaperOptions) -> None:
    """Recall with all, 1/2, 1/4, 1/8 and 1/16 of the points."""
    run.report("sparsity", Experiments.sparsity, plot_curves)


@_experiment
def turn(run: PaperOptions) -> None:
    """Recall as one fragment of each pair rotates about z in steps of 60 degrees."""
    run.report("turn", Experiments.turn, plot_curves)


@_experiment
def pair_features(run: PaperOptions) -> None:
    """Rotated recall of PPF-FoldNet models that were trained on different pair features."""
    run.report("pair-features", Experiments.pair_features, plot_bars)


@_experiment
def time(run: PaperOptions) -> None:
    """The time to describe one fragment."""
    run.report("time", Experiments.time, plot_bars)


@app.command()
def export(
    data: Data,
    folder: Annotated[Path, typer.Argument(help="Where to write <variant>/<scene>/cloud_bin_<N>.npz.")],
    variant: Annotated[list[str] | None, typer.Option(help=_VARIANTS_HELP)] = None,
    scene: Scenes = None,
    keypoints: Keypoints = KEYPOINTS,
    force: Force = False,
) -> None:
    """Write the experiments' own fragments and keypoints, for other software to describe."""
    if unknown := set(variant or ()) - VARIANTS.keys():
        raise InputError(f"variant {min(unknown)!r}: unknown; choose from {', '.join(VARIANTS)}")
    variants = [VARIANTS[name] for name in variant] if variant else [PLAIN, ROTATED]
    count = export_fragments(folder, find_scenes(data, scene or ()), variants, keypoints, force, tracker("Fragments"))
    note(f"Wrote {count} files under {folder}")
