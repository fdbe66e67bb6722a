"""`register`: the pose of one scan in another, with no initial guess."""

import time
from typing import Any

import numpy as np

from foldreg.arguments import check_positive, check_whole
from foldreg.description import DESCRIPTORS, Description, load_network, search_cloud
from foldreg.geometry.cleaning import CleanCloud
from foldreg.geometry.transforms import invert, rigid
from foldreg.models import Device
from foldreg.pose.information import information_matrix
from foldreg.pose.planning import MOST_AREA_RATIO, plan_attempts
from foldreg.pose.refinement import refine_pose
from foldreg.pose.search import search
from foldreg.pose.units import unit_hint
from foldreg.pose.verdict import judge
from foldreg.result import Registration
from foldreg.threads import thread_mapper, usable_cores


def register(
    source: Any,
    target: Any,
    *,
    voxel_size: float | None = None,
    refine: bool = True,
    descriptor: str = DESCRIPTORS[0],
    seed: int = 0,
    threads: int | None = None,
    source_scale: float = 1.0,
    device: Device = "cpu",
) -> Registration:
    """Find the rigid motion that takes `source` into `target`.

    Args:
        source, target: paths, Clouds, Descriptions or (N, 3) arrays, in one unit and any pose.
        voxel_size: the spacing at which to compare them, in the target's units. By default it is chosen from the data.
        refine: whether to finish with GICP. Without it the pose is good to about half a voxel.
        descriptor: the network that describes them.
        seed: picks the direction of the voxel grids. The same seed gives the same pose.
        threads: the most threads to use. The result does not depend on it.
        source_scale: takes the source's units into the target's, such as 0.001 for millimetres into metres. It is
            part of the returned transform.
        device: where description and matching run, "cpu" or "cuda".

    Raises:
        InputError: a file cannot be read, a cloud has too few or collinear points, or an option is out of range.
    """
    _check_options(voxel_size, seed, threads, source_scale)
    load_network(descriptor, device)
    started = time.perf_counter()
    described_at = next((given.voxel_size for given in (target, source) if isinstance(given, Description)), None)
    with thread_mapper(threads or usable_cores()) as mapper:
        clouds = list(mapper(search_cloud, (source, target), ("source", "target"), (source_scale, 1.0)))
        source, target = (cloud.clean for cloud in clouds)
        # The cloud that covers less does the moving, which is quicker and does not depend on the order given.
        smaller, larger = sorted(clouds, key=lambda cloud: cloud.clean.coverage.area)
        moving, fixed = smaller.clean, larger.clean
        if fixed.coverage.area > MOST_AREA_RATIO * moving.coverage.area:
            return _out_of_proportion(source, target, source_scale, started)
        plan = plan_attempts(moving, fixed, seed, voxel_size, near=described_at)
        finding = search(smaller, larger, plan, mapper, device)
        judgement, attempt, pose = judge(finding), finding.attempt, finding.poses[0]
        if refine:
            pose = refine_pose(pose, moving.points, fixed.points, attempt, mapper)

    fit = attempt.weigh(pose[None]) if refine else finding.evidence
    poses = np.stack([pose, *finding.poses[judgement.rivals]])
    poses = poses if moving is source else invert(poses)
    transforms = _in_own_coordinates(poses, source, target, source_scale)
    target_from_fixed = _shift(target.centre) @ (np.eye(4) if fixed is target else poses[0])
    return Registration(
        transform=transforms[0],
        verdict=judgement.verdict,
        reason=judgement.reason + (unit_hint(source, target, source_scale) if judgement.verdict == "failed" else ""),
        confidence=judgement.confidence,
        overlap=float(fit.overlap[0]),
        rmse=float(fit.rmse[0] * attempt.frame.voxel_size),
        voxel_size=attempt.frame.voxel_size,
        information=information_matrix(fit, attempt.frame, target_from_fixed),
        rivals=tuple(transforms[1:]),
        ignored_points=(source.invalid, target.invalid),
        seconds=time.perf_counter() - started,
    )


def _check_options(voxel_size: Any, seed: Any, threads: Any, source_scale: Any) -> None:
    if voxel_size is not None:
        check_positive("voxel_size", voxel_size)
    if threads is not None:
        check_whole("threads", threads, 1)
    check_positive("source_scale", source_scale)
    check_whole("seed", seed, 0)


def _shift(offset: np.ndarray) -> np.ndarray:
    return rigid(np.eye(3), offset)


def _in_own_coordinates(poses: np.ndarray, source: CleanCloud, target: CleanCloud, source_scale: float) -> np.ndarray:
    """Poses between the centred clouds, as transforms between the points that the caller gave."""
    return _shift(target.centre) @ poses @ _shift(-source.centre) @ np.diag([*[source_scale] * 3, 1.0])


def _out_of_proportion(source: CleanCloud, target: CleanCloud, source_scale: float, started: float) -> Registration:
    """A quick failure, with the two centres put together for want of a better guess."""
    reason = f"One scan covers over {MOST_AREA_RATIO} times the area of the other; crop the larger one."
    return Registration(
        transform=_in_own_coordinates(np.eye(4), source, target, source_scale),
        verdict="failed",
        reason=reason + unit_hint(source, target, source_scale),
        confidence=0.0,
        overlap=0.0,
        rmse=0.0,
        voxel_size=0.0,
        information=np.zeros((6, 6)),
        rivals=(),
        ignored_points=(source.invalid, target.invalid),
        seconds=time.perf_counter() - started,
    )
