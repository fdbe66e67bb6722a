"""The report of the copies of a part that were found in a scene."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from foldreg.geometry.transforms import scale_of
from foldreg.io.matrix import format_matrix
from foldreg.pose.result import Registration
from foldreg.scan import prepare
from foldreg.visual.report.gaps import Gaps, counterpart
from foldreg.visual.report.page import Fact, Summary, check_report_path, short_names, write_page
from foldreg.visual.report.samples import MOST_KEPT, MOST_SHOWN, take_sample
from foldreg.visual.report.scene import as_given, placing, upward

_SHOWN_OF_ALL, _SHOWN_OF_ONE = 300_000, 20_000
_NEXT_STEPS = (
    "Check in the first view that the part has the size that it has in the scene."
    " If their units differ, pass --source-scale, such as 0.001 for a part in mm and a scene in m.",
    "A copy that is mostly hidden is not reported. Scan the scene from another side.",
)


def write_copies_report(
    path: str | os.PathLike[str], part: Any, scene: Any, copies: Sequence[Registration], *, overwrite: bool = False
) -> None:
    """Write an HTML report on `copies`, which `find` gave for these paths, Clouds or (N, 3) arrays."""
    check_report_path(path, overwrite=overwrite)
    model, fixed = prepare(part, "part"), prepare(scene, "scene")
    if copies:
        model = model.scaled(scale_of(copies[0].transform * fixed.factors[:, None] / model.factors))
    names = short_names([model.name, fixed.name])
    one = take_sample(model, MOST_KEPT, min(_SHOWN_OF_ONE, _SHOWN_OF_ALL // max(len(copies), 1)))
    # The scene is scan 0, and each copy is the scan of its number.
    samples = {0: take_sample(fixed, MOST_KEPT, MOST_SHOWN)} | dict.fromkeys(range(1, max(len(copies), 1) + 1), one)
    poses = {rank: copy.transform * fixed.factors[:, None] / model.factors for rank, copy in enumerate(copies, 1)}

    against, gaps = counterpart(model, one), Gaps.none(len(samples[0].shown))
    for pose in poses.values():
        own = against.gaps(samples[0], np.linalg.inv(pose))
        is_nearer = np.abs(own.distances) < np.nan_to_num(np.abs(gaps.distances), nan=np.inf)
        gaps = Gaps(*(np.where(is_nearer, new, old) for new, old in zip(own, gaps, strict=True)))

    def view(label: str, shown: dict[int, np.ndarray], figures: list[str], **words: str) -> dict[str, Any]:
        row = dict(zip(("Verdict", "In view", "RMSE"), figures, strict=True))
        return placing(samples, {0: np.eye(4)} | shown, label, gaps=0, before=before, figures=row, **words)

    before = as_given(samples, (0, 1))
    placings = [view("All copies", poses, [""] * 3, note="Choose a copy to see its matrix." if copies else "")]
    for rank, copy in enumerate(copies, 1):
        note = f"This matrix takes {names[0]} into the frame of {names[1]}. {copy.reason}"
        figures = [copy.verdict, f"{copy.overlaps[0]:.0%}", f"{copy.rmse:.3g}"]
        placings.append(
            view(f"Copy {rank}", {rank: poses[rank]}, figures, note=note, matrix=format_matrix(copy.transform))
        )
    details = {
        "names": [f"{names[1]} (scene)", *([f"Copy {rank}" for rank in poses] or [f"{names[0]} (part)"])],
        "up": upward(samples[0]),
        "placings": placings,
        "measured": 0,
        "meaning": f"From the scene to the nearest copy. Positive is {against.front}.",
        "metres": fixed.unit,
        "widestScale": copies[0].voxel_size / 2 if copies else 0,
    }
    write_page(path, _summary(copies, names), details, samples, [{0: gaps}], against.reach, overwrite)


def _summary(copies: Sequence[Registration], names: list[str]) -> Summary:
    title, unsure = f"{names[0]} in {names[1]}", sum(copy.verdict != "aligned" for copy in copies)
    if not copies:
        return Summary(title, "failed", "Not found", ["No place in the scene has enough evidence."], [], _NEXT_STEPS)
    facts = [
        Fact("Copies", f"{len(copies):,}", "each verified on the scene's own points"),
        Fact("Ambiguous", f"{unsure:,}", "are there, but fit in more than one pose"),
    ]
    return Summary(title, "ambiguous" if unsure else "aligned", "Found", ["Each copy can be shown below."], facts)
