"""The report of one registration."""

import os
from typing import Any

import numpy as np

from foldreg.geometry.transforms import apply_transform, invert, rotation_degrees
from foldreg.io.matrix import format_matrix
from foldreg.pose.result import Registration
from foldreg.scan import prepare
from foldreg.visual.report.page import Fact, Summary, check_report_path, short_names, write_page
from foldreg.visual.report.samples import gap_reach, measure_gaps, take_sample
from foldreg.visual.report.scene import as_given, placing, upward

_KEPT, _SHOWN = 200_000, 120_000
_MOST_RIVALS = 8
_ADVICE = {
    "aligned": "The shared surface pins the pose, and no rival pose was found.",
    "ambiguous": "Do not rely on this pose without other evidence, such as control points or a scan that shows more.",
    "failed": "The pose below is only the best guess. Do not rely on it.",
}


def write_pair_report(
    path: str | os.PathLike[str], source: Any, target: Any, result: Registration, *, overwrite: bool = False
) -> None:
    """Write an HTML report on `result`, which `register` gave for these paths, Clouds or (N, 3) arrays."""
    check_report_path(path, overwrite=overwrite)
    moved, fixed = prepare(source, "source"), prepare(target, "target")
    scale = float(np.cbrt(np.linalg.det(result.transform * fixed.factors[:, None] / moved.factors)))
    clouds = [moved := moved.scaled(scale), fixed]
    names = short_names([cloud.name for cloud in clouds])
    samples = dict(enumerate(take_sample(cloud, _KEPT, _SHOWN) for cloud in clouds))
    reach = gap_reach(result.voxel_size, list(samples.values()))

    transforms = [result.transform, *result.rivals[:_MOST_RIVALS]]
    poses = [transform * fixed.factors[:, None] / moved.factors for transform in transforms]
    placings, gaps, before = [], [], as_given(samples, samples)
    for rank, (transform, pose) in enumerate(zip(transforms, poses, strict=True)):
        label = f"Rival {rank}" if rank else "Pose found" if result.verdict == "aligned" else "Best guess"
        note = f"This matrix takes {names[0]} into the frame of {names[1]}."
        if rank:
            note += f" It is not refined. Against the best guess, it {_difference(pose, poses[0], samples[0].centre)}."
        words = {"note": note, "matrix": format_matrix(transform)}
        placings.append(placing(samples, {0: pose, 1: np.eye(4)}, label, gaps=rank, before=before, **words))
        forward = measure_gaps(samples[0], samples[1], pose, reach)
        gaps.append({0: forward, 1: measure_gaps(samples[1], samples[0], invert(pose), reach)})

    details = {
        "names": [f"{names[0]} (moved)", f"{names[1]} (fixed)"],
        "up": upward(samples[1]),
        "placings": placings,
    }
    write_page(path, _summary(result, names, scale), details, samples, gaps, reach, overwrite)


def _difference(pose: np.ndarray, best: np.ndarray, centre: np.ndarray) -> str:
    shift = np.linalg.norm(apply_transform(pose, centre[None]) - apply_transform(best, centre[None]))
    return f"turns the scan by {rotation_degrees(pose @ invert(best)):.1f}° and shifts its middle by {shift:.3g}"


def _summary(result: Registration, names: list[str], scale: float) -> Summary:
    reasons = [result.reason, _ADVICE[result.verdict]]
    if rivals := len(result.rivals):
        some = f"The first {_MOST_RIVALS} of {rivals} rival poses" if rivals > _MOST_RIVALS else "Each rival pose"
        reasons.append(f"{some} can be shown below.")
    if abs(scale - 1) > 1e-5:
        reasons.append(f"{names[0]} was multiplied by {scale:.6g} first. The matrix includes that.")
    if any(result.ignored_points):
        moved, fixed = result.ignored_points
        reasons.append(f"Invalid points were ignored: {moved:,} in the moved scan and {fixed:,} in the fixed one.")
    facts = [
        Fact("Confidence", f"{result.confidence:.0%}", "the chance that the pose is right"),
        Fact("Overlap", f"{result.overlap:.0%}", "of one scan lies on the other"),
        Fact("RMSE", f"{result.rmse:.3g}" if result.overlap else "none", "between the thinned scans"),
        Fact(
            "Voxel size",
            f"{result.voxel_size:.3g}" if result.voxel_size else "none",
            "the spacing they were thinned to",
        ),
    ]
    title = f"{names[0]} onto {names[1]}"
    return Summary(title, result.verdict, result.verdict.capitalize(), list(filter(None, reasons)), facts)
