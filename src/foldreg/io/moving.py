"""Moving a cloud with all that belongs to it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foldreg.cloud import NORMAL, Cloud, stacked
from foldreg.geometry.transforms import apply_transform
from foldreg.io.attributes import spread
from foldreg.io.records import Columns, blocks


def move(cloud: Cloud, transform: np.ndarray) -> Cloud:
    """A new Cloud with the points moved by a 4x4 `transform`, which may scale, and with the normals turned."""
    transform = np.asarray(transform, np.float64)
    points = np.empty_like(cloud.points)
    with np.errstate(invalid="ignore"):
        for block in blocks(len(points)):
            points[block] = apply_transform(transform, cloud.points[block])

    # The inverse transpose keeps normals square to the surface; the factor keeps their length.
    turn = np.eye(4)
    turn[:3, :3] = np.linalg.inv(transform[:3, :3]).T * np.cbrt(abs(np.linalg.det(transform[:3, :3])))
    native, poses = cloud.native, cloud.scan_poses
    if native and native.normals is not None:
        native = replace(native, normals=apply_transform(turn, native.normals))
    if poses is not None:
        poses = transform @ poses
        left, _, right = np.linalg.svd(poses[:, :3, :3])
        poses[:, :3, :3] = left @ right  # A scanner's pose stays rigid.
    return replace(
        cloud,
        points=points,
        attributes=turn_normals(cloud.attributes, turn),
        face_attributes=turn_normals(cloud.face_attributes, turn),
        scan_poses=poses,
        native=native,
    )


def turn_normals(attributes: Mapping[str, np.ndarray], transform: np.ndarray) -> Columns:
    """Attributes with any normals among them turned by the 3x3 part of `transform`."""
    normals = stacked(attributes, NORMAL)
    if normals is None or normals.dtype.kind not in "iuf":
        return dict(attributes)
    precision = np.promote_types(normals.dtype, np.float32)
    return {**attributes, **spread(NORMAL, np.einsum("nj,ij->ni", normals, transform[:3, :3].astype(precision)))}
