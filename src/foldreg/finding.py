"""`find`: every copy of a part in a scene."""

import time
from typing import Any

from foldreg.errors import InputError
from foldreg.executors.threads import thread_mapper, usable_cores
from foldreg.geometry.scale import is_too_small
from foldreg.model import Model
from foldreg.pose.copy_finder import CopyFinder
from foldreg.pose.excerpt import around_guess
from foldreg.pose.motion import Motion
from foldreg.pose.pair import Pairing
from foldreg.pose.part_scale import with_part_scale_found
from foldreg.pose.prior import checked_prior
from foldreg.pose.result import Registration, conclude
from foldreg.pose.verdict import TRUSTED_ODDS
from foldreg.registration import check_options

_ANY_SCALE = 1.0  # log-odds; at some size, a plain part fits almost anywhere


def find(
    part: Any,
    scene: Any,
    *,
    init: Any = None,
    within: float | None = None,
    motion: Motion = "rigid",
    seed: int = 0,
    threads: int | None = None,
    source_scale: float = 1.0,
) -> list[Registration]:
    """Find each copy of `part` in `scene`, the surest first. The list is empty where there is none.

    Each result's `transform` takes the part into the scene. A copy is "aligned", or else "ambiguous" where the part is
    symmetric or shows too little to tell its poses apart; those poses are then its `rivals`.

    The arguments are as for `register`, with the part as the source. With the motion "similarity", all copies have
    about one scale, which is searched for unless `init` gives it.

    Raises:
        InputError: a file cannot be read, a cloud has too few or collinear points, an option is out of range, or the
            part is so small that a copy would cover only a few of the scene's points.
    """
    check_options(None, seed, threads, source_scale)
    prior, started = checked_prior(motion, init, within), time.perf_counter()
    with thread_mapper(threads or usable_cores()) as mapper:
        pair = Pairing.prepare(part, scene, source_scale, mapper, prior)
        model, least_odds = Model().load(), TRUSTED_ODDS
        if motion == "similarity" and init is None:
            pair, least_odds = with_part_scale_found(pair, model, seed, mapper), TRUSTED_ODDS + _ANY_SCALE
        nearby = around_guess(pair)
        if is_too_small(pair.source.coverage, nearby.pair.target.coverage):
            raise InputError(
                f"{pair.source.name}: a copy would cover only a few points of {pair.target.name}. If their units "
                "differ, give source_scale or the motion similarity; or else crop the scene"
            )
        finder = CopyFinder.prepare(nearby.pair, nearby.pair.source, model, seed, mapper)
        copies = sorted(finder.copies(), key=lambda variants: -variants[0].log_odds)
        if not copies or copies[0][0].log_odds < least_odds:
            return []
        answers = [finder.finish(variants) for variants in copies if variants[0].log_odds >= TRUSTED_ODDS]
        return [conclude(pair, nearby.answer_out(answer), started) for answer in answers]
