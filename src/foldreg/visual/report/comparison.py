"""The report of a comparison."""

import os
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.deviation.inputs import sampled_rows
from foldreg.deviation.result import Comparison, format_share
from foldreg.errors import InputError
from foldreg.io import as_stream
from foldreg.io.matrix import format_matrix
from foldreg.scan import prepare
from foldreg.visual.report.gaps import Gaps
from foldreg.visual.report.page import Fact, Summary, check_report_path, short_names, write_page
from foldreg.visual.report.samples import MOST_KEPT, MOST_SHOWN, take_sample
from foldreg.visual.report.scene import as_given, placing, upward

_REGIONS_NAMED = 3


def write_comparison_report(
    path: str | os.PathLike[str], scan: Any, reference: Any, result: Comparison, *, overwrite: bool = False
) -> None:
    """Write an HTML report on `result`, which `compare` gave for these paths, Clouds or (N, 3) arrays."""
    check_report_path(path, overwrite=overwrite)
    stream, fixed = as_stream(scan, "scan"), prepare(reference, "reference")
    if stream.count != len(result.distances):
        raise InputError(f"scan: has {stream.count:,} points, but the comparison is of {len(result.distances):,}")
    rows, cloud = sampled_rows(stream, MOST_KEPT)
    pose = result.transform * fixed.factors[:, None]
    factors = np.linalg.norm(pose[:3, :3], axis=0)  # into the reference's unit
    moving = prepare(Cloud(points := cloud.points * factors, name=cloud.name), "scan")
    # The page leaves out what `prepare` does, such as far strays, but must know each point's row.
    points = points - moving.centre
    kept = np.flatnonzero(np.abs(points).max(axis=1) <= 1.001 * np.abs(moving.points).max())
    samples = {
        0: take_sample(moving, MOST_KEPT, MOST_SHOWN, points[kept]),
        1: take_sample(fixed, MOST_KEPT, MOST_SHOWN),
    }
    shown = rows[kept[samples[0].rows]]

    names = short_names([stream.head.name, fixed.name])
    poses = {0: pose / [*factors, 1], 1: np.eye(4)}
    words = {
        "note": f"This matrix takes {names[0]} into the frame of {names[1]}.",
        "matrix": format_matrix(result.transform),
    }
    details = {
        "names": [f"{names[0]} (scan)", f"{names[1]} (reference)"],
        "up": upward(samples[1]),
        "placings": [placing(samples, poses, "As compared", gaps=0, before=as_given(samples, samples), **words)],
        "measured": 0,
        "meaning": f"From the scan to the reference. Positive is {result.front}.",
        "metres": fixed.unit,
        "tolerance": result.tolerance,
    }
    gaps = [{0: Gaps(result.distances[shown], result.is_rough[shown])}]
    write_page(path, _summary(result, names), details, samples, gaps, result.max_distance, overwrite)


def _summary(result: Comparison, names: list[str]) -> Summary:
    reasons = [result.reason or ("It is within the tolerance." if result.passed else "No tolerance was given.")]
    for region in result.regions[:_REGIONS_NAMED]:
        reasons.append(f"A region of {region.points:,} points reaches {region.worst:+.3g} at {region.place}.")
    facts = [
        Fact("Compared", f"{result.compared:,}", f"points; {result.unmatched:,} more have no counterpart"),
        Fact("Not seen", f"{result.unseen:.0%}", "of the reference"),
    ]
    if result.compared:
        facts.append(Fact("Level of detection", f"{result.level_of_detection:.2g}", "noise is under this, at 95%"))
    if result.tolerance is not None:
        facts.insert(
            0, Fact("Outside", format_share(result.share_outside), f"±{result.tolerance:g}, stray noise aside")
        )
    tone, verdict = (
        ("failed", "Fail") if result.reason else ("aligned", "Pass") if result.passed else ("plain", "Compared")
    )
    return Summary(f"{names[0]} against {names[1]}", tone, verdict, reasons, facts)
