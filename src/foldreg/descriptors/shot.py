"""SHOT, the signature of histograms of orientations (Tombari, Salti and Di Stefano 2010), laid out as in PCL."""

import math

import numpy as np

from foldreg.descriptors.histograms import SAME_PLACE, fill_by_patch, scaled_to_one
from foldreg.descriptors.protocol import PatchCloud
from foldreg.executors.threads import Mapper
from foldreg.geometry.compiled import inlined, kernel
from foldreg.geometry.neighbours import build_tree

_SECTORS, _STEPS = 8, 10
_LAYOUT = (_SECTORS, 2, 2, _STEPS + 1)  # azimuth; inner or outer shell; below or above; the cosine of a normal with z
_FEWEST_POINTS = 5


def shot(cloud: PatchCloud, mapper: Mapper = map) -> np.ndarray:
    """Unit vectors (K, 352), or zeros where a patch has too few points to give it a frame."""
    return scaled_to_one(fill_by_patch(cloud, build_tree(cloud.points), math.prod(_LAYOUT), _fill, mapper), 2)


def local_frames(block: PatchCloud, starts: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each member's offset from its keypoint, and each patch's own axes as the rows of (K, 3, 3)."""
    offsets, scatters = np.empty((len(members), 3), np.float32), np.zeros((len(block.keypoints), 3, 3))
    _scatter(block.points, block.keypoints, starts, members, offsets, scatters)
    axes = np.linalg.eigh(scatters).eigenvectors
    frames = np.stack([axes[..., 2], axes[..., 1], axes[..., 0]], axis=1)
    _face_most_points(offsets, starts, frames)
    frames[:, 1] = np.cross(frames[:, 2], frames[:, 0])
    return offsets, frames


def _fill(block: PatchCloud, starts: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
    offsets, frames = local_frames(block, starts, members)
    _vote(offsets, block.normals, starts, members, frames, rows.reshape(-1, *_LAYOUT))


@kernel
def _scatter(
    points: np.ndarray,
    keypoints: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    scatters: np.ndarray,
) -> None:
    """Each member's offset from its keypoint, and the lower half of their scatter, in which far points weigh less."""
    for k in range(len(keypoints)):
        for i in range(starts[k], starts[k + 1]):
            for axis in range(3):
                offsets[i, axis] = points[members[i], axis] - keypoints[k, axis]
            weight = 1 - np.sqrt(offsets[i, 0] ** 2 + offsets[i, 1] ** 2 + offsets[i, 2] ** 2)
            for row in range(3):
                for column in range(row + 1):
                    scatters[k, row, column] += weight * offsets[i, row] * offsets[i, column]


@inlined
def _along(frames: np.ndarray, k: int, axis: int, vectors: np.ndarray, i: int) -> float:
    return frames[k, axis, 0] * vectors[i, 0] + frames[k, axis, 1] * vectors[i, 1] + frames[k, axis, 2] * vectors[i, 2]


@kernel
def _face_most_points(offsets: np.ndarray, starts: np.ndarray, frames: np.ndarray) -> None:
    """Turn x and z to the side with more points, or in a tie to the side of their mean. Too few points get no frame."""
    for k in range(len(frames)):
        for axis in (0, 2):
            count, majority, total = 0, 0, 0.0
            for i in range(starts[k], starts[k + 1]):
                if offsets[i, 0] ** 2 + offsets[i, 1] ** 2 + offsets[i, 2] ** 2 > SAME_PLACE:
                    along = _along(frames, k, axis, offsets, i)
                    count, majority, total = count + 1, majority + (1 if along >= 0 else -1), total + along
            sign = -1 if majority < 0 or (majority == 0 and total < 0) else 1
            for column in range(3):
                frames[k, axis, column] *= sign * (count >= _FEWEST_POINTS)


@inlined
def _nearest_cell(place: float, cells: int) -> tuple[int, int, float]:
    """The cell that holds `place`, which is counted in cells; the next nearest; and the distance from its middle."""
    cell = min(int(place), cells - 1)
    off_centre = place - cell - 0.5
    return cell, cell + (1 if off_centre > 0 else -1), abs(off_centre)


@kernel
def _vote(
    offsets: np.ndarray,
    normals: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    frames: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Each point has a vote along each of the four dimensions, and shares it with the next nearest cell there."""
    for k in range(len(frames)):
        for i in range(starts[k], starts[k + 1]):
            x, y = _along(frames, k, 0, offsets, i), _along(frames, k, 1, offsets, i)
            z = _along(frames, k, 2, offsets, i)
            squared = x * x + y * y + z * z
            if squared <= SAME_PLACE:
                continue
            distance, cosine = np.sqrt(squared), _along(frames, k, 2, normals, members[i])
            elevation = np.arcsin(max(-1.0, min(z / distance, 1.0)))
            sector, next_sector, sideways = _nearest_cell((np.arctan2(y, x) / np.pi + 1) * _SECTORS / 2, _SECTORS)
            shell, next_shell, outwards = _nearest_cell(2 * distance, 2)
            half, next_half, upwards = _nearest_cell(2 * elevation / np.pi + 1, 2)
            step, next_step, tilted = _nearest_cell((1 + cosine) * _STEPS / 2 + 0.5, _STEPS + 1)
            votes[k, sector, shell, half, step] += 4 - sideways - outwards - upwards - tilted
            votes[k, next_sector % _SECTORS, shell, half, step] += sideways
            votes[k, sector, shell, half, next_step % _STEPS] += tilted  # PCL wraps after ten of the eleven bins
            if 0 <= next_shell < 2:
                votes[k, sector, next_shell, half, step] += outwards
            if 0 <= next_half < 2:
                votes[k, sector, shell, next_half, step] += upwards
