"""A classic method as `register` runs it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.description import Description
from foldreg.errors import InputError
from foldreg.executors.threads import Mapper
from foldreg.geometry.resolution import mesh_resolution
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.io import as_cloud, as_stream
from foldreg.methods import METHODS, Method
from foldreg.pose.proposals import Proposer, Scan

_MOST_ROWS = 2_500_000  # a larger file is not read again for its grid
# Squares of one resolution that may cover the smaller scan, and the larger.
_MOST_SQUARES = (30_000, 150_000)
_FEWEST_SQUARES = 7000  # with fewer, a sparse scan would be smaller than the methods' radii


def method_proposer(name: Any, seed: int) -> Proposer:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"method {name!r}: unknown; choose from foldreg, {', '.join(METHODS)}")
    return partial(_propose, METHODS[name], seed)


def _propose(method: Method, seed: int, moving: Scan, fixed: Scan, _: VoxelFrame, mapper: Mapper) -> np.ndarray:
    # Estimated, since the triangles of a CAD model say nothing of its detail.
    resolution = max(
        max(mesh_resolution(scan.cloud.clean.points)[0], math.sqrt(scan.cloud.clean.coverage.area / squares))
        for scan, squares in zip((moving, fixed), _MOST_SQUARES, strict=True)
    )
    resolution = min(resolution, math.sqrt(fixed.cloud.clean.coverage.area / _FEWEST_SQUARES))
    source, target = mapper(_as_measured, (moving, fixed))
    # Terrain and walls do not show which side is their outside, so the moving scan is tried both ways.
    *sides, prepared = mapper(
        lambda cloud, inside_out: method.prepare(cloud, resolution, inside_out=inside_out),
        (source, source, target),
        (False, True, False),
    )
    found = [pose for pose in mapper(lambda side: method.align(side, prepared, seed), sides) if pose is not None]
    poses = np.reshape(found, (-1, 4, 4))
    poses[:, :3, 3] += poses[:, :3, :3] @ moving.cloud.clean.centre - fixed.cloud.clean.centre
    return poses


def _as_measured(scan: Scan) -> Cloud:
    """The scan with its faces or grid, which cleaning drops."""
    clean = scan.cloud.clean
    if not isinstance(scan.given, Description):
        stream = as_stream(scan.given)
        if stream.head.faces is not None or (stream.head.native and stream.count <= _MOST_ROWS):
            cloud = as_cloud(stream)
            return replace(cloud, points=cloud.points * scan.scale)
    return Cloud(clean.points + clean.centre, name=clean.name)
