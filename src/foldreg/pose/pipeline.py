"""The stages in order: propose, keep what the user's knowledge allows, finish, verify, judge."""

from functools import partial

import numpy as np

from foldreg.executors.threads import Mapper, together
from foldreg.geometry.scale import choose_voxel_size
from foldreg.model import Model
from foldreg.pose.candidates import NoPoseError, Proposer
from foldreg.pose.decision import answer_near_guess, coarse_answer, fine_answer
from foldreg.pose.excerpt import around_guess
from foldreg.pose.finishing import START, Finisher
from foldreg.pose.guided import beyond_reason, with_prior
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import EFFORTS
from foldreg.pose.result import Answer
from foldreg.pose.units import unit_advice
from foldreg.pose.verdict import NO_EVIDENCE, failed
from foldreg.pose.wider import WiderSearch

_WIDE_START = 1.5  # voxels
_CLOSE_GUESS = 1.5  # voxels; a bound this tight holds no second copy, so a conclusive fit needs no search


def solve(pair: Pairing, propose: Proposer, refine: bool, mapper: Mapper) -> Answer:
    voxel_size, within = _voxel_size(pair), pair.prior.within or np.inf
    if refine and propose.source is None and within < _CLOSE_GUESS * voxel_size:
        answer, _ = answer_near_guess(Finisher(pair, voxel_size, mapper), [max(START, within / voxel_size / 2)], mapper)
        if answer:
            return answer
    nearby = around_guess(pair)
    search = partial(_search, refine=refine, mapper=mapper)
    if refine and propose.source is None and propose.voxel_size is None:
        answer = WiderSearch(nearby.pair, propose, search, mapper).answer()
    else:
        answer = search(nearby.pair, propose)
    return _with_advice(pair, nearby.answer_out(answer), propose.model, mapper)


def solve_from_guess(pair: Pairing, model: Model, mapper: Mapper) -> tuple[Pairing, Answer]:
    """The pose nearest to the guess. Only where its own fit is not conclusive does the search run, to judge it."""
    finisher = Finisher(pair, _voxel_size(pair), mapper)
    answer, fit = answer_near_guess(finisher, [START, _WIDE_START], mapper)
    if answer:
        return pair, answer
    pair = pair.near(finisher.pose(fit), _CLOSE_GUESS * _voxel_size(pair))
    answer = _with_advice(pair, _search(pair, Proposer(model.load()), True, mapper), model, mapper)
    if answer.judgement.reason.startswith(beyond_reason(pair)):
        answer = answer._replace(judgement=failed("No pose near the start fits. Try register, which needs no start."))
    return pair, answer


def _search(pair: Pairing, propose: Proposer, refine: bool, mapper: Mapper) -> Answer:
    surfaces = [partial(scan.build_surface, map) for scan in (pair.moving, pair.fixed)]
    try:  # the search leaves a thread idle now and then, and the fine stage will need these
        ranking, objection = together(mapper, partial(propose, pair, mapper), *surfaces * refine)[0], ""
    except NoPoseError as error:
        return Answer(pair.held(pair.start[None])[0], failed(str(error)))
    if propose.source is None and (pair.prior.narrows or pair.guess is not None):
        is_precise = refine and Finisher(pair, ranking.attempt.frame.voxel_size, mapper).refiner.is_precise
        ranking, objection = with_prior(ranking, pair, is_precise, mapper)
    answer = fine_answer(pair, ranking, mapper) if refine else coarse_answer(pair, ranking)
    return answer._replace(judgement=failed(objection)) if objection else answer


def _with_advice(pair: Pairing, answer: Answer, model: Model, mapper: Mapper) -> Answer:
    """Where nothing fits, the scans may be in different units."""
    judgement = answer.judgement
    if not answer.voxel_size or judgement.reason.startswith((NO_EVIDENCE, beyond_reason(pair))):
        judgement = judgement._replace(reason=judgement.reason + unit_advice(pair, model, mapper))
    return answer._replace(judgement=judgement)


def _voxel_size(pair: Pairing) -> float:
    return choose_voxel_size(pair.source.coverage, pair.target.coverage, EFFORTS[0].cells)
