"""The files that say where a set's views belong. A pose is the 4x4 that takes a view into the common frame."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from foldreg.benchmarks.logs import read_text, read_words
from foldreg.errors import InputError
from foldreg.geometry.transforms import rigid

Place: TypeAlias = Path | zipfile.Path
"""A file or folder, on disk or inside an archive."""

TRUTH_FILE = "groundTruth.txt"


def find_file(folder: Place, name: str) -> Place | None:
    """The format comes from Windows, where the case of a name varies."""
    entries: Iterable[Place] = folder.iterdir() if folder.is_dir() else ()
    return min((path for path in entries if path.name.lower() == name.lower()), key=str, default=None)


def read_records(path: Place) -> dict[str, np.ndarray]:
    """The 4x4 matrices of a file laid out like `groundTruth.txt`, by name."""
    words = read_words(path)
    try:
        starts = range(4, 4 + 17 * int(words[3]), 17)
        records = {words[k]: np.array(words[k + 1 : k + 17], dtype=float).reshape(4, 4) for k in starts}
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: expected three words, a count, then a file name and 16 numbers a view") from error
    if len(records) < len(starts):
        raise InputError(f"{path}: holds two records of one name")
    for name, matrix in records.items():
        if not np.isfinite(matrix).all():
            raise InputError(f"{path}: the matrix of {name} is not finite")
    return records


def read_poses(path: Place) -> dict[str, np.ndarray]:
    """The poses in a `groundTruth.txt`, by file name."""
    poses = read_records(path)
    for view, pose in poses.items():
        if not is_rigid(pose):
            hint = "; it looks transposed" if is_rigid(pose.T) else ""
            raise InputError(f"{path}: the matrix of {view} is not a rigid motion{hint}")
    return poses


def read_conf(path: Place) -> dict[str, np.ndarray]:
    """The poses in a Stanford `.conf` file, whose lines `bmesh name t q` mean p -> R(q)' p + t."""
    from scipy.spatial.transform import Rotation  # slow to load, and a method's process needs only `is_rigid`

    poses = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        words = line.partition("#")[0].split()
        if len(words) and words[0].lower() == "bmesh":
            try:
                name, numbers = " ".join(words[1:-7]), np.array(words[-7:], dtype=float)
                pose = rigid(Rotation.from_quat(numbers[3:]).as_matrix().T, numbers[:3])
            except ValueError:
                name = ""
            if not name or not is_rigid(pose):
                raise InputError(f"{path}: line {number} is not 'bmesh NAME tx ty tz qx qy qz qw'")
            poses[name if name.lower().endswith(".ply") else f"{name}.ply"] = pose
    return poses


def listed_overlaps(folder: Place) -> dict[frozenset[str], float]:
    """What the folder's `overlap.tsv` gives for each two file names."""
    path = find_file(folder, "overlap.tsv")
    words = read_words(path)[3:] if path else []
    try:
        overlaps = {frozenset(words[k : k + 2]): float(words[k + 2]) for k in range(0, len(words), 3)}
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: expected rows of target, source and overlap") from error
    if not all(0 <= overlap <= 1 for overlap in overlaps.values()):
        raise InputError(f"{path}: overlaps must be shares from 0 to 1")
    return overlaps


def is_rigid(matrix: np.ndarray) -> bool:
    """Whether a 4x4 is a rigid motion, to the few digits that a file may hold."""
    if not np.isfinite(matrix).all() or not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-3):
        return False
    turn = matrix[:3, :3]
    return np.allclose(turn @ turn.T, np.eye(3), atol=0.03) and bool(np.linalg.det(turn) > 0)
