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

_TOUCHING, _ALIKE, _UNLIKE, _IN_THE_WAY = range(4)
_USUAL_SIMILARITY = 0.6  # of two descriptors: most true matches have more, and most false ones less
_USUAL_OVERLAP = 0.4
_IN_THE_WAY_WEIGHT = 0.35
_MOST_DOUBT = 0.3  # past this share of points that its sensor could not have seen, a scan is not one view
_PRIOR = 4.0  # keeps a few cells from saying much


@dataclass(frozen=True, eq=False)
class Contact:
    """A pose between two centred scans, in the common voxel, with the evidence of their surfaces."""

    source: int
    target: int
    pose: np.ndarray
    information: np.ndarray  # (6, 6) for a small turn and shift after `pose`
    cells: float  # of both scans, that touch the other
    intruding: float  # cells of both that lie where the other's sensor saw nothing
    overlap: float
    support: float  # from touching cells whose descriptors agree
    conflict: float  # from those that disagree, and from intruding cells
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
    return Contact(
        *pair,
        pose,
        information=root * (strengths.clip(0) / 2) @ root.T,
        cells=float(both[_TOUCHING]),
        intruding=float(both[_IN_THE_WAY]),
        overlap=overlap,
        support=float(both[_ALIKE]),
        # Scans that share only a fringe saw different surroundings there, so their descriptors may well differ.
        conflict=float(both[_UNLIKE] * overlap / _USUAL_OVERLAP + _IN_THE_WAY_WEIGHT * both[_IN_THE_WAY]),
        **rest,
    )


def _tally(pose: np.ndarray, moving: IndexedCloud, fixed: IndexedCloud) -> tuple[np.ndarray, np.ndarray]:
    own, other = moving.described, fixed.described
    tally, stiffness = np.zeros(4), np.zeros((6, 6))
    _count(
        np.ascontiguousarray(pose),
        *(own.cells.points, own.cells.normals, own.features, own.distinctness),
        *(other.fine.points, other.fine.normals, other.parents, other.features, other.distinctness),
        *(*fixed.proximity, fixed.sight.sensor, fixed.sight.ranges),
        *(tally, stiffness, np.empty((2, 6))),
    )
    tally[_IN_THE_WAY] *= fixed.sight.doubt < _MOST_DOUBT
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
        height = abs(dx * nx + dy * ny + dz * nz)
        if near < 0 or height > 1.2 or dx * dx + dy * dy + dz * dz - height * height > 1.5:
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
        if height < 0.7 and abs(cosine) > 0.8:
            # One scan's normal times the other's, so that their noise cancels and a rough plane stays free to slide.
            set_jacobian(rows[0], x, y, z, mx, my, mz)
            set_jacobian(rows[1], x, y, z, nx, ny, nz)
            for i in range(6):
                for j in range(6):
                    stiffness[i, j] += cosine * rows[0, i] * rows[1, j]
