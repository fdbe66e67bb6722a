"""The TUM RGB-D layout: `depth.txt` lists images by time, and `groundtruth.txt` holds poses at other times."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from foldreg.errors import InputError
from foldreg.fusion.frames import Camera, Frame, Recording, number_rows, read_text, split_cells
from foldreg.geometry.transforms import rigid
from foldreg.io.damage import named

# The depth images are registered to the colour camera, so these are its intrinsics.
_CAMERAS = {
    "1": Camera(517.3, 516.5, 318.6, 255.3, "published for TUM's freiburg1", assumed=True),
    "2": Camera(520.9, 521.0, 325.1, 249.7, "published for TUM's freiburg2", assumed=True),
    "3": Camera(535.4, 539.2, 320.1, 247.6, "published for TUM's freiburg3", assumed=True),
}
_ANY_CAMERA = Camera(525.0, 525.0, 319.5, 239.5, "that TUM gives for any Kinect", assumed=True)
_LONGEST_GAP = 0.11  # seconds between two poses that a frame's pose is interpolated from
_MOST_OFFSET = 0.02  # seconds to the nearest pose otherwise, as in TUM's own tools


def find_recording(folder: Path, entries: Mapping[str, Path]) -> Recording | None:
    """The recording in `folder`, whose `entries` are keyed by their names in lower case, if it has this layout."""
    if "depth.txt" not in entries:
        return None
    if "groundtruth.txt" not in entries:
        raise InputError(f"{folder}: has depth.txt but no groundtruth.txt; fusing needs the camera's poses")
    with named(entries["depth.txt"]):
        listing = read_text(entries["depth.txt"])
        images = _images(listing)
    with named(entries["groundtruth.txt"]):
        times, poses = _trajectory(read_text(entries["groundtruth.txt"]))
    frames = [Frame(folder / name, _pose_at(time, times, poses)) for time, name in images]
    sensor = re.search(r"(?<![a-z])fr(?:eiburg)?([123])(?!\d)", f"{listing[:500]} {folder.absolute().name}".lower())
    return Recording(folder, frames, 5000.0, _CAMERAS[sensor[1]] if sensor else _ANY_CAMERA)


def _images(listing: str) -> list[tuple[float, str]]:
    images = set()
    for number, line in number_rows(listing):
        try:
            time, name = split_cells(line, most=1)
            if re.match(r"\d+[\s;]", name):  # The time's decimals, cut off at a decimal comma.
                raise ValueError
            images.add((float(time), name.replace("\\", "/")))
        except ValueError:
            raise InputError(f"line {number} is not a time and a file name: {line[:60]!r}") from None
    if not images:
        raise InputError("lists no depth images")
    return sorted(images)


def _trajectory(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Rising times (N,), and for each a valid position and quaternion (N, 7)."""
    rows = []
    for number, line in number_rows(text):
        try:
            rows.append(np.array(split_cells(line), float).reshape(8))
        except ValueError:
            raise InputError(f"line {number} is not 'time tx ty tz qx qy qz qw': {line[:60]!r}") from None
    table = np.reshape(rows, (-1, 8))
    table = table[np.isfinite(table).all(axis=1) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1) < 0.02)]
    if not len(table):
        raise InputError("holds no valid pose")
    times, rows_by_time = np.unique(table[:, 0], return_index=True)
    return times, table[rows_by_time, 1:]


def _pose_at(time: float, times: np.ndarray, poses: np.ndarray) -> np.ndarray | None:
    after = int(np.searchsorted(times, time))
    around = np.clip([after - 1, after], 0, len(times) - 1)
    (start, end), ends = times[around], poses[around]
    if 0 < end - start <= _LONGEST_GAP:
        share = (time - start) / (end - start)
    elif min(abs(time - start), abs(end - time)) <= _MOST_OFFSET:
        share = float(abs(end - time) < abs(time - start))
    else:
        return None
    rotation = Slerp([0, 1], Rotation.from_quat(ends[:, 3:]))(share)
    return rigid(rotation.as_matrix(), ends[0, :3] + share * (ends[1, :3] - ends[0, :3]))
