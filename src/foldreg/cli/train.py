"""`foldreg train`: make the shipped networks from generated scans."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from foldreg.cli.files import note, working
from foldreg.errors import require_extra


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def train(
    out: Annotated[Path, typer.Option(help="The run's folder. A run resumes from what it holds.")] = Path("runs/train"),
    steps: Annotated[int, typer.Option(min=1, help="Training steps of the descriptor network.")] = 12_000,
    pairs: Annotated[int, typer.Option(min=1, help="Pairs of scans in each step.")] = 2,
    contests: Annotated[int, typer.Option(min=1, help="Pairs of scans that the ranker is fitted on.")] = 6000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the scans and the starting weights.")] = 0,
    device: Annotated[Device, typer.Option(help="Where the descriptor network is trained.")] = Device.CPU,
) -> None:
    """Train the descriptor network and the pose ranker on generated scans."""
    for module in ("torch", "embreex", "onnx", "onnxscript"):
        require_extra(module, "train")
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from foldreg.training.run import TrainingRun
    from foldreg.training.trainer import Recipe, Trainer

    trainer, run = Trainer(out, Recipe(steps, pairs, seed), device), TrainingRun(out, seed)
    if trainer.step:
        note(f"Resuming {out} from step {trainer.step}")
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    with bar:
        task = bar.add_task("Descriptor", total=steps, completed=trainer.step)
        for report in trainer.run():
            bar.update(task, completed=trainer.step, description=f"Descriptor, {report['right']:.0%} matched")
        run.save_descriptor(trainer.network)
        task = bar.add_task("Poses to rank", total=contests)
        for count in run.gather_contests(contests):
            bar.advance(task, count)
    with working("Fitting the ranker"):
        run.save_ranker()
    typer.echo(f"{run.descriptor_file}\n{run.ranker_file}")
