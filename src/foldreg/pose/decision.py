"""From the search's ranking to the answer: finish the pose and its rivals, and judge them on the scans' own points."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from foldreg.executors.threads import Mapper, together
from foldreg.pose.contradiction import is_contradicted
from foldreg.pose.copies import among_copies
from foldreg.pose.finishing import Finisher
from foldreg.pose.guided import beyond_reason
from foldreg.pose.information import coarse_precision
from foldreg.pose.objections import SCALE_ERROR, back_to_back_objection, find_objection, mirror_objection
from foldreg.pose.pair import Pairing
from foldreg.pose.ranking import Ranking
from foldreg.pose.refinement import Fit
from foldreg.pose.result import Answer
from foldreg.pose.rivals import best_mirrored, find_repeats
from foldreg.pose.support import Support, measure_support
from foldreg.pose.verdict import NO_RIVALS, Judgement, failed, judge

_BEYOND_DOUBT = 0.998  # a chance that no lack of support would bring under `TRUSTED`
_FINALISTS = 4
_HOPELESS = -8.0  # a score that no support would raise to `TRUSTED`
_LEAST_SCALE_HOLD = 1.5


def coarse_answer(pair: Pairing, ranking: Ranking) -> Answer:
    """The search's own pose and verdict, with no fine stage."""
    frame, chosen = ranking.attempt.frame, ranking.take(np.array([ranking.chosen]))
    evidence, judgement = chosen.evidence, judge(ranking, pair.prior.motion)
    rmse, overlaps = float(evidence.rmse[0] * frame.voxel_size), tuple(evidence.overlaps[0].tolist())
    judgement = judgement._replace(rivals=pair.held(judgement.rivals))
    return Answer(
        pair.held(chosen.poses)[0], judgement, frame.voxel_size, rmse, overlaps, coarse_precision(evidence, frame)
    )


def fine_answer(pair: Pairing, ranking: Ranking, mapper: Mapper) -> Answer:
    finisher = Finisher(pair, ranking.attempt.frame.voxel_size, mapper)
    ranking, fit, support = _with_support(ranking, finisher, mapper)
    is_held = support is not None and support.is_conclusive and finisher.refiner.is_precise
    judgement = judge(ranking, pair.prior.motion, is_held)
    if ranking.scores[0] < 0 and judgement.verdict == "failed":
        return finisher.answer(fit or finisher.fit(ranking.poses[ranking.chosen]), judgement)

    def finish() -> tuple[Fit, str]:
        finished = fit or finisher.fit(ranking.poses[ranking.chosen])
        return finished, find_objection(finisher, finished)

    def look_for_rivals() -> tuple[np.ndarray, Ranking | None]:
        pose, mirrored = ranking.poses[ranking.chosen], None if pair.prior.within else best_mirrored(ranking)
        return find_repeats(pose, ranking.poses, ranking.attempt, finisher.refiner.is_precise), mirrored

    (first, objection), (copies, mirrored) = together(mapper, finish, look_for_rivals)
    if judgement.is_free:
        return finisher.answer(first, judgement._replace(rivals=pair.held(judgement.rivals)))
    if objection.startswith(SCALE_ERROR):  # then no rigid pose is right, though some copy may fit a few planes exactly
        return finisher.answer(first, failed(objection))
    best, judgement = among_copies(first, copies, judgement, ranking, finisher, mapper)
    objection = objection if best is first else find_objection(finisher, best)
    objection = objection or mirror_objection(finisher, best, ranking, mirrored)
    if not objection and best is first:
        objection = back_to_back_objection(finisher, best, ranking.evidence.overlap[ranking.chosen])
    if not objection and not finisher.is_allowed(best):
        objection = beyond_reason(pair)
    needs_scale = judgement.verdict == "aligned" and pair.prior.motion == "similarity"
    if needs_scale and measure_support(best, finisher.refiner).hold < _LEAST_SCALE_HOLD:
        reason = "The shared surface does not fix the scale: like a bare corner, it fits at any size."
        judgement = Judgement("ambiguous", reason, 0.5, NO_RIVALS)
    return finisher.answer(best, failed(objection) if objection else judgement)


def answer_near_guess(finisher: Finisher, starts: list[float], mapper: Mapper) -> tuple[Answer | None, Fit]:
    """Finish the guess from each tolerance in turn, with no network. Gives an answer only where the fit is conclusive,
    and the best fit in any case."""
    pair, tried = finisher.pair, list[tuple[float, Fit]]()

    def is_unchallenged(fit: Fit) -> bool:
        return finisher.is_allowed(fit) and not (
            is_contradicted(fit, finisher.refiner) or find_objection(finisher, fit)
        )

    for start in starts:
        fit = finisher.fit(pair.start, start)
        aligned = Judgement("aligned", "", 1.0, NO_RIVALS)
        tasks = partial(measure_support, fit, finisher.refiner), partial(is_unchallenged, fit)
        # Most guesses are good, so a spare thread starts on the answer. `map` would wait until it is asked.
        results = iter(mapper(operator.call, (*tasks, partial(finisher.answer, fit, aligned))))
        support, is_sound = next(results), next(results)
        if support.is_conclusive and is_sound:
            confidence = float(1 / (1 + np.exp(-support.log_odds)))
            return next(results)._replace(judgement=aligned._replace(confidence=confidence)), fit
        tried.append((support.log_odds, fit))
    return None, max(tried, key=lambda one: one[0])[1]


def _with_support(ranking: Ranking, finisher: Finisher, mapper: Mapper) -> tuple[Ranking, Fit | None, Support | None]:
    """Where the ranker is in doubt, finish its finalists and add their support to their scores.

    Also gives the chosen pose's fit and support, if they were needed.
    """
    if ranking.chances[0] > _BEYOND_DOUBT or ranking.scores[0] < _HOPELESS or ranking.chosen:
        return ranking, None, None

    def finish(pose: np.ndarray) -> tuple[Fit, Support]:
        fit = finisher.fit(pose)
        return fit, measure_support(fit, finisher.refiner)

    finished, scores = [finish(ranking.poses[0])], ranking.scores.copy()
    scores[0] += finished[0][1].log_odds
    # Support raises a wrong pose too, so each rival that could overtake this one gets its own.
    rivals = np.count_nonzero(ranking.scores[1:_FINALISTS] > max(_HOPELESS, min(ranking.scores[0] - 5, scores[0] - 9)))
    finished += mapper(finish, ranking.poses[1 : 1 + rivals])
    scores[1 : len(finished)] += [support.log_odds for _, support in finished[1:]]
    poses = ranking.poses.copy()
    poses[: len(finished)] = [finisher.pose(fit) for fit, _ in finished]
    order = np.argsort(-scores, kind="stable")
    order = order[ranking.attempt.distinct(poses[order])]
    order = order if 0 in order or not ranking.is_imposed else np.append(0, order[1:])
    chosen = int(order.argmin()) if ranking.is_imposed else 0
    ranking = replace(ranking, scores=scores, chosen=chosen).take(order)
    fit, support = finished[order[chosen]] if order[chosen] < len(finished) else (None, None)
    return ranking, fit, support
