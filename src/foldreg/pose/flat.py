"""2D laser scans. Each is raised into walls, which every later stage can treat as any other surface."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldreg.geometry.downsampling import downsample
from foldreg.geometry.scale import measure_coverage
from foldreg.scan import Scan

_FLAT = 1e-3  # of a scan's width
_HEIGHT = 0.4  # of the smaller scan's radius
_LAYERS = 24


def with_heights(given: Any) -> Any:
    """An (N, 2) array as (N, 3). Anything else stays as it is."""
    if isinstance(given, np.ndarray) and given.shape[1:] == (2,) and given.dtype.kind in "iuf":
        return np.column_stack([given, np.zeros(len(given))])
    return given


def as_walls(first: Scan, second: Scan) -> tuple[Scan, Scan]:
    """Both scans as walls of one height, if both are flat in z; otherwise as they are."""
    if any(np.ptp(scan.points[:, 2]) > _FLAT * np.ptp(scan.points) for scan in (first, second)):
        return first, second
    height = _HEIGHT * min(np.sqrt(scan.points.var(axis=0).sum()) for scan in (first, second))
    return _raised(first, height), _raised(second, height)


def _raised(scan: Scan, height: float) -> Scan:
    outline = downsample(scan.points * [1, 1, 0], height / _LAYERS / 2)
    points = np.repeat(outline, _LAYERS, axis=0)
    # Staggered, so that each point's nearest neighbours are not merely copies of itself.
    layers = np.arange(_LAYERS) + np.random.default_rng(0).random((len(outline), 1))
    points[:, 2] = (layers.ravel() / _LAYERS - 0.5) * height
    walls = replace(scan, points=points, coverage=measure_coverage(points), triplets=np.empty((0, 3, 3)), cloud=None)
    return replace(walls, centre=scan.centre * [1, 1, 0])  # two lasers may be mounted at different heights
