"""`register`: the pose of one scan in another, with no initial guess."""

import os
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foldreg.description import Description, descriptor_features, load_network, search_cloud
from foldreg.descriptors.networks import Device
from foldreg.errors import InputError, check_positive, check_whole
from foldreg.executors.threads import thread_mapper, usable_cores
from foldreg.geometry.cleaning import CleanCloud
from foldreg.geometry.transforms import invert, rigid
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.evidence import Evidence
from foldreg.pose.information import information_matrix
from foldreg.pose.planning import MOST_AREA_RATIO, plan_attempts
from foldreg.pose.proposals import Proposer, Scan, enter_best
from foldreg.pose.refinement import refine_pose
from foldreg.pose.result import Registration
from foldreg.pose.search import search
from foldreg.pose.units import unit_hint
from foldreg.pose.verdict import Judgement, judge_entry

DEFAULT_METHOD = "foldreg"
_OUT_OF_PROPORTION = f"One scan covers over {MOST_AREA_RATIO} times the area of the other; crop the larger one."


def register(
    source: Any,
    target: Any,
    *,
    voxel_size: float | None = None,
    refine: bool = True,
    method: str = DEFAULT_METHOD,
    descriptor: str | None = None,
    model: str | os.PathLike[str] | None = None,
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
        method: who finds the pose: foldreg's own search, or "reloc", "spin-images", "4pcs" or "bsl12".
        descriptor, model: other features to match, by name or from a trained model's file. As with `method`, the
            pose is then theirs, and is judged against those of the default search.
        seed: picks the voxel grids' direction and a method's draws. The same seed gives the same pose.
        threads: the most threads to use. The result does not depend on it.
        source_scale: takes the source's units into the target's, such as 0.001 for millimetres into metres. It is
            part of the returned transform.
        device: where description and matching run, "cpu" or "cuda".

    Raises:
        InputError: a file cannot be read, a cloud has too few or collinear points, or an option is out of range.
    """
    _check_options(voxel_size, seed, threads, source_scale)
    propose = _choose_proposer(method, descriptor, model, seed, device)
    started, given, scales = time.perf_counter(), (source, target), (source_scale, 1.0)
    described_at = next((scan.voxel_size for scan in (target, source) if isinstance(scan, Description)), None)
    with thread_mapper(threads or usable_cores()) as mapper:
        clouds = list(mapper(search_cloud, given, ("source", "target"), scales))
        call = _Call(clouds[0].clean, clouds[1].clean, source_scale, started)
        # The cloud that covers less does the moving, which is quicker and does not depend on the order given.
        smaller, larger = sorted(map(Scan, clouds, given, scales), key=lambda scan: scan.cloud.clean.coverage.area)
        moving, fixed = smaller.cloud.clean, larger.cloud.clean
        if fixed.coverage.area > MOST_AREA_RATIO * moving.coverage.area:
            return call.failure(_OUT_OF_PROPORTION)
        plan = partial(plan_attempts, moving, fixed, seed, voxel_size, near=described_at)
        finding, entry = search(smaller.cloud, larger.cloud, plan(), mapper, device), 0
        if propose:
            *_, (finest, _) = plan()
            if not len(proposals := propose(smaller, larger, finest, mapper)):
                return call.failure("The chosen method or descriptor found no pose.")
            finding, entry = enter_best(proposals, finding, mapper)
        judgement, attempt, pose = judge_entry(finding, entry), finding.attempt, finding.poses[entry]
        if refine:
            pose = refine_pose(pose, moving.points, fixed.points, attempt, mapper)
    fit = attempt.weigh(pose[None]) if refine or entry else finding.evidence
    return call.result(np.stack([pose, *finding.poses[judgement.rivals]]), moving, judgement, fit, attempt.frame)


def _check_options(voxel_size: Any, seed: Any, threads: Any, source_scale: Any) -> None:
    if voxel_size is not None:
        check_positive("voxel_size", voxel_size)
    if threads is not None:
        check_whole("threads", threads, 1)
    check_positive("source_scale", source_scale)
    check_whole("seed", seed, 0)


def _choose_proposer(method: Any, descriptor: Any, model: Any, seed: int, device: Device) -> Proposer | None:
    """None for the default search. Networks are loaded now, before two threads would each do it."""
    load_network(device)
    if method not in (DEFAULT_METHOD, None):
        from foldreg.methods.proposer import method_proposer

        proposer = method_proposer(method, seed)
        if descriptor is not None or model is not None:
            raise InputError(f"method {method!r}: finds its own matches, so it takes no descriptor or model")
        return proposer
    if (features := descriptor_features(descriptor, model, device)) is None:
        return None
    from foldreg.pose.feature_poses import poses_from_features

    return partial(poses_from_features, features, device)


class _Call(NamedTuple):
    """What it takes to give a result in the caller's own coordinates."""

    source: CleanCloud
    target: CleanCloud
    source_scale: float
    started: float

    def result(
        self, poses: np.ndarray, moving: CleanCloud, judgement: Judgement, fit: Evidence, frame: VoxelFrame
    ) -> Registration:
        """`poses` are the answer and then its rivals. They take the centred `moving` cloud into the other."""
        poses = poses if moving is self.source else invert(poses)
        transforms = self._in_own_coordinates(poses)
        target_from_fixed = _shift(self.target.centre) @ (np.eye(4) if moving is self.source else poses[0])
        return Registration(
            transform=transforms[0],
            verdict=judgement.verdict,
            reason=judgement.reason + (self._unit_hint() if judgement.verdict == "failed" else ""),
            confidence=judgement.confidence,
            overlap=float(fit.overlap[0]),
            rmse=float(fit.rmse[0] * frame.voxel_size),
            voxel_size=frame.voxel_size,
            information=information_matrix(fit, frame, target_from_fixed),
            rivals=tuple(transforms[1:]),
            ignored_points=(self.source.invalid, self.target.invalid),
            seconds=time.perf_counter() - self.started,
        )

    def failure(self, reason: str) -> Registration:
        """A result with no pose to weigh: the two centres are put together for want of a better guess."""
        return Registration(
            transform=self._in_own_coordinates(np.eye(4)),
            verdict="failed",
            reason=reason + self._unit_hint(),
            confidence=0.0,
            overlap=0.0,
            rmse=0.0,
            voxel_size=0.0,
            information=np.zeros((6, 6)),
            rivals=(),
            ignored_points=(self.source.invalid, self.target.invalid),
            seconds=time.perf_counter() - self.started,
        )

    def _unit_hint(self) -> str:
        return unit_hint(self.source, self.target, self.source_scale)

    def _in_own_coordinates(self, poses: np.ndarray) -> np.ndarray:
        scaling = np.diag([*[self.source_scale] * 3, 1.0])
        return _shift(self.target.centre) @ poses @ _shift(-self.source.centre) @ scaling


def _shift(offset: np.ndarray) -> np.ndarray:
    return rigid(np.eye(3), offset)
