"""`foldreg register`: align one scan to another."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foldreg.cli.files import Columns, Force, columns_for, load, moved, note, same_file, save, working
from foldreg.errors import InputError

if TYPE_CHECKING:
    from foldreg.pose.result import Registration

NOT_ALIGNED = 1


def register(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The scan to move.")],
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="The scan that stays where it is.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the moved source, in any format.")
    ] = None,
    matrix: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the 4x4 as text.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page that shows the result in 3D.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
    force: Force = False,
    voxel_size: Annotated[
        float | None, typer.Option(help="The working resolution, in the target's unit.", show_default="from the data")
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
        Path | None, typer.Option(metavar="FILE", help="Describe with a model from `foldreg train`.")
    ] = None,
    refine: Annotated[bool, typer.Option(help="Finish with fine alignment.")] = True,
    source_scale: Annotated[float, typer.Option(help="Multiply the source by this first: 0.001 for mm to m.")] = 1.0,
    seed: Annotated[int, typer.Option(help="Picks the direction of the voxel grids.")] = 0,
    threads: Annotated[int | None, typer.Option(help="How many threads to use.", show_default="all cores")] = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where description and matching run.")] = "cpu",
    columns: Columns = None,
    source_columns: Annotated[str | None, typer.Option(metavar="NAMES", help="--columns for the source only.")] = None,
    target_columns: Annotated[str | None, typer.Option(metavar="NAMES", help="--columns for the target only.")] = None,
) -> None:
    """Find the motion that takes SOURCE onto TARGET. Exits with 0 if aligned, 1 if not, and 2 for bad input."""
    import foldreg
    from foldreg import io

    _check_outputs(output, matrix, report, [source, target], force)
    for_source, for_target = columns_for([source, target], columns)
    source_cloud, target_cloud = load(source, source_columns or for_source), load(target, target_columns or for_target)
    if output:
        io.check_output(output, source_cloud.head, overwrite=force)

    with working("Aligning"):
        result = foldreg.register(
            source_cloud,
            target_cloud,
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

    aligned = result.verdict == "aligned"
    try:
        if matrix:
            io.write_matrix(matrix, result.transform, overwrite=force)
            note(f"Wrote {matrix}")
        if report:  # before the output, which may replace a scan that the report reads
            from foldreg.visual.report import write_pair_report

            with working(f"Writing {report}"):
                write_pair_report(report, source_cloud, target_cloud, result, overwrite=force)
            note(f"Wrote {report}")
        if output and not aligned and (same_file(output, source) or same_file(output, target)):
            note(f"Left {output} as it was: an input is replaced only by an aligned result.")
        elif output:
            save(output, moved(source_cloud, result.transform, target_cloud.head.crs), force)
            if source_cloud.head.crs and not target_cloud.head.crs:
                note(f"{output} has no coordinate system: it is in the frame of {target}, which names none.")
    finally:  # A full disk should not cost the user the answer.
        typer.echo(json.dumps(result.to_dict()) if as_json else _summary(result, source, target))
    if not aligned:
        raise typer.Exit(NOT_ALIGNED)


def _check_outputs(
    output: Path | None, matrix: Path | None, report: Path | None, inputs: list[Path], force: bool
) -> None:
    from foldreg.io import check_output
    from foldreg.io.atomic import check_writable

    if matrix:
        if any(same_file(matrix, cloud) for cloud in [*inputs, output] if cloud):
            raise InputError(f"{matrix}: is one of the clouds; give the matrix a file of its own")
        check_writable(matrix, overwrite=force)
    if output:
        check_output(output, overwrite=force)
    if report:
        from foldreg.visual.report import check_report_path

        check_report_path(report, [*inputs, output, matrix], overwrite=force)


def _summary(result: "Registration", source: Path, target: Path) -> str:
    from foldreg.io.matrix import format_matrix

    facts = {
        "Verdict": f"{result.verdict}. {result.reason}" if result.reason else result.verdict,
        "Confidence": f"{result.confidence:.2f}",
        "Overlap": f"{result.overlap:.0%}",
        "RMSE": f"{result.rmse:.3g}",
        "Voxel size": f"{result.voxel_size:.3g}",
    }
    if any(result.ignored_points):
        facts["Ignored"] = "{:,} invalid points in the source, {:,} in the target".format(*result.ignored_points)
    facts["Time"] = f"{result.seconds:.2f} s"
    heading = f"This matrix takes {source} into the frame of {target}:\n"
    lines = [f"{label + ':':<12}{value}" for label, value in facts.items()]
    return "\n".join([heading, format_matrix(result.transform), *lines])
