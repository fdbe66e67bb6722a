"""What `register` and `refine` share: their options, their outputs and their summary."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from foldreg.cli.files import columns_for, load, moved, note, same_file, save, working
from foldreg.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from foldreg.io import Stream
    from foldreg.pose.result import Registration

NOT_ALIGNED = 1

Scans = Annotated[
    list[Path],
    typer.Argument(metavar="SOURCE... TARGET", help="One or more scans to move, then the scan that stays where it is."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the moved source; for several, a folder."),
]
Matrix = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the 4x4 as text.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page that shows the result in 3D.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print each result as one JSON object.")]
Init = Annotated[str | None, typer.Option(metavar="FILE|identity", help="A rough pose: a 4x4 as text, or identity.")]
Within = Annotated[
    float | None, typer.Option(help="How far --init may be off: the RMS movement of the source, in the target's unit.")
]
MotionName = Annotated[
    str, typer.Option("--motion", metavar="NAME", help="rigid, similarity, level, planar or translation.")
]
SourceScale = Annotated[float, typer.Option(help="Multiply the source by this first: 0.001 for mm to m.")]
Threads = Annotated[int | None, typer.Option(help="How many threads to use.", show_default="all cores")]
SourceColumns = Annotated[str | None, typer.Option(metavar="NAMES", help="--columns for the source only.")]
TargetColumns = Annotated[str | None, typer.Option(metavar="NAMES", help="--columns for the target only.")]


class PairOutputs(NamedTuple):
    cloud: Path | None
    matrix: Path | None
    report: Path | None
    as_json: bool
    force: bool

    def for_one_of_many(self, source: Path) -> PairOutputs:
        """Each path is then a folder, with a file named after each source."""
        names = source.name, f"{source.stem}.matrix.txt", f"{source.stem}.html"
        cloud, matrix, report = (folder and folder / name for folder, name in zip(self[:3], names, strict=True))
        return self._replace(cloud=cloud, matrix=matrix, report=report)


def read_guess(init: str | None) -> np.ndarray | None:
    import numpy as np

    from foldreg.io.matrix import read_matrix

    return None if init is None else np.eye(4) if init == "identity" else read_matrix(init)


def run_pairs(
    scans: list[Path],
    solve: Callable[[Any, Any], Registration],
    outputs: PairOutputs,
    columns: tuple[str | None, str | None, str | None],
) -> None:
    """Solve each source against the last scan. `columns` are for all the tables, for the sources and for the target."""
    import foldreg
    from foldreg import io

    *sources, target = scans
    if not sources:
        raise InputError("give a source and then a target")
    each = [outputs] if len(sources) == 1 else _in_folders(outputs, sources)
    for one in each:
        check_outputs(one, scans)
    *for_sources, for_target = columns_for(scans, columns[0])
    target_cloud, prepared, all_aligned = None, None, True
    for source, for_source, one in zip(sources, for_sources, each, strict=True):
        source_cloud = load(source, columns[1] or for_source)
        target_cloud = target_cloud or load(target, columns[2] or for_target)
        if one.cloud:
            io.check_output(one.cloud, source_cloud.head, overwrite=one.force)
        with working(f"Aligning {source}"):
            prepared = prepared or (target_cloud if len(sources) == 1 else foldreg.describe(target_cloud))
            result = solve(source_cloud, prepared)
        try:
            _write(result, one, scans, source_cloud, target_cloud)
        finally:  # A full disk should not cost the user the answer.
            named = {"source": str(source)} if len(sources) > 1 else {}
            typer.echo(json.dumps(named | result.to_dict()) if one.as_json else summary(result, source, target))
        all_aligned &= result.verdict == "aligned"
    if not all_aligned:
        raise typer.Exit(NOT_ALIGNED)


def summary(result: Registration, source: Path, target: Path) -> str:
    from foldreg.io.matrix import format_matrix

    facts = {
        "Verdict": f"{result.verdict}. {result.reason}" if result.reason else result.verdict,
        "Confidence": f"{result.confidence:.2f}",
        "Moved": f"{result.moved.distance:.4g}, and turned by {result.moved.degrees:.4g} degrees",
        "Overlap": "{:.0%} of the source, {:.0%} of the target".format(*result.overlaps),
        "RMSE": f"{result.rmse:.3g}",
    }
    if result.verdict != "failed":
        facts["Precision"] = f"{result.uncertainty:.2g}" if math.isfinite(result.uncertainty) else "a motion is free"
    if result.scale_uncertainty:
        facts["Scale"] = f"{result.scale:.7g}, give or take {result.scale_uncertainty:.2g}"
    facts["Voxel size"] = f"{result.voxel_size:.3g}"
    if any(result.ignored_points):
        facts["Ignored"] = "{:,} invalid points in the source, {:,} in the target".format(*result.ignored_points)
    facts["Time"] = f"{result.seconds:.2f} s"
    heading = f"This matrix takes {source} into the frame of {target}:\n"
    lines = [f"{label + ':':<12}{value}" for label, value in facts.items()]
    return "\n".join([heading, format_matrix(result.transform), *lines])


def _in_folders(outputs: PairOutputs, sources: list[Path]) -> list[PairOutputs]:
    for folder in filter(None, outputs[:3]):
        if not folder.is_dir():
            raise InputError(f"{folder}: with several sources, give a folder that exists; each gets a file in it")
        if len({source.stem.casefold() for source in sources}) < len(sources):
            raise InputError(f"{folder}: two sources have the same name, so their files in it would clash")
    return [outputs.for_one_of_many(source) for source in sources]


def check_outputs(outputs: PairOutputs, inputs: list[Path]) -> None:
    from foldreg.io import check_output
    from foldreg.io.atomic import check_writable

    cloud, matrix, report, _, force = outputs
    if matrix:
        if any(same_file(matrix, path) for path in [*inputs, cloud] if path):
            raise InputError(f"{matrix}: is one of the clouds; give the matrix a file of its own")
        check_writable(matrix, overwrite=force)
    if cloud:
        if len(inputs) > 2 and same_file(cloud, inputs[-1]):
            raise InputError(f"{cloud}: is the target, which the other sources still need")
        check_output(cloud, overwrite=force)
    if report:
        from foldreg.visual.report import check_report_path

        check_report_path(report, [*inputs, cloud, matrix], overwrite=force)


def _write(result: Registration, outputs: PairOutputs, inputs: list[Path], source: Stream, target: Stream) -> None:
    from foldreg import io

    cloud, matrix, report, _, force = outputs
    if matrix:
        io.write_matrix(matrix, result.transform, overwrite=force)
        note(f"Wrote {matrix}")
    if report:  # before the cloud, which may replace a scan that the report reads
        from foldreg.visual.report import write_pair_report

        with working(f"Writing {report}"):
            write_pair_report(report, source, target, result, overwrite=force)
        note(f"Wrote {report}")
    if cloud and result.verdict != "aligned" and any(same_file(cloud, path) for path in inputs):
        note(f"Left {cloud} as it was: an input is replaced only by an aligned result.")
    elif cloud:
        save(cloud, moved(source, result.transform, target.head.crs), force)
        if source.head.crs and not target.head.crs:
            note(f"{cloud} has no coordinate system: it is in the frame of {inputs[-1]}, which names none.")
