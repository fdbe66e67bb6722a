"""`describe`: rotation-invariant descriptors of one scan."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foldreg.arguments import check_positive
from foldreg.descriptors.ppf_pyramid import WEIGHTS, features_at
from foldreg.errors import InputError
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.io import as_cloud
from foldreg.loading import load_clean
from foldreg.models import Device, check_device, load_model
from foldreg.pose.indexed import SearchCloud
from foldreg.pose.planning import check_voxel_size, usual_voxel_size

DESCRIPTORS = ("ppf-pyramid",)


@dataclass(frozen=True, eq=False)
class Description:
    """`points` (K, 3) in the scan's own coordinates, and a unit vector for each in `features` (K, 32).

    Like places have features with a large dot product, provided that both scans had the same `voxel_size`.
    `register` takes a Description in place of its scan, and keeps in it the work that later calls can reuse.
    """

    points: np.ndarray
    features: np.ndarray
    voxel_size: float
    _scan: SearchCloud = field(repr=False)


def describe(
    cloud: Any,
    *,
    descriptor: str = DESCRIPTORS[0],
    keypoints: Any = None,
    voxel_size: float | None = None,
    device: Device = "cpu",
) -> Description:
    """Describe a path, Cloud or (N, 3) array.

    Args:
        descriptor: the network that describes it.
        keypoints: (K, 3) places on the scan to describe. By default they are spread evenly, two voxels apart.
        voxel_size: in the scan's units. By default it is chosen from the scan, so to compare two scans, pass the
            first one's when describing the second.
        device: where the network runs, "cpu" or "cuda".

    Raises:
        InputError: the scan cannot be read or is degenerate, or an argument is out of range.
    """
    load_network(descriptor, device)
    if voxel_size is not None:
        check_positive("voxel_size", voxel_size)
    scan = search_cloud(cloud, "cloud")
    frame = VoxelFrame.random(float(voxel_size or usual_voxel_size(scan.clean)), np.random.default_rng(0))
    if voxel_size is not None:
        check_voxel_size(scan.clean, frame)
    described = scan.indexed(frame, device).described
    if keypoints is None:
        points = frame.points_out(described.cells.points) + scan.clean.centre
        return Description(points, described.features.copy(), frame.voxel_size, scan)
    places = as_cloud(keypoints, "keypoints").points
    in_voxels = frame.points_in(places - scan.clean.centre)
    if not (np.abs(in_voxels) < 1e6).all():
        raise InputError("keypoints: some are not finite, or lie nowhere near the scan")
    return Description(places.copy(), features_at(described, in_voxels), frame.voxel_size, scan)


def load_network(descriptor: str, device: Device) -> None:
    """Check both names and load the network now, before two threads would each do it."""
    if descriptor not in DESCRIPTORS:
        raise InputError(f"descriptor {descriptor!r}: unknown; choose from {', '.join(DESCRIPTORS)}")
    check_device(device)
    load_model(WEIGHTS, device)


def search_cloud(given: Any, name: str, scale: float = 1.0) -> SearchCloud:
    """What the search needs of any input, multiplied by `scale`. A Description brings its earlier work along."""
    if isinstance(given, Description):
        return given._scan if scale == 1 else SearchCloud(given._scan.clean.scaled(scale))
    return SearchCloud(load_clean(given, name).scaled(scale))
