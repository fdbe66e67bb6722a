"""Moving a cloud with all that belongs to it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foldreg.cloud import NORMAL, Cloud, stacked
from foldreg.geometry.transforms import apply_transform
from foldreg.io.attributes import spread
from foldreg.io.damage import named
from foldreg.io.records import Columns, blocks

_WAVEFORM_DIRECTION = ("x_t", "y_t", "z_t")  # in LAS
_SPLAT = ("rot_0", "rot_1", "rot_2", "rot_3", "scale_0", "scale_1")


def move(cloud: Cloud, transform: np.ndarray) -> Cloud:
    """A new Cloud moved by a 4x4 `transform`, which may scale, with its normals, scanners and Gaussian splats."""
    transform = np.asarray(transform, np.float64)
    linear = transform[:3, :3]
    points = np.empty_like(cloud.points)
    with np.errstate(invalid="ignore"):
        for block in blocks(len(points)):
            points[block] = apply_transform(transform, cloud.points[block])

    attributes = rotate_normals(cloud.attributes, transform)
    if (directions := stacked(attributes, _WAVEFORM_DIRECTION)) is not None and directions.dtype.kind == "f":
        attributes |= spread(_WAVEFORM_DIRECTION, np.einsum("nj,ij->ni", directions, linear.astype(directions.dtype)))
    if all(name in attributes for name in _SPLAT):
        from foldreg.io.splats import move_splats

        with named(cloud.name):
            attributes |= move_splats(attributes, linear)
    native = cloud.native
    if native and native.normals is not None:
        native = replace(native, normals=_rotated(native.normals, linear))
    return replace(
        cloud,
        points=points,
        attributes=attributes,
        face_attributes=rotate_normals(cloud.face_attributes, transform),
        scan_poses=None if cloud.scan_poses is None else nearest_rigid(transform @ cloud.scan_poses),
        native=native,
    )


def nearest_rigid(poses: np.ndarray) -> np.ndarray:
    """Poses (K, 4, 4) without their scale."""
    left, _, right = np.linalg.svd(poses[:, :3, :3])
    rigid = poses.copy()
    rigid[:, :3, :3] = left @ right
    return rigid


def rotate_normals(attributes: Mapping[str, np.ndarray], transform: np.ndarray) -> Columns:
    """Attributes with any normals among them rotated by the 3x3 part of `transform`."""
    normals = stacked(attributes, NORMAL)
    if normals is None or normals.dtype.kind not in "iuf":
        return dict(attributes)
    return {**attributes, **spread(NORMAL, _rotated(normals, transform[:3, :3]))}


def _rotated(normals: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The inverse transpose keeps normals square to the surface. They keep their length."""
    normals = normals.astype(np.promote_types(normals.dtype, np.float32), copy=False)
    stretches = np.linalg.svdvals(linear)
    rotated = np.einsum("nj,ij->ni", normals, (np.linalg.inv(linear).T * stretches[1]).astype(normals.dtype))
    if np.ptp(stretches) > 1e-7 * stretches[0]:
        before, after = (np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (normals, rotated))
        rotated *= np.divide(before, after, out=np.ones_like(after), where=after > 0)
    return rotated
