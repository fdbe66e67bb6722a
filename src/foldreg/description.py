"""`describe`: rotation-invariant descriptors of one scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldreg.arguments import check_positive
from foldreg.descriptors.ppf_pyramid import describe_voxels, features_at
from foldreg.errors import InputError
from foldreg.geometry.cleaning import clean
from foldreg.geometry.scale import choose_voxel_size
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.io import as_cloud, surface_points
from foldreg.pose.planning import EFFORTS, check_voxel_size


@dataclass(frozen=True, eq=False)
class Description:
    """`points` (K, 3) in the scan's own coordinates, and a unit vector for each in `features` (K, 32).

    Like places have features with a large dot product, provided that both scans had the same `voxel_size`.
    """

    points: np.ndarray
    features: np.ndarray
    voxel_size: float


def describe(cloud: Any, *, keypoints: Any = None, voxel_size: float | None = None) -> Description:
    """Describe a path, Cloud or (N, 3) array.

    Args:
        keypoints: (K, 3) places on the scan to describe. By default they are spread evenly, two voxels apart.
        voxel_size: in the scan's units. By default it is chosen from the scan, so to compare two scans, pass the
            first one's when describing the second.

    Raises:
        InputError: the scan cannot be read or is degenerate, or an argument is out of range.
    """
    given = as_cloud(cloud, "cloud")
    cleaned = clean(surface_points(given), given.name)
    if voxel_size is None:
        voxel_size = choose_voxel_size(cleaned.coverage, cleaned.coverage, EFFORTS[-1].cells)
    check_positive("voxel_size", voxel_size)
    frame = VoxelFrame.random(float(voxel_size), np.random.default_rng(0))
    check_voxel_size(cleaned, frame)
    described = describe_voxels(frame.points_in(cleaned.points))
    if keypoints is None:
        return Description(
            frame.points_out(described.cells.points) + cleaned.centre, described.features, frame.voxel_size
        )
    places = as_cloud(keypoints, "keypoints").points
    in_voxels = frame.points_in(places - cleaned.centre)
    if not (np.abs(in_voxels) < 1e6).all():
        raise InputError("keypoints: some are not finite, or lie nowhere near the scan")
    return Description(places.copy(), features_at(described, in_voxels), frame.voxel_size)
