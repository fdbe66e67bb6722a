"""Which pairs to search, round by round. After the first round, effort goes only where it could join two groups."""

from typing import NamedTuple

import numpy as np

from foldreg.multiview.candidates import resemblance
from foldreg.multiview.contact import Contact
from foldreg.multiview.free_space import Change
from foldreg.multiview.joining import Joiner
from foldreg.multiview.journal import Journal, Look
from foldreg.multiview.layout import Layout
from foldreg.multiview.pairs import Pair
from foldreg.multiview.scans import Scans


class Round(NamedTuple):
    pairs: int  # for a lone scan; a group gets more, but fewer for each scan
    thorough: bool
    least_score: float  # the log-odds at which groups are joined afterwards


_TRUSTED = 3.6
_TRUSTED_FOR_TWO = 2.2  # as for `register`: fewer scans give fewer chances of a false fit
# A doubtful join waits until the search has had every chance to find a better one.
ROUNDS = (
    Round(6, thorough=False, least_score=6.5),
    Round(10, thorough=False, least_score=6.5),
    Round(24, thorough=False, least_score=5.0),
    Round(8, thorough=True, least_score=5.0),
    Round(12, thorough=False, least_score=5.0),
    Round(8, thorough=True, least_score=4.5),
    Round(0, thorough=True, least_score=_TRUSTED),
    Round(0, thorough=True, least_score=_TRUSTED),
)
_BEYOND_DOUBT = 8.5
_GROUP_POWER = 0.65
_PAIRS_FOR_A_LEAD = 3
_PAIRS_BY_GUESS = 3
_MOST_USUAL_CHANGE = 0.04
_USUAL_AREAS = (1 / 8, 30)  # of the median scan's; one outside these would have too few or too many descriptors


def lay_out(scans: Scans, journal: Journal) -> Joiner:
    """The scans in groups, and the poses found for each pair that was searched."""
    layout, everyone = Layout(scans), np.arange(len(scans))
    joiner = Joiner(layout, journal)
    promise = _resemblance(scans)
    unsearched = scans.comparable(everyone[:, None], everyone) & (everyone[:, None] != everyone)
    guessed = _guessed_pairs(scans, unsearched)
    open_pairs = {False: unsearched, True: unsearched.copy()}
    leniency = (_TRUSTED - _TRUSTED_FOR_TWO) / (len(scans) - 1)
    for count, thorough, least_score in ROUNDS:
        if len(layout.groups()) == 1:
            break
        pairs = _choose_pairs(layout, promise, open_pairs[thorough], count, _budget(len(scans), thorough))
        for lead in joiner.leads() if thorough else ():
            pairs.update([pair for pair in lead if open_pairs[thorough][pair]][:_PAIRS_FOR_A_LEAD])
        pairs |= {pair for pair in guessed if open_pairs[False][pair]}
        is_first = not joiner.found
        latest = joiner.search(sorted(pairs), Look(thorough))
        if is_first:
            layout.change = _usual_change(latest)
        for pair, contacts in latest.items():
            open_pairs[thorough][pair, pair[::-1]] = False
            if contacts and not thorough:  # a hint of a pose is worth a harder look
                promise[pair, pair[::-1]] *= 1 + 3 * (contacts[0].confidence or 0)
        joiner.join(_BEYOND_DOUBT)  # firm groups first, since they can expose a false pose
        joiner.join(least_score - leniency)
        if not is_first:
            joiner.verify_leads()
            joiner.join(least_score - leniency)
        _close_loops(layout, joiner.found)
    return joiner


def _guessed_pairs(scans: Scans, is_open: np.ndarray) -> set[Pair]:
    """Each scan with those that the guesses put nearest. Closes the pairs that `within` keeps from touching."""
    guessed, pairs = np.array(list(scans.guesses), np.intp), set[Pair]()
    middles = np.array([(pose @ scans.middles[scan])[:3] for scan, pose in scans.guesses.items()])
    slack = 2 * (scans.knowledge.within or np.inf) / scans.voxel_size
    reaches = np.array(
        [np.linalg.norm(scans.clouds[scan].points - scans.middles[scan, :3], axis=1).max() for scan in guessed]
    )
    for row, scan in enumerate(guessed):
        distances = np.linalg.norm(middles - middles[row], axis=1)
        is_open[scan, guessed] &= distances < reaches[row] + reaches + slack
        if scan not in scans.knowledge.fixed:
            nearest = guessed[np.argsort(distances, kind="stable")]
            pairs.update(scans.ordered(scan, other) for other in nearest[is_open[scan, nearest]][:_PAIRS_BY_GUESS])
    return pairs


def _usual_change(found: dict[Pair, list[Contact]]) -> Change:
    """Most scans' likeliest pose is right, so what those put into free space is what this survey's scans differ by."""
    likeliest: dict[int, Contact] = {}
    for contact in sorted((one[0] for one in found.values() if one), key=lambda one: one.confidence or 0):
        likeliest |= dict.fromkeys(contact.pair, contact)
    shares = [contact.seen_through for contact in likeliest.values()]
    return Change(min(float(np.median(shares or [0])), _MOST_USUAL_CHANGE))


def _resemblance(scans: Scans) -> np.ndarray:
    shares = scans.areas / np.sort(scans.areas)[(len(scans) - 1) // 2]
    wanted = [
        (scan, 0 if _USUAL_AREAS[0] < share < _USUAL_AREAS[1] else scans.usual_rung(scan, scan))
        for scan, share in enumerate(shares)
    ]
    scans.describe(wanted)
    return resemblance([scans.described(*key) for key in wanted], scans.model.sharpness)


def _budget(scans: int, thorough: bool) -> int:
    """The most pairs for one round. It binds where there are many groups, most of which will never join."""
    return 60 + scans // 4 if thorough else 500 + 6 * scans


def _choose_pairs(layout: Layout, promise: np.ndarray, is_open: np.ndarray, count: int, budget: int) -> set[Pair]:
    """For each group, its most promising open pairs with scans of other groups."""
    pairs = set()
    groups = layout.groups()
    seeking = groups[len(groups[0].scans) > len(layout.scans) / 2 :]  # the others come to a group that holds most
    shares = np.array([len(group.scans) for group in seeking]) ** _GROUP_POWER
    for group, wanted in zip(seeking, np.ceil(shares * min(count, budget / shares.sum())), strict=True):
        scores = np.where(is_open[group.scans], promise[group.scans], -1)
        scores[:, group.scans] = -1
        best = np.argsort(-scores, axis=None, kind="stable")[: int(wanted)]
        for row, column in zip(*np.unravel_index(best[scores.flat[best] >= 0], scores.shape), strict=True):
            pairs.add(layout.scans.ordered(group.scans[row], column))
    return pairs


def _close_loops(layout: Layout, found: dict[Pair, list[Contact]]) -> None:
    inside = {group: list[Contact]() for group in layout.groups() if group.contacts}
    for (source, target), contacts in found.items():
        if layout.group_of[source] is layout.group_of[target]:
            inside[layout.group_of[source]] += contacts[:1]
    for group, contacts in inside.items():
        layout.close_loops(group, contacts)
