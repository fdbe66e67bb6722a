"""Finding the scale between two scans: an unknown one, or the unit factor that a failed pair may lack."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.scale import is_too_small
from foldreg.geometry.transforms import scale_of
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.attempt import make_attempt
from foldreg.pose.candidates import Proposer
from foldreg.pose.decision import fine_answer
from foldreg.pose.finishing import Finisher
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import EFFORTS, usual_voxel_size
from foldreg.pose.prior import Prior
from foldreg.pose.ranking import Ranking, rank

_UNITS = {
    1000.0: ("millimetres", "metres"),
    100.0: ("centimetres", "metres"),
    1 / 0.0254: ("inches", "metres"),
    25.4: ("millimetres", "inches"),
    10.0: ("millimetres", "centimetres"),
    1 / 0.3048: ("feet", "metres"),
}
_LEAST_RATIO = 2.0  # two scans of one thing often differ in size by less than this
_SLACK = 3.2
_STEP = 1.18  # descriptors bear half of this
_STEPS = 9  # each way from the scale at which the two scans cover the same area
_SURE = 3.5  # the ranker's score that ends the tries
_FINALISTS = 3


class _Trial(NamedTuple):
    """What the search makes of a pair at one scale."""

    pair: Pairing
    ranking: Ranking

    def score(self) -> float:
        return float(self.ranking.scores[0])

    def at_its_scale(self) -> Pairing:
        """With the scale at which the likeliest pose fits best."""
        finisher = Finisher(self.pair, self.ranking.attempt.frame.voxel_size, map)
        factor = np.clip(scale_of(finisher.pose(finisher.fit(self.ranking.poses[0], 0.5))), 1 / _STEP, _STEP)
        return self.pair.rescaled(1 / factor if self.pair.is_swapped else factor)


def with_scale_found(pair: Pairing, model: Model, seed: int, mapper: Mapper) -> Pairing:
    """The pair with the source at about the target's scale, starting from the guess's scale if there is one.

    A quick look at each scale settles most pairs. The others get a hard look at each, and the whole search at the best.
    """
    frame = VoxelFrame.random(usual_voxel_size(pair.target), np.random.default_rng(seed))
    middle = 1.0 if pair.guess is not None else math.sqrt(pair.target.coverage.area / pair.source.coverage.area)
    pair.target.voxels(frame, model)

    def look(scaled: Pairing, hard: bool) -> _Trial:
        return _Trial(scaled, _first_look(scaled, frame, model, map, hard))

    def search(scaled: Pairing) -> _Trial:
        return _Trial(scaled, Proposer(model, seed=seed)(scaled, map))

    tried: list[Pairing] = []
    for steps in zip(range(0, -_STEPS, -1), range(1, _STEPS + 1), strict=True):
        tried += [pair.rescaled(middle * _STEP**step) for step in steps]
        if (best := max(mapper(look, tried[-2:], (False, False)), key=_Trial.score)).score() > _SURE:
            return best.at_its_scale()
    looks = sorted(mapper(lambda scaled: look(scaled, True), tried), key=_Trial.score, reverse=True)
    if looks[0].score() > _SURE:
        return looks[0].at_its_scale()
    finalists = [tried[0], *mapper(_Trial.at_its_scale, looks[:_FINALISTS])]
    searchable = [one for one in finalists if not is_too_small(one.moving.coverage, one.fixed.coverage)]
    return max(mapper(search, searchable), key=_Trial.score, default=looks[0]).at_its_scale()


def unit_advice(pair: Pairing, model: Model, mapper: Mapper) -> str:
    """A sentence for a failure where the scans differ much in size. It names a unit factor only if that aligns them."""
    ratio = math.sqrt(pair.source.coverage.area / pair.target.coverage.area)
    larger = max(ratio, 1 / ratio)
    if larger < _LEAST_RATIO or pair.prior.motion == "similarity":
        return ""
    frame = VoxelFrame.random(usual_voxel_size(pair.target), np.random.default_rng(0))
    size = f" The {'source' if ratio > 1 else 'target'} is about {float(f'{larger:.2g}'):g} times the other's size"
    for factor in sorted(_UNITS, key=lambda factor: abs(math.log(larger / factor)))[:2]:
        scaled = replace(pair.rescaled(1 / factor if ratio > 1 else factor), prior=Prior(pair.prior.motion), guess=None)
        is_near = 1 / _SLACK < larger / factor < _SLACK
        ranking = _first_look(scaled, frame, model, mapper, hard=True) if is_near else None
        if ranking and ranking.scores[0] > 0 and fine_answer(scaled, ranking, mapper).judgement.verdict == "aligned":
            source_unit, target_unit = _UNITS[factor][:: 1 if ratio > 1 else -1]
            return (
                f"{size}, and they align with the source in {source_unit} and the target in {target_unit}: pass "
                f"--source-scale {scaled.source.factors[0]:g} (source_scale in Python)."
            )
    return f"{size}, and no usual unit factor aligns them. If their scales may differ, pass --motion similarity."


def _first_look(pair: Pairing, frame: VoxelFrame, model: Model, mapper: Mapper, hard: bool) -> Ranking:
    moving, fixed = pair.voxels(frame, model, mapper)
    attempt = make_attempt(moving, fixed, frame, EFFORTS[1 if hard else 0], model, mapper)
    return rank(attempt.hypotheses, attempt, (), mapper)
