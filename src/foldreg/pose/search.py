"""The search for a pose. It starts coarse and cheap, and looks harder only while it is unsure."""

from collections.abc import Iterable

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.pose.attempt import Attempt
from foldreg.pose.ranking import Ranking, rank
from foldreg.pose.verdict import AMPLE_OVERLAP

SURE_ENOUGH = 0.98
_FINALISTS = 8  # from each attempt


def search(attempts: Iterable[Attempt], mapper: Mapper = map) -> Ranking:
    """Take attempts until one pose is nearly certain. Every attempt so far has a vote on each finalist.

    The first attempt checks only a few poses. One that shares little may have its equal among the others, as a table
    with like chairs on each side has, so it is never the last.
    """
    voters: list[Attempt] = []
    for number, attempt in enumerate(attempts):
        earlier = [voter for voter in voters if voter.frame is not attempt.frame]  # one vote for each description
        voters = [*earlier, attempt]
        latest = rank(attempt.hypotheses, attempt, (), mapper)
        if not earlier:
            ranking = latest
        else:
            finalists = np.concatenate([latest.poses[:_FINALISTS], ranking.poses[:_FINALISTS]])
            ranking = rank(finalists, attempt, earlier, mapper)
        if ranking.chances[0] >= SURE_ENOUGH and (number or ranking.evidence.overlap[0] >= AMPLE_OVERLAP):
            break
    return ranking
