"""`foldreg align`: put many scans into one frame."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from foldreg.cli.files import Columns, Force, columns_for, load, note, same_file, working
from foldreg.cli.progress import Scheduler, resumable, tracker
from foldreg.errors import InputError

if TYPE_CHECKING:
    from foldreg.multiview.result import Alignment

NOT_ALL_PLACED = 1
_JOURNAL = "unfinished.jsonl"
_LONG_STAGE = 500  # tasks


def align(
    scans: Annotated[list[Path], typer.Argument(metavar="SCANS...", help="Folders of scans, or the files themselves.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Write the poses and the merged cloud here.")
    ] = None,
    merged: Annotated[
        Literal["ply", "pcd", "las", "laz", "e57", "xyz", "csv", "none"],
        typer.Option(help="The merged cloud's format."),
    ] = "ply",
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page to inspect the result.")] = None,
    g2o: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the pose graph in g2o's format.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
    force: Force = False,
    init: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|identity",
            help="Rough poses: an earlier poses.json, a .log trajectory, or identity.",
            show_default="a project's stored poses",
        ),
    ] = None,
    within: Annotated[
        float | None, typer.Option(help="How far each rough pose may be off: the RMS movement of the scan.")
    ] = None,
    motion: Annotated[Literal["rigid", "level", "translation"], typer.Option(help="How the scans may move.")] = "rigid",
    fixed: Annotated[
        list[Path] | None, typer.Option(metavar="SCANS", help="A scan or folder that stays put. Repeatable.")
    ] = None,
    take_likeliest: Annotated[
        bool, typer.Option("--take-likeliest", help="Join groups on doubtful links too, and flag those scans.")
    ] = False,
    refine: Annotated[bool, typer.Option(help="Adjust the poses at the sensors' resolution.")] = True,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Describe with a ppf-pyramid model from `foldreg train`.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Picks the direction of the voxel grids.")] = 0,
    threads: Annotated[
        int | None, typer.Option(min=1, help="How many threads to use.", show_default="all cores")
    ] = None,
    scheduler: Scheduler = None,
    columns: Columns = None,
) -> None:
    """Find a pose for each scan. Exits with 0 if all are placed in one group beyond doubt, and 1 if not."""
    import foldreg

    paths = _listed([*scans, *(fixed or ())])
    places = {path.resolve() for path in _listed(fixed)} if fixed else set()
    held = [index for index, path in enumerate(paths) if path.resolve() in places]
    guesses = _guesses(init, paths, held)
    earlier = _check_outputs(output, merged, report, g2o, paths, force)
    clouds = [
        _table(path, names) if names else path for path, names in zip(paths, columns_for(paths, columns), strict=True)
    ]
    with ExitStack() as stack:
        if output:
            stack.enter_context(resumable())
        alignment = foldreg.align(
            clouds,
            init=guesses,
            within=within,
            motion=motion,
            fixed=held,
            take_likeliest=take_likeliest,
            refine=refine,
            model=model,
            seed=seed,
            threads=threads,
            scheduler=scheduler,
            journal=output and output / _JOURNAL,
            progress=lambda title: partial(_track, title),
        )
        # Printed first, since a full disk should not cost the user the answer.
        typer.echo(json.dumps(alignment.to_dict()) if as_json else _summary(alignment))
        written = _write(alignment, clouds, output, merged, report, g2o, force)
    for path in [*earlier, output / _JOURNAL] if output else []:
        if path not in written:
            path.unlink(missing_ok=True)
    if any(alignment.reasons) or alignment.doubts:
        raise typer.Exit(NOT_ALL_PLACED)


def _listed(given: list[Path]) -> list[Path]:
    """Each scan once: one may be named first, and come again with its folder or project."""
    from foldreg.io.folders import scan_files
    from foldreg.io.stations import with_stations

    by_place: dict[Path, Path] = {}
    for path in with_stations(scan_files(given)):
        by_place.setdefault(path.resolve(), path)
    return list(by_place.values())


def _guesses(init: str | None, paths: list[Path], fixed: list[int]) -> list[Any] | None:
    import numpy as np

    from foldreg.multiview.pose_files import read_poses

    if init is None or init == "identity":
        return [np.eye(4)] * len(paths) if init else None
    poses = read_poses(Path(init), paths)
    if missing := [paths[scan] for scan in fixed if poses[scan] is None]:
        raise InputError(f"{init}: has no pose for {missing[0]}, which is to stay fixed")
    return poses


def _check_outputs(
    output: Path | None, merged: str, report: Path | None, g2o: Path | None, inputs: list[Path], force: bool
) -> list[Path]:
    """Refuse now what could not be written later. Returns the files of an earlier run that this one replaces."""
    from foldreg.io import check_output
    from foldreg.io.atomic import check_writable
    from foldreg.io.damage import named
    from foldreg.io.folders import is_align_output
    from foldreg.io.formats import split_choice

    earlier, inputs = [], [split_choice(path)[0] for path in inputs]
    if output:
        with named(output):
            if output.exists() and not output.is_dir():
                raise InputError("is a file; give a folder")
            output.mkdir(parents=True, exist_ok=True)
            ours = (path for path in output.iterdir() if is_align_output(path.name))
            earlier = sorted(path for path in ours if path.stem == "poses" or path.suffix == f".{merged}")
        for path in [*earlier, output / "poses.json"]:
            if any(same_file(path, scan) for scan in inputs):
                raise InputError(f"{path}: is one of the scans; move it, or write to another folder")
            check_writable(path, overwrite=force)
        if merged != "none":
            check_output(output / f"merged.{merged}", overwrite=force)
    if report:
        from foldreg.visual.report import check_report_path

        check_report_path(report, inputs, overwrite=force)
    if g2o:
        if g2o.suffix.lower() != ".g2o":
            raise InputError(f"{g2o}: a pose graph's name must end in .g2o")
        check_writable(g2o, overwrite=force)
    return earlier


def _table(path: Path, columns: str) -> Any:
    """A table with named columns, read anew each time that it is needed, so that many need not be in memory."""
    from foldreg import Cloud, io

    whole = load(path, columns)
    first = {name: column[:1].copy() for name, column in whole.head.attributes.items()}
    head = Cloud(whole.head.points[:1].copy(), first, name=whole.head.name)
    return io.Stream(whole.count, head, lambda attributes: io.open_stream(path, columns).chunks(attributes))


def _track(title: str, work: Sequence[Any]) -> Iterable[Any]:
    """There are many short stages, so in a log each gets one line."""
    if sys.stderr.isatty() or len(work) >= _LONG_STAGE:
        return tracker(title)(work)
    note(f"{title}: {len(work)}")
    return work


def _write(
    alignment: Alignment,
    clouds: list[Any],
    output: Path | None,
    merged: str,
    report: Path | None,
    g2o: Path | None,
    force: bool,
) -> list[Path]:
    """The files appear together at the end, so that an interrupted run leaves none in the way of the next.

    Where one cannot be written, the others still appear, and its error is raised after them.
    """
    from foldreg.io.atomic import atomic_write
    from foldreg.io.files import staged_write
    from foldreg.multiview.merging import merge
    from foldreg.multiview.pose_files import format_g2o, format_trajectory

    remarks: dict[Path, list[str]] = {}
    failures: list[Exception] = []
    with ExitStack() as staged, working("Writing"):

        @contextmanager
        def attempt(path: Path) -> Iterator[ExitStack]:
            try:
                with ExitStack() as own:
                    yield own
                    staged.push(own.pop_all())
                remarks.setdefault(path, [])
            except Exception as error:
                failures.append(error)

        if output:
            texts = {"poses.json": json.dumps(alignment.to_dict()) + "\n", "poses.log": format_trajectory(alignment)}
            for name, text in texts.items():
                staged.enter_context(atomic_write(output / name, overwrite=force)).write_text(text)
                remarks[output / name] = []
            for number in range(len(alignment.groups) if merged != "none" else 0):
                path = output / (f"merged-group-{number + 1}.{merged}" if number else f"merged.{merged}")
                with attempt(path) as own:
                    cloud, changes = merge(clouds, alignment, number, stations=merged == "e57")
                    lost = own.enter_context(staged_write(path, cloud, force))
                    remarks[path] = changes + [f"cannot hold: {', '.join(lost)}"] * bool(lost)
        if g2o:
            with attempt(g2o) as own:
                own.enter_context(atomic_write(g2o, overwrite=force)).write_text(format_g2o(alignment))
        if report:
            from foldreg.visual.report import write_alignment_report

            with attempt(report) as own:
                write_alignment_report(own.enter_context(atomic_write(report, overwrite=force)), clouds, alignment)
    for path, own_remarks in remarks.items():
        note(f"Wrote {path}" + (f", which {'; and '.join(own_remarks)}" if own_remarks else ""))
    if failures:
        raise failures[0]
    return list(remarks)


def _summary(alignment: Alignment) -> str:
    names, groups = alignment.names, alignment.groups
    lines = [f"No two of the {len(names)} scans fit together."]
    if groups:
        lines = [f"Placed {len(groups[0])} of {len(names)} scans in the frame of {names[alignment.anchors()[0]]}."]
    for number, group in enumerate(groups[1:], start=2):
        lines += ["", f"Group {number}, which no trusted pose joins to the others:", *(f"  {names[i]}" for i in group)]
    if alone := [scan for scan, pose in enumerate(alignment.group_poses) if pose is None]:
        lines += ["", "Left out:", *(f"  {names[scan]}: {alignment.reasons[scan]}" for scan in alone)]
    if doubts := alignment.doubts:
        lines += ["", "Placed in doubt:", *(f"  {names[scan]}: {doubt}" for scan, doubt in doubts.items())]
    if alignment.likeliest_links:
        lines += ["", "Likeliest links, which --take-likeliest would try:"]
        for link in alignment.likeliest_links:
            lines.append(f"  {names[link.source]} onto {names[link.target]}, {link.confidence:.0%}: {link.reason}")
    kept, unchecked = sum(link.kept for link in alignment.links), sum(link.checked is False for link in alignment.links)
    facts = {"Links": f"{kept} kept ({unchecked} unchecked), {len(alignment.links) - kept} dropped"}
    if placed := {names[scan]: quality for scan, quality in enumerate(alignment.quality) if quality}:
        for figure in ("residual", "uncertainty"):
            worst, name = max((getattr(quality, figure), name) for name, quality in placed.items())
            facts[figure.title()] = f"{worst:.2g} at most, for {name}"
    facts |= {"Voxel size": f"{alignment.voxel_size:.3g}", "Time": f"{alignment.seconds:.1f} s"}
    return "\n".join([*lines, "", *(f"{label + ':':13}{fact}" for label, fact in facts.items())])
