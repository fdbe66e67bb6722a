"""The kinds of motion that a pose may be held to."""

from typing import Literal

import numpy as np

Motion = Literal["rigid", "similarity", "level", "planar", "translation"]

FREEDOMS: dict[Motion, list[int]] = {
    "rigid": [0, 1, 2, 3, 4, 5],
    "similarity": [0, 1, 2, 3, 4, 5, 6],
    "level": [2, 3, 4, 5],
    "planar": [2, 3, 4],
    "translation": [3, 4, 5],
}
"""Which of a small motion's seven numbers are free: rotations about x, y and z, translations, and a log scale."""


def small_motion(step: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """The 4x4 of those seven numbers, rotating and scaling about `pivot`. What is zero in them stays exactly so."""
    x, y, z = step[:3] / 2
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    motion = np.eye(4)
    motion[:3, :3] = np.exp(step[6]) * (np.eye(3) + 2 * (cross + cross @ cross) / (1 + x * x + y * y + z * z))  # Cayley
    motion[:3, 3] = step[3:6] + (np.eye(3) - motion[:3, :3]) @ pivot
    return motion


def nearest_of_kind(motion: Motion, poses: np.ndarray, pivot: np.ndarray, height: float) -> np.ndarray:
    """The nearest poses (H, 4, 4) of this kind that put `pivot` in the same place. A planar one rises by `height`."""
    if motion in ("rigid", "similarity"):
        return poses
    angles = np.arctan2(poses[:, 1, 0] - poses[:, 0, 1], poses[:, 0, 0] + poses[:, 1, 1]) * (motion != "translation")
    held = np.tile(np.eye(4), (len(poses), 1, 1))
    held[:, 0, 0] = held[:, 1, 1] = np.cos(angles)
    held[:, 1, 0], held[:, 0, 1] = np.sin(angles), 0.0 - np.sin(angles)
    held[:, :3, 3] = poses[:, :3, 3] + (poses[:, :3, :3] - held[:, :3, :3]) @ pivot
    if motion == "planar":
        held[:, 2, 3] = height
    return held
