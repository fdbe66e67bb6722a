"""Which voxel sizes to try on a pair of clouds, within the limits of the search."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from foldreg.errors import InputError
from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.scale import choose_voxel_size
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.attempt import Effort
from foldreg.scan import Scan

EFFORTS = (
    Effort(cells=700, matches=700, seeds=200, poses=10),
    Effort(cells=700, matches=1600, seeds=1000, poses=64),
    Effort(cells=1000, matches=2000, seeds=1200, poses=64),
    Effort(cells=1400, matches=2400, seeds=1200, poses=48),
)
MOST_CELLS = 50_000
FEWEST_CELLS = 8
_STEP = 1.25


def plan_attempts(
    moving: Scan, fixed: Scan, seed: int, voxel_size: float | None = None, near: float | None = None
) -> Iterator[tuple[VoxelFrame, Effort]]:
    """A frame for each effort in turn. Efforts with equal cells share a frame, and so a description.

    With a given `voxel_size`, only the grid's direction changes. Sizes are otherwise chosen for the pair, and rounded
    to whole steps from `near` if it is given, so that a cloud meets the same few sizes in all its pairs.
    """
    rng = np.random.default_rng(seed)
    for cells, efforts in groupby(EFFORTS, key=lambda effort: effort.cells):
        size = voxel_size or choose_voxel_size(moving.coverage, fixed.coverage, cells)
        frame = VoxelFrame.random(float(size), rng)
        if voxel_size:
            for cloud in (moving, fixed):
                check_voxel_size(cloud, frame)
        else:
            if near:
                frame = replace(frame, voxel_size=near * _STEP ** round(math.log(size / near, _STEP)))
            if fixed.coverage.area > (2 * size) ** 2 * MOST_CELLS / 10:  # foliage holds more than its area
                while (excess := _count_cells(fixed, frame) / MOST_CELLS) > 1:
                    frame = replace(frame, voxel_size=frame.voxel_size * 1.05 * excess**0.5)
        yield from ((frame, effort) for effort in efforts)


def plan_finer(moving: Scan, fixed: Scan, seed: int, cells: int) -> Iterator[tuple[VoxelFrame, Effort]]:
    """One look with many more `cells`, for scans whose shape is too small for the usual voxels."""
    size = max(
        choose_voxel_size(moving.coverage, fixed.coverage, cells), math.sqrt(fixed.coverage.area / MOST_CELLS) / 2
    )
    yield VoxelFrame.random(size, np.random.default_rng(seed)), EFFORTS[-1]._replace(cells=cells)


def usual_voxel_size(cloud: Scan) -> float:
    """The size at which the search first looks at this cloud beside one like it."""
    return choose_voxel_size(cloud.coverage, cloud.coverage, EFFORTS[0].cells)


def check_voxel_size(cloud: Scan, frame: VoxelFrame) -> None:
    """Refuse a user's voxel size that would give a cloud too few or too many descriptors."""
    cells = _count_cells(cloud, frame)
    too_fine = cells > MOST_CELLS or cloud.coverage.area > (2 * frame.voxel_size) ** 2 * 2 * cloud.coverage.points
    if too_fine or cells <= FEWEST_CELLS:
        suited = usual_voxel_size(cloud)
        raise InputError(
            f"{cloud.name}: a voxel size of {frame.voxel_size:g} is too {'small' if too_fine else 'large'} for this "
            f"cloud; leave it unset, or try about {suited:.2g}"
        )


def _count_cells(cloud: Scan, frame: VoxelFrame) -> int:
    return label_voxels(frame.points_in(cloud.points), 2.0)[1]
