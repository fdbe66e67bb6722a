"""Where the sensor stood, read from a raw scan's own rays, and the space that it saw to be empty.

Range noise and jumps in depth both lie along the ray, while a scanner's steps across the surface are even. So for three
returns in a row, `first + last - 2 * middle` points along the middle one's ray, and all such lines meet in the sensor.
Fused, downsampled and merged scans have no such pattern, and get no sensor.
"""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.transforms import unit

RAYS = 768
_TRIES = 32
_SINE = 0.2  # of the angle within which a line points at the sensor
_LEAST_SHARE = 0.7  # of the lines
_FEWEST_LINES = 50
_FARTHEST = 25  # times the scan's size
_LONGEST_STEP = 0.1  # of the scan's size
_LEAST_FILLED = 0.8  # of the points, whose pixel has a return on every side
_MOST_PIXELS = 2000  # a side


def consecutive_triplets(points: np.ndarray, count: int = RAYS) -> np.ndarray:
    """Up to `count` runs (K, 3, 3) of three valid rows each, from all over (N, 3) points in the scanner's order."""
    starts = np.linspace(0, len(points) - 3, min(count, len(points) // 3)).astype(np.intp)
    runs = points[starts[:, None] + np.arange(3)]
    sizes = np.abs(runs).max(axis=2, initial=0)
    return runs[((sizes > 0) & (sizes < 1e100)).all(axis=1)]


def locate_sensor(triplets: np.ndarray) -> np.ndarray | None:
    """The place (3,) that the rays of (K, 3, 3) neighbouring returns come from, or None if they do not meet."""
    bends = triplets[:, 0] + triplets[:, 2] - 2 * triplets[:, 1]
    steps = np.linalg.norm(triplets[:, 2] - triplets[:, 0], axis=1)
    strengths = np.linalg.norm(bends, axis=1) / (steps + 1e-100)
    clearest = np.argsort(-strengths, kind="stable")[: len(triplets) // 2]
    if len(clearest) < _FEWEST_LINES or not strengths[clearest[-1]] > 1e-5:
        return None
    origin = triplets[clearest[0], 1]
    size = np.median(np.linalg.norm(triplets[clearest, 1] - origin, axis=1))
    if not np.median(steps[clearest]) < _LONGEST_STEP * size:  # rows in any order would point at the centroid
        return None
    places, lines = (triplets[clearest, 1] - origin) / size, unit(bends[clearest] / size)
    guesses = _meeting_points(places, lines)
    sines = _squared_sines(guesses[:, None] - places[::3], lines[::3])
    sensor = guesses[np.minimum(sines, _SINE**2).sum(1).argmin()]
    if np.mean(_squared_sines(sensor - places, lines) < _SINE**2) < 0.7 * _LEAST_SHARE:
        return None
    weights = np.minimum(strengths[clearest], 1) ** 2  # a faint bend is partly the curve of the scan line itself
    # Lines that are merely parallel, as in a cloud sorted on a grid, are no rays. They lead ever farther away.
    for _ in range(8):
        sensor = sensor + _step_towards_lines(sensor - places, lines, weights)
        if np.linalg.norm(sensor) > _FARTHEST:
            return None
    sines = _squared_sines(sensor - places, lines)
    converge = np.median(sines) < 0.4 * np.median(_squared_sines(sensor - places.mean(axis=0), lines))
    return origin + size * sensor if converge and np.mean(sines < _SINE**2) >= _LEAST_SHARE else None


def _meeting_points(places: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """For some pairs of lines, the point on the first that is nearest to the second."""
    first, second = np.random.default_rng(0).integers(len(lines), size=(2, _TRIES))
    across = lines[first] - lines[second] * np.vecdot(lines[first], lines[second])[:, None]
    along = np.vecdot(places[second] - places[first], across) / (np.vecdot(across, across) + 1e-9)
    return places[first] + along[:, None] * lines[first]


def _squared_sines(offsets: np.ndarray, lines: np.ndarray) -> np.ndarray:
    return 1 - np.vecdot(offsets, lines) ** 2 / (np.vecdot(offsets, offsets) + 1e-30)


def _step_towards_lines(offsets: np.ndarray, lines: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A robust Gauss-Newton step on the angles, which unlike distances do not draw the sensor towards the scan."""
    ranges, rays, sines = np.linalg.norm(offsets, axis=1) + 1e-9, unit(offsets), _squared_sines(offsets, lines)
    weights = weights / (1 + sines / (2 * np.median(sines) + 1e-12)) ** 2 / ranges
    cosines = np.vecdot(rays, lines)
    misses = np.sign(cosines)[:, None] * (lines - cosines[:, None] * rays)
    hessian = np.eye(3) * (weights / ranges).sum() * (1 + 1e-9) - np.einsum("n,ni,nj->ij", weights / ranges, rays, rays)
    return np.linalg.solve(hessian, np.einsum("n,ni->i", weights, misses))


class FreeSpace(NamedTuple):
    """A range image at the sensor's resolution, in an equal-area projection about the scan's mean direction."""

    sensor: np.ndarray
    axes: np.ndarray  # (3, 3), the last row being that direction
    pixel: float
    ranges: np.ndarray  # (S, S): the least range in each pixel and the eight around it; 0 if any had no return

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """How far each of the (N, 3) points lies in front of all that was seen around its direction."""
        places, side = _projected(points, self.sensor, self.axes), len(self.ranges)
        return self.ranges.ravel()[_pixels(places, self.pixel, side)] - places[2]

    def scaled(self, factor: float) -> FreeSpace:
        return self._replace(sensor=self.sensor * factor, ranges=self.ranges * factor)


def build_free_space(points: np.ndarray, sensor: np.ndarray) -> FreeSpace:
    """From all the (N, 3) points that were seen from `sensor`."""
    ahead = unit(unit(points[:: len(points) // 2000 + 1] - sensor).mean(0) + 1e-9)
    axes = np.vstack([np.linalg.svd(ahead[None])[2][1:], ahead])
    places = _projected(points, sensor, axes)
    width = 2 * max(places[:2].max(), -places[:2].min())
    side = min(int(1.5 * np.sqrt(len(points))), _MOST_PIXELS)
    while True:  # pixels grow until the gaps between scan lines close
        pixel, row = width / side, side + 4
        pixels, is_seen = _pixels(places, pixel, row), np.zeros(row * row, np.bool_)
        is_seen[pixels] = True
        around = pixels[::16, None] + np.add.outer([-row, 0, row], [-1, 0, 1]).ravel()
        if side < 16 or is_seen[around].all(axis=1).mean() > _LEAST_FILLED:
            break
        side = int(side / 1.25)
    least = np.where(is_seen, np.inf, 0)
    np.minimum.at(least, pixels, places[2])
    for step in (1, row):  # the border has no returns, so rows may run into one another
        least[step:-step] = np.minimum(least[step:-step], np.minimum(least[: -2 * step], least[2 * step :]))
    return FreeSpace(sensor, axes, pixel, least.reshape(row, row))


def _projected(points: np.ndarray, sensor: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(3, N): the two coordinates of Lambert's azimuthal projection, and the range."""
    places = np.empty((3, len(points)))
    _project(np.require(points, np.float64, ("C", "W")), np.array(sensor, np.float64), np.array(axes), places)
    return places


@kernel
def _project(points: np.ndarray, sensor: np.ndarray, axes: np.ndarray, places: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0] - sensor[0], points[i, 1] - sensor[1], points[i, 2] - sensor[2]
        distance = np.sqrt(x * x + y * y + z * z) + 1e-300
        scale = 1 / np.sqrt(abs(distance * (distance + axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z)) / 2 + 1e-300)
        for axis in range(2):
            places[axis, i] = scale * (axes[axis, 0] * x + axes[axis, 1] * y + axes[axis, 2] * z)
        places[2, i] = distance


def _pixels(places: np.ndarray, pixel: float, side: int) -> np.ndarray:
    pixels = np.empty(places.shape[1], np.intp)
    _fill_pixels(places, float(pixel), side, pixels)
    return pixels


@kernel
def _fill_pixels(places: np.ndarray, pixel: float, side: int, pixels: np.ndarray) -> None:
    for i in range(len(pixels)):
        pixels[i] = 0
        for axis in range(2):
            at = places[axis, i] / pixel + side / 2
            pixels[i] = pixels[i] * side + (side - 1 if at > side - 1 else int(at) if at > 0 else 0)
