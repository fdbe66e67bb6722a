"""`foldreg register`: align scans to another."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foldreg.cli import pairs
from foldreg.cli.files import Columns, Force


def register(
    scans: pairs.Scans,
    output: pairs.Output = None,
    matrix: pairs.Matrix = None,
    report: pairs.Report = None,
    as_json: pairs.AsJson = False,
    force: Force = False,
    init: pairs.Init = None,
    within: pairs.Within = None,
    motion: pairs.MotionName = "rigid",
    voxel_size: Annotated[
        float | None, typer.Option(help="The search's resolution, in the target's unit.", show_default="from the data")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="foldreg, or a classic: reloc, spin-images, 4pcs or bsl12.")
    ] = "foldreg",
    descriptor: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="ppf-pyramid, ppf-foldnet, fpfh, shot or spin-images.",
            show_default="the model's own, or ppf-pyramid",
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Search with a model from `foldreg train`.")
    ] = None,
    refine: Annotated[bool, typer.Option(help="Finish and verify the pose on the scans' own points.")] = True,
    source_scale: pairs.SourceScale = 1.0,
    seed: Annotated[int, typer.Option(help="Picks the direction of the voxel grids.")] = 0,
    threads: pairs.Threads = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where description and matching run.")] = "cpu",
    columns: Columns = None,
    source_columns: pairs.SourceColumns = None,
    target_columns: pairs.TargetColumns = None,
) -> None:
    """Find the motion that takes SOURCE onto TARGET. Exits with 0 if aligned, 1 if not, and 2 for bad input."""
    import foldreg

    known: dict[str, Any] = {"init": pairs.read_guess(init), "within": within, "motion": motion}
    solve = partial(
        foldreg.register,
        **known,
        voxel_size=voxel_size,
        refine=refine,
        method=method,
        descriptor=descriptor,
        model=model,
        seed=seed,
        threads=threads,
        source_scale=source_scale,
        device=device,
    )
    outputs = pairs.PairOutputs(output, matrix, report, as_json, force)
    pairs.run_pairs(scans, solve, outputs, (columns, source_columns, target_columns))
