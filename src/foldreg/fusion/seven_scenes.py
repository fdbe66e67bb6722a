"""The layout of 7-Scenes and 3DMatch: `frame-000000.depth.png` in millimetres, beside `frame-000000.pose.txt`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.errors import InputError
from foldreg.fusion.frames import Camera, Frame, Recording
from foldreg.geometry.transforms import rigid
from foldreg.io import read_matrix

_DEPTH, _POSE = ".depth.png", ".pose.txt"
_CAMERA = Camera(585.0, 585.0, 320.0, 240.0, "published for 7-Scenes", assumed=True)
_MOST_STRETCH = 0.02  # Tracked poses drift a little from being rotations.


def find_recording(folder: Path, entries: Mapping[str, Path]) -> Recording | None:
    """The recording in `folder`, whose `entries` are keyed by their names in lower case, if it has this layout."""
    frames = [
        Frame(path, _read_pose(entries.get(name.removesuffix(_DEPTH) + _POSE)))
        for name, path in entries.items()
        if name.endswith(_DEPTH)
    ]
    return Recording(folder, frames, 1000.0, _CAMERA) if frames else None


def _read_pose(path: Path | None) -> np.ndarray | None:
    """None where tracking was lost, which the data sets mark with infinities, NaN, zeros or no file."""
    if path is None:
        return None
    try:
        pose = read_matrix(path)
    except InputError:
        return None
    if np.abs(np.linalg.svdvals(pose[:3, :3]) - 1).max() > _MOST_STRETCH:
        return None
    return rigid(Rotation.from_matrix(pose[:3, :3]).as_matrix(), pose[:3, 3])
