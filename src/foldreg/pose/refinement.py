"""Fine alignment: robust point-to-plane ICP on all the points, or on a mesh's own triangles.

Each principal direction of motion has its own tolerance, which shrinks only as fast as the points that hold that
direction come to fit. A floor that fits at once therefore cannot cut off the few points that stop a slide.
"""

from dataclasses import dataclass

import numpy as np

from foldreg.executors.threads import Mapper, shares_of
from foldreg.geometry.dense_surface import DenseSurface, Planes
from foldreg.geometry.transforms import apply_transform, invert, translation
from foldreg.pose.least_squares import CUTOFF, Linearised, linearise, solve
from foldreg.pose.motion import FREEDOMS, Motion, small_motion
from foldreg.pose.residuals import Residuals, measure_residuals

_SHRINK = 0.35  # the most that a tolerance falls in one step
_MOST_STEPS, _FEW_STEPS = 30, 12
_CONVERGED = 0.15  # of a residual's standard deviation, as the root mean square movement in one step
_FEWEST_SAMPLES = 1100  # in the overlap
_SAMPLES_AT_ONE_PERCENT = 10_000  # where the noise is that share of a voxel
_QUICK_SAMPLES = 2000
_TRIAL_SAMPLES = 600
_PRECISE = 0.06  # voxels of noise
_OUTSIDE = 0.75  # voxels
_WORTH_SHARING = 1000  # samples, for another thread


@dataclass(frozen=True)
class Fit:
    """Where ICP ended, with its last step's view of the `samples`."""

    pose: np.ndarray
    samples: Planes
    residuals: Residuals
    problem: Linearised
    weights: np.ndarray  # (M,) inverse variances, lowered for outliers
    tolerances: np.ndarray  # (D,) the misfit along each direction that is left beyond the noise
    has_converged: bool

    @property
    def tolerance(self) -> float:
        return float(np.median(self.tolerances))

    @property
    def inliers(self) -> np.ndarray:
        """Whether each sample lies on the other scan."""
        return self.residuals.fit(self.tolerance)


@dataclass(frozen=True)
class Refiner:
    """Its poses take `moving` into `fixed`. `voxel_size` is the coarse scale: what is nearer than that may match."""

    moving: DenseSurface
    fixed: DenseSurface
    voxel_size: float
    motion: Motion = "rigid"
    most_samples: int = 20_000
    mapper: Mapper = map

    @property
    def noise(self) -> float:
        return float(np.hypot(self.moving.noise, 0 if self.fixed.triangles else self.fixed.noise))

    @property
    def has_sides(self) -> bool:
        return self.moving.sensor is not None and self.fixed.sensor is not None

    @property
    def is_precise(self) -> bool:
        """Whether the points show much that voxels do not: detail, or the free space before each sensor."""
        return self.has_sides or self.noise < _PRECISE * self.voxel_size

    @property
    def sample_count(self) -> int:
        """Noisy scans gain little from more samples, since their errors are not independent."""
        return int(
            np.clip(_SAMPLES_AT_ONE_PERCENT * 0.01 * self.voxel_size / self.noise, _FEWEST_SAMPLES, self.most_samples)
        )

    def residuals(
        self, pose: np.ndarray, samples: Planes, reach: float | None = None, hints: np.ndarray | None = None
    ) -> Residuals:
        def measure(rows: slice) -> Residuals:
            some, near = Planes(samples.table[rows]), None if hints is None else hints[rows]
            return measure_residuals(pose, some, self.moving, self.fixed, reach or self.voxel_size, near)

        shares = list(self.mapper(measure, shares_of(len(samples.table), _WORTH_SHARING * (1 if hints is None else 3))))
        return Residuals(*map(np.concatenate, zip(*shares, strict=True))) if len(shares) > 1 else shares[0]

    def both_ways(self, pose: np.ndarray) -> list[tuple[np.ndarray, DenseSurface, DenseSurface]]:
        """Each scan with the pose that takes it into the other, and that other."""
        return [(pose, self.moving, self.fixed), (invert(pose), self.fixed, self.moving)]

    def samples(self, pose: np.ndarray, count: int, reach: float) -> Planes:
        """About `count` even samples of the moving scan, from where it is within `reach` of the fixed one."""

        def near(rows: np.ndarray) -> np.ndarray:
            return rows[self.fixed.closest(apply_transform(pose, self.moving.points[rows]), reach) >= 0]

        rows = self.moving.sample(int(count * 305 / (len(near(self.moving.sample(300))) + 5)))
        shares = shares_of(len(rows), _WORTH_SHARING)
        return Planes(np.concatenate(list(self.mapper(lambda one: self.moving.planes(near(rows[one])).table, shares))))

    def start(self, pose: np.ndarray, tolerance: float) -> Fit:
        """Bring in a pose that is off by up to a few times `tolerance`, on few samples: those that hold it best."""
        reach = max(self.voxel_size, CUTOFF * tolerance)
        samples = self.samples(pose, self.sample_count, reach)
        if len(samples.table) > 1.5 * _QUICK_SAMPLES:
            residuals = self.residuals(pose, samples, reach)
            problem = linearise(residuals, FREEDOMS[self.motion], tolerance)
            leverage = (problem.jacobian**2 / ((problem.jacobian**2).sum(axis=0) + 1)).mean(axis=1)
            chances = np.full(len(samples.table), 0.25 / len(samples.table))
            chances[problem.rows] += 0.75 * leverage
            lots = np.random.default_rng(0).random(len(chances))
            samples = samples.take(np.flatnonzero(lots < _QUICK_SAMPLES * chances))
        return self.icp(pose, samples, tolerance)

    def on_the_right_face(self, fit: Fit) -> Fit:
        """A scan of a thin wall fits its far face nearly as well. Where there is one, come at it from each side."""
        # A scan of both faces may seem noisy only because their points are neighbours, so a mesh is always tried.
        if self.has_sides or not (self.is_precise or self.fixed.triangles):
            return fit

        def from_outside(offset: np.ndarray, probes: Planes) -> Fit:
            outside = translation(offset) @ fit.pose
            found = self.residuals(outside, probes, 1.5 * self.voxel_size)
            nearer = np.abs(found.heights) < np.linalg.norm(offset) * 0.9 - 3 * self.noise
            if np.count_nonzero(found.is_matched & nearer) <= 0.2 * len(nearer) + 2:
                return fit
            few = np.arange(0, len(fit.samples.table), len(fit.samples.table) // _TRIAL_SAMPLES + 1)
            trial = self.icp(outside, fit.samples.take(few), 0.3 * self.voxel_size, _FEW_STEPS)
            # Few samples cannot tell two tight fits apart, but a loose one has to be clearly better.
            margin = 0.9 if trial.tolerances.max() < 3 * self.noise else 1.03
            if trial.residuals.fit(0.0).mean() < margin * fit.residuals.fit(0.0)[few].mean():
                return fit
            return self.icp(trial.pose, fit.samples, trial.tolerances.max() + self.noise)

        normals = fit.residuals.normals[fit.problem.rows]
        for axis in np.linalg.eigh(normals.T @ normals)[1].T[::-1]:
            facing = np.flatnonzero(fit.residuals.is_matched & (np.abs(fit.residuals.normals @ axis) > 0.9))
            probes = fit.samples.take(facing[:: len(facing) // 60 + 1])
            offset = _OUTSIDE * self.voxel_size * axis * (self.motion != "planar" or np.array([1, 1, 0]))
            others = self.mapper(from_outside, (offset, -offset), (probes, probes))
            fit = max(fit, *others, key=lambda one: np.count_nonzero(one.residuals.fit(0.0)))
        return fit

    def polish(self, fit: Fit) -> Fit:
        """The last steps, on all the samples that are worth their time."""
        if self.sample_count <= 1.5 * _QUICK_SAMPLES:
            return fit
        samples = self.samples(fit.pose, self.sample_count, self.voxel_size)
        return self.icp(fit.pose, samples, fit.tolerances.max(), _FEW_STEPS)

    def icp(self, pose: np.ndarray, samples: Planes, tolerance: float, steps: int = _MOST_STEPS) -> Fit:
        tolerances, hints = np.full(len(FREEDOMS[self.motion]), tolerance), None
        own = np.full(len(samples.table), tolerance)
        for _ in range(steps):
            reach = max(self.voxel_size, CUTOFF * tolerances.max())
            residuals = self.residuals(pose, samples, reach, hints)
            problem = linearise(residuals, FREEDOMS[self.motion], tolerances.max())
            # A direction that one sample holds, or none, stays where it is.
            step = solve(problem, residuals, own, damping=0.5 / (self.noise**2 + tolerances.max() ** 2))
            pose, lengths = small_motion(problem.directions @ step.lengths, problem.pivot) @ pose, np.abs(step.lengths)
            tolerances = np.minimum(np.max([step.misfits, lengths / 2, _SHRINK * step.tolerances], axis=0), tolerance)
            own[:], hints = tolerances.max(), residuals.nearest
            own[problem.rows] = np.sqrt(step.shares @ tolerances**2)
            spread = np.hypot(tolerances, self.noise)
            is_annealed = (np.hypot(step.tolerances, self.noise) < 1.3 * spread).all()
            if is_annealed and (lengths < _CONVERGED * spread).all():
                break
        has_converged = (lengths < spread).all()  # matches that swap back and forth keep a weak direction astir
        return Fit(pose, samples, residuals, problem, step.weights, tolerances, bool(has_converged))
