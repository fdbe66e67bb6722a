"""Groups of scans that have been put together, and the contacts that hold them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from foldreg.geometry.transforms import invert
from foldreg.multiview.contact import Contact, likeness
from foldreg.multiview.free_space import Change, count_seen_through, share_seen_through
from foldreg.multiview.pairs import Pair, nearest_contact
from foldreg.multiview.pose_graph import PoseGraph
from foldreg.multiview.scans import Scans
from foldreg.pose.motion import nearest_of_kind

NEIGHBOURS = 12
SAME_PLACE = 4.0  # voxels
_REACH = 1.3  # times two scans' radii; with their middles farther apart, they hardly touch
_FEWEST_CELLS = 50
_FIRM_LIKENESS = 0.3
_GROWTH = 1.2  # a group is optimised each time that it has grown by this factor
_SURE = 0.9
_DRIFT = 1.0  # voxels for each link on the way round a loop
_LEAST_DRIFT = 10.0
_FROM_WORST_SCAN = 0.4  # of its share in free space, so that many scans that agree cannot hide one that does not
_ALLOWANCE = 1.5  # one scan may stand beside what changed, and so show more of it than a group does


@dataclass(eq=False)
class Group:
    scans: list[int]
    contacts: dict[Pair, Contact] = field(default_factory=dict)
    optimised_size: int = 2
    fixed: tuple[int, ...] = ()  # the scans that the user holds in place

    @property
    def anchors(self) -> tuple[int, ...]:
        """The scans that do not move."""
        return self.fixed or (min(self.scans),)


class Layout:
    """`poses` take each centred scan into the frame of its group.

    The fixed scans start as one group, and every other scan as a group of its own.
    """

    def __init__(self, scans: Scans) -> None:
        self.scans = scans
        self.poses = np.tile(np.eye(4), (len(scans), 1, 1))
        self.group_of = [Group([scan]) for scan in range(len(scans))]
        held = Group(list(scans.knowledge.fixed), fixed=scans.knowledge.fixed)
        for scan in held.scans:
            self.group_of[scan], self.poses[scan] = held, scans.guesses[scan]
        self.change = Change()
        self.doubts: dict[int, str] = {}  # about scans that are placed all the same
        self.removed: dict[int, str] = {}  # why each was taken out of its group

    def groups(self) -> list[Group]:
        """The one with the fixed scans first, then the largest."""
        return sorted(dict.fromkeys(self.group_of), key=lambda group: (not group.fixed, -len(group.scans)))

    def relative(self, pair: Pair) -> np.ndarray:
        return invert(self.poses[pair[1]]) @ self.poses[pair[0]]

    def voxel_size(self, pair: Pair) -> float:
        return self.scans.frame(self.scans.usual_rung(*pair)).voxel_size

    def misfit(self, contact: Contact) -> float:
        """How far a contact within a group puts its source from where it lies, in that pair's voxels."""
        distance = self.scans.apart(contact.source, contact.pose, self.relative(contact.pair))
        return float(distance) / self.voxel_size(contact.pair)

    def neighbours(self, moving: Sequence[int], motion: np.ndarray, fixed: Sequence[int], count: int) -> list[Pair]:
        """Pairs of each moving scan, under `motion`, with the `count` nearest fixed ones that it may touch."""
        scans, others, pairs = self.scans, np.array(fixed), []
        middles = np.einsum("nij,nj->ni", self.poses[others], scans.middles[others])
        for scan in moving:
            distances = np.linalg.norm(middles - motion @ self.poses[scan] @ scans.middles[scan], axis=1)
            distances /= scans.radii[others] + scans.radii[scan]
            close = np.flatnonzero((distances < _REACH) & (others != scan) & scans.comparable(scan, others))
            nearest = others[close[np.argsort(distances[close], kind="stable")[:count]]]
            pairs += [scans.ordered(scan, other) for other in nearest]
        return list(dict.fromkeys(pairs))

    def seen_through(self, moving: Group, motion: np.ndarray, fixed: Group) -> float:
        """The share of one group's surface that `motion` would put into the other's free space."""
        moved = self.poses.copy()
        moved[moving.scans] = motion @ moved[moving.scans]
        counts = self._count_seen_through(self.neighbours(moving.scans, motion, fixed.scans, NEIGHBOURS), moved)
        worst = max((share_seen_through(counts, [scan]) for scan in counts), default=0.0)
        return max(share_seen_through(counts, moving.scans, fixed.scans), _FROM_WORST_SCAN * worst)

    def seen_through_within(self, group: Group) -> dict[int, float]:
        """For each scan beside a located sensor, the share of its surface in its neighbours' free space."""
        counts = self._count_seen_through(self.neighbours(group.scans, np.eye(4), group.scans, NEIGHBOURS), self.poses)
        return {scan: share_seen_through(counts, [scan]) for scan in counts}

    def _count_seen_through(self, pairs: Iterable[Pair], poses: np.ndarray) -> dict[int, np.ndarray]:
        viewpoints = self.scans.viewpoints
        placed = (
            (source, target, invert(poses[target]) @ poses[source], self.voxel_size((source, target)))
            for source, target in pairs
            if viewpoints[source].free_space or viewpoints[target].free_space
        )
        return count_seen_through(viewpoints, placed)

    def join(self, moving: Group, motion: np.ndarray, fixed: Group, contacts: Iterable[Contact]) -> None:
        """Move one group into another, to be held there by `contacts`."""
        base, middle = self.poses[fixed.anchors[0]], self.poses[moving.scans, :3, 3].mean(axis=0)
        motion = base @ nearest_of_kind(self.scans.knowledge.motion, (invert(base) @ motion)[None], middle, 0.0)[0]
        self.poses[moving.scans] = motion @ self.poses[moving.scans]
        fixed.scans += moving.scans
        fixed.contacts |= moving.contacts | {contact.pair: contact for contact in contacts}
        for scan in moving.scans:
            self.group_of[scan] = fixed
        if len(fixed.scans) >= _GROWTH * fixed.optimised_size:
            self.optimise(fixed, steps=3)

    def remove_contradicted(self) -> None:
        """Joins were checked against the groups as they then were. Check each scan against all that now lie near."""
        waiting = [group for group in self.groups() if group.contacts]
        while waiting:
            group = waiting.pop()
            shares = self.seen_through_within(group)
            worst = max(shares.keys() - {*group.fixed, *self.doubts}, key=shares.__getitem__, default=None)
            if worst is not None and shares[worst] > _ALLOWANCE * self.change.most:
                self._remove(worst, f"It fitted, but {shares[worst]:.0%} of it lay where other scans saw empty space.")
                waiting += [
                    part for part in dict.fromkeys(self.group_of[scan] for scan in group.scans) if part.contacts
                ]

    def _remove(self, scan: int, reason: str) -> None:
        """Take a scan out of its group, which may fall apart without it."""
        group, self.removed[scan] = self.group_of[scan], reason
        contacts = {pair: contact for pair, contact in group.contacts.items() if scan not in pair}
        _, labels = connected_components(self._adjacency([*contacts, *pairwise(group.fixed)]), directed=False)
        for label in np.unique(labels[group.scans]):
            members = [one for one in group.scans if labels[one] == label]
            own = {pair: contact for pair, contact in contacts.items() if labels[pair[0]] == label}
            part = Group(members, own, fixed=tuple(one for one in group.fixed if labels[one] == label))
            for one in members:
                self.group_of[one] = part
            self.optimise(part, steps=15)

    def graph(self, group: Group) -> PoseGraph:
        return PoseGraph(self.poses, list(group.contacts.values()), group.anchors, self.scans.knowledge.motion)

    def optimise(self, group: Group, steps: int) -> None:
        if group.contacts:
            self.graph(group).optimise(steps)
        group.optimised_size = len(group.scans)

    def _adjacency(self, pairs: Iterable[Pair]) -> sparse.csr_array:
        ends = np.array(list(pairs), np.int32).reshape(-1, 2).T
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self.scans),) * 2)

    def close_loops(self, group: Group, found: Iterable[Contact]) -> None:
        """Let sure poses between a group's scans pull it into shape, and drop those that break its cycles."""
        graph, added = self._adjacency([*group.contacts, *pairwise(group.fixed)]), []
        for contact in found:
            held = group.contacts.get(contact.pair)
            if (held and held.confidence is not None) or (contact.confidence or 0) < _SURE or not is_firm(contact):
                continue
            if contact.objection or contact.seen_through > self.change.most:
                continue
            if (misfit := self.misfit(contact)) > _LEAST_DRIFT:
                links = shortest_path(graph, directed=False, indices=contact.source)[contact.target]
                if misfit > _LEAST_DRIFT + _DRIFT * links:
                    continue
            group.contacts[contact.pair] = contact
            added.append((contact, held))
        self.optimise(group, steps=15)
        if broken := [(contact, held) for contact, held in added if self.misfit(contact) > SAME_PLACE]:
            for contact, held in broken:
                del group.contacts[contact.pair]
                group.contacts |= {contact.pair: held} if held else {}
            self.optimise(group, steps=15)

    def add_neighbours(self, group: Group) -> None:
        """Add the contacts that the poses imply and no search has found."""
        for pair in self.neighbours(group.scans, np.eye(4), group.scans, NEIGHBOURS):
            if pair not in group.contacts:
                contact = nearest_contact(self.scans, pair, self.relative(pair))
                if is_firm(contact) and self.misfit(contact) < SAME_PLACE:
                    group.contacts[pair] = contact
        self.optimise(group, steps=5)


def is_firm(contact: Contact) -> bool:
    """Whether a contact is good enough to pull on the poses."""
    return contact.cells >= _FEWEST_CELLS and likeness(contact) > _FIRM_LIKENESS
