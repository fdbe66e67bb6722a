"""Fine alignment: robust point-to-plane ICP on all the points, or on a mesh's own triangles.

Each principal direction of motion has its own tolerance, which shrinks only as fast as the points that hold that
direction come to fit. A floor that fits at once therefore cannot cut off the few points that stop a slide.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import set_jacobian
from foldreg.geometry.dense_surface import DenseSurface, Planes
from foldreg.geometry.transforms import apply_transform, invert, translation
from foldreg.pose.motion import FREEDOMS, Motion, small_motion
from foldreg.pose.residuals import Residuals, measure_residuals

_CUTOFF = 4.0  # standard deviations, at which Tukey's weight reaches zero
_SHRINK = 0.35  # the most that a tolerance falls in one step
_MOST_STEPS = 30
_CONVERGED = 0.15  # of a residual's standard deviation, as the root mean square movement in one step
_FEWEST_SAMPLES = 1100  # in the overlap
_SAMPLES_AT_ONE_PERCENT = 10_000  # where the noise is that share of a voxel
_QUICK_SAMPLES = 2000
_PRECISE = 0.06  # voxels of noise
_OUTSIDE = 0.75  # voxels


class Linearised(NamedTuple):
    """The least-squares problem of one ICP step, over the M matched samples and the D free directions of motion."""

    rows: np.ndarray  # (M,) of the residuals
    jacobian: (
        np.ndarray
    )  # (M, D) each height's change along each direction; 0 where the normal's noise could explain it
    directions: np.ndarray  # (7, D) small motions about `pivot`, each moving a typical sample by 1
    pivot: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """(M, D) how each sample's hold on the pose is divided among the directions."""
        squares = self.jacobian**2
        return squares / (np.einsum("nd->n", squares)[:, None] + 1e-12)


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

    def residuals(self, pose: np.ndarray, samples: Planes, reach: float | None = None) -> Residuals:
        return measure_residuals(pose, samples, self.moving, self.fixed, reach or self.voxel_size)

    def both_ways(self, pose: np.ndarray) -> list[tuple[np.ndarray, DenseSurface, DenseSurface]]:
        """Each scan with the pose that takes it into the other, and that other."""
        return [(pose, self.moving, self.fixed), (invert(pose), self.fixed, self.moving)]

    def samples(self, pose: np.ndarray, count: int, reach: float) -> Planes:
        """About `count` even samples of the moving scan, from where it is within `reach` of the fixed one."""

        def near(wanted: int) -> np.ndarray:
            rows = self.moving.sample(wanted)
            return rows[self.fixed.closest(apply_transform(pose, self.moving.points[rows]), reach) >= 0]

        share = (len(near(300)) + 5) / 305
        return self.moving.planes(near(int(count / share)))

    def start(self, pose: np.ndarray, tolerance: float) -> Fit:
        """Bring in a pose that is off by up to a few times `tolerance`, on few samples: those that hold it best."""
        reach = max(self.voxel_size, _CUTOFF * tolerance)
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
        if self.has_sides or not self.is_precise:
            return fit
        normals = fit.residuals.normals[fit.problem.rows]
        for axis in np.linalg.eigh(normals.T @ normals)[1].T[::-1]:
            facing = np.flatnonzero(fit.residuals.is_matched & (np.abs(fit.residuals.normals @ axis) > 0.9))
            probes = fit.samples.take(facing[:: len(facing) // 60 + 1])
            for side in (1, -1):
                offset = side * _OUTSIDE * self.voxel_size * axis * (self.motion != "planar" or np.array([1, 1, 0]))
                outside = translation(offset) @ fit.pose
                found = self.residuals(outside, probes, 1.5 * self.voxel_size)
                nearer = np.abs(found.heights) < np.linalg.norm(offset) * 0.9 - 3 * self.noise
                if np.count_nonzero(found.is_matched & nearer) > 0.2 * len(nearer) + 2:
                    other = self.icp(outside, fit.samples, 0.3 * self.voxel_size)
                    fit = max(fit, other, key=lambda one: np.count_nonzero(one.residuals.fit(0.0)))
        return fit

    def polish(self, fit: Fit) -> Fit:
        """The last steps, on all the samples that are worth their time."""
        if self.sample_count <= 1.5 * _QUICK_SAMPLES:
            return fit
        return self.icp(fit.pose, self.samples(fit.pose, self.sample_count, self.voxel_size), fit.tolerances.max())

    def icp(self, pose: np.ndarray, samples: Planes, tolerance: float, steps: int = _MOST_STEPS) -> Fit:
        tolerances, hints = np.full(len(FREEDOMS[self.motion]), tolerance), None
        own = np.full(len(samples.table), tolerance)
        for _ in range(steps):
            reach = max(self.voxel_size, _CUTOFF * tolerances.max())
            residuals = measure_residuals(pose, samples, self.moving, self.fixed, reach, hints)
            problem = linearise(residuals, FREEDOMS[self.motion], tolerances.max())
            heights, noise = residuals.heights[problem.rows], residuals.noise[problem.rows]
            variances = noise**2 + own[problem.rows] ** 2
            robust = np.maximum(1 - heights**2 / (_CUTOFF**2 * variances), 0) ** 2
            weights = robust / variances
            weighted = problem.jacobian.T * weights
            hessian = weighted @ problem.jacobian
            # A direction that one sample holds, or none, stays where it is.
            damping = 0.5 / (self.noise**2 + tolerances.max() ** 2)
            step = np.linalg.solve(hessian + damping * np.eye(len(hessian)), weighted @ heights)
            pose = small_motion(problem.directions @ step, problem.pivot) @ pose
            residuals.heights[problem.rows] = heights = heights - problem.jacobian @ step
            shares = problem.shares
            before = np.sqrt((robust * own[problem.rows] ** 2) @ shares / (robust @ shares + 1e-12))
            misfit = _misfit(heights, noise, shares * robust[:, None])
            tolerances = np.minimum(np.maximum(np.maximum(misfit, np.abs(step) / 2), _SHRINK * before), tolerance)
            own[:], hints = tolerances.max(), residuals.nearest
            own[problem.rows] = np.sqrt(shares @ tolerances**2)
            spread = np.hypot(tolerances, self.noise)
            is_annealed = (np.hypot(before, self.noise) < 1.3 * spread).all()
            if is_annealed and (np.abs(step) < _CONVERGED * spread).all():
                break
        has_converged = (np.abs(step) < spread).all()  # matches that swap back and forth keep a weak direction astir
        return Fit(pose, samples, residuals, problem, weights, tolerances, bool(has_converged))


def linearise(residuals: Residuals, free: list[int], tolerance: float) -> Linearised:
    """`free` indexes a small motion's seven numbers. The directions are the principal ones of the Hessian."""
    rows = np.flatnonzero(residuals.is_matched)
    places, normals = residuals.places.take(rows, axis=0), residuals.normals.take(rows, axis=0)
    pivot = np.einsum("ni->i", places) / max(len(rows), 1)
    arms = places - pivot
    squared_arms = np.einsum("ni,ni->n", arms, arms)
    radius = np.sqrt(squared_arms.sum() / max(len(rows), 1)) or 1.0
    jacobian = np.empty((len(rows), 7))
    _fill_jacobian(arms / radius, normals, jacobian)
    jacobian = jacobian.take(free, axis=1)
    tilts = residuals.tilts[rows]
    weights = 1 / (1 + (tilts / 0.1) ** 2 + (residuals.heights[rows] / (tolerance + residuals.noise[rows]) / 4) ** 2)
    axes = np.linalg.eigh((jacobian.T * weights) @ jacobian)[1]
    jacobian = jacobian @ axes
    directions = np.zeros((7, len(free)))
    directions[free] = axes
    turning = 1 - (directions[3:6] ** 2).sum(axis=0)
    levers = 1 + turning * (squared_arms[:, None] / radius**2 - 1)
    jacobian *= jacobian**2 > levers * (2.5 * tilts[:, None]) ** 2
    directions[[0, 1, 2, 6]] /= radius
    return Linearised(rows, jacobian, directions, pivot)


@kernel
def _fill_jacobian(arms: np.ndarray, normals: np.ndarray, jacobian: np.ndarray) -> None:
    for i in range(len(arms)):
        x, y, z, nx, ny, nz = arms[i, 0], arms[i, 1], arms[i, 2], normals[i, 0], normals[i, 1], normals[i, 2]
        set_jacobian(jacobian[i], x, y, z, nx, ny, nz)
        jacobian[i, 6] = x * nx + y * ny + z * nz


def _misfit(heights: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column of (M, D) weights, the standard deviation of the heights beyond their noise.

    It is read from the lower third of them, which holds even where most matches are false.
    """
    if not len(heights):
        return np.zeros(weights.shape[1])
    excess = (heights / 0.43) ** 2 - noise**2  # a third of a normal distribution lies within 0.43 of its middle
    order = np.argsort(excess)
    sums = np.cumsum(weights[order], axis=0)
    return np.sqrt(np.maximum(excess[order[(sums >= sums[-1] / 3).argmax(axis=0)]], 0))
