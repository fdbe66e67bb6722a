"""Moving Gaussian splats, as 3D Gaussian Splatting (Kerbl et al. 2023) stores them in a PLY file's properties."""

import math
from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from foldreg.errors import InputError
from foldreg.io.attributes import spread
from foldreg.io.records import Columns

_QUATERNION = ("rot_0", "rot_1", "rot_2", "rot_3")  # w first, at any length


def move_splats(attributes: Mapping[str, np.ndarray], linear: np.ndarray) -> Columns:
    """The splats' rotations, logarithmic sizes and spherical harmonics, once the 3x3 `linear` has acted on them."""
    left, stretches, right = np.linalg.svd(linear)
    if np.linalg.det(linear) < 0:
        raise InputError("Gaussian splats cannot be mirrored")
    scale_names = _numbered(attributes, "scale_")[:3]  # Flat splats have two.
    quaternions, scales = (
        np.column_stack([attributes[name] for name in names]).astype(np.float64) for names in (_QUATERNION, scale_names)
    )
    if np.ptp(stretches) < 1e-4 * stretches[0]:
        # The product of quaternions, as a matrix, keeps each one's length.
        x, y, z, w = Rotation.from_matrix(left @ right).as_quat()
        quaternions = quaternions @ np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])
        scales += np.log(stretches).mean()
    else:
        quaternions, scales = _stretched(quaternions, scales, linear)
    moved = (
        spread(_QUATERNION, quaternions) | spread(scale_names, scales) | _rotated_harmonics(attributes, left @ right)
    )
    return {name: column.astype(np.promote_types(attributes[name].dtype, "f4")) for name, column in moved.items()}


def _numbered(attributes: Mapping[str, np.ndarray], prefix: str) -> tuple[str, ...]:
    return tuple(takewhile(attributes.__contains__, (f"{prefix}{index}" for index in count())))


def _stretched(quaternions: np.ndarray, scales: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A splat is a unit ball under its matrix of axes, so its new axes are that product's singular vectors."""
    sizes, dimensions = np.exp(scales), scales.shape[1]
    valid = np.isfinite(sizes).all(axis=1) & np.isfinite(quaternions).all(axis=1) & quaternions.any(axis=1)
    axes = Rotation.from_quat(quaternions[valid], scalar_first=True).as_matrix()[:, :, :dimensions]
    rotations, sizes, _ = np.linalg.svd(linear @ axes * sizes[valid, None])
    rotations[:, :, 2] *= np.linalg.det(rotations)[:, None]
    quaternions[valid] = Rotation.from_matrix(rotations).as_quat(scalar_first=True)
    scales[valid] = np.log(np.maximum(sizes, np.finfo(np.float32).tiny))
    return quaternions, scales


def _rotated_harmonics(attributes: Mapping[str, np.ndarray], rotation: np.ndarray) -> Columns:
    """`f_rest` holds the coefficients from degree 1 up: all of red's, then green's, then blue's.

    The colour seen along a rotated direction must be the old one along the old direction. That is linear in the
    coefficients, so sampling enough directions gives the matrix exactly.
    """
    if not (names := _numbered(attributes, "f_rest_")):
        return {}
    degree = math.isqrt(len(names) // 3 + 1) - 1
    if len(names) != 3 * ((degree + 1) ** 2 - 1):
        raise InputError(f"its {len(names)} f_rest values are not the spherical harmonics of three colours")
    directions = np.random.default_rng(0).normal(size=(len(names) * 2, 3))
    new_from_old = np.linalg.lstsq(_harmonics(directions @ rotation.T, degree), _harmonics(directions, degree))[0]
    moved: Columns = {}
    for channel in np.split(np.array(names), 3):
        old = np.stack([attributes[name] for name in channel])
        moved |= zip(channel.tolist(), new_from_old.astype(np.promote_types(old.dtype, "f4")) @ old, strict=True)
    return moved


def _harmonics(directions: np.ndarray, degree: int) -> np.ndarray:
    """The real harmonics (N, K) with the Condon-Shortley phase: degree 1 is -y, z, -x."""
    x, y, z = directions.T[:, :, None]
    degrees, orders = np.transpose([(n, m) for n in range(1, degree + 1) for m in range(-n, n + 1)])
    values = sph_harm_y(degrees, np.abs(orders), np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
    return np.where(orders < 0, values.imag, values.real) * np.where(orders == 0, 1, math.sqrt(2))
