"""`foldreg bench align`: measure `align` on whole scenes and objects."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foldreg.cli.progress import Scheduler, tracker
from foldreg.errors import InputError

if TYPE_CHECKING:
    from foldreg.benchmarks.multiview import Aligner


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
    threads: Annotated[int | None, typer.Option(min=1, help="How many to use.", show_default="all cores")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Align whole sets of scans, shuffled and moved at random, and judge the poses."""
    import foldreg
    from foldreg.benchmarks import multiview
    from foldreg.benchmarks.tables import markdown_table

    if not data and not generated:
        raise InputError("give a folder of data, or --generated N")
    align = partial(foldreg.align, threads=threads, scheduler=scheduler)
    if data and only != "objects":
        typer.echo(_rooms(data, scene or (), align))
    if data and only != "rooms" and not scene:
        typer.echo(_objects(data, align))
    if generated:
        scores = multiview.measure_generated(generated, room_size, align)
        rows = [[*score, score.seconds * 1000 / score.scans] for score in scores]
        typer.echo(markdown_table("Generated", ["rooms", "scans", "right", "wrong", "s", "ms a scan"], rows))


def _rooms(data: Path, wanted: Sequence[str], align: "Aligner") -> str:
    from foldreg.benchmarks.multiview import measure_room, room_table
    from foldreg.benchmarks.threedmatch import find_scenes

    return room_table([measure_room(scene, align) for scene in tracker("Rooms")(find_scenes(data, wanted))])


def _objects(data: Path, align: "Aligner") -> str:
    from foldreg.benchmarks.multiview import measure_object
    from foldreg.benchmarks.scans import find_truth_file, read_view_set
    from foldreg.benchmarks.tables import markdown_table

    sets = [read_view_set(folder) for folder in sorted((data / "objects").glob("*")) if find_truth_file(folder)]
    if not sets:
        raise InputError(f"{data}: holds no objects/<name>/groundTruth.txt; --only rooms skips the objects")
    scores = [
        measure_object(views, [other for other in sets if other is not views], align)
        for views in tracker("Objects")(sets)
    ]
    return markdown_table("Objects", ["set", "views", "within 5 mr", "worst, mr", "stranger left out", "s"], scores)
