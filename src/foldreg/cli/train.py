"""`foldreg train`: adapt a network to a user's scans, or make the shipped ones from generated scans."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from foldreg.cli.files import note, working
from foldreg.errors import InputError, require_extra

_GENERATED_STEPS = {"ppf-pyramid": 12_000, "ppf-foldnet": 6000, "ppfnet": 800, "cgf": 1500, "3dmatch": 500}
_ADAPTING_STEPS = 600


def train(
    scans: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER]...", help="Your scans, with no poses.", show_default="generated scans"),
    ] = None,
    network: Annotated[
        Literal["ppf-pyramid", "ppf-foldnet", "ppfnet", "cgf", "3dmatch"], typer.Option(help="What to train.")
    ] = "ppf-pyramid",
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The run's folder. A run resumes from what it holds.")
    ] = Path("runs/train"),
    steps: Annotated[
        int | None, typer.Option(min=1, help="Training steps.", show_default="600 on your scans, else by network")
    ] = None,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A ppf-pyramid model to train further.", show_default=False)
    ] = None,
    pair_feature: Annotated[
        Literal["paper", "ppfh", "bobkov", "xyz"], typer.Option(help="ppf-foldnet's input. xyz makes it FoldingNet.")
    ] = "paper",
    pairs: Annotated[int, typer.Option(min=1, help="Pairs of scans in each step, for all but ppf-foldnet.")] = 2,
    contests: Annotated[int, typer.Option(min=1, help="Generated pairs that the ranker is fitted on.")] = 6000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the scans drawn and the starting weights.")] = 0,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the network is trained.")] = "cpu",
) -> None:
    """Train a descriptor network on your own scans, or on generated ones. Prints the model files that it wrote."""
    if pair_feature != "paper" and network != "ppf-foldnet":
        raise InputError("--pair-feature: applies only to --network ppf-foldnet")
    if start and network != "ppf-pyramid":
        raise InputError("--start: applies only to --network ppf-pyramid")
    for module in ("torch", "embreex", "onnx", "onnxscript"):
        require_extra(module, "train")
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from foldreg.descriptors.choice import PYRAMID, choose_descriptor
    from foldreg.io.folders import scan_files
    from foldreg.training.courses import Course, FoldNetCourse, PyramidCourse, Recipe, SupervisedCourse
    from foldreg.training.ranker_run import RankerRun
    from foldreg.training.sources import GeneratedScans, OwnScans
    from foldreg.training.trainer import Trainer

    choose_descriptor(PYRAMID, start, "cpu")  # refuses any other file
    with working("Reading the scans"):
        source = OwnScans(scan_files(scans)) if scans else GeneratedScans()
    recipe = Recipe(steps or (_ADAPTING_STEPS if scans else _GENERATED_STEPS[network]), pairs, seed)
    pyramid = network == PYRAMID
    if network == "ppf-foldnet":
        course: Course = FoldNetCourse(source, recipe, pair_feature)
    else:
        course = PyramidCourse(source, recipe, start) if pyramid else SupervisedCourse(source, recipe, network)
    trainer = Trainer(out, course, device)
    if trainer.step:
        note(f"Resuming {out} from step {trainer.step}")
    if network != "ppf-foldnet" and isinstance(source, OwnScans) and trainer.step < recipe.steps:
        with working("Registering the scans"):
            note(f"Learning from crops of each scan, and from {len(source.links)} pairs that registered surely")

    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    with bar:
        task = bar.add_task(network, total=recipe.steps, completed=trainer.step)
        for report in trainer.run():
            bar.update(task, completed=trainer.step, description=f"{network}, loss {report['loss']:.3f}")
        trainer.save_model()
        written = [trainer.model_file]
        if pyramid and not scans:
            ranker, task = RankerRun(out, seed), bar.add_task("Poses to rank", total=contests)
            for count in ranker.gather_examples(contests):
                bar.advance(task, count)
            bar.update(task, description="Fitting the ranker")
            ranker.save_ranker()
            written.append(ranker.ranker_file)
    typer.echo("\n".join(map(str, written)))
