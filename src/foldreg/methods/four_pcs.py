"""4PCS (Aiger, Mitra and Cohen-Or 2008): find wide, flat quadruples of the source again in the target."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import build_tree, within
from foldreg.geometry.transforms import unit
from foldreg.methods.probes import PoseProbes, best_pose, make_probes
from foldreg.methods.view import View
from foldreg.pose.hypotheses import fit_poses

_SAMPLES = 1000
_DELTA = 0.6  # of the samples' spacing
_ANGLE_TOLERANCE = np.radians(15)
_BASES = 150
_WIDTHS = (0.45, 0.3, 0.2)  # of the source's diameter: a guess at the overlap, tried in turn
_TRIANGLES = 30  # drawn for each base
_MOST_PAIRS = 3000  # for each segment
_MOST_QUADRUPLES = 1000  # for each base
_TOLERANCE = 1.5


class Samples(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    spacing: float
    probes: PoseProbes


class Base(NamedTuple):
    """Two segments, from the first point to the second and from the third to the fourth, that nearly cross."""

    rows: np.ndarray
    ratios: np.ndarray  # how far along each they do


def describe(view: View) -> Samples:
    spacing = view.spacing_for(_SAMPLES)
    return Samples(*view.sample(spacing), spacing, make_probes(view))


def find_pose(source: Samples, target: Samples, rng: np.random.Generator) -> np.ndarray | None:
    lengths, target_lengths = _distances(source.points), _distances(target.points)
    diameter = min(np.quantile(lengths.max(axis=1), 0.9), np.quantile(target_lengths.max(axis=1), 0.9))
    poses = [np.empty((0, 4, 4))]
    for trial in range(_BASES):
        if base := choose_base(source.points, lengths, _WIDTHS[trial % len(_WIDTHS)] * diameter, target.spacing, rng):
            found = congruent_sets(base, source, target, target_lengths)
            poses.append(fit_poses(np.broadcast_to(source.points[base.rows], (len(found), 4, 3)), target.points[found]))
    return best_pose(np.concatenate(poses), source.probes, target.probes, _TOLERANCE)


def choose_base(
    points: np.ndarray, lengths: np.ndarray, width: float, spacing: float, rng: np.random.Generator
) -> Base | None:
    """A random base up to `width` across: a wide triangle, and the point beyond one side that is nearest its plane."""
    first = rng.integers(len(points))
    near = np.flatnonzero(lengths[first] < width)
    left, right = near[rng.integers(len(near), size=(2, _TRIANGLES))]
    planes = np.cross(points[left] - points[first], points[right] - points[first])
    areas = np.linalg.norm(planes, axis=1) * (lengths[left, right] < width)
    # The widest of all would reach the rim of the view, which is the least likely part to be shared.
    chosen = np.argsort(areas)[-_TRIANGLES // 5]
    if areas[chosen] < spacing**2:
        return None
    left, right = left[chosen], right[chosen]
    axes = np.stack([points[left] - points[first], points[right] - points[first], unit(planes[chosen])])
    along_left, along_right, heights = ((points[near] - points[first]) @ np.linalg.inv(axes)).T
    reach = along_left + along_right
    crossing = (reach > 1.25) & (np.minimum(along_left, along_right) > 0.2 * reach)
    heights = np.where(crossing, np.abs(heights), np.inf)
    last = heights.argmin()
    if heights[last] > _DELTA * spacing / 2:
        return None
    return Base(np.array([first, near[last], left, right]), np.array([1, along_right[last]]) / reach[last])


def congruent_sets(base: Base, source: Samples, target: Samples, target_lengths: np.ndarray) -> np.ndarray:
    """(Q, 4) indices of target samples that a rigid motion could take the base to."""
    delta, corners = _DELTA * target.spacing, source.points[base.rows]
    pairs, crossings = [], []
    for (start, end), ratio in zip(base.rows.reshape(2, 2), base.ratios, strict=True):
        pairs.append(_like_pairs(source.points[[start, end]], source.normals[[start, end]], target, target_lengths))
        crossings.append((1 - ratio) * target.points[pairs[-1][:, 0]] + ratio * target.points[pairs[-1][:, 1]])
    if not len(pairs[0]) or not len(pairs[1]):
        return np.empty((0, 4), np.int64)
    starts, members = within(build_tree(crossings[1]), crossings[0], delta)
    found = np.hstack([np.repeat(pairs[0], np.diff(starts), axis=0), pairs[1][members]])
    # Equal ratios allow any affine map; a rigid one also keeps the four sides.
    for i, j in ((0, 2), (0, 3), (1, 2), (1, 3)):
        side = np.linalg.norm(corners[i] - corners[j])
        found = found[np.abs(target_lengths[found[:, i], found[:, j]] - side) < 1.5 * delta]
    return found[:: 1 + len(found) // _MOST_QUADRUPLES]


def _distances(points: np.ndarray) -> np.ndarray:
    squares = np.einsum("ni,ni->n", points, points)
    return np.sqrt(np.abs(squares[:, None] + squares - 2 * points @ points.T))


def _like_pairs(ends: np.ndarray, normals: np.ndarray, target: Samples, target_lengths: np.ndarray) -> np.ndarray:
    """(P, 2) target samples as far apart as the two `ends`, whose normals make the same three angles."""
    length, delta = np.linalg.norm(ends[1] - ends[0]), _DELTA * target.spacing
    angles = np.arccos(np.clip([normals[0] @ normals[1], *normals @ unit(ends[1] - ends[0])], -1, 1))
    lower, upper = np.cos(np.clip([angles + _ANGLE_TOLERANCE, angles - _ANGLE_TOLERANCE], 0, np.pi))
    limits = np.array([[length - delta, *(lower - 1e-4)], [length + delta, *(upper + 1e-4)]], np.float32)
    alike = np.empty(target_lengths.shape, np.bool_)
    _mark_pairs(np.vstack([target.points.T, target.normals.T]).copy(), target_lengths, limits, alike)
    found = np.flatnonzero(alike)
    return np.column_stack(np.divmod(found[:: 1 + len(found) // _MOST_PAIRS], len(alike)))


@kernel
def _mark_pairs(samples: np.ndarray, lengths: np.ndarray, limits: np.ndarray, alike: np.ndarray) -> None:
    shortest, least_between, least_first, least_second = limits[0, 0], limits[0, 1], limits[0, 2], limits[0, 3]
    longest, most_between, most_first, most_second = limits[1, 0], limits[1, 1], limits[1, 2], limits[1, 3]
    for i in range(len(lengths)):
        x, y, z, nx, ny, nz = samples[0, i], samples[1, i], samples[2, i], samples[3, i], samples[4, i], samples[5, i]
        for j in range(len(lengths)):
            dx, dy, dz, length = samples[0, j] - x, samples[1, j] - y, samples[2, j] - z, lengths[i, j]
            mx, my, mz = samples[3, j], samples[4, j], samples[5, j]
            between, first, second = (
                nx * mx + ny * my + nz * mz,
                nx * dx + ny * dy + nz * dz,
                mx * dx + my * dy + mz * dz,
            )
            alike[i, j] = (
                (shortest < length) & (length < longest)
                & (least_between < between) & (between < most_between)
                & (least_first * length < first) & (first < most_first * length)
                & (least_second * length < second) & (second < most_second * length)
            )  # fmt: skip
