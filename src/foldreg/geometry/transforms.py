"""Rigid motions as 4x4 float64 matrices that act on column vectors."""

import numpy as np


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """The motion that turns by the 3x3 `rotation`, then shifts by `translation`."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move (N, 3) points."""
    # einsum stays off BLAS, whose idle threads would spin against ours.
    return np.einsum("nj,ij->ni", points, transform[:3, :3]) + transform[:3, 3]


def invert(transform: np.ndarray) -> np.ndarray:
    """The opposite motion."""
    rotation = transform[:3, :3].T
    return rigid(rotation, -rotation @ transform[:3, 3])


def rotation_degrees(transform: np.ndarray) -> float:
    """The angle by which a motion turns."""
    rotation = transform[:3, :3]
    sine = np.linalg.norm(rotation - rotation.T) / np.sqrt(8)
    return float(np.degrees(np.arctan2(sine, (np.trace(rotation) - 1) / 2)))


def random_motion(rng: np.random.Generator, reach: float = 0.0) -> np.ndarray:
    """A uniformly random turn, then a shift of up to `reach` along each axis."""
    axes, triangle = np.linalg.qr(rng.normal(size=(3, 3)))
    axes *= np.sign(np.diag(triangle))
    return rigid(axes * np.sign(np.linalg.det(axes)), rng.uniform(-reach, reach, 3))
