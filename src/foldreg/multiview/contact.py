"""What two scans say about a pose between them where they touch, with no search."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.proximity import look_up, turned
from foldreg.geometry.sight import UNSEEN, clearance
from foldreg.geometry.transforms import invert
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.pose.icp import set_jacobian
from foldreg.pose.indexed import IndexedCloud

_OVER, _TOUCHING, _AGREEING, _ALIKE, _UNLIKE, _IN_FRONT, _IN_THE_WAY = range(7)
_USUAL_SIMILARITY = 0.6  # of two descriptors: most true matches have more, and most false ones less
_USUAL_OVERLAP = 0.4
_USUAL_CLARITY = 0.75
_SNUG = 0.1  # the share of cells that disagree, under which the surfaces speak for themselves
_IN_THE_WAY_WEIGHT = 0.3
_MOST_DOUBT = 0.3  # past this share of points that its sensor could not have seen, a scan's sides are unknown
_PRIOR = 4.0  # keeps a few cells from saying much


@dataclass(frozen=True, eq=False)
class Contact:
    """A pose between two centred scans, in the common voxel, with the evidence of their surfaces."""

    source: int
    target: int
    pose: np.ndarray
    information: np.ndarray  # (6, 6) for a small turn and shift after `pose`
    cells: float  # of both scans, that touch the other
    intruding: float  # cells of both that hover before the other's surface, or lie where its sensor saw nothing
    overlap: float
    support: float  # from touching cells whose descriptors agree
    conflict: float  # from those that disagree, and from surface where the other sensor saw nothing
    confidence: float | None = None  # where a search found it
    ambiguity: str = ""  # why the two scans alone cannot fix the pose

    @property
    def pair(self) -> tuple[int, int]:
        return self.source, self.target


def likeness(*contacts: Contact) -> float:
    """The log of support over conflict: mostly over 1 for right poses of real scans, and under 0 for wrong ones."""
    support, conflict = sum(one.support for one in contacts), sum(one.conflict for one in contacts)
    return float(np.log((support + _PRIOR) / (conflict + _PRIOR)))


def measure_contact(
    pair: tuple[int, int], pose: np.ndarray, source: IndexedCloud, target: IndexedCloud, frame: VoxelFrame, **rest: Any
) -> Contact:
    """Measure a pose between two scans that were described in `frame`."""
    in_frame = frame.poses_in(pose)
    forward, stiffness = _tally(in_frame, source, target)
    backward, _ = _tally(invert(in_frame), target, source)
    strengths, motions = np.linalg.eigh(stiffness + stiffness.T)
    root = np.vstack([frame.rotation.T @ motions[:3], frame.rotation.T @ motions[3:] / frame.voxel_size])
    both = forward + backward
    sizes = [len(scan.described.features) for scan in (source, target)]
    overlap = float(max(forward[_TOUCHING] / sizes[0], backward[_TOUCHING] / sizes[1]))
    # Descriptors may well differ where scans share only a fringe, or where the network has misread a scan's sides.
    trust = overlap / _USUAL_OVERLAP * ((1 - source.sight.doubt) * (1 - target.sight.doubt) / _USUAL_CLARITY) ** 2
    # Nor do they outweigh surfaces that agree all over, as on a kind of shape that the network never met.
    trust *= min((1 - (both[_AGREEING] - both[_IN_THE_WAY]) / (both[_OVER] + 1)) / _SNUG, 1) ** 2
    return Contact(
        *pair,
        pose,
        information=root * (strengths.clip(0) / 2) @ root.T,
        cells=float(both[_TOUCHING]),
        intruding=float(both[_IN_FRONT] + both[_IN_THE_WAY]) / 2,
        overlap=overlap,
        support=float(both[_ALIKE]),
        conflict=float(both[_UNLIKE] * trust + _IN_THE_WAY_WEIGHT * both[_IN_THE_WAY]),
        **rest,
    )


def _tally(pose: np.ndarray, moving: IndexedCloud, fixed: IndexedCloud) -> tuple[np.ndarray, np.ndarray]:
    own, other = moving.described, fixed.described
    tally, stiffness = np.zeros(7), np.zeros((6, 6))
    _count(
        np.ascontiguousarray(pose),
        *(own.cells.points, own.cells.normals, own.features, own.distinctness),
        *(other.fine.points, other.fine.normals, other.parents, other.features, other.distinctness),
        *(*fixed.proximity, fixed.sight.sensor, fixed.sight.ranges),
        *(tally, stiffness, np.empty((2, 6))),
    )
    tally[[_IN_FRONT, _IN_THE_WAY]] *= fixed.sight.doubt < _MOST_DOUBT
    return tally, stiffness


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
    stiffness: np.ndarray,
    rows: np.ndarray,
) -> None:
    for point in range(len(points)):
        x, y, z = turned(pose, points, point, 1.0)
        near = look_up(slots, cells, x, y, z)
        dx, dy, dz = other_points[near, 0] - x, other_points[near, 1] - y, other_points[near, 2] - z
        nx, ny, nz = other_normals[near, 0], other_normals[near, 1], other_normals[near, 2]
        height = -(dx * nx + dy * ny + dz * nz)  # on the side that was seen
        is_over = near >= 0 and dx * dx + dy * dy + dz * dz - height * height < 1.5
        tally[_OVER] += is_over
        if not is_over or abs(height) > 1.2:
            tally[_IN_FRONT] += is_over and height > 0
            tally[_IN_THE_WAY] += 1.5 < clearance(ranges, x - sensor[0], y - sensor[1], z - sensor[2]) < UNSEEN
            continue
        similarity = np.float32(-_USUAL_SIMILARITY)
        for axis in range(features.shape[1]):
            similarity += features[point, axis] * other_features[parents[near], axis]
        weight = 1 + 10 * distinctness[point] * other_distinctness[parents[near]]
        tally[_TOUCHING] += 1
        mx, my, mz = turned(pose, normals, point, 0.0)
        cosine = nx * mx + ny * my + nz * mz
        if cosine > -0.8 or similarity > 0:  # the two sides of a wall need not look alike
            tally[_ALIKE if similarity > 0 else _UNLIKE] += weight * abs(similarity)
        if abs(height) < 0.7 and abs(cosine) > 0.8:
            tally[_AGREEING] += 1
            # One scan's normal times the other's, so that their noise cancels and a rough plane stays free to slide.
            set_jacobian(rows[0], x, y, z, mx, my, mz)
            set_jacobian(rows[1], x, y, z, nx, ny, nz)
            for i in range(6):
                for j in range(6):
                    stiffness[i, j] += cosine * rows[0, i] * rows[1, j]
