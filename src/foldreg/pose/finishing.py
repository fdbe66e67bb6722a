"""Fine alignment of a pair's poses, and the figures that users are given for one."""

from copy import copy
from dataclasses import replace

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.dense_surface import DenseSurface
from foldreg.geometry.transforms import invert
from foldreg.pose.information import errs_independently, fine_precision
from foldreg.pose.pair import Pairing
from foldreg.pose.refinement import Fit, Refiner
from foldreg.pose.residuals import measure_residuals
from foldreg.pose.result import Answer
from foldreg.pose.verdict import Judgement

START = 0.25  # voxels; the tolerance from which a coarse pose is finished
_OVERLAP_SAMPLES = 300
_RIVAL_SAMPLES = 5000
_EXACT_SAMPLES = 40_000
_SLACK = 0.25  # voxels
_TOUCHING = 0.4  # voxels


class Finisher:
    """Takes and gives the stages' poses. Inside, a mesh is always the fixed side, so that its triangles are used."""

    def __init__(self, pair: Pairing, voxel_size: float, mapper: Mapper) -> None:
        moving, fixed = mapper(lambda scan: scan.build_surface(mapper), (pair.moving, pair.fixed))
        self.pair, self.is_reversed = pair, bool(moving.triangles and not fixed.triangles)
        moving, fixed = (fixed, moving) if self.is_reversed else (moving, fixed)
        self.refiner = Refiner(moving, fixed, voxel_size, pair.prior.motion, mapper=mapper)

    @property
    def moves_the_source(self) -> bool:
        return self.is_reversed == self.pair.is_swapped

    def fit(self, pose: np.ndarray, start: float = START) -> Fit:
        """Bring in a pose that is off by up to a few times `start` voxels. It may be a reflection."""
        pose = self.pair.held(pose[None])[0] if np.linalg.det(pose) > 0 else pose
        fit = self.refiner.start(invert(pose) if self.is_reversed else pose, start * self.refiner.voxel_size)
        return self.refiner.on_the_right_face(fit)

    def quick_fit(self, pose: np.ndarray) -> Fit:
        """On fewer samples, for one of many rivals."""
        quick = copy(self)
        quick.refiner = replace(self.refiner, most_samples=_RIVAL_SAMPLES)
        return quick.fit(pose)

    def pose(self, fit: Fit) -> np.ndarray:
        return invert(fit.pose) if self.is_reversed else fit.pose

    def is_allowed(self, fit: Fit) -> bool:
        """Whether it lies within the user's bound."""
        return bool(self.pair.admits(self.pose(fit)[None], _SLACK * self.refiner.voxel_size)[0])

    def answer(self, fit: Fit, judgement: Judgement) -> Answer:
        """Polish the fit, and measure it."""
        refiner = self.refiner
        fit = measured = self._polished(fit) if judgement.verdict != "failed" else fit
        if refiner.motion not in ("rigid", "similarity"):  # a pose graph needs all six motions, held or not
            measured = replace(refiner, motion="rigid").icp(fit.pose, fit.samples, fit.tolerance, steps=1)
        precision, overlaps = fine_precision(measured, refiner.voxel_size), self.overlaps(fit)
        if self.is_reversed:
            precision, overlaps = precision.moved(self.pose(fit)), overlaps[::-1]
        heights = fit.residuals.heights[fit.inliers & (fit.residuals.noise < 2.5 * refiner.noise)]  # not at edges
        rmse = float(np.sqrt(np.square(heights).sum() / max(len(heights), 1)))
        return Answer(self.pose(fit), judgement, refiner.voxel_size, rmse, (overlaps[0], overlaps[1]), precision)

    def _polished(self, fit: Fit) -> Fit:
        refiner, size = self.refiner, self.refiner.voxel_size
        fit = refiner.polish(fit)
        if not (refiner.is_precise and errs_independently(fit, size)):
            return fit
        if refiner.fixed.triangles:  # so close to a mesh, the nearest face is the right one
            samples = refiner.moving.bare_samples(_EXACT_SAMPLES)
        else:
            samples = refiner.samples(fit.pose, _EXACT_SAMPLES, size)
        last = refiner.icp(fit.pose, samples, fit.tolerances.max(), steps=1)
        # Of a large scene, few even samples fall on the mesh.
        return max(fit, last, key=lambda one: np.count_nonzero(one.inliers))

    def overlaps(self, fit: Fit) -> list[float]:
        """The share of each of the refiner's two surfaces that lies on the other."""
        size = self.refiner.voxel_size

        def share(pose: np.ndarray, own: DenseSurface, other: DenseSurface) -> float:
            found = measure_residuals(pose, own.planes(own.sample(_OVERLAP_SAMPLES)), own, other, 2 * size)
            return float(np.mean(found.is_over & (np.abs(found.heights) < _TOUCHING * size + found.noise)))

        return list(self.refiner.mapper(share, *zip(*self.refiner.both_ways(fit.pose), strict=True)))
