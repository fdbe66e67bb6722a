"""`register` and `refine`: the pose of one scan in another."""

import os
import time
from functools import partial
from typing import Any

import numpy as np

from foldreg.description import Description, features_at
from foldreg.descriptors.choice import PYRAMID, choose_descriptor
from foldreg.descriptors.networks import Device
from foldreg.errors import InputError, check_positive, check_whole
from foldreg.executors.threads import thread_mapper, usable_cores
from foldreg.model import Model
from foldreg.pose.candidates import CandidateSource, Proposer
from foldreg.pose.feature_poses import poses_from_features
from foldreg.pose.motion import Motion
from foldreg.pose.pair import Pairing
from foldreg.pose.pipeline import solve, solve_from_guess
from foldreg.pose.prior import checked_prior
from foldreg.pose.result import Registration, conclude
from foldreg.pose.units import with_scale_found

DEFAULT_METHOD = "foldreg"


def register(
    source: Any,
    target: Any,
    *,
    init: Any = None,
    within: float | None = None,
    motion: Motion = "rigid",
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
    """Find the motion that takes `source` into `target`.

    Args:
        source, target: paths, Clouds, Descriptions or (N, 3) arrays, in one unit and any pose.
        init: a 4x4 guess, which is one more candidate and orders the rivals.
        within: how far `init` may be off, as the root mean square movement of the source's points, in the target's
            units. Poses beyond that are not considered.
        motion: "rigid", "similarity" (also a scale), "level" (a rotation about z and any translation), "planar" (a
            rotation about z and a translation in x and y) or "translation".
        voxel_size: the spacing at which to compare them, in the target's units. By default it is chosen from the data.
        refine: whether to finish and verify the pose on the scans' own points. Without it the pose is good to about
            half a voxel, and the verdict rests on voxels alone, which miss repeats, scale errors and mirror images.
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
    check_options(voxel_size, seed, threads, source_scale)
    prior = checked_prior(motion, init, within)
    described_at = next((scan.voxel_size for scan in (target, source) if isinstance(scan, Description)), None)
    propose = Proposer(*_choose(method, descriptor, model, seed, device), seed, voxel_size, described_at)
    started = time.perf_counter()
    with thread_mapper(threads or usable_cores()) as mapper:
        pair = Pairing.prepare(source, target, source_scale, mapper, prior)
        if motion == "similarity":
            pair = with_scale_found(pair, propose.model, seed, mapper)
        return conclude(pair, solve(pair, propose, refine, mapper), started)


def refine(
    source: Any,
    target: Any,
    init: Any = None,
    motion: Motion = "rigid",
    *,
    threads: int | None = None,
    source_scale: float = 1.0,
) -> Registration:
    """Finish and verify a pose that is roughly right: `init`, a 4x4, or else the one in which the scans lie.

    The arguments are as for `register`. Where the shape repeats, the answer is the copy nearest to the start.
    """
    check_options(None, 0, threads, source_scale)
    prior = checked_prior(motion, np.eye(4) if init is None else init, None)
    started = time.perf_counter()
    with thread_mapper(threads or usable_cores()) as mapper:
        pair = Pairing.prepare(source, target, source_scale, mapper, prior)
        return conclude(*solve_from_guess(pair, Model(), mapper), started)


def check_options(voxel_size: Any, seed: Any, threads: Any, source_scale: Any) -> None:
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
