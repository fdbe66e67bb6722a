"""Scans and their placings, as the numbers that the page draws."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from foldreg.geometry.orientation import is_camera_view
from foldreg.geometry.transforms import rigid
from foldreg.visual.report.gaps import GapCode, Gaps
from foldreg.visual.report.samples import Sample

Samples = Mapping[int, Sample]
Poses = Mapping[int, np.ndarray]
Layers = Sequence[Mapping[int, Gaps]]  # for each choice of poses, the gaps of the scans that were measured

_FAR_APART = 3.0  # times the room that the scans would take side by side


def placing(samples: Samples, poses: Poses, label: str, **details: Any) -> dict[str, Any]:
    """Where each scan's sample lies under `poses`, counted from their middle, so that survey offsets cost no digits."""
    matrices = np.array([pose @ samples[scan].own_from_sample for scan, pose in poses.items()]).reshape(-1, 4, 4)
    matrices[:, :3, 3] -= matrices[:, :3, 3].sum(axis=0) / max(len(matrices), 1)
    rows = [[float(f"{value:.9g}") for value in matrix[:3].flat] for matrix in matrices]
    return {"label": label, "scans": list(poses), "matrices": rows, **details}


def overlay(samples: Samples, scan: int, best: np.ndarray, rival: np.ndarray, name: str) -> dict[str, Any]:
    """One scan under two poses, in two colours."""
    label = f"the source in white at the best guess, and in orange at {name.lower()}"
    both = placing(dict.fromkeys(range(2), samples[scan]), {0: best, 1: rival}, label)
    return both | {"scans": [scan, scan], "title": "Difference", "colours": [[1, 1, 1], None]}


def as_given(every: Samples, scans: Iterable[int]) -> dict[str, Any]:
    """The scans in their own coordinates; or side by side, where they would otherwise be specks."""
    samples = {scan: every[scan] for scan in scans}
    centres = np.array([sample.centre for sample in samples.values()])
    step, columns = 2.2 * max(sample.size for sample in samples.values()), math.ceil(math.sqrt(len(samples)))
    apart = float(np.linalg.norm(np.ptp(centres, axis=0)))
    if apart < _FAR_APART * step * (columns - 1) or len(samples) == 1:
        return placing(samples, dict.fromkeys(samples, np.eye(4)), "as the files have them")
    places = step * np.array([[index % columns, -(index // columns), 0] for index in range(len(samples))])
    poses = {scan: rigid(np.eye(3), shift) for scan, shift in zip(samples, places - centres, strict=True)}
    distance = f"{apart:,.0f}" if apart > 100 else f"{apart:.3g}"
    return placing(samples, poses, f"drawn side by side; the files put them {distance} apart")


def upward(sample: Sample) -> str:
    """A guess at the axis that points up: a depth camera looks along z from the origin, with y down."""
    return "-y" if is_camera_view(sample.points[sample.shown] * np.float64(sample.size) + sample.centre) else "+z"


def packed_points(samples: Samples, gaps: Layers, reach: float, most_characters: int) -> dict[str, Any]:
    """The shown points, normals and each layer of `gaps` in base64. If they are too many, each scan loses a share."""
    characters = sum(len(sample.shown) for sample in samples.values()) * (9 + 2 * len(gaps)) * 4 / 3
    counts = {scan: int(len(one.shown) * min(1, most_characters / characters)) for scan, one in samples.items()}

    def packed(columns: Mapping[int, np.ndarray], scale: float, dtype: str) -> str:
        values = np.concatenate([columns[scan][:count] for scan, count in counts.items()]) * scale
        return base64.b64encode(np.rint(values).astype(dtype).tobytes()).decode()

    code = GapCode.reaching(reach)
    codes = [{scan: code.encoded(layer.get(scan) or Gaps.none(counts[scan])) for scan in samples} for layer in gaps]
    return {
        "clouds": [
            {"scan": scan, "count": count, "spacing": float(f"{math.sqrt(samples[scan].area / max(count, 1)):.3g}")}
            for scan, count in counts.items()
        ],
        "points": packed({scan: one.points[one.shown] for scan, one in samples.items()}, 32767, "<i2"),
        "normals": packed({scan: one.normals for scan, one in samples.items()}, 127, "i1"),
        "gaps": [packed(layer, 1, "<i2") for layer in codes],
        "gapUnit": code.unit,
        "gapStep": code.step,
        "reach": reach,
        "size": float(f"{2 * max(sample.size for sample in samples.values()):.2g}"),
    }
