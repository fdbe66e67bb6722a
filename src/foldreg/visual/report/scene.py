"""Scans and their placings, as the numbers that the page draws."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from foldreg.geometry.transforms import rigid
from foldreg.visual.report.samples import Sample

Samples = Mapping[int, Sample]
Poses = Mapping[int, np.ndarray]

_NO_GAP = 65535
_FAR_APART = 3.0  # times the room that the scans would take side by side


def placing(samples: Samples, poses: Poses, label: str, **details: Any) -> dict[str, Any]:
    """Where each scan's sample lies under `poses`, counted from their middle, so that survey offsets cost no digits."""
    matrices = np.array([pose @ samples[scan].own_from_sample for scan, pose in poses.items()]).reshape(-1, 4, 4)
    matrices[:, :3, 3] -= matrices[:, :3, 3].sum(axis=0) / max(len(matrices), 1)
    rows = [[float(f"{value:.9g}") for value in matrix[:3].flat] for matrix in matrices]
    return {"label": label, "scans": list(poses), "matrices": rows, **details}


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
    x, y, z = (sample.points[sample.shown] * sample.size + sample.centre).T
    in_view = np.mean((np.abs(x) < z) & (np.abs(y) < z)) > 0.8
    is_flat_site = z.std() < 0.2 * min(x.std(), y.std())
    return "-y" if in_view and z.mean() < 10 * sample.size and not is_flat_site else "+z"


def packed_points(
    samples: Samples, gaps: Sequence[Mapping[int, np.ndarray]], reach: float, most_characters: int
) -> dict[str, Any]:
    """The shown points, normals and each layer of `gaps` in base64. If they are too many, each scan loses a share."""
    characters = sum(len(sample.shown) for sample in samples.values()) * (9 + 2 * len(gaps)) * 4 / 3
    counts = {scan: int(len(one.shown) * min(1, most_characters / characters)) for scan, one in samples.items()}

    def packed(columns: Mapping[int, np.ndarray], scale: float, dtype: str) -> str:
        values = np.concatenate([columns[scan][:count] for scan, count in counts.items()]) * scale
        return base64.b64encode(np.nan_to_num(np.rint(values), nan=_NO_GAP).astype(dtype).tobytes()).decode()

    gap_step = reach / (_NO_GAP - 1)
    return {
        "clouds": [
            {"scan": scan, "count": count, "spacing": float(f"{math.sqrt(samples[scan].area / max(count, 1)):.3g}")}
            for scan, count in counts.items()
        ],
        "points": packed({scan: one.points[one.shown] for scan, one in samples.items()}, 32767, "<i2"),
        "normals": packed({scan: one.normals[one.shown] for scan, one in samples.items()}, 127, "i1"),
        "gaps": [packed(layer, 1 / gap_step, "<u2") for layer in gaps],
        "gapStep": gap_step,
    }
