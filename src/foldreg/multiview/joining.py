"""Deciding whether two groups belong together. A pose between two scans proposes it, and all their scans vote."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldreg.geometry.transforms import invert
from foldreg.multiview.contact import Contact, likeness
from foldreg.multiview.layout import NEIGHBOURS, SAME_PLACE, Group, Layout, is_firm
from foldreg.multiview.pairs import Pair, settled_contact

# Scores are log-odds.
_SUREST_POSE = 7.0
_MOST_FROM_AGREEMENT = 4.0
_MOST_FROM_WITNESSES = 5.0
_EVEN_LIKENESS = 0.5  # speaks neither for a placement nor against it
_LIKENESS_WEIGHT = 4.0
_MARGIN = 2.0  # over a rival placement

_LEAST_LIKENESS = -0.5  # of a pose that may propose a placement
_HOPELESS = -2.0
_PLACEMENTS = 4  # tried between two groups
_MOST_WITNESSES = 120
_TILT = 0.08  # radians by which two right poses may differ, given the drift in their groups
_RIVAL_DISTANCE = 8.0  # voxels


@dataclass(frozen=True, eq=False)
class Placement:
    """A motion that takes one group into another."""

    motion: np.ndarray
    proposers: list[Contact]  # likeliest first
    witnesses: list[Contact]  # between all the scans that it brings together
    score: float


class Joiner:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._found: list[dict[Pair, list[Contact]]] = [{} for _ in range(len(layout.scans))]
        self._tried: dict[tuple[Contact, int, int], list[Contact]] = {}

    def add(self, found: Mapping[Pair, list[Contact]]) -> None:
        for pair, contacts in found.items():
            for scan in pair:
                self._found[scan][pair] = contacts

    def join(self, least_score: float) -> None:
        """Join groups, the surest first, until no two score `least_score`."""
        group_of = self.layout.group_of
        while offers := sorted(self._offers(least_score), key=lambda offer: -offer.score):
            for offer in offers:
                source, target = (group_of[scan] for scan in offer.proposers[0].pair)
                if source is target:
                    continue
                moving, fixed = sorted((source, target), key=_rank)
                # Either group may have grown since, and then has more to say.
                if placement := self._place(moving, fixed, self._between(moving)[fixed], least_score):
                    held = [*filter(is_firm, placement.witnesses), placement.proposers[0]]
                    self.layout.join(moving, placement.motion, fixed, held)

    def _offers(self, least_score: float) -> Iterator[Placement]:
        for moving in self.layout.groups():
            for fixed, contacts in self._between(moving).items():
                if _rank(moving) < _rank(fixed) and (placement := self._place(moving, fixed, contacts, least_score)):
                    yield placement

    def _between(self, group: Group) -> dict[Group, list[Contact]]:
        """The poses found between this group's scans and those of each other group."""
        between = defaultdict(list)
        for scan in group.scans:
            for pair, contacts in self._found[scan].items():
                if (other := self.layout.group_of[sum(pair) - scan]) is not group:
                    between[other] += [contact for contact in contacts if likeness(contact) > _LEAST_LIKENESS]
        return between

    def _place(self, moving: Group, fixed: Group, found: list[Contact], least_score: float) -> Placement | None:
        """The best placement, if it scores enough and has no close rival."""
        proposals = sorted(self._proposals(moving, found), key=lambda proposal: -_odds(proposal[1]))[:_PLACEMENTS]
        bonus = _witness_limit(len(moving.scans) * len(fixed.scans))
        if not any(_odds(proposers) + bonus >= least_score for _, proposers in proposals):
            return None
        placements = [self._weigh(moving, motion, fixed, proposers) for motion, proposers in proposals]
        best = max(placements, key=lambda placement: placement.score)
        if best.score < least_score or all(contact.ambiguity for contact in best.proposers):
            return None
        seed = best.proposers[0]
        scan = next(scan for scan in seed.pair if self.layout.group_of[scan] is moving)
        for rival in placements:
            apart = self.layout.scans.apart(scan, *(one.motion @ self.layout.poses[scan] for one in (best, rival)))
            if apart > _RIVAL_DISTANCE * self.layout.voxel_size(seed.pair) and rival.score > best.score - _MARGIN:
                return None
        return best

    def _proposals(self, moving: Group, found: list[Contact]) -> Iterator[tuple[np.ndarray, list[Contact]]]:
        """The distinct motions that these poses give the moving group, each with the poses that agree on it."""
        if not found:
            return
        layout, scans = self.layout, self.layout.scans
        found = sorted(found, key=lambda contact: (bool(contact.ambiguity), -(contact.confidence or 0)))
        sources, targets = np.array([contact.pair for contact in found]).T
        forward = np.array([layout.group_of[source] is moving for source in sources])[:, None, None]
        placed = layout.poses[targets] @ np.array([contact.pose for contact in found])
        motions = placed @ invert(layout.poses[sources])
        middles = np.where(forward, layout.poses[sources], placed)[:, :3, 3]
        tolerances = SAME_PLACE * np.array([layout.voxel_size(contact.pair) for contact in found])
        left = np.ones(len(found), np.bool_)
        for seed in range(len(found)):
            if left[seed]:
                motion = motions[seed] if forward[seed] else invert(motions[seed])
                expected = np.where(forward, motion, invert(motion)) @ layout.poses[sources]
                slack = _TILT * np.linalg.norm(middles - middles[seed], axis=1)
                agreeing = left & (scans.apart(sources, expected, placed) < tolerances + slack)
                left &= ~agreeing
                yield motion, [found[index] for index in np.flatnonzero(agreeing)]

    def _weigh(self, moving: Group, motion: np.ndarray, fixed: Group, proposers: list[Contact]) -> Placement:
        key = proposers[0], len(moving.scans), len(fixed.scans)
        if key not in self._tried:
            self._tried[key] = self._witnesses(moving, motion, fixed, proposers)
        witnesses = self._tried[key]
        cells = [witness.cells for witness in witnesses]
        limit = _witness_limit(sum(cells) / max(*cells, 1))
        score = _odds(proposers) + min(_LIKENESS_WEIGHT * (likeness(*witnesses) - _EVEN_LIKENESS), limit)
        return Placement(motion, proposers, witnesses, score)

    def _witnesses(self, moving: Group, motion: np.ndarray, fixed: Group, proposers: list[Contact]) -> list[Contact]:
        layout = self.layout
        witnesses = {contact.pair: contact for contact in reversed(proposers)}
        count = min(max(_MOST_WITNESSES // len(moving.scans), 2), NEIGHBOURS)
        pairs = [pair for pair in layout.neighbours(moving.scans, motion, fixed.scans, count) if pair not in witnesses]
        for done, index in enumerate(np.random.default_rng(0).permutation(len(pairs))[:_MOST_WITNESSES], start=1):
            source, target = (
                motion @ layout.poses[scan] if layout.group_of[scan] is moving else layout.poses[scan]
                for scan in pairs[index]
            )
            witnesses[pairs[index]] = settled_contact(layout.scans, pairs[index], invert(target) @ source)
            if done % NEIGHBOURS == 0 and likeness(*witnesses.values()) < _HOPELESS:
                break
        return list(witnesses.values())


def _rank(group: Group) -> tuple[int, int]:
    """The group of lower rank is the one that moves."""
    return len(group.scans), group.scans[0]


def _odds(proposers: Sequence[Contact]) -> float:
    """Poses that agree often rest on the same surface, so all but the first count for less."""
    chances = np.clip([contact.confidence or 0 for contact in proposers], 1e-6, 1 - 1e-6)
    first = min(math.log(chances[0] / (1 - chances[0])), _SUREST_POSE)
    return first + min(-float(np.log1p(-chances[1:]).sum()) / 2, _MOST_FROM_AGREEMENT)


def _witness_limit(contacts: float) -> float:
    """The most that this many contacts can add. One adds nothing, since the search has weighed it already."""
    return min(2.5 * math.log(max(contacts, 1)), _MOST_FROM_WITNESSES)
