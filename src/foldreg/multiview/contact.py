"""What two scans say about a pose between them where they touch, with no search."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import add_to_hessian, is_over, touch
from foldreg.geometry.transforms import invert
from foldreg.geometry.visibility import UNSEEN, clearance
from foldreg.geometry.voxel_frame import VoxelFrame

_OVER, _TOUCHING, _INLIERS, _ALIKE, _UNLIKE, _IN_FRONT, _IN_FREE_SPACE = range(7)
_USUAL_SIMILARITY = 0.6  # of two descriptors: most true matches have more, and most false ones less
_USUAL_OVERLAP = 0.4
_USUAL_VISIBLE = 0.75  # the product of two scans' shares that their sensors could have seen
_SNUG = 0.1  # the share of cells that disagree, under which the surfaces speak for themselves
_IN_FREE_SPACE_WEIGHT = 0.3
_MOST_HIDDEN = 0.3  # past this share of points that its sensor could not have seen, a scan's sides are unknown
_PRIOR = 4.0  # keeps a few cells from saying much


@dataclass(frozen=True, eq=False)
class Contact:
    """A pose between two centred scans, in the common voxel, with the evidence of their surfaces."""

    source: int
    target: int
    pose: np.ndarray
    information: np.ndarray  # (6, 6) for a small rotation and translation after `pose`
    cells: float  # of both scans, that touch the other
    intruding: float  # cells of both that hover before the other's surface, or lie where its sensor saw nothing
    overlap: float
    support: float  # from touching cells whose descriptors agree
    conflict: float  # from those that disagree, and from surface where the other sensor saw nothing
    confidence: float | None = None  # where a search found it
    ambiguity: str = ""  # why the two scans alone cannot fix the pose
    seen_through: float = 0.0  # the share of surface in the other's free space, where a search found it
    is_verified: bool = False  # at the sensors' resolution
    objection: str = ""  # why that verification refused it
    rmse: float | None = None  # where it was fitted on the scans' own points

    @property
    def pair(self) -> tuple[int, int]:
        return self.source, self.target


def likeness(*contacts: Contact) -> float:
    """The log of support over conflict: mostly over 1 for right poses of real scans, and under 0 for wrong ones.

    Each touching cell adds to one or the other by how far its descriptors' cosine lies above or below the usual one.
    Distinct cells count up to eleven times as much, since plain walls look alike under any pose.
    """
    support, conflict = sum(one.support for one in contacts), sum(one.conflict for one in contacts)
    return float(np.log((support + _PRIOR) / (conflict + _PRIOR)))


def measure_contact(
    pair: tuple[int, int], pose: np.ndarray, source: Voxels, target: Voxels, frame: VoxelFrame, **rest: Any
) -> Contact:
    """Measure a pose between two scans that were described in `frame`."""
    in_frame = frame.poses_in(pose)
    forward, hessian = _tally(in_frame, source, target)
    backward, _ = _tally(invert(in_frame), target, source)
    strengths, motions = np.linalg.eigh(hessian + hessian.T)
    root = np.vstack([frame.rotation.T @ motions[:3], frame.rotation.T @ motions[3:] / frame.voxel_size])
    both = forward + backward
    sizes = [len(scan.features) for scan in (source, target)]
    overlap = float(max(forward[_TOUCHING] / sizes[0], backward[_TOUCHING] / sizes[1]))
    trust = _trust_in_descriptors(overlap, both, source, target)
    return Contact(
        *pair,
        pose,
        information=root * (strengths.clip(0) / 2) @ root.T,
        cells=float(both[_TOUCHING]),
        intruding=float(both[_IN_FRONT] + both[_IN_FREE_SPACE]) / 2,
        overlap=overlap,
        support=float(both[_ALIKE]),
        conflict=float(both[_UNLIKE] * trust + _IN_FREE_SPACE_WEIGHT * both[_IN_FREE_SPACE]),
        **rest,
    )


def _trust_in_descriptors(overlap: float, tally: np.ndarray, source: Voxels, target: Voxels) -> float:
    """How much unlike descriptors count against a pose: about 1 for a usual pair of room scans.

    Descriptors of the same place differ for three innocent reasons, and each gives one factor.
    - A descriptor sees far around its cell, so where scans share only a fringe, the two saw different surroundings.
      The chance that they saw the same grows with the overlap.
    - Where the network put a sensor in the wrong place, it also misread the sides, and so the shape. Both scans must
      have been read rightly, hence the product.
    - On a kind of shape that the network never met, descriptors mean little. Surfaces that agree all over show that
      case, since a wrong pose leaves at least a tenth of the cells in disagreement.
    The last two are squared so that they fall quickly; that power was set on the tuning scenes.
    """
    visible = (1 - source.visibility.hidden_share) * (1 - target.visibility.hidden_share)
    disagreeing = 1 - (tally[_INLIERS] - tally[_IN_FREE_SPACE]) / (tally[_OVER] + 1)
    return overlap / _USUAL_OVERLAP * (visible / _USUAL_VISIBLE) ** 2 * min(disagreeing / _SNUG, 1) ** 2


def _tally(pose: np.ndarray, own: Voxels, other: Voxels) -> tuple[np.ndarray, np.ndarray]:
    tally, hessian = np.zeros(7), np.zeros((6, 6))
    _count(
        np.ascontiguousarray(pose),
        *(own.cells.points, own.cells.normals, own.features, own.distinctness),
        *(other.fine.points, other.fine.normals, other.parents, other.features, other.distinctness),
        *(*other.proximity, other.visibility.sensor, other.visibility.ranges),
        *(tally, hessian, np.empty((2, 6))),
    )
    tally[[_IN_FRONT, _IN_FREE_SPACE]] *= other.visibility.hidden_share < _MOST_HIDDEN
    return tally, hessian


@kernel
def _count(
    pose: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    features: np.ndarray,
    distinctness: np.ndarray,
    other_points: np.ndarray,
    other_normals: np.ndarray,
    parents: np.ndarray,
    other_features: np.ndarray,
    other_distinctness: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    sensor: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    hessian: np.ndarray,
    rows: np.ndarray,
) -> None:
    for point in range(len(points)):
        at = touch(pose, points, normals, point, other_points, other_normals, slots, cells)
        (x, y, z), over = at.place, is_over(at, 1.5)
        tally[_OVER] += over
        if not over or abs(at.depth) > 1.2:
            tally[_IN_FRONT] += over and at.depth < 0
            tally[_IN_FREE_SPACE] += 1.5 < clearance(ranges, x - sensor[0], y - sensor[1], z - sensor[2]) < UNSEEN
            continue
        similarity, cell = np.float32(-_USUAL_SIMILARITY), parents[at.near]
        for axis in range(features.shape[1]):
            similarity += features[point, axis] * other_features[cell, axis]
        weight = 1 + 10 * distinctness[point] * other_distinctness[cell]
        tally[_TOUCHING] += 1
        if at.cosine > -0.8 or similarity > 0:  # the two sides of a wall need not look alike
            tally[_ALIKE if similarity > 0 else _UNLIKE] += weight * abs(similarity)
        if abs(at.depth) < 0.7 and abs(at.cosine) > 0.8:
            tally[_INLIERS] += 1
            add_to_hessian(hessian, rows, at, at.cosine)
