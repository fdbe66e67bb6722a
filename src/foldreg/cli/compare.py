"""`foldreg compare`: where a scan differs from a reference, and whether it is within a tolerance."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldreg.cli import pairs
from foldreg.cli.files import Columns, Force, columns_for, load, moved, note, same_file, save, working
from foldreg.errors import InputError

if TYPE_CHECKING:
    from foldreg.deviation.result import Comparison

NOT_PASSED = 1
_REGIONS_LISTED = 5


def compare(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="The scan to measure.")],
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="A mesh, such as a CAD model, or a cloud.")],
    tolerance: Annotated[
        float | None, typer.Option(help="The greatest distance allowed either way, in the reference's unit.")
    ] = None,
    align: Annotated[bool, typer.Option("--align", help="Register the scan to the reference first.")] = False,
    init: pairs.Init = None,
    within: pairs.Within = None,
    transform: Annotated[Path | None, typer.Option(metavar="FILE", help="Move the scan by this 4x4 first.")] = None,
    source_scale: Annotated[float, typer.Option(help="Multiply the scan by this first: 1000 for m to mm.")] = 1.0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the scan with its distances.")
    ] = None,
    report: pairs.Report = None,
    as_json: pairs.AsJson = False,
    force: Force = False,
    max_distance: Annotated[
        float | None,
        typer.Option(help="Farther points have no counterpart.", show_default="a quarter of the reference's size"),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(help="The radius of M3C2's cylinders, for a cloud.", show_default="from the data")
    ] = None,
    viewpoint: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="A place in front of a reference cloud, for the sign."),
    ] = None,
    registration_error: Annotated[
        float, typer.Option(help="The alignment's standard deviation, for the level of detection.")
    ] = 0.0,
    threads: pairs.Threads = None,
    columns: Columns = None,
) -> None:
    """Measure SCAN against REFERENCE. Exits with 0 if within the tolerance, 1 if not, and 2 for bad input."""
    import numpy as np

    import foldreg
    from foldreg import io
    from foldreg.comparison import check_options
    from foldreg.deviation.fields import with_fields
    from foldreg.errors import check_positive

    check_options(tolerance, max_distance, radius, registration_error, threads)
    check_positive("source_scale", source_scale)
    if align and transform:
        raise InputError("--align and --transform: both place the scan, so give only one")
    if not align and (init or within is not None):
        raise InputError("--init and --within: guide --align; to move the scan by a matrix, use --transform")
    _check_outputs(output, report, scan, reference, transform, force)
    guess = pairs.read_guess(init)
    pose = (io.read_matrix(transform) if transform else np.eye(4)) @ np.diag([*[source_scale] * 3, 1])
    measured, against = map(load, (scan, reference), columns_for([scan, reference], columns), strict=True)

    registration = None
    if align:
        with working("Aligning"):
            registration = foldreg.register(
                measured, against, init=guess, within=within, source_scale=source_scale, threads=threads
            )
    with working("Comparing"):
        result = foldreg.compare(
            measured,
            against,
            tolerance,
            transform=registration or (pose if transform or source_scale != 1 else None),
            max_distance=max_distance,
            radius=radius,
            viewpoint=viewpoint,
            registration_error=registration_error,
            threads=threads,
        )

    try:
        if report:  # before the output, which may replace the scan
            from foldreg.visual.report import write_comparison_report

            with working(f"Writing {report}"):
                write_comparison_report(report, measured, against, result, overwrite=force)
            note(f"Wrote {report}")
        if output and registration and registration.verdict != "aligned" and same_file(output, scan):
            note(f"Left {output} as it was: an input is replaced only by an aligned result.")
        elif output:
            is_moved = not np.array_equal(result.transform, np.eye(4))
            placed = moved(measured, result.transform, against.head.crs) if is_moved else measured
            save(output, with_fields(placed, result, output), force)
    finally:  # A full disk should not cost the user the answer.
        facts = result.to_dict() | {"registration": registration and registration.to_dict()}
        typer.echo(json.dumps(facts) if as_json else _summary(result, align))
    if result.reason:
        raise typer.Exit(NOT_PASSED)


def _check_outputs(
    output: Path | None, report: Path | None, scan: Path, reference: Path, transform: Path | None, force: bool
) -> None:
    from foldreg.io import check_output

    if output:
        if any(same_file(output, other) for other in (reference, transform) if other):
            raise InputError(f"{output}: is an input; give the scan with its distances a file of its own")
        if output.suffix.lower() in (".stl", ".obj", ".bin"):
            raise InputError(f"{output}: this format cannot hold distances; write .ply, .las, .pcd or .csv")
        check_output(output, overwrite=force)
    if report:
        from foldreg.visual.report import check_report_path

        check_report_path(report, [scan, reference, transform, output], overwrite=force)


def _summary(result: Comparison, aligned_first: bool) -> str:
    from foldreg.deviation.result import format_share
    from foldreg.io.matrix import format_matrix

    facts = {"Compared": f"{result.compared:,} points; {result.unmatched:,} more have no counterpart"}
    if result.invalid:
        facts["Ignored"] = f"{result.invalid:,} invalid points"
    facts["Not seen"] = f"{result.unseen:.0%} of the reference"
    if result.compared:
        spread = f"from {result.least:+.3g} to {result.greatest:+.3g}"
        facts["Distance"] = f"mean {result.mean:+.3g}, RMS {result.rms:.3g}, {spread}"
        facts["Positive"] = result.front
        facts["Detection"] = f"{result.level_of_detection:.2g} or more is beyond the noise, at 95%"
    if result.tolerance is not None:
        outside = f"{format_share(result.share_outside)} ({result.outside.sum():,} points)"
        facts["Outside"] = f"{outside} at a tolerance of {result.tolerance:g}"
        if result.stray or result.uncertain:
            facts["Set aside"] = f"{result.stray:,} as stray noise, {result.uncertain:,} where too rough to tell"
    if result.passed or result.reason:
        facts["Verdict"] = "pass" if result.passed else f"fail. {result.reason}"
    lines = [f"{label + ':':<12}{value}" for label, value in facts.items()]
    if aligned_first:
        lines[:0] = ["This matrix takes the scan into the frame of the reference:\n", format_matrix(result.transform)]
    if result.regions:
        lines += ["\nThe worst regions:", f"{'Distance':>10} {'Points':>11} {'Extent':>9}  At"]
    for region in result.regions[:_REGIONS_LISTED]:
        lines.append(f"{region.worst:+10.3g} {region.points:11,} {region.extent:9.3g}  {region.place}")
    if len(result.regions) > _REGIONS_LISTED:
        lines.append("--json lists more.")
    return "\n".join(lines)
