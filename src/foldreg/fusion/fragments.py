"""`fuse`: a folder of depth frames into a folder of fragments."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foldreg.errors import InputError, check_positive, check_whole, require_extra
from foldreg.fusion.frames import Camera, Recording, given_camera
from foldreg.fusion.layouts import find_camera, find_recordings
from foldreg.fusion.truth import TRUTH_FILES, truth_files
from foldreg.fusion.volume import TRUNCATION, Volume, read_depth
from foldreg.geometry.cleaning import FEWEST_POINTS
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.transforms import invert
from foldreg.io import write
from foldreg.io.atomic import staging_folder
from foldreg.io.damage import named
from foldreg.io.folders import visible_entries
from foldreg.io.matrix import format_matrix

_is_fragment_file = re.compile(r"cloud_bin_\d+\.(ply|info\.txt)").fullmatch


@dataclass(frozen=True, eq=False)
class Fragment:
    """A file of `points` points, in the camera frame of the first of its `frames`. `pose` takes it into the world."""

    path: Path
    pose: np.ndarray
    frames: tuple[Path, ...]
    points: int


@dataclass(frozen=True, eq=False)
class Fusion:
    """What `fuse` made, and what it left out.

    Attributes:
        fragments: in the order of their numbers.
        without_pose: the depth images that have no valid pose.
        unusable: for each other image that is in no fragment, a line that names it and the cause.
        cameras: the intrinsics that were used, with where they came from.
    """

    fragments: tuple[Fragment, ...]
    without_pose: tuple[Path, ...]
    unusable: tuple[str, ...]
    cameras: tuple[Camera, ...]


class _FragmentFrames(NamedTuple):
    """The frames of one fragment that have a pose, by their places in the recording."""

    recording: Recording
    camera: Camera
    frames: dict[int, tuple[Path, np.ndarray]]


def fuse(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    frames: int = 50,
    voxel_size: float = 0.006,
    max_depth: float = 4.0,
    intrinsics: Any = None,
    depth_scale: float | None = None,
    overwrite: bool = False,
    track: Callable[[Sequence[Any]], Iterable[Any]] = iter,
) -> Fusion:
    """Fuse depth frames into `cloud_bin_N.ply` files in `out`, with their poses and the benchmarks' ground truth.

    Args:
        folder: a scene or one sequence, in the 7-Scenes/3DMatch or the TUM layout.
        out: made if need be. The files appear once all fragments are done.
        frames: how many go into each fragment. A sequence's last fragment may have fewer.
        voxel_size: the spacing of the fragments' points, in metres.
        max_depth: pixels farther than this many metres are ignored.
        intrinsics: (fx, fy, cx, cy), a 3x3 matrix, or a file that holds either. By default those of the data set.
        depth_scale: the pixel value of one metre. By default 1000, or 5000 in the TUM layout.
        overwrite: whether to replace all the fragments and ground truth that `out` holds.
        track: wraps the list of fragments to make, to show progress.

    Raises:
        InputError: no fragment can be made, or `out` cannot be written.
    """
    check_whole("frames", frames, 1)
    check_positive("voxel_size", voxel_size)
    check_positive("max_depth", max_depth)
    if depth_scale is not None:
        check_positive("depth_scale", depth_scale)
    given = None if intrinsics is None else given_camera(intrinsics)
    require_extra("open3d", "fusion")
    folder, out = Path(folder), Path(out)
    recordings = find_recordings(folder)
    _check_out(out, recordings, overwrite)
    runs = [run for one in recordings for run in _runs(one, given or find_camera(one), frames)]
    without_pose = tuple(frame.image for one in recordings for frame in one.frames if frame.world_from_camera is None)
    if not runs:
        raise InputError(f"{folder}: none of its {len(without_pose):,} depth frames has a valid pose")

    with ExitStack() as stack:
        with named(out):
            out.mkdir(parents=True, exist_ok=True)
            staged = stack.enter_context(staging_folder(out))
        fragments, outlines, unusable, texts = list[Fragment](), [], list[str](), {}
        for run in track(runs):
            points, used = _fuse_run(run, voxel_size, depth_scale or run.recording.depth_scale, max_depth, unusable)
            if used:
                path, pose = out / f"cloud_bin_{len(fragments)}.ply", run.frames[used[0]][1]
                write(staged / path.name, points)
                fragments.append(Fragment(path, pose, tuple(run.frames[index][0] for index in used), len(points)))
                outlines.append(downsample(points.astype(np.float64), 3 * voxel_size).astype(np.float32))
                heading = [folder.resolve().name, run.recording.folder.resolve().name, used[0], used[-1]]
                texts[f"{path.stem}.info.txt"] = "\t".join(map(str, heading)) + "\n" + format_matrix(pose)
        if not fragments:
            raise InputError(f"{unusable[0]} (no frame could be used)")
        names, poses = [one.path.name for one in fragments], [one.pose for one in fragments]
        _publish(staged, out, texts | truth_files(names, poses, outlines, TRUNCATION * voxel_size))
    return Fusion(tuple(fragments), without_pose, tuple(unusable), tuple(dict.fromkeys(run.camera for run in runs)))


def _runs(recording: Recording, camera: Camera, length: int) -> list[_FragmentFrames]:
    """Cut by place, not by the count of valid frames, so that a lost pose does not move later fragments."""
    runs: dict[int, _FragmentFrames] = {}
    for index, (image, pose) in enumerate(recording.frames):
        if pose is not None:
            runs.setdefault(index // length, _FragmentFrames(recording, camera, {})).frames[index] = image, pose
    return list(runs.values())


def _fuse_run(
    run: _FragmentFrames, voxel_size: float, depth_scale: float, max_depth: float, unusable: list[str]
) -> tuple[np.ndarray, list[int]]:
    """The surface, as the first frame that was used sees it, and the frames used. Adds the others to `unusable`."""
    volume, used = Volume(run.camera, voxel_size), list[int]()
    for index, (image, pose) in run.frames.items():
        try:
            depth = read_depth(image, run.camera, depth_scale, max_depth)
        except InputError as error:
            unusable.append(str(error))
            continue
        used.append(index)
        volume.add(depth, invert(pose) @ run.frames[used[0]][1])
    points = volume.surface() if used else np.empty((0, 3))
    if len(points) < FEWEST_POINTS:
        cause = "its fragment's frames agree on no surface; check the poses, depth scale and voxel size"
        unusable += [f"{run.frames[index][0]}: {cause}" for index in used]
        used.clear()
    return points, used


def _earlier_output(out: Path) -> list[Path]:
    fragments = sorted(path for path in out.iterdir() if _is_fragment_file(path.name))
    return fragments + [out / name for name in TRUTH_FILES if (out / name).exists()]


def _check_out(out: Path, recordings: list[Recording], overwrite: bool) -> None:
    with named(out):
        if not out.exists():
            return
        if any(out.samefile(recording.folder) for recording in recordings):
            raise InputError("holds the depth frames; give the fragments a folder of their own")
        if (earlier := _earlier_output(out)) and not overwrite:
            raise InputError(f"already holds {earlier[0].name}; to replace it, pass --force (overwrite=True in Python)")


def _publish(staged: Path, out: Path, texts: dict[str, str]) -> None:
    with named(out):
        for name, text in texts.items():
            (staged / name).write_text(text, "utf-8", "replace")
        for path in _earlier_output(out):  # Fragments left from a longer run would pass for part of this one.
            path.unlink()
        for path in visible_entries(staged):
            path.replace(out / path.name)
