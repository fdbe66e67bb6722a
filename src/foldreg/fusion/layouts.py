"""Finding a scene's recordings, and their intrinsics, in a folder."""

import os
from pathlib import Path

from foldreg.errors import InputError
from foldreg.fusion import seven_scenes, tum
from foldreg.fusion.frames import Camera, Recording, read_camera
from foldreg.io.damage import named
from foldreg.io.folders import visible_entries

_INTRINSICS = ("camera-intrinsics.txt", "intrinsics.txt")
_DEEPEST = 3  # scene/seq-01/seq-01, as unpacking an archive into a folder of its own name leaves it


def find_recordings(folder: Path) -> list[Recording]:
    """The recording in `folder`, or those in its `seq-NN` folders, which share one world frame."""
    recordings = _search(folder, _DEEPEST)
    if recordings:
        return recordings
    if archive := next((name for name in _entries(folder) if name.endswith((".zip", ".tgz", ".tar.gz"))), None):
        raise InputError(f"{folder}: holds no depth frames; unpack {archive} first")
    raise InputError(
        f"{folder}: holds no depth frames: expected frame-NNNNNN.depth.png with frame-NNNNNN.pose.txt, "
        "here or in seq-NN folders, or TUM's depth.txt with groundtruth.txt"
    )


def find_camera(recording: Recording) -> Camera:
    """The intrinsics in the recording's folder or the scene's above it; or else those usual for its layout."""
    folders = [Path(os.path.abspath(recording.folder))]  # noqa: PTH100  (a link's own parent, not its target's)
    while len(folders) == 1 or _is_sequence(folders[-1]):
        folders.append(folders[-1].parent)
    for folder in folders:
        entries = _entries(folder) if os.access(folder, os.R_OK) else {}
        if path := next((entries[name] for name in _INTRINSICS if name in entries), None):
            return read_camera(path, f"in {path}")
    return recording.usual_camera


def _search(folder: Path, depth: int) -> list[Recording]:
    entries = _entries(folder)
    if recording := seven_scenes.find_recording(folder, entries) or tum.find_recording(folder, entries):
        return [recording]
    inner = [path for path in entries.values() if depth > 1 and path.is_dir()]
    if sequences := list(filter(_is_sequence, inner)):
        return [recording for path in sequences for recording in _search(path, depth - 1)]
    if len(inner) > 1 and depth == _DEEPEST and (scene := next((path for path in inner if _search(path, 2)), None)):
        raise InputError(f"{folder}: holds scenes in folders of their own; fuse one at a time, such as {scene}")
    return _search(inner[0], depth) if len(inner) == 1 and not inner[0].is_symlink() else []


def _is_sequence(folder: Path) -> bool:
    return folder.name.lower().startswith("seq")


def _entries(folder: Path) -> dict[str, Path]:
    with named(folder):
        return {path.name.lower(): path for path in visible_entries(folder)}
