"""Rigid motions as 4x4 float64 matrices that act on column vectors."""

import numpy as np


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """The motion that applies the 3x3 `rotation`, then adds `translation`."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def translation(offset: np.ndarray) -> np.ndarray:
    return rigid(np.eye(3), offset)


def apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move (N, 3) points."""
    # einsum stays off BLAS, whose idle threads would spin against ours.
    return np.einsum("nj,ij->ni", points, transform[:3, :3]) + transform[:3, 3]


def invert(transform: np.ndarray) -> np.ndarray:
    """The opposite motion or similarity, of one matrix or of each in a stack (..., 4, 4)."""
    inverse = transform.copy()
    inverse[..., :3, :3] = transform[..., :3, :3].mT / _squared_scales(transform)
    inverse[..., :3, 3:] = -inverse[..., :3, :3] @ transform[..., :3, 3:]
    return inverse


def adjoint(poses: np.ndarray) -> np.ndarray:
    """(..., 6, 6): takes a small rotation and translation before each pose to the same motion after it."""
    rotations, result = poses[..., :3, :3] / np.sqrt(_squared_scales(poses)), np.zeros((*poses.shape[:-2], 6, 6))
    result[..., :3, :3], result[..., 3:, 3:] = rotations, poses[..., :3, :3]
    result[..., 3:, :3] = np.cross(poses[..., :3, 3:], rotations, axis=-2)
    return result


def scale_of(transform: np.ndarray) -> float:
    """The factor by which a similarity enlarges."""
    return float(np.sqrt(_squared_scales(transform).item()))


def _squared_scales(poses: np.ndarray) -> np.ndarray:
    """(..., 1, 1), from the third column, which a level motion has exactly."""
    return np.square(poses[..., :3, 2:3]).sum(axis=-2, keepdims=True)


def pose_distances(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far apart (A, 4, 4) and (B, 4, 4) poses put the same (N, 3) points: root mean squares (A, B)."""
    homogeneous = np.column_stack([points, np.ones(len(points))])
    spreads, axes = np.linalg.eigh(np.einsum("ni,nj->ij", homogeneous, homogeneous) / len(points))
    root = axes * np.sqrt(np.abs(spreads))
    offsets = (first[:, :3] @ root).reshape(-1, 1, 12) - (second[:, :3] @ root).reshape(1, -1, 12)
    return np.sqrt(np.einsum("abi,abi->ab", offsets, offsets))


def distinct_poses(poses: np.ndarray, points: np.ndarray, apart: float) -> list[int]:
    """Indices of the poses that put `points` at least `apart` from where every earlier kept pose puts them."""
    repeated, kept = np.zeros(len(poses), np.bool_), []
    for index, close in enumerate(pose_distances(poses, poses, points) < apart):
        if not repeated[index]:
            kept.append(index)
            repeated |= close
    return kept


def rotation_degrees(transform: np.ndarray) -> float:
    """The angle by which a motion rotates."""
    rotation = transform[:3, :3] / scale_of(transform)
    sine = np.linalg.norm(rotation - rotation.T) / np.sqrt(8)
    return float(np.degrees(np.arctan2(sine, (np.trace(rotation) - 1) / 2)))


def random_motion(rng: np.random.Generator, reach: float = 0.0) -> np.ndarray:
    """A uniformly random rotation, then a translation of up to `reach` along each axis."""
    axes, triangle = np.linalg.qr(rng.normal(size=(3, 3)))
    axes *= np.sign(np.diag(triangle))
    return rigid(axes * np.sign(np.linalg.det(axes)), rng.uniform(-reach, reach, 3))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., D) at length 1; zero stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20)
