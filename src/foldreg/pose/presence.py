"""Whether a part is really there, at a pose in a scene that holds much else.

The ranker asks how much two scans share, and of a part in clutter that is always little. Here the questions are
whether the scene's surface ends where the part's does, whether the sensor saw through the part, and whether the
descriptors agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldreg.geometry.dense_surface import Planes
from foldreg.geometry.neighbours import build_tree, closest, nearest, within
from foldreg.geometry.orientation import is_camera_view
from foldreg.geometry.silhouette import RayIndex, Silhouette
from foldreg.geometry.sketch import Sketch
from foldreg.geometry.transforms import apply_transform, invert
from foldreg.pose.least_squares import Linearised
from foldreg.pose.part_search import PartSearch
from foldreg.pose.refinement import Refiner
from foldreg.scan import Scan

_SAMPLES = 1200
_PIXEL = 1.3  # voxels
_AROUND = 5.0  # voxels
_PARALLEL = 0.85
_RIM = 0.3  # what a point of the outline counts for, beside one of the surface
_FREE = 0.002  # the share of the whole part's points that resist a motion which is a symmetry
_LEAST_NOISE = 0.02  # voxels
_NO_OPINION = 0.3
_FIRM_HOLDS = 15.0, 60.0  # as a copy in full view has
WEIGHTS = np.array(
    [
        [-0.6, 0.7, -11.6, 1.0, 0.9, -0.6, 0.0, 1.3],
        [1.4, 0.0, -9.9, 0.6, 0.4, -0.5, -10.7, 1.0],
    ]
)
"""Of `_evidence`, without and with the sensor's place. `training/presence_weights.py` fits them on generated scans."""


class Presence(NamedTuple):
    """Until `agreed` says otherwise, the descriptors are taken to agree with the pose."""

    pose: np.ndarray
    rows: np.ndarray  # of the scene's sketch, which lie on the part
    area: float  # the share of the part's surface that the scene shows
    log_odds: float
    is_free: bool  # to slide or turn
    evidence: np.ndarray


class _Contact(NamedTuple):
    rows: np.ndarray
    rim: np.ndarray  # rows at which the scene's surface ends as the part's does
    area: float
    spill: float  # scene points that carry the part's surface smoothly on past it, for each on it


def _evidence(
    contact: _Contact, holds: tuple[float, float], misfit: float, silhouette: Silhouette | None
) -> np.ndarray:
    """`holds` count the inliers that resist the weakest motion, symmetries aside, and the third weakest, for every
    thousand samples. `misfit` is their scatter over the noise. The last place is for the descriptors' agreement."""
    fit = np.log(contact.area + 0.02), np.sqrt(contact.spill), *np.log1p(holds), np.log(misfit)
    return np.array([1, *fit, np.sqrt(silhouette.seen_through) if silhouette else 0, 0])


def _is_along_wall(part: Sketch, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Whether the part has a wall, or a rim of its own, at each of the (N, 3) points of a scene's rim."""
    walls = nearest(part.tree, points, 12)
    is_parallel = np.abs(np.vecdot(part.normals[walls], normals[:, None])) > 0.75
    is_level = np.abs(np.vecdot(part.points[walls] - points[:, None], normals[:, None])) < 0.8
    return np.asarray((is_parallel & is_level).any(axis=1))


@dataclass(frozen=True)
class Inspector:
    search: PartSearch
    refiner: Refiner
    samples: Planes  # of the part
    surface: np.ndarray  # their points, and enough others to leave no gap in a picture
    free_motions: int  # of the whole part: one for a cylinder, three for a ball
    view: RayIndex | None

    @classmethod
    def prepare(cls, part: Scan, scene: Scan, search: PartSearch) -> Inspector:
        frame, sensor = search.frame, scene.surface.sensor
        if sensor is None and is_camera_view(scene.points[:: len(scene.points) // 2000 + 1] + scene.centre):
            sensor = -scene.centre
        view = None if sensor is None else RayIndex.of(frame.points_out(search.scene.points), sensor)
        samples = part.surface.planes(part.surface.sample(_SAMPLES))
        itself = Refiner(part.surface, part.surface, frame.voxel_size).icp(np.eye(4), samples, frame.voxel_size / 10, 1)
        free_motions = int(np.count_nonzero((itself.problem.jacobian**2).sum(axis=0) < _FREE * len(samples.table)))
        surface = np.vstack([samples.points, frame.points_out(search.part.points)])
        refiner = Refiner(part.surface, scene.surface, frame.voxel_size)
        return cls(search, refiner, samples, surface, min(free_motions, 5), view)

    def glance(self, pose: np.ndarray) -> float:
        """The log-odds that a rough pose would get if it proved to be firmly held."""
        contact = self._contact(self.search.frame.poses_in(pose))
        return float(self._weights @ _evidence(contact, _FIRM_HOLDS, 1.0, self._silhouette(pose)))

    def agreed(self, presence: Presence, agreement: float) -> Presence:
        """With the descriptors' `agreement`, from 0 to 1. They cannot tell where on a flat or round face a place is."""
        agreement = max(agreement, _NO_OPINION * presence.is_free)
        evidence = np.append(presence.evidence[:-1], np.log((agreement + 0.05) / 1.05))
        return presence._replace(log_odds=float(self._weights @ evidence), evidence=evidence)

    def facing_samples(self, pose: np.ndarray) -> Planes:
        """Those that the part does not hide from the sensor. The far side of a thin part would pull too."""
        seen = self._silhouette(pose)
        return self.samples.take(np.flatnonzero(seen.is_front[: len(self.samples.table)])) if seen else self.samples

    def inspect(self, pose: np.ndarray) -> Presence:
        search = self.search
        fit = self.refiner.icp(pose, self.facing_samples(pose), 0.3 * self.refiner.voxel_size, steps=6)
        partners = closest(search.scene.tree, search.frame.points_in(fit.residuals.places), _AROUND)
        inliers = (fit.inliers & ~search.is_backdrop[partners])[fit.problem.rows]
        holds = inliers @ fit.problem.jacobian**2 * 1000 / len(self.samples.table)
        is_free = self.free_motions > 0 or holds.min() < 0.3
        contact = self._contact(search.frame.poses_in(fit.pose))
        holds = np.sort(holds + _RIM * self._hold_of_rim(contact.rim, fit.problem))
        weak = holds[self.free_motions], holds[max(self.free_motions, 2)]
        misfit = np.hypot(1, fit.tolerance / max(self.refiner.noise, _LEAST_NOISE * self.refiner.voxel_size))
        evidence = _evidence(contact, weak, misfit, self._silhouette(fit.pose))
        return Presence(fit.pose, contact.rows, contact.area, float(self._weights @ evidence), is_free, evidence)

    @property
    def _weights(self) -> np.ndarray:
        return np.asarray(WEIGHTS[int(self.view is not None)])

    def _hold_of_rim(self, rows: np.ndarray, problem: Linearised) -> np.ndarray:
        """Along each of the problem's directions. A flat face that is seen alone is held only by its outline."""
        frame, scene = self.search.frame, self.search.scene
        arms, normals = frame.points_out(scene.points[rows]) - problem.pivot, scene.normals[rows] @ frame.rotation
        jacobian = np.column_stack([np.cross(arms, normals), normals]) @ problem.directions[:6]
        return np.asarray((jacobian**2).sum(axis=0) * 1000 / len(self.search.part.points))

    def _silhouette(self, pose: np.ndarray) -> Silhouette | None:
        pixel = _PIXEL * self.refiner.voxel_size
        return self.view.silhouette(apply_transform(pose, self.surface), pixel) if self.view else None

    def _contact(self, pose: np.ndarray) -> _Contact:
        """For a pose in voxels."""
        part, scene = self.search.part, self.search.scene
        rows = within(scene.tree, pose[None, :3, 3], np.linalg.norm(part.points, axis=1).max() + _AROUND)[1]
        points = apply_transform(invert(pose), scene.points[rows])
        partners = closest(part.tree, points, _AROUND)
        rows, points, partners = (column[partners >= 0] for column in (rows, points, partners))
        normals, offsets = np.einsum("ni,ij->nj", scene.normals[rows], pose[:3, :3]), points - part.points[partners]
        gaps, is_object = np.linalg.norm(offsets, axis=1), ~self.search.is_backdrop[rows]
        is_rim = scene.is_rim[rows]
        is_on = (gaps < 1.3) & (np.abs(np.vecdot(offsets, part.normals[partners])) < 0.7)
        flush = np.flatnonzero(is_on & is_object & (np.abs(np.vecdot(normals, part.normals[partners])) > _PARALLEL))
        flush = flush[~is_rim[flush]]
        if len(flush) < 10:
            return _Contact(rows[is_on], rows[:0], 0.0, 1.0)
        rim = np.flatnonzero(is_rim & is_object & (gaps < 1.5))
        rim = rows[rim[_is_along_wall(part, points[rim], normals[rim])]]
        beyond = np.flatnonzero((gaps > 1.8) & ~is_rim)
        edge = closest(build_tree(points[flush]), points[beyond], 4.0)
        beyond, edge = beyond[edge >= 0], flush[edge[edge >= 0]]
        cosines = np.vecdot(normals[edge], normals[beyond])
        rises = (
            np.vecdot(points[beyond] - points[edge], normals[edge] + normals[beyond] * np.sign(cosines)[:, None]) / 2
        )
        spill = np.count_nonzero((np.abs(cosines) > _PARALLEL) & (np.abs(rises) < 0.5))
        return _Contact(rows[is_on], rim, len(flush) / len(part.points), float(spill / len(flush)))
