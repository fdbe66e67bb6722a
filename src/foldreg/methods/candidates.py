"""A classic method as a source of candidate poses."""

import math
from functools import partial
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.executors.threads import Mapper
from foldreg.geometry.resolution import mesh_resolution
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.methods import METHODS, Method
from foldreg.pose.candidates import CandidateSource
from foldreg.pose.pair import Pairing
from foldreg.scan import Scan

# Squares of one resolution that may cover the smaller scan, and the larger.
_MOST_SQUARES = (30_000, 150_000)
_FEWEST_SQUARES = 7000  # with fewer, a sparse scan would be smaller than the methods' radii


def method_candidates(name: Any, seed: int) -> CandidateSource:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"method {name!r}: unknown; choose from foldreg, {', '.join(METHODS)}")
    return partial(_propose, METHODS[name], seed)


def _propose(method: Method, seed: int, pair: Pairing, _: VoxelFrame, mapper: Mapper) -> np.ndarray:
    moving, fixed = pair.moving, pair.fixed
    # Estimated, since the triangles of a CAD model say nothing of its detail.
    resolution = max(
        max(mesh_resolution(scan.points)[0], math.sqrt(scan.coverage.area / squares))
        for scan, squares in zip((moving, fixed), _MOST_SQUARES, strict=True)
    )
    resolution = min(resolution, math.sqrt(fixed.coverage.area / _FEWEST_SQUARES))
    source, target = mapper(_as_measured, (moving, fixed))
    # Terrain and walls do not show which side is their outside, so the moving scan is tried both ways.
    *sides, prepared = mapper(
        lambda cloud, inside_out: method.prepare(cloud, resolution, inside_out=inside_out),
        (source, source, target),
        (False, True, False),
    )
    found = [pose for pose in mapper(lambda side: method.align(side, prepared, seed), sides) if pose is not None]
    poses = np.reshape(found, (-1, 4, 4))
    poses[:, :3, 3] += poses[:, :3, :3] @ moving.centre - fixed.centre
    return poses


def _as_measured(scan: Scan) -> Cloud:
    """The scan with its faces or grid, where it has any."""
    if scan.cloud and (scan.cloud.faces is not None or scan.cloud.native):
        return scan.cloud
    return Cloud(scan.points + scan.centre, name=scan.name)
