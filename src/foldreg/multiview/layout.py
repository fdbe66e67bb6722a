"""Groups of scans that have been put together, and the contacts that hold them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from foldreg.geometry.transforms import invert
from foldreg.multiview.contact import Contact, likeness
from foldreg.multiview.pairs import Pair, nearest_contact
from foldreg.multiview.pose_graph import optimise
from foldreg.multiview.scans import Scans

NEIGHBOURS = 12
SAME_PLACE = 4.0  # voxels
_REACH = 1.3  # times two scans' radii; with their middles farther apart, they hardly touch
_FEWEST_CELLS = 50
_FIRM_LIKENESS = 0.3
_GROWTH = 1.2  # a group is optimised each time that it has grown by this factor
_SURE = 0.9
_DRIFT = 1.0  # voxels for each link on the way round a loop
_LEAST_DRIFT = 10.0


@dataclass(eq=False)
class Group:
    scans: list[int]
    contacts: dict[Pair, Contact] = field(default_factory=dict)
    optimised_size: int = 2


class Layout:
    """`poses` take each centred scan into the frame of its group. Every scan starts as a group of its own."""

    def __init__(self, scans: Scans) -> None:
        self.scans = scans
        self.poses = np.tile(np.eye(4), (len(scans), 1, 1))
        self.group_of = [Group([scan]) for scan in range(len(scans))]

    def groups(self) -> list[Group]:
        """Largest first."""
        return sorted(dict.fromkeys(self.group_of), key=lambda group: -len(group.scans))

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

    def join(self, moving: Group, motion: np.ndarray, fixed: Group, contacts: Iterable[Contact]) -> None:
        """Move one group into another, to be held there by `contacts`."""
        self.poses[moving.scans] = motion @ self.poses[moving.scans]
        fixed.scans += moving.scans
        fixed.contacts |= moving.contacts | {contact.pair: contact for contact in contacts}
        for scan in moving.scans:
            self.group_of[scan] = fixed
        if len(fixed.scans) >= _GROWTH * fixed.optimised_size:
            self.optimise(fixed, steps=3)

    def optimise(self, group: Group, steps: int) -> None:
        optimise(self.poses, list(group.contacts.values()), steps)
        group.optimised_size = len(group.scans)

    def close_loops(self, group: Group, found: Iterable[Contact]) -> None:
        """Let sure poses between a group's scans pull it into shape, and drop those that break its cycles."""
        ends = np.array(list(group.contacts), np.int32).T
        graph = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self.scans),) * 2)
        added = []
        for contact in found:
            held = group.contacts.get(contact.pair)
            if (held and held.confidence is not None) or (contact.confidence or 0) < _SURE or not is_firm(contact):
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
