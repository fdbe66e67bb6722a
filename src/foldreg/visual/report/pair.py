"""The report of one registration."""

import math
import os
from typing import Any

import numpy as np

from foldreg.deviation.result import format_share
from foldreg.geometry.transforms import apply_transform, rotation_degrees, scale_of
from foldreg.io.matrix import format_matrix
from foldreg.pose.result import Registration
from foldreg.scan import prepare
from foldreg.visual.report.gaps import Gaps, counterpart, is_mesh
from foldreg.visual.report.page import Fact, Summary, check_report_path, short_names, write_page
from foldreg.visual.report.samples import MOST_KEPT, MOST_SHOWN, take_sample
from foldreg.visual.report.scene import as_given, overlay, placing, upward

_MOST_RIVALS = 8
_ROLES = ("source", "target")
_ADVICE = {
    "aligned": "The shared surface pins the pose, and no rival pose was found.",
    "ambiguous": "Do not rely on this pose without other evidence, such as control points or a scan that shows more.",
    "failed": "The pose below is only the best guess. Do not rely on it.",
}
_NEXT_STEPS = (
    "Check in the first view that both scans show the same thing at the same size."
    " If their units differ, pass --source-scale, such as 0.001 for a source in mm and a target in m."
    " If the scale is unknown, pass --motion similarity.",
    "Crop both scans to the part that they share, and leave out what moved between them.",
    "If you know roughly where the source belongs, give that pose with --init and its error with --within.",
    "If they share little, take a scan from between them and run foldreg align on all three.",
)


def write_pair_report(
    path: str | os.PathLike[str], source: Any, target: Any, result: Registration, *, overwrite: bool = False
) -> None:
    """Write an HTML report on `result`, which `register` gave for these paths, Clouds or (N, 3) arrays."""
    check_report_path(path, overwrite=overwrite)
    moving, fixed = prepare(source, "source"), prepare(target, "target")
    scale = scale_of(result.transform * fixed.factors[:, None] / moving.factors)
    scans = [moving := moving.scaled(scale), fixed]
    names = short_names([scan.name for scan in scans])
    samples = dict(enumerate(take_sample(scan, MOST_KEPT, MOST_SHOWN) for scan in scans))
    # A scan is measured against a model, whichever of them moved.
    measured, other = (1, 0) if is_mesh(scans[0]) and not is_mesh(scans[1]) else (0, 1)
    against = counterpart(scans[other], samples[other])

    transforms = [result.transform, *result.rivals[:_MOST_RIVALS]]
    poses = [transform * fixed.factors[:, None] / moving.factors for transform in transforms]
    gaps = [against.gaps(samples[measured], np.linalg.inv(pose) if measured else pose) for pose in poses]
    placings, note = [], f"This matrix takes {names[0]} into the frame of {names[1]}."
    for rank, (transform, pose) in enumerate(zip(transforms, poses, strict=True)):
        label = f"Rival {rank}" if rank else "Pose found" if result.verdict == "aligned" else "Best guess"
        before = overlay(samples, 0, poses[0], pose, label) if rank else as_given(samples, samples)
        figures = _difference(pose, poses[0], samples[0].centre) | _fit(gaps[rank])
        words = {"note": note, "matrix": format_matrix(transform), "figures": figures}
        placings.append(placing(samples, {0: pose, 1: np.eye(4)}, label, gaps=rank, before=before, **words))

    details = {
        "names": [f"{name} ({role})" for name, role in zip(names, _ROLES, strict=True)],
        "up": upward(samples[1]),
        "placings": placings,
        "measured": measured,
        "meaning": f"From the {_ROLES[measured]} to the {_ROLES[other]}. Positive is {against.front}.",
        "metres": fixed.unit,
        "widestScale": result.voxel_size / 2,
    }
    layers = [{measured: layer} for layer in gaps]
    write_page(path, _summary(result, names), details, samples, layers, against.reach, overwrite)


def _difference(pose: np.ndarray, best: np.ndarray, centre: np.ndarray) -> dict[str, str]:
    """How a pose differs from the best guess, about the source's middle."""
    shift = np.linalg.norm(apply_transform(pose, centre[None]) - apply_transform(best, centre[None]))
    between = pose @ np.linalg.inv(best)
    resized = f", scaled by {scale_of(between):.4g}" if abs(scale_of(between) - 1) > 1e-4 else ""
    return {"Turned by": f"{rotation_degrees(between):.1f}°", "Shifted by": f"{shift:.3g}{resized}"}


def _fit(gaps: Gaps) -> dict[str, str]:
    sizes = np.abs(gaps.distances[np.isfinite(gaps.distances)])
    quantiles = [f"{size:.2g}" for size in np.quantile(sizes, [0.5, 0.95])] if len(sizes) else ["none"] * 2
    share = format_share(len(sizes) / len(gaps.distances))
    return {"Compared": share, "Half within": quantiles[0], "95% within": quantiles[1]}


def _summary(result: Registration, names: list[str]) -> Summary:
    reasons = [result.reason, _ADVICE[result.verdict]]
    if rivals := len(result.rivals):
        some = f"The first {_MOST_RIVALS} of {rivals} rival poses" if rivals > _MOST_RIVALS else "Each rival pose"
        reasons.append(f"{some} can be shown below.")
    if any(result.ignored_points):
        reasons.append(
            "Invalid points were ignored: {:,} in the source and {:,} in the target.".format(*result.ignored_points)
        )
    title, steps = f"{names[0]} onto {names[1]}", _NEXT_STEPS if result.verdict == "failed" else ()
    return Summary(
        title, result.verdict, result.verdict.capitalize(), list(filter(None, reasons)), _facts(result), steps
    )


def _facts(result: Registration) -> list[Fact]:
    source_share, target_share = result.overlaps
    facts = [
        Fact("Confidence", f"{result.confidence:.0%}", "the chance that the pose is right"),
        Fact("Overlap", f"{source_share:.0%}", f"of the source, and {target_share:.0%} of the target"),
        Fact("RMSE", f"{result.rmse:.3g}" if result.overlap else "none", "where they overlap"),
        Fact("Moved", f"{result.moved.distance:.4g}", f"at its centre, and turned by {result.moved.degrees:.4g}°"),
    ]
    if result.verdict != "failed" and math.isfinite(result.uncertainty):
        facts.append(Fact("Precision", f"{result.uncertainty:.2g}", "one standard deviation of the pose"))
    if result.scale_uncertainty or abs(result.scale - 1) > 1e-5:
        doubt = f"give or take {result.scale_uncertainty:.2g}; " if result.scale_uncertainty else ""
        facts.append(Fact("Scale", f"{result.scale:.7g}", f"{doubt}part of the matrix"))
    return facts
