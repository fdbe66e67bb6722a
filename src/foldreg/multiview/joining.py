"""Deciding whether two groups belong together. A pose between two scans proposes it, and all their scans vote."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from foldreg.geometry.transforms import invert
from foldreg.multiview.contact import Contact, likeness
from foldreg.multiview.free_space import SHOWN, Change
from foldreg.multiview.journal import Journal, Look
from foldreg.multiview.layout import NEIGHBOURS, SAME_PLACE, Group, Layout, is_firm
from foldreg.multiview.pairs import Pair, nearest_contact, search_pairs

_SUREST_POSE = 0.9999
# Scores are log-odds.
_MOST_FROM_WITNESSES = 6.0
_EVEN_LIKENESS = 1.2  # speaks neither for a placement nor against it
_LIKENESS_WEIGHT = 2.5
_CONTACTS_WEIGHT = 3.0  # for each factor of e in their number, where no surface intrudes
_EVEN_INTRUSION = 0.18  # intruding cells for each touching one, past which more contacts speak against
_MARGIN = 2.0  # over a rival placement
_OVERLAP_WEIGHT = 15.0
_MOST_IF_CHANGED = 4.4  # so that such a join waits until the search has had every chance to find a better one
_REFUTED = -3.0  # the most for a placement that is objected to, or that change cannot explain

_LEAST_LIKENESS = -1.2  # of a pose that may propose a placement
_HOPELESS = -2.5  # likeness at which no more witnesses are asked
_LEAST_LEAD = -2.0  # the score from which a placement is worth a closer look
_LEADS = 2
_LEAST_OVERLAP = 0.08
_MOST_OBJECTIONS = 2
_PLACEMENTS = 8  # tried between two groups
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
    seen_through: float
    others: Sequence[Placement] = ()  # that put the group elsewhere, best first

    @property
    def rivals(self) -> list[Placement]:
        return [other for other in self.others if other.score > self.score - _MARGIN]

    @property
    def is_clear(self) -> bool:
        return not self.rivals and not self.proposers[0].ambiguity

    def doubt(self, change: Change) -> str:
        """Why it would not be trusted."""
        if finding := self.proposers[0].objection or self.proposers[0].ambiguity:
            return finding
        if self.seen_through > change.unremarkable:
            return f"It puts {self.seen_through:.0%} of the surface where other scans saw through empty space."
        return "Another pose fits about as well." if self.rivals else "It has too little evidence."


class Joiner:
    """Holds the poses `found` for each pair that was searched, and joins the layout's groups on them."""

    def __init__(self, layout: Layout, journal: Journal) -> None:
        self.layout, self._journal = layout, journal
        self.found: dict[Pair, list[Contact]] = {}
        self._looks: list[dict[Pair, Look]] = [{} for _ in range(len(layout.scans))]
        self._tried: dict[tuple[Contact, int, int], tuple[list[Contact], float]] = {}

    def search(self, pairs: Sequence[Pair], look: Look) -> dict[Pair, list[Contact]]:
        latest = search_pairs(self.layout.scans, pairs, look, self._journal)
        self.found |= latest
        for pair in latest:
            for scan in pair:
                self._looks[scan][pair] = look
        return latest

    def join(self, least_score: float) -> None:
        """Join groups, the surest first, until no two score `least_score`. Each join rests on a verified pose."""
        while offers := [offer for offer in self._offers(least_score) if offer.is_clear]:
            offers = self._spanning(offers)
            self._verify([pair for offer in offers if (pair := self._to_verify(offer))])
            for offer in offers:
                source, target = (self.layout.group_of[scan] for scan in offer.proposers[0].pair)
                moving, fixed = sorted((source, target), key=_rank)
                # Either group may have grown since, and then has more to say.
                placement = self._place(moving, fixed, self._between(moving)[fixed], least_score)
                if placement and placement.is_clear and not self._to_verify(placement):
                    self._accept(moving, placement, fixed)

    def verify_leads(self) -> None:
        """Verify the best few placements between groups that are still apart, where free space can end a doubt."""
        leads = (one for offer in self._spanning(self._offers(_LEAST_LEAD)) for one in (offer, *offer.others[:_LEADS]))
        unverified = (
            [one.pair for one in lead.proposers if not one.is_verified and self._has_sensors(one.pair)]
            for lead in leads
            if lead.score > _LEAST_LEAD
        )
        self._verify([pairs[0] for pairs in unverified if pairs])

    def join_likeliest(self) -> None:
        """Join groups for as long as any pose between two is not refuted, and put what moves in doubt."""
        while offers := [offer for offer in self.likeliest() if offer.score > _REFUTED]:
            moving, fixed = sorted((self.layout.group_of[scan] for scan in offers[0].proposers[0].pair), key=_rank)
            doubt = f"It was placed by a likeliest link. {offers[0].doubt(self.layout.change)}"
            self.layout.doubts |= dict.fromkeys(moving.scans, doubt)
            self._accept(moving, offers[0], fixed)

    def likeliest(self) -> list[Placement]:
        """The best placements that would tie the groups together, however doubtful, surest first."""
        return self._spanning(self._offers(-np.inf))

    def _accept(self, moving: Group, placement: Placement, fixed: Group) -> None:
        held = [*filter(is_firm, placement.witnesses), placement.proposers[0]]
        self.layout.join(moving, placement.motion, fixed, held)

    def _spanning(self, offers: list[Placement]) -> list[Placement]:
        """Less those between groups that earlier ones would join."""
        group_of = self.layout.group_of
        joined = DisjointSet(group_of)
        return [offer for offer in offers if joined.merge(*(group_of[scan] for scan in offer.proposers[0].pair))]

    def _to_verify(self, placement: Placement) -> Pair | None:
        """A pair to verify, unless more of the placement's poses have passed than have met an objection."""
        return next(
            (one.pair for one in placement.proposers if not one.is_verified and _balance(placement.proposers) <= 0),
            None,
        )

    def _verify(self, pairs: list[Pair]) -> None:
        for look in (Look.QUICK, Look.THOROUGH):
            self.search(sorted({pair for pair in pairs if self._looks[pair[0]][pair] == look}), look | Look.VERIFIED)

    def leads(self) -> Iterator[list[Pair]]:
        """For each group's best few doubtful placements, the pairs that would overlap, those that share most first."""
        followed = Counter[Group]()
        for offer in self._offers(_LEAST_LEAD):
            moving = min((self.layout.group_of[scan] for scan in offer.proposers[0].pair), key=_rank)
            followed[moving] += 1
            if followed[moving] <= _LEADS:
                witnesses = sorted(offer.witnesses, key=lambda witness: -witness.support)
                yield [witness.pair for witness in witnesses if witness.overlap > _LEAST_OVERLAP]

    def _offers(self, least_score: float) -> list[Placement]:
        """The best placement between each two groups, surest first."""
        placements = (
            self._place(moving, fixed, contacts, least_score)
            for moving in self.layout.groups()
            for fixed, contacts in self._between(moving).items()
            if _rank(moving) < _rank(fixed)
        )
        return sorted(filter(None, placements), key=lambda placement: -self._priority(placement))

    def _priority(self, placement: Placement) -> float:
        """A glimpse through a door fits other doors too, so of two sure poses, that with more in view goes first."""
        seed = placement.proposers[0]
        return placement.score + _OVERLAP_WEIGHT * seed.overlap * self._has_sensors(seed.pair)

    def _has_sensors(self, pair: Pair) -> bool:
        return all(self.layout.scans.viewpoints[scan].free_space for scan in pair)

    def _between(self, group: Group) -> dict[Group, list[Contact]]:
        """The poses found between this group's scans and those of each other group."""
        between: dict[Group, list[Contact]] = defaultdict(list)
        for scan in group.scans:
            for pair in self._looks[scan]:
                if (other := self.layout.group_of[sum(pair) - scan]) is not group:
                    between[other] += [one for one in self.found[pair] if likeness(one) > _LEAST_LIKENESS]
        return between

    def _place(self, moving: Group, fixed: Group, found: list[Contact], least_score: float) -> Placement | None:
        """The best placement, if it scores enough."""
        layout = self.layout
        bonus = _witness_limit(len(moving.scans) * len(fixed.scans))
        if not found or max(_odds(contact) for contact in found) + bonus < least_score:
            return None
        proposals = sorted(self._proposals(moving, found), key=lambda proposal: -_odds(proposal[1][0]))[:_PLACEMENTS]
        placements = [self._score(moving, motion, fixed, proposers) for motion, proposers in proposals]
        best = max(placements, key=lambda placement: placement.score)
        if best.score < least_score:
            return None
        seed = best.proposers[0]
        scan = next(scan for scan in seed.pair if layout.group_of[scan] is moving)
        place, least = best.motion @ layout.poses[scan], _RIVAL_DISTANCE * layout.voxel_size(seed.pair)
        others = [one for one in placements if layout.scans.apart(scan, one.motion @ layout.poses[scan], place) > least]
        return replace(best, others=sorted(others, key=lambda one: -one.score))

    def _proposals(self, moving: Group, found: list[Contact]) -> Iterator[tuple[np.ndarray, list[Contact]]]:
        """The distinct motions that these poses give the moving group, each with the poses that agree on it."""
        layout, scans = self.layout, self.layout.scans
        found = sorted(found, key=lambda one: (bool(one.objection), bool(one.ambiguity), -(one.confidence or 0)))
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

    def _score(self, moving: Group, motion: np.ndarray, fixed: Group, proposers: list[Contact]) -> Placement:
        key, change = (proposers[0], len(moving.scans), len(fixed.scans)), self.layout.change
        if key not in self._tried:
            share = self.layout.seen_through(moving, motion, fixed)
            is_possible = share <= change.most
            self._tried[key] = (
                self._witnesses(moving, motion, fixed, proposers) if is_possible else proposers[:1],
                share,
            )
        witnesses, share = self._tried[key]
        # Only the likeliest proposer counts: those that agree mostly rest on one surface, and so are wrong together.
        score = _odds(proposers[0]) + _vote(witnesses)
        penalty, passed = change.penalty(share), [one for one in proposers if one.is_verified and not one.objection]
        # Verification has told change from a look-alike only if that pair shows the change too.
        is_explained = any(one.seen_through > SHOWN * share for one in passed) or bool(
            self.layout.scans.knowledge.within
        )
        if penalty:
            score = min(score - penalty * (not is_explained), _MOST_IF_CHANGED)
        if share > change.most or (penalty and passed and not is_explained) or _is_objected_to(proposers):
            score = min(score, _REFUTED - penalty / 4)
        return Placement(motion, proposers, witnesses, score, share)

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
            witnesses[pairs[index]] = nearest_contact(layout.scans, pairs[index], invert(target) @ source)
            if done % NEIGHBOURS == 0 and likeness(*witnesses.values()) < _HOPELESS:
                break
        return list(witnesses.values())


def _rank(group: Group) -> tuple[bool, int, int]:
    """The group of lower rank is the one that moves."""
    return bool(group.fixed), len(group.scans), group.scans[0]


def _balance(proposers: Sequence[Contact]) -> int:
    """How many more have passed verification than have met an objection."""
    return sum(-1 if one.objection else 1 for one in proposers if one.is_verified and not one.ambiguity)


def _is_objected_to(proposers: Sequence[Contact]) -> bool:
    """Whether objections prevail, with too many against or too few left to verify for that to change."""
    balance, left = _balance(proposers), sum(not one.is_verified for one in proposers)
    return any(one.objection for one in proposers) and (balance <= -_MOST_OBJECTIONS or balance + left <= 0)


def _odds(proposer: Contact) -> float:
    chance = min(proposer.confidence or 0, _SUREST_POSE)
    return math.log(chance / (1 - chance) + 1e-9)


def _vote(witnesses: Sequence[Contact]) -> float:
    """What the surfaces that a placement brings together add to its log-odds."""
    cells = [witness.cells + 1 for witness in witnesses]
    contacts, intrusion = sum(cells) / max(cells), sum(witness.intruding for witness in witnesses) / sum(cells)
    from_descriptors = _LIKENESS_WEIGHT * (likeness(*witnesses) - _EVEN_LIKENESS)
    from_room = _CONTACTS_WEIGHT * math.log(contacts) * (1 - intrusion / _EVEN_INTRUSION)
    return min(from_descriptors + from_room, _witness_limit(contacts))


def _witness_limit(contacts: float) -> float:
    """The most that this many contacts can add. One adds nothing, since the search has verified it already."""
    return min(3 * math.log(contacts), _MOST_FROM_WITNESSES)
