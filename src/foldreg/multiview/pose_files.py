"""An alignment's poses as text for other programs, and an earlier run's as the guess for the next."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.errors import InputError
from foldreg.geometry.transforms import invert, scale_of
from foldreg.io.damage import existing_file, named, parsing
from foldreg.io.logs import format_log
from foldreg.io.moving import nearest_rigid
from foldreg.multiview.result import FORMAT, VERSION, Alignment
from foldreg.pose.information import for_library

_LOG_ENTRY = 3 + 16


def format_trajectory(alignment: Alignment) -> str:
    """Open3D goes by the order of the entries, not by their indices, so every scan has one."""
    nowhere = np.full((4, 4), np.nan)
    poses = {(scan, scan): nowhere if pose is None else pose for scan, pose in enumerate(alignment.poses)}
    return format_log(poses, len(poses))


def format_g2o(alignment: Alignment) -> str:
    """The main group's pose graph: a vertex for each scan, numbered by its index, and an edge for each kept link."""
    poses = {scan: pose for scan, pose in enumerate(alignment.poses) if pose is not None}
    lines = [f"VERTEX_SE3:QUAT {scan} {_g2o_pose(pose)}" for scan, pose in poses.items()]
    for link in alignment.links:
        if link.information is not None and link.source in poses:
            # g2o knows no scale, so each scan is taken in the common frame's unit.
            target, source = nearest_rigid(np.array([poses[link.target], poses[link.target] @ link.transform]))
            units = np.repeat([1, 1 / scale_of(poses[link.source])], 3)
            information = for_library(link.information * np.outer(units, units), "g2o")[np.triu_indices(6)]
            edge = f"{link.target} {link.source} {_g2o_pose(invert(target) @ source)} {_numbers(information)}"
            lines.append(f"EDGE_SE3:QUAT {edge}")
    lines += [f"FIX {scan}" for scan in (alignment.anchors() if poses else ())]
    return "".join(f"{line}\n" for line in lines)


def read_poses(path: Path, scans: Sequence[Path]) -> list[np.ndarray | None]:
    """A pose or None for each of `scans`: by name from a `poses.json`, or in order from a `.log` trajectory."""
    with named(path):
        text = existing_file(path).read_text("utf-8-sig", "replace")
        if text.lstrip().startswith("{"):
            return _poses_by_name(text, scans)
        with parsing("entries of 'i i count' and a 4x4"):
            poses = np.array(text.split(), float).reshape(-1, _LOG_ENTRY)[:, 3:].reshape(-1, 4, 4)
        if len(poses) != len(scans):
            raise InputError(f"has {len(poses)} poses, but there are {len(scans)} scans")
        return [None if np.isnan(pose).all() else pose for pose in poses]


def _poses_by_name(text: str, scans: Sequence[Path]) -> list[np.ndarray | None]:
    """By path, or else by the file's name alone, since the folder may have moved."""
    with parsing("JSON with the poses of align"):
        saved = json.loads(text)
        if saved.get("format") != FORMAT or saved["version"] > VERSION:
            raise InputError("is not a poses.json that this version of foldreg reads")
        entries = [
            (Path(name), pose and np.array(pose, float))
            for name, pose in zip(saved["names"], saved["poses"], strict=True)
        ]
    by_path, places = {path.resolve(): pose for path, pose in entries}, [scan.resolve() for scan in scans]
    left = [(path.name, by_path[path]) for path in by_path.keys() - places]
    uses = Counter(name for name, _ in left) | Counter(place.name for place in places if place not in by_path)
    by_name = {name: pose for name, pose in left if uses[name] == 1}
    poses = [by_path[place] if place in by_path else by_name.get(place.name) for place in places]
    if all(pose is None for pose in poses):
        raise InputError("has a pose for none of these scans")
    return poses


def _g2o_pose(pose: np.ndarray) -> str:
    return _numbers(np.concatenate([pose[:3, 3], Rotation.from_matrix(nearest_rigid(pose[None])[0, :3, :3]).as_quat()]))


def _numbers(values: np.ndarray) -> str:
    return " ".join(map(repr, values.tolist()))
