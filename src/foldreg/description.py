"""`describe`: rotation-invariant descriptors of one scan."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foldreg.descriptors import patches
from foldreg.descriptors.choice import PYRAMID, Choice, choose_descriptor
from foldreg.descriptors.networks import Device
from foldreg.descriptors.patches import PATCH_POINTS, RADIUS_IN_VOXELS
from foldreg.descriptors.ppf_pyramid import describe_places
from foldreg.errors import InputError, check_positive, check_whole
from foldreg.executors.threads import Mapper, thread_mapper, usable_cores
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.io import as_cloud
from foldreg.pose.planning import check_voxel_size, usual_voxel_size
from foldreg.scan import Scan, prepare

MOST_KEYPOINTS = 1_000_000
_PATCH_POINTS = range(64, 20_001)


@dataclass(frozen=True, eq=False)
class Description:
    """`points` (K, 3) in the scan's own coordinates, and a row of `features` (K, D) for each.

    Like places have features that lie close together, provided that both scans had the same `descriptor`, model and
    `voxel_size`. Those of ppf-pyramid are unit vectors of 32 numbers.
    `register` takes a Description in place of its scan, and keeps in it the work that later calls can reuse.
    """

    points: np.ndarray
    features: np.ndarray
    voxel_size: float
    descriptor: str
    _scan: Scan = field(repr=False)

    @property
    def radius(self) -> float:
        """The same scale as `voxel_size`, given as the radius of a patch."""
        return self.voxel_size * RADIUS_IN_VOXELS


def describe(
    cloud: Any,
    *,
    descriptor: str | None = None,
    keypoints: Any = None,
    voxel_size: float | None = None,
    radius: float | None = None,
    patch_points: int = PATCH_POINTS,
    viewpoint: Any = None,
    model: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    device: Device = "cpu",
) -> Description:
    """Describe a path, Cloud or (N, 3) array.

    Args:
        descriptor: "ppf-pyramid", or a descriptor of patches: "ppf-foldnet", "fpfh", "shot" or "spin-images". By
            default it is the `model`'s, or else the first.
        keypoints: (K, 3) places on the scan to describe. By default they are spread evenly, two voxels apart.
        voxel_size, radius: the scale, in the scan's units; a patch has a radius of six voxels. By default it is
            chosen from the scan, so to compare two scans, pass the first one's when describing the second.
        patch_points: the most points in a patch. The paper uses 2,048 and 5,000.
        viewpoint: (3,) where the sensor stood, for the signs of a patch's normals. By default they follow the shape.
        model: a file from `foldreg train`, in place of the shipped weights.
        threads: the most threads to use. The result does not depend on it.
        device: where the network runs, "cpu" or "cuda".

    Raises:
        InputError: the scan cannot be read or is degenerate, or an argument is out of range.
    """
    choice = choose_descriptor(descriptor, model, device)
    _check_options(choice, voxel_size, radius, patch_points, viewpoint, threads)
    scan = prepare(cloud, "cloud")
    factors = scan.factors[:3]
    usual, given = usual_voxel_size(scan), voxel_size or radius
    size = radius / RADIUS_IN_VOXELS if radius else voxel_size or usual
    frame = VoxelFrame.random(float(size), np.random.default_rng(0))
    if given and choice.name != PYRAMID:
        patches.check_radius(scan, frame.voxel_size * RADIUS_IN_VOXELS, usual * RADIUS_IN_VOXELS)
    if given and (choice.name == PYRAMID or keypoints is None):
        check_voxel_size(scan, frame)
    if keypoints is not None:
        points = _keypoints(keypoints, scan, frame.voxel_size)
    elif choice.name != PYRAMID:
        points = patches.downsample_along_own_axes(scan.points, 2 * frame.voxel_size) + scan.centre
    else:
        described = scan.voxels(frame, choice.model)
        points = frame.points_out(described.cells.points) + scan.centre
        return Description(points / factors, described.features.copy(), frame.voxel_size, choice.name, scan)
    eye = None if viewpoint is None else _viewpoint(viewpoint) * factors - scan.centre
    with thread_mapper(threads or usable_cores()) as mapper:
        features = features_at(choice, scan, points - scan.centre, frame.voxel_size, mapper, patch_points, eye)
    return Description(points / factors, features, frame.voxel_size, choice.name, scan)


def features_at(
    choice: Choice,
    scan: Scan,
    places: np.ndarray,
    voxel_size: float,
    mapper: Mapper,
    patch_points: int = PATCH_POINTS,
    viewpoint: np.ndarray | None = None,
) -> np.ndarray:
    """Features (K, D) for (K, 3) places in the scan's centred coordinates."""
    if choice.name == PYRAMID:
        return describe_places(scan.points, places, voxel_size, choice.model.descriptor, choice.model.device, mapper)
    cloud = patches.patch_cloud(scan, places, voxel_size * RADIUS_IN_VOXELS, patch_points, viewpoint)
    return choice.patch_descriptor(patch_points)(cloud, mapper)


def _check_options(
    choice: Choice, voxel_size: Any, radius: Any, patch_points: Any, viewpoint: Any, threads: Any
) -> None:
    for name, length in (("voxel_size", voxel_size), ("radius", radius)):
        if length is not None:
            check_positive(name, length)
    if voxel_size and radius:
        raise InputError("voxel_size and radius: both set the scale, so give only one")
    if threads is not None:
        check_whole("threads", threads, 1)
    check_whole("patch_points", patch_points, _PATCH_POINTS[0])
    if patch_points > _PATCH_POINTS[-1]:
        raise InputError(f"patch_points: must be at most {_PATCH_POINTS[-1]:,}, not {patch_points:,}")
    if choice.name == PYRAMID and (viewpoint is not None or patch_points != PATCH_POINTS):
        raise InputError("viewpoint and patch_points: ppf-pyramid has no patches; they suit ppf-foldnet and its rivals")


def _keypoints(given: Any, scan: Scan, voxel_size: float) -> np.ndarray:
    points = as_cloud(given, "keypoints").points * scan.factors[:3]
    if len(points) > MOST_KEYPOINTS:
        raise InputError(f"keypoints: {len(points):,} given, of {MOST_KEYPOINTS:,} at the most")
    if not (np.abs(points - scan.centre) < 1e6 * voxel_size).all():
        raise InputError("keypoints: some are not finite, or lie nowhere near the scan")
    return points


def _viewpoint(given: Any) -> np.ndarray:
    try:
        return np.asarray_chkfinite(given, np.float64).reshape(3)
    except (TypeError, ValueError) as error:
        raise InputError(f"viewpoint: must be three finite numbers, not {given!r}") from error
