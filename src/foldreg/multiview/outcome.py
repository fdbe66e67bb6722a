"""From the groups that the search has made to an Alignment: poses in the scans' own coordinates, and reasons."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from foldreg.geometry.transforms import adjoint, translation
from foldreg.multiview.contact import Contact
from foldreg.multiview.joining import Joiner, Placement
from foldreg.multiview.layout import SAME_PLACE, Group, Layout
from foldreg.multiview.pairs import Pair
from foldreg.multiview.result import Alignment, Link, Quality
from foldreg.multiview.scans import MOST_AREA_RATIO, Scans
from foldreg.scan import in_own_coordinates

_NOTABLE = 0.5  # the confidence from which a pose that was dropped is reported
_SURE = 0.9
_LEAST_REDUNDANCY = 0.01
_CONTRADICTED = "Other surface contradicts it, or another pose fits as well."


def outcome(joiner: Joiner) -> Alignment:
    layout, scans = joiner.layout, joiner.layout.scans
    placed = [group for group in layout.groups() if len(group.scans) > 1 or group.fixed]
    group_poses: dict[int, np.ndarray] = {}
    quality: dict[int, Quality] = {}
    links = list(_dropped_links(joiner))
    for group in placed:
        group_poses |= _poses(layout, group)
        kept, own = _assess(layout, group)
        links, quality = links + kept, quality | own
    numbers = {scan: number for number, group in enumerate(placed) for scan in group.scans}
    likeliest = joiner.likeliest()
    best: dict[int, Contact] = {}
    for contact in sorted((contacts[0] for contacts in joiner.found.values() if contacts), key=_telling):
        best |= dict.fromkeys(contact.pair, contact)

    def reason(scan: int) -> str:
        if (number := numbers.get(scan)) is None:
            return layout.removed.get(scan) or _why_alone(scans, scan, best.get(scan))
        return f"It is in group {number + 1}, which no trusted pose joins to the main group." if number else ""

    everyone = range(len(scans))
    return Alignment(
        names=tuple(cloud.name for cloud in scans.clouds),
        poses=tuple(group_poses[scan] if numbers.get(scan) == 0 else None for scan in everyone),
        groups=tuple(tuple(sorted(group.scans)) for group in placed),
        group_poses=tuple(map(group_poses.get, everyone)),
        reasons=tuple(map(reason, everyone)),
        links=tuple(sorted(links, key=lambda link: (link.source, link.target, not link.kept))),
        voxel_size=scans.voxel_size,
        seconds=0.0,
        quality=tuple(map(quality.get, everyone)),
        likeliest_links=tuple(link for offer in likeliest for link in _likeliest_links(layout, offer)),
    )


def _in_own_coordinates(scans: Scans, pair: Pair, pose: np.ndarray) -> np.ndarray:
    return in_own_coordinates(pose, scans.clouds[pair[0]], scans.clouds[pair[1]])


def _poses(layout: Layout, group: Group) -> dict[int, np.ndarray]:
    scans, first = layout.scans, group.anchors[0]
    given = {scan: pose for scan, pose in enumerate(scans.knowledge.init) if scan in group.anchors and pose is not None}
    start = given.get(first, np.eye(4))
    poses = {
        scan: start @ _in_own_coordinates(scans, (scan, first), layout.relative((scan, first))) for scan in group.scans
    }
    # What stays put keeps every digit, unless its unit has to change.
    exact = {scan: pose for scan, pose in given.items() if np.allclose(pose[:3, :3], poses[scan][:3, :3], atol=0.02)}
    return poses | exact | {first: start}


def _link(scans: Scans, contact: Contact, reason: str) -> Link:
    transform = _in_own_coordinates(scans, contact.pair, contact.pose)
    return Link(*contact.pair, transform, contact.confidence, contact.overlap, not reason, reason)


def _assess(layout: Layout, group: Group) -> tuple[list[Link], dict[int, Quality]]:
    """The links that hold a group, and its scans' quality."""
    scans, size, links = layout.scans, layout.scans.voxel_size, []
    uncertainties = dict.fromkeys(group.scans, 0.0)
    if group.contacts:
        graph = layout.graph(group)
        covariances, redundancies = graph.covariances()
        for scan, covariance in zip(graph.scans.tolist(), covariances, strict=True):
            uncertainties[scan] = size * _spread(scans.landmarks[scan], covariance)
        for contact, gap, redundancy in zip(group.contacts.values(), graph.gaps(), redundancies, strict=True):
            cloud, before = scans.clouds[contact.source], adjoint(contact.pose)
            information = before.T @ contact.information @ before
            covariance = np.linalg.inv(information + 1e-9 * np.eye(6))
            own = adjoint(translation(-cloud.centre) * cloud.factors[[0, 0, 0, 3]])
            figures = {
                "rmse": contact.rmse and size * contact.rmse,
                "residual": float(size * gap),
                "uncertainty": size * _spread(scans.landmarks[contact.source], covariance),
                "information": own.T @ information @ own,
            }
            links.append(replace(_link(scans, contact, ""), checked=bool(redundancy > _LEAST_REDUNDANCY), **figures))
    residuals, checked, shares = dict.fromkeys(group.scans, 0.0), set[int](), layout.seen_through_within(group)
    for link in links:
        for scan in (link.source, link.target):
            residuals[scan] = max(residuals[scan], link.residual or 0)
            checked |= {scan} if link.checked else set()
    return links, {
        scan: Quality(residuals[scan], uncertainty, shares.get(scan), scan in checked, layout.doubts.get(scan, ""))
        for scan, uncertainty in uncertainties.items()
    }


def _spread(landmarks: np.ndarray, covariance: np.ndarray) -> float:
    """The root mean square movement of (4, K) landmarks, under small motions with this (6, 6) covariance."""
    turning = np.cross(np.eye(3), landmarks[:3].T[:, None]).mT
    moves = np.concatenate([turning, np.broadcast_to(np.eye(3), turning.shape)], axis=2)
    return float(np.sqrt(abs(np.einsum("kai,ij,kaj->", moves, covariance, moves)) / len(moves)))


def _telling(contact: Contact) -> tuple[bool, bool, bool, float]:
    """Orders poses by how much they say about why a scan was left out."""
    confidence = contact.confidence or 0
    return bool(contact.objection), confidence >= _SURE, bool(contact.ambiguity), confidence


def _why_alone(scans: Scans, scan: int, best: Contact | None) -> str:
    if scans.comparable(scan, np.arange(len(scans))).sum() == 1:
        return f"Its area differs from every other scan's by over {MOST_AREA_RATIO} times; it may be in another unit."
    if best is None or not any(_telling(best)[:3]):
        near = " near its guess" * bool(scans.knowledge.within)
        return f"No pose{near} against another scan has enough evidence: it may share too little with them."
    other = scans.clouds[sum(best.pair) - scan].name
    if best.objection:
        return f"Its pose {'onto' if scan == best.source else 'as the target of'} {other} is refused. {best.objection}"
    if best.ambiguity:
        return f"Its pose against {other} is ambiguous. {best.ambiguity}"
    return f"It fits {other}, but other surface contradicts that pose, or another pose fits as well."


def _dropped_links(joiner: Joiner) -> Iterator[Link]:
    layout = joiner.layout
    for (source, target), contacts in joiner.found.items():
        if not contacts or (confidence := contacts[0].confidence or 0) < _NOTABLE:
            continue
        best = contacts[0]
        if layout.group_of[source] is layout.group_of[target]:
            if layout.misfit(best) > SAME_PLACE:
                yield _link(layout.scans, best, "It breaks a cycle: the other links put these two scans elsewhere.")
        else:
            doubt = _CONTRADICTED if confidence >= _SURE else "It is doubtful, and no other scans bear it out."
            yield _link(layout.scans, best, best.objection or best.ambiguity or doubt)


def _likeliest_links(layout: Layout, offer: Placement) -> Iterator[Link]:
    placements = [offer, *offer.rivals]
    scores = np.array([placement.score for placement in placements])
    chances = expit(scores[0]) * np.exp(scores - np.logaddexp.reduce(scores))
    for placement, chance in zip(placements, chances, strict=True):
        seed = placement.proposers[0]
        confidence = min(float(chance), seed.confidence or 0) if seed.ambiguity else float(chance)
        yield _link(layout.scans, replace(seed, confidence=confidence), placement.doubt(layout.change))
