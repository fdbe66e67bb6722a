"""Choose the voxel size from the clouds themselves, so that no unit is ever asked for."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.downsampling import label_voxels

_MEASURING_CELLS = 1000
_SMALLER_CLOUD_SHARE = 0.6  # of the cells asked for
_POINTS_IN_A_CELL = 1.5  # finer cells than this would hold no more shape, only gaps
_FEWEST_COVERED = 25


class Coverage(NamedTuple):
    """How much surface a cloud covers, in its own units, and with how many points."""

    area: float
    points: int


def measure_coverage(points: np.ndarray) -> Coverage:
    """Estimate the area of centred, distinct (N, 3) points by counting the grid cells that they occupy."""
    wanted = min(_MEASURING_CELLS, len(points) / 3)
    size = 2 * np.abs(points).max() / np.sqrt(wanted)
    for _ in range(8):
        excess = label_voxels(points, size)[1] / wanted
        size *= np.sqrt(excess)
        if 0.85 < excess < 1.15:
            break
    return Coverage(float(wanted * size**2), len(points))


def is_too_small(small: Coverage, large: Coverage) -> bool:
    """Whether the one cloud, lying on the other, would cover too few of its points to have a shape there."""
    return small.area / large.area < min(_FEWEST_COVERED / large.points, 0.01)


def choose_voxel_size(first: Coverage, second: Coverage, cells: float) -> float:
    """The voxel size at which two clouds get about `cells` descriptors each: one to a cell of two voxels a side."""
    smaller, larger = sorted((first.area, second.area))
    cell_area = min(np.sqrt(smaller) * np.sqrt(larger), smaller / _SMALLER_CLOUD_SHARE) / cells
    sparsest = max(cloud.area / cloud.points for cloud in (first, second))
    return float(np.sqrt(max(cell_area, _POINTS_IN_A_CELL * sparsest)) / 2)
