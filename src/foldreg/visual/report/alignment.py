"""The report of many scans' alignment."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform
from foldreg.io.folders import scan_files
from foldreg.io.matrix import format_matrix
from foldreg.io.stations import with_stations
from foldreg.scan import prepare
from foldreg.visual.report.gaps import Counterpart, Gaps, counterpart, median_gaps
from foldreg.visual.report.graph import lay_out_graph
from foldreg.visual.report.page import Fact, Summary, check_report_path, plain, short_names, write_page
from foldreg.visual.report.samples import MOST_KEPT, MOST_SHOWN, take_sample
from foldreg.visual.report.scene import Poses, Samples, as_given, placing, upward

if TYPE_CHECKING:
    from foldreg.multiview.result import Alignment

_KEPT_IN_ALL, _SHOWN_IN_ALL = 2_000_000, 600_000
_MOST_LINKS = 50_000
_MOST_COMPARED = 8  # of a scan's links, by overlap
_MOST_NAMED = 5
_NEXT_STEPS = (
    "Check that the scans show the same place and are all in one unit.",
    "Add scans that bridge the gaps: each should share a good part of its surface with another.",
    "Run foldreg register with --report on two scans that should fit, to see why they do not.",
)

Counterparts = dict[int, Counterpart]


def write_alignment_report(
    path: str | os.PathLike[str], clouds: Any, alignment: Alignment, *, overwrite: bool = False
) -> None:
    """Write an HTML report on `alignment`, which `align` gave for this folder, or these paths, Clouds or arrays."""
    check_report_path(path, overwrite=overwrite)
    clouds = with_stations(scan_files(clouds) if isinstance(clouds, str | os.PathLike) else clouds)
    if len(clouds) != len(alignment.names):
        raise InputError(f"clouds: {len(clouds)} were given, but the alignment is of {len(alignment.names)}")
    names = short_names(alignment.names)
    matrices = {scan: pose for scan, pose in enumerate(alignment.group_poses) if pose is not None}
    samples, counterparts, factors = _samples(clouds, alignment.names, matrices)
    poses = {
        scan: matrices[scan] * factors[alignment.anchors(number)[0]][:, None] / factors[scan]
        for number, group in enumerate(alignment.groups)
        for scan in group
    }
    reach = max(one.reach for one in counterparts.values())
    gaps = _gaps(samples, counterparts, poses, alignment)

    labels = [f"Group {number + 1}" if number else "Main group" for number in range(len(alignment.groups))]
    groups = dict(zip(labels, alignment.groups, strict=True))
    placings = [
        placing(samples, {scan: poses[scan] for scan in group}, label, gaps=0, before=as_given(samples, group))
        for label, group in groups.items()
    ]
    if alone := [scan for scan in samples if scan not in poses]:
        placings.append(placing(samples, {}, "Left out", gaps=0, before=as_given(samples, alone)))
    centres = {scan: apply_transform(pose, samples[scan].centre[None])[0] for scan, pose in poses.items()}
    reasons = [_shortened(reason, alignment.names, names) for reason in alignment.reasons]
    details = {
        "names": names,
        "up": upward(samples[alignment.groups[0][0] if alignment.groups else min(samples)]),
        "placings": placings,
        "meaning": "From each scan to those that it is linked to. Positive is in front of them.",
        "widestScale": alignment.voxel_size / 2,
        "graph": {
            **lay_out_graph(len(names), groups, centres),
            **_links(alignment, names),
            "reasons": reasons,
            "quality": [quality and asdict(quality) for quality in alignment.quality],
            "matrices": {scan: format_matrix(matrix) for scan, matrix in matrices.items()},
        },
    }
    write_page(path, _summary(alignment, names, reasons), details, samples, [gaps], reach, overwrite)


def _samples(clouds: Sequence[Any], names: Sequence[str], poses: Poses) -> tuple[Samples, Counterparts, Poses]:
    """Read one scan at a time, since together they may not fit in memory. Returns each one's `factors` too."""
    kept = min(MOST_KEPT, _KEPT_IN_ALL // len(clouds) + 30)
    shown = min(MOST_SHOWN, _SHOWN_IN_ALL // len(clouds) + 1)
    samples, counterparts, factors, unit = {}, {}, {}, None
    for scan, (cloud, name) in enumerate(zip(clouds, names, strict=True)):
        try:
            prepared = prepare(cloud, name).in_unit(unit)
            unit, factors[scan] = unit or prepared.unit, prepared.factors
            sample = take_sample(prepared, kept, shown)
            samples[scan], counterparts[scan] = sample, counterpart(prepared, sample, triangles=False)
        except InputError:  # A scan that was left out may have been left out for this.
            if scan in poses or (scan == len(clouds) - 1 and not samples):
                raise
    return samples, counterparts, factors


def _gaps(samples: Samples, counterparts: Counterparts, poses: Poses, alignment: Alignment) -> dict[int, Gaps]:
    """Each point's median gap to the linked scans that cover it."""
    partners: dict[int, list[int]] = {scan: [] for scan in samples}
    for link in sorted(alignment.links, key=lambda link: -link.overlap):
        if link.kept and link.source in poses and link.target in poses:
            partners[link.source].append(link.target)
            partners[link.target].append(link.source)

    def between(scan: int, other: int) -> Gaps:
        return counterparts[other].gaps(samples[scan], np.linalg.inv(poses[other]) @ poses[scan])

    return {
        scan: median_gaps([between(scan, other) for other in others[:_MOST_COMPARED]])
        for scan, others in partners.items()
        if others
    }


def _links(alignment: Alignment, names: Sequence[str]) -> dict[str, Any]:
    """A row for each link, which points into a list of the reasons. Of too many, those that overlap most."""
    reasons: dict[str, int] = {"": 0}
    rows = [
        [
            int(link.source),
            int(link.target),
            None if link.confidence is None else round(100 * float(link.confidence)),
            round(100 * float(link.overlap)),
            0 if link.kept else reasons.setdefault(link.reason or "Not kept.", len(reasons)),
            link.residual and float(f"{link.residual:.3g}"),
            link.checked,
        ]
        for link in sorted(alignment.links, key=lambda link: (not link.kept, -link.overlap))[:_MOST_LINKS]
    ]
    return {"links": rows, "linkReasons": [_shortened(reason, alignment.names, names) for reason in reasons]}


def _shortened(reason: str, paths: Sequence[str], names: Sequence[str]) -> str:
    for path, name in zip(paths, names, strict=True) if reason else ():
        reason = reason.replace(path, name)
    return plain(reason)


def _record(alignment: Alignment) -> str:
    """When and how it was made."""
    settings = {**alignment.settings, "fixed": len(alignment.settings.get("fixed", ()))}
    words = {
        name.replace("_", " "): ("yes" if value else "no")
        if isinstance(value, bool)
        else "none"
        if value is None
        else value
        for name, value in settings.items()
    }
    listed = ", ".join(f"{name} {value}" for name, value in words.items())
    now = datetime.now().astimezone()
    return f"Made on {now:%Y-%m-%d at %H:%M %Z} by foldreg {version('foldreg')}. Settings: {listed}."


def _summary(alignment: Alignment, names: Sequence[str], reasons: Sequence[str]) -> Summary:
    count, placed = len(names), sum(pose is not None for pose in alignment.poses)
    kept = sum(link.kept for link in alignment.links)
    alone = [scan for scan, pose in enumerate(alignment.group_poses) if pose is None]
    lines = []
    if placed == count and not alignment.doubts:
        tone, verdict = "aligned", "Aligned"
        lines.append("Every scan is placed.")
    elif placed == count:
        tone, verdict = "ambiguous", "Aligned in doubt"
    elif placed:
        tone, verdict = "ambiguous", "Partly aligned"
    else:
        tone, verdict = "failed", "Failed"
        lines.append("No two scans fit together.")
    if len(alignment.groups) > 1:
        lines.append(f"The scans form {len(alignment.groups)} groups that no kept link joins. Each has its own frame.")
    lines += [f"{names[scan]} is left out. {reasons[scan]}" for scan in alone[:_MOST_NAMED]]
    if len(alone) > _MOST_NAMED:
        lines.append(f"{len(alone) - _MOST_NAMED:,} more are left out; the table of scans gives the reasons.")
    if doubts := alignment.doubts:
        lines.append(f"{len(doubts):,} of the scans rest on doubtful links; the table of scans names them.")
    if unchecked := sum(link.checked is False for link in alignment.links):
        lines.append(f"No other link checks {unchecked:,} of the {kept:,} links, so an error there would not show.")
    lines.append(_record(alignment))
    frame = f"in the frame of {names[alignment.anchors()[0]]}" if placed else "share a frame"
    facts = [
        Fact("Placed", f"{placed:,} of {count:,}", frame),
        Fact("Left out", f"{len(alone):,}", "in no group"),
        Fact("Links kept", f"{kept:,}", f"of {len(alignment.links):,} poses found between two scans"),
        Fact("Voxel size", f"{alignment.voxel_size:.3g}", "the spacing they were thinned to"),
    ]
    if quality := [one for one in alignment.quality if one]:
        facts[3:3] = [
            Fact("Residual", f"{max(one.residual for one in quality):.2g}", "the most that a link is strained"),
            Fact("Uncertainty", f"{max(one.uncertainty for one in quality):.2g}", "of the scan that is least sure"),
        ]
    return Summary(f"{count:,} scans", tone, verdict, lines, facts, _NEXT_STEPS if placed < count else ())
