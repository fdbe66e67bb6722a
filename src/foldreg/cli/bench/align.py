"""`foldreg bench align`: measure `align` on whole scenes and objects."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import foldreg
from foldreg.benchmarks import multiview
from foldreg.benchmarks.multiview import METHOD, AlignRow
from foldreg.benchmarks.runner import run_missing
from foldreg.benchmarks.scans import OBJECTS, sets_under
from foldreg.benchmarks.summary import figure_table
from foldreg.benchmarks.threedmatch import find_scenes
from foldreg.cli.bench.options import Fresh, ModelFile, open_results
from foldreg.cli.progress import Scheduler, resumable, tracker
from foldreg.errors import InputError

app = typer.Typer()


@app.command()
def align(
    data: Annotated[Path | None, typer.Argument(help="The folder that holds 3dmatch/ and objects/.")] = None,
    only: Annotated[Literal["rooms", "objects"] | None, typer.Option(help="Run one of the two parts.")] = None,
    scene: Annotated[
        list[str] | None, typer.Option(help="Only the rooms whose name holds this, and no objects. Repeatable.")
    ] = None,
    generated: Annotated[
        list[int] | None, typer.Option(min=2, metavar="N", help="Align N generated scans. Repeatable.")
    ] = None,
    room_size: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Generated scans of each room.", show_default="all")
    ] = None,
    take_likeliest: Annotated[
        bool, typer.Option("--take-likeliest", help="Join groups on doubtful links too.")
    ] = False,
    model: ModelFile = None,
    threads: Annotated[int | None, typer.Option(min=1, help="How many to use.", show_default="all cores")] = None,
    scheduler: Scheduler = None,
    out: Annotated[Path | None, typer.Option(help="Keep the results in this folder, and resume from it.")] = None,
    fresh: Fresh = False,
) -> None:
    """Align whole sets of scans, shuffled and moved at random, and judge the poses."""
    if not data and not generated:
        raise InputError("give a folder of data, or --generated N")

    def measure(title: str, tasks: Mapping[str, Callable[..., AlignRow]]) -> list[AlignRow]:
        settings = {"data": data and str(data.resolve()), "threads": threads} | (
            {"take_likeliest": True} if take_likeliest else {}
        )
        results = (
            open_results(out / f"align-{title.lower()}.jsonl", AlignRow, fresh, model, scheduler, **settings)
            if out
            else None
        )
        aligner = partial(
            foldreg.align, threads=threads, scheduler=scheduler, model=model, take_likeliest=take_likeliest
        )
        keyed = {(name, METHOD): task for name, task in tasks.items()}
        with resumable():
            return run_missing(results, keyed, lambda task: task(aligner), lambda task: [task], track=tracker(title))

    if data and only != "objects":
        rooms = {room.name: partial(multiview.measure_room, room) for room in find_scenes(data, scene or ())}
        typer.echo(multiview.room_table(measure("Rooms", rooms)))
    if data and only != "rooms" and not scene:
        if not (sets := sets_under(data, OBJECTS)):
            raise InputError(f"{data}: holds no objects/<name>/groundTruth.txt; --only rooms skips the objects")
        rows = measure("Objects", {own.name: partial(multiview.measure_object, own, sets) for own in sets})
        typer.echo(figure_table("Objects", "set", {row.group: row.figures for row in rows}))
    if generated:
        sizes = {count: room_size or count for count in generated}
        rows = measure(
            "Generated", {f"{n}/{size}": partial(multiview.measure_generated, n, size) for n, size in sizes.items()}
        )
        typer.echo(figure_table("Generated", "scans", {row.group: row.figures for row in rows}))
