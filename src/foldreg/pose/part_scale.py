"""The unknown scale of a part in a scene. Their sizes say little, as the part may be any share of the scene."""

import math
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.planes import diameter
from foldreg.geometry.transforms import scale_of
from foldreg.model import Model
from foldreg.pose.copy_finder import EVIDENT, CopyFinder
from foldreg.pose.pair import Pairing

_STEP = 1.12  # votes bear half of this
_LARGEST = 1.3  # times the scene's diameter
_LEAST_POINTS = 2000  # of the scene, that the part's whole surface would hold
_LEAST_SHARE = 1 / 300  # of the scene's area
_FINALISTS = 4


class _ScaleTrial(NamedTuple):
    log_odds: float
    factor: float  # at which the likeliest copy fits best


def with_part_scale_found(pair: Pairing, model: Model, seed: int, mapper: Mapper) -> Pairing:
    """The pair with the source, which is the part, at the scale at which the target most surely holds a copy."""

    def attempt(factor: float, thorough: bool = False) -> _ScaleTrial:
        scaled = pair.rescaled(factor)
        finder = CopyFinder.prepare(scaled, scaled.source, model, seed, map)
        if (best := next(finder.copies(), [None])[0] if thorough else finder.likeliest()) is None:
            return _ScaleTrial(-np.inf, factor)
        refiner = replace(finder.inspector.refiner, motion="similarity")
        fit = refiner.icp(best.pose, finder.inspector.facing_samples(best.pose), refiner.voxel_size / 2)
        return _ScaleTrial(best.log_odds, factor * float(np.clip(scale_of(fit.pose), 1 / _STEP, _STEP)))

    part, scene = pair.source, pair.target
    largest = _LARGEST * diameter(scene.sparse_points) / diameter(part.sparse_points)
    least_area = scene.coverage.area * max(_LEAST_POINTS / scene.coverage.points, _LEAST_SHARE)
    steps = math.log(largest / math.sqrt(least_area / part.coverage.area), _STEP)
    factors = (largest / _STEP ** np.arange(max(steps, 0) + 1)).tolist()
    trials: list[_ScaleTrial] = []
    for some in batched([1.0] * (factors[-1] / _STEP < 1 < largest) + factors, 2, strict=False):
        trials = sorted([*trials, *mapper(attempt, some)], reverse=True)
        if trials[0].log_odds > EVIDENT:
            return pair.rescaled(trials[0].factor)
    return pair.rescaled(max(mapper(lambda trial: attempt(trial.factor, True), trials[:_FINALISTS])).factor)
