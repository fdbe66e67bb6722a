"""`register`: the pose of one scan in another, with no initial guess."""

import os
import time
from functools import partial
from typing import Any

from foldreg.description import Description, features_at
from foldreg.descriptors.choice import PYRAMID, choose_descriptor
from foldreg.descriptors.networks import Device
from foldreg.errors import InputError, check_positive, check_whole
from foldreg.executors.threads import thread_mapper, usable_cores
from foldreg.model import Model
from foldreg.pose.candidates import CandidateSource, NoPoseError, Proposer
from foldreg.pose.feature_poses import poses_from_features
from foldreg.pose.pair import Pairing
from foldreg.pose.refinement import refine_pose
from foldreg.pose.result import Registration, conclude, failure
from foldreg.pose.verdict import judge

DEFAULT_METHOD = "foldreg"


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
        descriptor: other features to match. As with `method`, the pose is then theirs, and is judged against those
            of the default search.
        model: a file from `foldreg train`, in place of the shipped weights.
        seed: picks the voxel grids' direction and a method's draws. The same seed gives the same pose.
        threads: the most threads to use. The result does not depend on it.
        source_scale: takes the source's units into the target's, such as 0.001 for millimetres into metres. It is
            part of the returned transform.
        device: where description and matching run, "cpu" or "cuda".

    Raises:
        InputError: a file cannot be read, a cloud has too few or collinear points, or an option is out of range.
    """
    _check_options(voxel_size, seed, threads, source_scale)
    described_at = next((scan.voxel_size for scan in (target, source) if isinstance(scan, Description)), None)
    propose = Proposer(*_choose(method, descriptor, model, seed, device), seed, voxel_size, described_at)
    started = time.perf_counter()
    with thread_mapper(threads or usable_cores()) as mapper:
        pair = Pairing.prepare(source, target, source_scale, mapper)
        try:
            ranking = propose(pair, mapper)
        except NoPoseError as error:
            return failure(pair, str(error), started)
        pose = ranking.poses[ranking.chosen]
        if refine:
            pose = refine_pose(pose, pair.moving.points, pair.fixed.points, ranking.attempt.frame, mapper)
    return conclude(pair, pose, ranking, judge(ranking), started)


def _check_options(voxel_size: Any, seed: Any, threads: Any, source_scale: Any) -> None:
    if voxel_size is not None:
        check_positive("voxel_size", voxel_size)
    if threads is not None:
        check_whole("threads", threads, 1)
    check_positive("source_scale", source_scale)
    check_whole("seed", seed, 0)


def _choose(
    method: Any, descriptor: Any, model: Any, seed: int, device: Device
) -> tuple[Model, CandidateSource | None]:
    """The model to search with, and the other source of candidates that the user asked for, if any."""
    if method not in (DEFAULT_METHOD, None):
        from foldreg.methods.candidates import method_candidates

        source = method_candidates(method, seed)
        if descriptor is not None or model is not None:
            raise InputError(f"method {method!r}: finds its own matches, so it takes no descriptor or model")
        return choose_descriptor(None, None, device).model.load(), source
    choice = choose_descriptor(descriptor, model, device)
    source = partial(poses_from_features, partial(features_at, choice), choice.model)
    return choice.model.load(), None if choice.name == PYRAMID else source
