"""Choosing among poses that fit alike, because the overlap repeats or is symmetric."""

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.transforms import distinct_poses
from foldreg.pose.attempt import SAME_POSE
from foldreg.pose.contradiction import is_contradicted, refutations
from foldreg.pose.finishing import Finisher
from foldreg.pose.guided import SLACK, beyond_reason
from foldreg.pose.ranking import Ranking
from foldreg.pose.refinement import Fit
from foldreg.pose.support import measure_support
from foldreg.pose.verdict import NO_EVIDENCE, NO_RIVALS, TRUSTED, TRUSTED_ODDS, Judgement, failed, repeats_reason

_FIRST_BATCH = 7
_ENOUGH_COPIES = 4  # that nothing speaks against; more could not change the verdict
_LEAST_LIFT_KEPT = 0.3  # of the best copy's, up to `_AMPLE_LIFT`
_AMPLE_LIFT = 27.0
_SLIGHT_HOLD, _AGREEING = 12.0, 0.45


def among_copies(
    fit: Fit, copies: np.ndarray, judgement: Judgement, ranking: Ranking, finisher: Finisher, mapper: Mapper
) -> tuple[Fit, Judgement]:
    """Finish the copies and the ranker's own rivals, and keep those that no other rules out."""
    pair, voxel_size = finisher.pair, finisher.refiner.voxel_size
    # Where free space can decide, a pose that would be trusted but for this one has to be refuted, not outvoted.
    credible = ranking.poses[finisher.refiner.has_sides & (ranking.scores > TRUSTED_ODDS)]
    family = np.concatenate([finisher.pose(fit)[None], copies, judgement.rivals, credible])
    copies = family[ranking.attempt.distinct(family)][1:]
    # A copy beyond the bound is no answer, yet it can explain what contradicts the fit, and so show the guess false.
    if pair.prior.within is None or not is_contradicted(fit, finisher.refiner):
        copies = copies[pair.admits(copies, SLACK * voxel_size)]
    if not len(copies):
        return fit, judgement
    if pair.guess is not None:
        copies = copies[np.argsort(pair.distances(copies, pair.start[None])[:, 0], kind="stable")]
    # The ranker cannot tell copies apart, so whichever is left gets the chances of them all.
    is_copy = pair.distances(ranking.poses, family).min(axis=1) < SAME_POSE * voxel_size
    is_copy[ranking.chosen] = True
    chance = float(ranking.chances[is_copy].sum())

    left = _unrefuted(fit, copies, finisher, mapper)
    if ranking.is_imposed and left[0] is not fit:
        return fit, failed("The default search finds a pose that fits better.")
    left = _without_look_alikes([one for one in left if one is fit or finisher.is_allowed(one)], finisher)
    if not left:
        return fit, failed(beyond_reason(pair))
    if not finisher.refiner.is_precise and all(one is not fit for one in left):
        left.append(fit)  # noisy points may doubt the likeliest pose, but cannot hand its chance to another
    if pair.guess is not None and not ranking.is_imposed:
        left.sort(key=lambda one: pair.distances(finisher.pose(one)[None], pair.start[None]).item())
    rivals = np.array([finisher.pose(one) for one in left])[1:]
    if len(rivals) and (chance > 0.5 or judgement.verdict == "ambiguous"):
        return left[0], Judgement("ambiguous", repeats_reason(len(rivals)), chance / len(left), rivals)
    if chance >= TRUSTED:
        return left[0], Judgement("aligned", "", chance, NO_RIVALS)
    return left[0], failed(judgement.reason if judgement.verdict == "failed" else NO_EVIDENCE, chance / len(left))


def _unrefuted(fit: Fit, copies: np.ndarray, finisher: Finisher, mapper: Mapper) -> list[Fit]:
    """In their order, starting with `fit` if it is left."""
    fits, left = [fit], [fit]
    points = finisher.pair.moving.sparse_points
    for batch in filter(len, np.split(copies, [_FIRST_BATCH])):
        fits += mapper(finisher.quick_fit, batch)
        poses = np.array([finisher.pose(one) for one in fits])
        fits = [fits[index] for index in distinct_poses(poses, points, finisher.refiner.voxel_size)]
        if len(fits) > 1:
            refuted, is_irrefutable = refutations(fits, finisher.refiner)
            left = [fits[index] for index in np.flatnonzero(~refuted.any(axis=0))] or fits
            if np.count_nonzero(is_irrefutable) >= _ENOUGH_COPIES and finisher.pair.prior.within is None:
                break
    return left


def _without_look_alikes(fits: list[Fit], finisher: Finisher) -> list[Fit]:
    """A copy fits as tightly as the original. A look-alike, such as a room turned round, is off by centimetres."""
    if len(fits) < 2:
        return fits
    supports = [measure_support(fit, finisher.refiner, with_scale=False) for fit in fits]
    least = _LEAST_LIFT_KEPT * min(max(support.lift for support in supports), _AMPLE_LIFT)
    # A copy that only a few points hold cannot reach such a lift, however well they agree.
    bounds = [least / 2 if one.hold < _SLIGHT_HOLD and one.agreement > _AGREEING else least for one in supports]
    return [fit for fit, support, bound in zip(fits, supports, bounds, strict=True) if support.lift >= bound]
