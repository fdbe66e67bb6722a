"""The files that say where a set's views belong: Petrelli and Di Stefano's, and Stanford's."""

import zipfile
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.logs import read_text
from foldreg.errors import InputError
from foldreg.geometry.transforms import rigid
from foldreg.io.damage import named
from foldreg.io.folders import visible_entries

type Place = Path | zipfile.Path
"""A file or folder, on disk or inside an archive."""

TRUTH_FILE, PAIR_TRUTH_FILE, RESOLUTION_FILE = "groundTruth.txt", "groundTruth_pairwise.txt", "MeshRes.txt"
_SIDE_FILES = {name.lower() for name in (TRUTH_FILE, PAIR_TRUTH_FILE, RESOLUTION_FILE)}
_SET_WITH_PAIR_TRUTHS = "tum_room"
_DEEPEST = 3  # folders below the one given


def find_truth_files(path: Path) -> list[tuple[str, Place, Place]]:
    """The name, folder and truth file of each set in a folder, a ZIP archive or a truth file."""
    with named(path):
        path.stat()
    given = path.resolve()
    if given.is_dir():
        found, name = _search(path if path.name == given.name else given), given.name
    elif _is_conf(given) or given.name.lower() in _SIDE_FILES:
        found, name = [(path.parent, path)], given.stem if _is_conf(given) else given.parent.name
    else:
        with named(path):
            archive = zipfile.Path(path)
        found, name = _search(archive), given.stem
    if not found:
        raise InputError(f"{path}: holds neither a {TRUTH_FILE} nor a Stanford .conf file")
    if len(found) == 1:
        return [(name, *found[0])]
    return [(file.stem if _is_conf(file) else folder.name, folder, file) for folder, file in found]


def read_truths(folder: Place, file: Place) -> tuple[list[Place], list[Place], dict[tuple[str, str], np.ndarray]]:
    """The `files`, `left_out` and `truths` of a `ViewSet`."""
    files = [entry for entry in _entries(folder) if entry.is_file() and entry.name.lower() not in _SIDE_FILES]
    left_out = []
    if file.name.lower() == PAIR_TRUTH_FILE.lower():
        views, records, matrices = [view for view in files if view.suffix.lower() == ".ply"], _read_records(file), []
        for place, (i, j) in enumerate(combinations(range(len(views)), 2)):
            if (record := f"{place}_{i}_{j}.ply") not in records:
                raise InputError(f"{file}: has no record {record}, which the folder's {len(views)} PLY files need")
            matrices.append(records[record])
    else:
        poses = _read_conf(file) if _is_conf(file) else _read_poses(file)
        views = [view for view in files if view.name in poses]
        if not _is_conf(file):  # several .conf files may share one folder's scans
            kinds = {view.suffix.lower() for view in views} - {".txt"}
            left_out = [view for view in files if view.suffix.lower() in kinds and view.name not in poses]
        matrices = [
            np.linalg.solve(poses[target.name], poses[source.name]) for target, source in combinations(views, 2)
        ]
    if len(views) < 2:
        raise InputError(f"{file}: names fewer than two of the folder's files; names must match in case too")
    return views, left_out, dict(zip(combinations((view.name for view in views), 2), matrices, strict=True))


def read_overlaps(folder: Place) -> dict[frozenset[str], float]:
    """What the folder's `overlap.tsv` gives for each two file names."""
    path = _find_file(folder, "overlap.tsv")
    words = read_text(path).split()[3:] if path else []
    try:
        overlaps = {frozenset(words[k : k + 2]): float(words[k + 2]) for k in range(0, len(words), 3)}
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: expected rows of target, source and overlap") from error
    if not all(0 <= overlap <= 1 for overlap in overlaps.values()):
        raise InputError(f"{path}: overlaps must be shares from 0 to 1")
    return overlaps


def read_resolution(folder: Place, measured: float) -> float:
    """The mesh resolution that the authors' program cached, as one binary double despite the file's name; else 0."""
    path = _find_file(folder, RESOLUTION_FILE)
    if path is None:
        return 0.0
    stored = float(np.frombuffer(content, "<f8")[0]) if len(content := path.read_bytes()) == 8 else np.nan
    if stored != 0 and not 0.1 < stored / measured < 10:
        raise InputError(f"{path}: is not one binary double near the views' resolution of {measured:.3g}; remove it")
    return stored


def is_rigid(matrix: np.ndarray) -> bool:
    """Whether a matrix is a 4x4 rigid motion, to the few digits that a file may hold."""
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-3):
        return False
    rotation = matrix[:3, :3]
    return np.allclose(rotation @ rotation.T, np.eye(3), atol=0.03) and bool(np.linalg.det(rotation) > 0)


def _search(folder: Place, depth: int = 0) -> list[tuple[Place, Place]]:
    """The folder's own truth files, or else those of the folders in it."""
    of_views, of_pairs = _find_file(folder, TRUTH_FILE), _find_file(folder, PAIR_TRUTH_FILE)
    if of_views and _SET_WITH_PAIR_TRUTHS in folder.name.lower():
        return [(folder, of_pairs or folder / PAIR_TRUTH_FILE)]
    if own := of_views or of_pairs:
        return [(folder, own)]
    entries = _entries(folder)
    if confs := [(folder, entry) for entry in entries if _is_conf(entry) and entry.is_file() and _read_conf(entry)]:
        return confs
    return [found for entry in entries if depth < _DEEPEST and entry.is_dir() for found in _search(entry, depth + 1)]


def _entries(folder: Any) -> list[Place]:
    with named(str(folder)):
        return list(visible_entries(folder))


def _find_file(folder: Place, name: str) -> Place | None:
    """The format comes from Windows, where the case of a name varies."""
    return next((entry for entry in _entries(folder) if entry.name.lower() == name.lower()), None)


def _is_conf(file: Place) -> bool:
    return file.suffix.lower() == ".conf"


def _read_records(path: Place) -> dict[str, np.ndarray]:
    """The 4x4 matrices of a file laid out like `groundTruth.txt`, by name."""
    words = read_text(path).split()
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


def _read_poses(path: Place) -> dict[str, np.ndarray]:
    """By file name, the 4x4 that takes each view into the common frame."""
    poses = _read_records(path)
    for view, pose in poses.items():
        if not is_rigid(pose):
            hint = "; it looks transposed" if is_rigid(pose.T) else ""
            raise InputError(f"{path}: the matrix of {view} is not a rigid motion{hint}")
    return poses


def _read_conf(path: Place) -> dict[str, np.ndarray]:
    """The poses in a Stanford `.conf` file, whose lines `bmesh name t q` mean p -> R(q)' p + t."""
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
