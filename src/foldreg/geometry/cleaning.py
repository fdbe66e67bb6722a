"""From points as a file holds them to points that are fit to register."""

from dataclasses import dataclass, replace

import numpy as np

from foldreg.errors import InputError
from foldreg.geometry.compiled import kernel
from foldreg.geometry.scale import Coverage, measure_coverage
from foldreg.geometry.thinning import distinct

FEWEST_POINTS = 30
MOST_SAMPLED = 1_000_000  # more would fill no further voxels
_STRAY_DISTANCE = 3.0  # times the radius that holds the bulk of the cloud
_BULK = 0.95
_LINE_WIDTH = 1e-4  # of its length
_LARGEST_COORDINATE = 1e100  # its square still fits a float64


@dataclass(frozen=True)
class CleanCloud:
    """Valid, distinct points (N, 3) with no far strays, given from `centre`, so that survey offsets cost no digits."""

    points: np.ndarray
    centre: np.ndarray
    coverage: Coverage
    invalid: int  # rows with NaN or infinity, and those in a pile at the origin
    name: str

    def scaled(self, factor: float) -> "CleanCloud":
        """The same cloud in another unit."""
        if factor == 1:
            return self
        coverage = self.coverage._replace(area=self.coverage.area * factor**2)
        return replace(self, points=self.points * factor, centre=self.centre * factor, coverage=coverage)


def clean(points: np.ndarray, name: str) -> CleanCloud:
    """Prepare (N, 3) float64 points. Raises InputError where what is left cannot fix a pose."""
    valid = np.empty(len(points), np.bool_)
    _mark_valid(points, valid)
    invalid = len(points) - int(np.count_nonzero(valid))
    if len(points) - invalid > MOST_SAMPLED:
        points = points.take(np.flatnonzero(_sampled(valid, len(points) - invalid)), axis=0)
    elif invalid:
        points = points.compress(valid, axis=0)
    points = distinct(np.require(points, requirements=("C", "W")))
    if len(points) >= FEWEST_POINTS:
        points = _without_strays(points)
    if len(points) < FEWEST_POINTS:
        raise InputError(f"{name}: too few points: {len(points)} are valid and distinct, of {FEWEST_POINTS} needed")
    # The middle of the bounds, unlike the mean, does not depend on the order of the points.
    centre = np.array([(column.min() + column.max()) / 2 for column in points.T])
    points = points - centre
    spreads = np.linalg.eigvalsh(np.cov(_spread_sample(points).T))
    if spreads[1] <= _LINE_WIDTH**2 * spreads[2]:
        raise InputError(f"{name}: the points are collinear, which leaves the pose undetermined")
    return CleanCloud(points, centre, measure_coverage(points), invalid, name)


def _sampled(valid: np.ndarray, count: int) -> np.ndarray:
    """Drawn at random, since a fixed stride could skip whole beams of a LiDAR."""
    rng = np.random.default_rng(0)
    for start in range(0, len(valid), MOST_SAMPLED):
        chunk = valid[start : start + MOST_SAMPLED]
        chunk &= rng.random(len(chunk), np.float32) < MOST_SAMPLED / count
    return valid


def _spread_sample(points: np.ndarray) -> np.ndarray:
    return points[:: (len(points) // 2000) | 1]


def _without_strays(points: np.ndarray) -> np.ndarray:
    offsets = points - np.median(_spread_sample(points), axis=0)
    squared = np.einsum("ni,ni->n", offsets, offsets)
    close = squared <= _STRAY_DISTANCE**2 * np.quantile(_spread_sample(squared), _BULK, method="lower")
    return points if close.all() else points.compress(close, axis=0)


@kernel
def _mark_valid(points: np.ndarray, valid: np.ndarray) -> None:
    at_origin, last_at_origin = 0, 0
    for i in range(len(points)):
        size = abs(points[i, 0]) + abs(points[i, 1]) + abs(points[i, 2])
        valid[i] = 0 < size < _LARGEST_COORDINATE
        if size == 0:
            at_origin, last_at_origin = at_origin + 1, i
    if at_origin == 1:  # one point there is a point; several are a scanner's way to say "no return"
        valid[last_at_origin] = True
