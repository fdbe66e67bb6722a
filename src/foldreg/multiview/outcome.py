"""From the groups that the search has made to an Alignment: poses in the scans' own coordinates, and reasons."""

from collections.abc import Iterator, Mapping

import numpy as np

from foldreg.multiview.contact import Contact
from foldreg.multiview.layout import SAME_PLACE, Layout
from foldreg.multiview.pairs import Pair
from foldreg.multiview.result import Alignment, Link
from foldreg.multiview.scans import MOST_AREA_RATIO, Scans
from foldreg.scan import in_own_coordinates

_NOTABLE = 0.5  # the confidence from which a pose that was dropped is reported
_SURE = 0.9


def outcome(layout: Layout, found: Mapping[Pair, list[Contact]], seconds: float) -> Alignment:
    scans = layout.scans
    groups = [tuple(sorted(group.scans)) for group in layout.groups() if group.contacts]
    group_poses: list[np.ndarray | None] = [None] * len(scans)
    for first, *others in groups:
        group_poses[first] = np.eye(4)
        for scan in others:
            group_poses[scan] = _in_own_coordinates(scans, (scan, first), layout.relative((scan, first)))
    numbers = {scan: number for number, group in enumerate(groups) for scan in group}
    best: dict[int, Contact] = {}
    for contact in sorted((contacts[0] for contacts in found.values() if contacts), key=_telling):
        best |= dict.fromkeys(contact.pair, contact)

    def reason(scan: int) -> str:
        if (number := numbers.get(scan)) is None:
            return _why_alone(scans, scan, best.get(scan))
        return f"It is in group {number + 1}, which no trusted pose joins to the main group." if number else ""

    return Alignment(
        names=tuple(cloud.name for cloud in scans.clouds),
        poses=tuple(pose if numbers.get(scan) == 0 else None for scan, pose in enumerate(group_poses)),
        groups=tuple(groups),
        group_poses=tuple(group_poses),
        reasons=tuple(map(reason, range(len(scans)))),
        links=tuple(sorted(_links(layout, found), key=lambda link: (link.source, link.target, not link.kept))),
        voxel_size=scans.voxel_size,
        seconds=seconds,
    )


def _in_own_coordinates(scans: Scans, pair: Pair, pose: np.ndarray) -> np.ndarray:
    return in_own_coordinates(pose, scans.clouds[pair[0]], scans.clouds[pair[1]])


def _telling(contact: Contact) -> tuple[bool, bool, float]:
    """Orders poses by how much they say about why a scan was left out."""
    confidence = contact.confidence or 0
    return confidence >= _SURE, bool(contact.ambiguity), confidence


def _why_alone(scans: Scans, scan: int, best: Contact | None) -> str:
    if scans.comparable(scan, np.arange(len(scans))).sum() == 1:
        return f"Its area differs from every other scan's by over {MOST_AREA_RATIO} times; it may be in another unit."
    if best is None or not any(_telling(best)[:2]):
        return "No pose against another scan has enough evidence: it may share too little with them."
    other = scans.clouds[sum(best.pair) - scan].name
    if best.ambiguity:
        return f"Its pose against {other} is ambiguous. {best.ambiguity}"
    return f"It fits {other}, but other surface contradicts that pose, or another pose fits as well."


def _links(layout: Layout, found: Mapping[Pair, list[Contact]]) -> Iterator[Link]:
    def link(contact: Contact, reason: str) -> Link:
        transform = _in_own_coordinates(layout.scans, contact.pair, contact.pose)
        return Link(*contact.pair, transform, contact.confidence, contact.overlap, not reason, reason)

    kept = {pair: contact for group in layout.groups() for pair, contact in group.contacts.items()}
    yield from (link(contact, "") for contact in kept.values())
    for (source, target), contacts in found.items():
        if not contacts or (confidence := contacts[0].confidence or 0) < _NOTABLE:
            continue
        if layout.group_of[source] is layout.group_of[target]:
            if layout.misfit(contacts[0]) > SAME_PLACE:
                yield link(contacts[0], "It breaks a cycle: the other links put these two scans elsewhere.")
        elif confidence >= _SURE:
            yield link(contacts[0], "Other surface contradicts it, or another pose fits as well.")
        else:
            yield link(contacts[0], contacts[0].ambiguity or "It is doubtful, and no other scans bear it out.")
