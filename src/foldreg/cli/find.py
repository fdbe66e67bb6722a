"""`foldreg find`: every copy of a part in a scene."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldreg.cli import pairs
from foldreg.cli.files import Columns, Force, columns_for, load, note, working

if TYPE_CHECKING:
    from foldreg.pose.result import Registration


def find(
    part: Annotated[Path, typer.Argument(help="The source: a mesh or scan of the part.")],
    scene: Annotated[Path, typer.Argument(help="The target: the scan to look in.")],
    report: pairs.Report = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the copies as one JSON list.")] = False,
    force: Force = False,
    init: pairs.Init = None,
    within: pairs.Within = None,
    motion: pairs.MotionName = "rigid",
    source_scale: pairs.SourceScale = 1.0,
    seed: Annotated[int, typer.Option(help="Picks the direction of the voxel grid.")] = 0,
    threads: pairs.Threads = None,
    columns: Columns = None,
    source_columns: pairs.SourceColumns = None,
    target_columns: pairs.TargetColumns = None,
) -> None:
    """Find every copy of PART in SCENE. Exits with 0 if there is one, 1 if there is none, and 2 for bad input."""
    import foldreg

    known: dict[str, Any] = {"init": pairs.read_guess(init), "within": within, "motion": motion}
    pairs.check_outputs(pairs.PairOutputs(None, None, report, as_json, force), [part, scene])
    for_part, for_scene = columns_for([part, scene], columns)
    clouds = load(part, source_columns or for_part), load(scene, target_columns or for_scene)
    with working(f"Looking for {part}"):
        copies = foldreg.find(*clouds, **known, seed=seed, threads=threads, source_scale=source_scale)
    typer.echo(json.dumps([copy.to_dict() for copy in copies]) if as_json else summary(copies, part, scene))
    if report:
        from foldreg.visual.report import write_copies_report

        with working(f"Writing {report}"):
            write_copies_report(report, *clouds, copies, overwrite=force)
        note(f"Wrote {report}")
    if not copies:
        raise typer.Exit(pairs.NOT_ALIGNED)


def summary(copies: list[Registration], part: Path, scene: Path) -> str:
    from foldreg.io.matrix import format_matrix

    if not copies:
        return f"Found no copy of {part} in {scene}."
    count = "1 copy" if len(copies) == 1 else f"{len(copies)} copies"
    lines = [f"Found {count}. Each matrix takes {part} into the frame of {scene}."]
    for rank, copy in enumerate(copies, 1):
        figures = f"confidence {copy.confidence:.2f}, {copy.overlaps[0]:.0%} of the part in view, RMSE {copy.rmse:.3g}"
        lines += [
            f"\nCopy {rank}: {copy.verdict}, {figures}. {copy.reason}".rstrip(),
            format_matrix(copy.transform).rstrip(),
        ]
    return "\n".join(lines)
