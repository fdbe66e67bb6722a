"""What CGF (Khoury, Zhou and Koltun, ICCV 2017) sees of a patch: a spherical histogram along the patch's own axes."""

import math

import numpy as np

from foldreg.descriptors.histograms import fill_by_patch, scaled_to_one
from foldreg.descriptors.protocol import PatchCloud
from foldreg.descriptors.shot import local_frames
from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import Tree

_SHELLS, _ELEVATIONS, _AZIMUTHS = _LAYOUT = (17, 11, 12)
SHAPE = (math.prod(_LAYOUT),)
_INNERMOST = 0.1  # radii; the shells widen in a constant ratio from here


def spherical_histograms(cloud: PatchCloud, tree: Tree) -> np.ndarray:
    """The share of each patch's points in each bin."""
    return scaled_to_one(fill_by_patch(cloud, tree, SHAPE[0], _fill, map), 1)


def _fill(block: PatchCloud, starts: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
    offsets, frames = local_frames(block, starts, members)
    frames[np.einsum("ki,ki->k", frames[:, 2], block.keypoint_normals) < 0, 1:] *= -1
    _count(offsets, starts, frames, rows.reshape(-1, *_LAYOUT))


@kernel
def _count(offsets: np.ndarray, starts: np.ndarray, frames: np.ndarray, counts: np.ndarray) -> None:
    for k in range(len(frames)):
        for i in range(starts[k], starts[k + 1]):
            x = y = z = 0.0
            for axis in range(3):
                x += frames[k, 0, axis] * offsets[i, axis]
                y += frames[k, 1, axis] * offsets[i, axis]
                z += frames[k, 2, axis] * offsets[i, axis]
            distance = np.sqrt(x * x + y * y + z * z)
            if distance > _INNERMOST:
                shell = int(_SHELLS * (1 - np.log(distance) / np.log(_INNERMOST)))
                elevation = int(_ELEVATIONS * np.arctan2(np.sqrt(x * x + y * y), z) / np.pi)
                azimuth = int(_AZIMUTHS * (np.arctan2(y, x) / np.pi + 1) / 2) % _AZIMUTHS
                counts[k, min(shell, _SHELLS - 1), min(elevation, _ELEVATIONS - 1), azimuth] += 1
