"""Trials in which foldreg is told something: a rough pose, a wrong one, or that the scale is unknown."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from foldreg.benchmarks.pairs import ROOM_RMSE_LIMIT, judge_by_information, judge_by_rmse
from foldreg.benchmarks.runner import Trial
from foldreg.geometry.transforms import unit
from foldreg.pose.motion import small_motion

_GUESS_DEGREES = 15.0
_WITHIN = 0.6  # metres, as the distances below


def _with_guess(distance: float, trial: Trial) -> Trial:
    """The true pose, turned about the source's centre and shifted, each in a random direction."""
    axis, direction = unit(_generator(trial).normal(size=(2, 3)))
    step = np.concatenate([2 * np.tan(np.radians(_GUESS_DEGREES) / 2) * axis, distance * direction, [0]])
    truth = np.eye(4) if trial.pair.truth is None else trial.pair.truth
    guess = truth @ small_motion(step, trial.pair.load_source().points.mean(axis=0))
    return replace(trial, options={"init": trial.moved_pose(guess), "within": _WITHIN})


def _at_unknown_scale(trial: Trial) -> Trial:
    """The source is multiplied by 0.01 to 100."""
    pair, scale = trial.pair, 10 ** _generator(trial).uniform(-2, 2)
    if getattr(pair.rule, "func", None) is judge_by_information:  # which takes no notice of scale
        pair = replace(pair, rule=partial(judge_by_rmse, ROOM_RMSE_LIMIT))
    motion = np.diag([scale, scale, scale, 1]) @ trial.source_motion
    return replace(trial, pair=pair, source_motion=motion, options={"motion": "similarity"})


def _generator(trial: Trial) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(trial.pair.id.encode()))


VARIATIONS: dict[str, Callable[[Trial], Trial]] = {
    "guess": partial(_with_guess, 0.3),
    "false-guess": partial(_with_guess, 1.0),
    "unknown-scale": _at_unknown_scale,
}
