"""What speaks for a finished pose at the sensors' resolution, with no network.

Any corner fits any other exactly, since three planes use up the six freedoms of a pose. So the figures are taken with
scale as a seventh freedom, along whichever direction does worst: a pose earns support only from surfaces that fit
although they did not have to.
"""

from typing import NamedTuple

import numpy as np

from foldreg.pose.least_squares import linearise
from foldreg.pose.motion import FREEDOMS
from foldreg.pose.refinement import Fit, Refiner

_SAMPLES = 2500
_REACH = 2.0  # voxels
# Set by hand on the tuning sets.
_EVEN_LIFT, _LIFT_WEIGHT, _MOST_LIFT = 1.85, 2.5, 40.0
_EVEN_AGREEMENT, _AGREEMENT_WEIGHT = 0.4, 4.0
_MOST_AGAINST = 4.0
_CONCLUSIVE = 6.0
_LEAST_HOLD = 4.0


class Support(NamedTuple):
    hold: float  # inliers that resist the motion head-on, for every thousand samples near the other scan
    agreement: float  # of the samples that would resist it and lie over the other surface, the share that are inliers
    lift: float  # how many times denser those lie on the surface than just off it; about 1 for a chance fit

    @property
    def log_odds(self) -> float:
        """What it adds to the ranker's score."""
        from_lift = _LIFT_WEIGHT * np.log(min(self.lift, _MOST_LIFT) / _EVEN_LIFT)
        return max(float(from_lift + _AGREEMENT_WEIGHT * (self.agreement - _EVEN_AGREEMENT)), -_MOST_AGAINST)

    @property
    def is_conclusive(self) -> bool:
        """Whether no chance fit looks like this, so that a pose near a guess needs no more."""
        return self.log_odds >= _CONCLUSIVE and self.hold >= _LEAST_HOLD and self.agreement >= 0.55


def measure_support(fit: Fit, refiner: Refiner, with_scale: bool = True) -> Support:
    reach = _REACH * refiner.voxel_size
    samples = refiner.samples(fit.pose, max(_SAMPLES, refiner.sample_count // 3), reach)
    residuals = refiner.residuals(fit.pose, samples, reach)
    free = sorted({*FREEDOMS[refiner.motion], *[6] * with_scale})
    problem = linearise(residuals._replace(is_matched=residuals.is_over), free, fit.tolerance)
    squares, inliers = problem.jacobian**2, residuals.fit(fit.tolerance)[problem.rows]
    sigmas = np.abs(residuals.heights[problem.rows]) / np.hypot(residuals.noise[problem.rows], fit.tolerance)
    on, off = (inliers & (sigmas < 1)) @ squares, ((sigmas > 2) & (sigmas < 6)) @ squares / 4
    held = inliers @ squares
    return Support(
        hold=float(1000 * held.min() / max(len(samples.table), 1)),
        agreement=float((held / (squares.sum(axis=0) + 3)).min()),
        lift=float(((on + 1) / (off + 1)).min()),
    )
