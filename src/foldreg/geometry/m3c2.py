"""Distances between two clouds along the local normal, by M3C2 (Lague, Brodu and Leroux, 2013).

A cylinder is stood on the reference at the point closest to each core point. The distance is between the two clouds'
mean heights in it. Each cloud gives only the layer at its own end, so the far side of a wall does not count.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel, subroutine
from foldreg.geometry.neighbours import Tree, closest, neighbourhoods, squared_gap
from foldreg.geometry.vectors import Vector, dot, minus, plus, row

CYLINDER_POINTS = 20  # of the sparser cloud, where the radius is chosen from the data
BESIDE = 0.25  # A point lies beside a surface, not over it, if it is this share of its height past the border.
Z_95 = 1.96
_FEWEST_POINTS = 4  # that give a plane, and a spread about it
_MOST_GATHERED = 1024
_GATHERED_RADII = 3.6  # Wider balls are gathered less often, but take longer to go through.

Single: Any = np.float32  # To the type checker, it is one more float.


class Cylinders(NamedTuple):
    """For each core point; the distance is NaN where it has no counterpart."""

    distances: np.ndarray  # (Q,)
    levels_of_detection: np.ndarray  # (Q,) at 95 %
    roughness: np.ndarray  # (Q,) the greater of the two clouds' standard deviations of height
    normals: np.ndarray  # (Q, 3) of the reference, on its front


class _Ball(NamedTuple):
    """A cloud's points about one place, which the next few core points reuse."""

    offsets: np.ndarray  # (3, _MOST_GATHERED) from the centre
    extent: np.ndarray  # the centre's x, y and z, the radius, and the number of points


def m3c2(
    cores: np.ndarray, radii: np.ndarray, scan: Tree, reference: Tree, fronts: np.ndarray, max_distance: float
) -> Cylinders:
    """Measure at (Q, 3) float32 `cores` on the scan, each near the one before, in cylinders of (Q,) `radii`.

    The trees are `renumbered`. `fronts` (M, 3) point to the reference's positive side, in the order of its points.
    """
    distances, levels, roughness = np.full((3, len(cores)), np.nan, Single)
    found = Cylinders(distances, levels, roughness, np.zeros_like(cores))
    rows = closest(reference, cores, max_distance)
    _measure(cores, radii, rows, scan, reference, fronts, found, _new_ball(), _new_ball())
    # Where the scan shows the reference's surface in its place too, a point far from it lies on some other surface.
    far = np.flatnonzero(np.abs(distances) > radii)
    feet = reference.points[rows[far]]
    twins = closest(scan, feet, 0.5 * float(radii[far].max(initial=0)))
    distances[far[(twins >= 0) & (np.linalg.norm(scan.points[twins] - feet, axis=1) < 0.5 * radii[far])]] = np.nan
    return found


def cylinder_radii(cores: Tree, scan: Tree, reference: Tree) -> np.ndarray:
    """For each point of `cores`, in the tree's order, a radius at which both clouds look like surfaces.

    `scan` and `reference` are `renumbered`.
    """
    leaves = cores.spans[cores.spans[:, 2] == np.arange(1, len(cores.spans) + 1)]
    places, radii = cores.points[(leaves[:, 0] + leaves[:, 1]) // 2], np.zeros(len(leaves), Single)
    for tree in (scan, reference):
        own = tree.points[closest(tree, places, np.inf)]
        needed = neighbourhoods(tree, own, CYLINDER_POINTS)[1]
        _widen(tree, own, needed, _new_ball())
        radii = np.maximum(radii, needed)
    return np.repeat(radii, leaves[:, 1] - leaves[:, 0])


def _new_ball() -> _Ball:
    return _Ball(np.zeros((3, _MOST_GATHERED), Single), np.zeros(5, Single))


@subroutine
def _gather(tree: Tree, centre: Vector, radius: float, ball: _Ball) -> None:
    """Where there are too many points, take every second one, every fourth, and so on."""
    points, _, boxes, spans = tree
    offsets, limit = ball.offsets, Single(radius * radius)
    stride, node, count = 1, 0, 0
    while node < len(boxes):
        start, end, after = spans[node, 0], spans[node, 1], spans[node, 2]
        if squared_gap(boxes, node, centre[0], centre[1], centre[2]) > limit:
            node = after
        elif after > node + 1 and end - start > 32 * stride:
            node += 1
        elif count + 33 > _MOST_GATHERED:
            stride, node, count = 2 * stride, 0, 0
        else:
            for i in range((start + stride - 1) & -stride, end, stride):
                offset = minus(row(points, np.uint32(i)), centre)
                for axis in range(3):
                    offsets[axis, np.uint32(count)] = offset[axis]
                count += int(dot(offset, offset) <= limit)
            node = after
    padded = (count + 31) & -32  # so that the loops over them run in whole vectors
    for i in range(count, padded):
        offsets[0, i], offsets[1, i], offsets[2, i] = 1e3 * radius, 0, 0
    ball.extent[0], ball.extent[1], ball.extent[2] = centre
    ball.extent[3], ball.extent[4] = radius, padded


@subroutine
def _within_ball(tree: Tree, place: Vector, needed: float, radius: float, ball: _Ball) -> Vector:
    """Have `ball` hold all points within `needed` radii of `place`. Returns `place` from the ball's centre."""
    extent = ball.extent
    offset = minus(place, (extent[0], extent[1], extent[2]))
    if math.sqrt(dot(offset, offset)) + needed * radius < extent[3] < 1.5 * _GATHERED_RADII * radius:
        return offset
    _gather(tree, place, _GATHERED_RADII * radius, ball)
    return minus(place, place)


@subroutine
def _plane(ball: _Ball, centre: Vector, radius: float) -> tuple[int, Vector, float, float]:
    """The number of points within `radius`, their normal, and their standard deviations across and along it."""
    offsets, limit = ball.offsets, Single(radius * radius)
    count = sx = sy = sz = xx = yy = zz = xy = xz = yz = Single(0)
    for i in range(int(ball.extent[4])):
        x, y, z = offsets[0, i] - centre[0], offsets[1, i] - centre[1], offsets[2, i] - centre[2]
        inside = Single(1) if x * x + y * y + z * z <= limit else Single(0)
        x, y, z = x * inside, y * inside, z * inside
        count, sx, sy, sz = count + inside, sx + x, sy + y, sz + z
        xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
    n = np.float64(count)
    a, b, c = xx - sx / n * sx, yy - sy / n * sy, zz - sz / n * sz
    d, e, f = xy - sx / n * sy, xz - sx / n * sz, yz - sy / n * sz
    trace = a + b + c
    a, b, c, d, e, f = a / trace, b / trace, c / trace, d / trace, e / trace, f / trace
    # The normal is the chief eigenvector of the scatter's adjugate, which power iteration finds in a few steps.
    first = b * c - f * f, e * f - d * c, d * f - e * b
    second = first[1], a * c - e * e, d * e - a * f
    third = first[2], second[2], a * b - d * d
    v: Vector = first if first[0] >= max(second[1], third[2]) else second if second[1] >= third[2] else third
    for _ in range(4):
        v = dot(first, v), dot(second, v), dot(third, v)
    scale = 1 / math.sqrt(dot(v, v))
    v = v[0] * scale, v[1] * scale, v[2] * scale
    least = dot(v, (dot((a, d, e), v), dot((d, b, f), v), dot((e, f, c), v)))
    product = first[0] + second[1] + third[2] - least * (1 - least)  # of the other two eigenvalues
    middle = 0.5 * (1 - least - math.sqrt(abs((1 - least) ** 2 - 4 * product)))
    width, thickness = math.sqrt(abs(middle) * trace / n), math.sqrt(abs(least) * trace / n)
    return int(count), (Single(v[0]), Single(v[1]), Single(v[2])), width, thickness


@subroutine
def _heights(ball: _Ball, centre: Vector, normal: Vector, radius: float) -> tuple[int, float, float]:
    """The number of points in a cylinder as tall as it is wide, and the mean and variance of their heights."""
    offsets, limit = ball.offsets, Single(radius * radius)
    count = total = squares = Single(0)
    for i in range(int(ball.extent[4])):
        offset = offsets[0, i] - centre[0], offsets[1, i] - centre[1], offsets[2, i] - centre[2]
        height = dot(offset, normal)
        is_inside = (dot(offset, offset) - height * height <= limit) & (height * height <= limit)
        inside = Single(1) if is_inside else Single(0)
        count, total, squares = count + inside, total + inside * height, squares + inside * height * height
    return int(count), total / count, abs(squares - total * total / count) / max(count - 1, 1)


@kernel
def _widen(tree: Tree, places: np.ndarray, radii: np.ndarray, ball: _Ball) -> None:
    """Scan lines far apart, and noise as large as the spacing, need more room. Edges and foliage gain nothing by it."""
    for i in range(len(places)):
        place, radius, was_line, thickness_before = row(places, i), radii[i], False, np.inf
        for _ in range(6):
            _gather(tree, place, radius, ball)
            _, _, width, thickness = _plane(ball, minus(place, place), radius)
            # Noise keeps its thickness in a wider ball, whereas an edge's grows with the radius.
            is_flat = thickness < 0.4 * width and thickness < 1.25 * thickness_before
            if width > 0.15 * radius and (was_line or is_flat):
                radii[i] = radius
                break
            was_line = thickness_before == np.inf and not width > 0.15 * radius
            thickness_before = np.inf if was_line else thickness
            radius *= Single(1.7)


@kernel
def _measure(
    cores: np.ndarray,
    radii: np.ndarray,
    rows: np.ndarray,
    scan: Tree,
    reference: Tree,
    fronts: np.ndarray,
    found: Cylinders,
    own: _Ball,
    other: _Ball,
) -> None:
    for i in range(len(cores)):
        if rows[i] < 0:
            continue
        core, radius, foot = row(cores, i), radii[i], row(reference.points, rows[i])
        in_other = _within_ball(reference, foot, 1.81, radius, other)
        count, unsigned, width, thickness = _plane(other, in_other, radius)
        if count < CYLINDER_POINTS // 2 or (thickness > 0.5 * width and count < CYLINDER_POINTS):  # too few to trust
            count, unsigned, _, _ = _plane(other, in_other, Single(1.8) * radius)
        if count < _FEWEST_POINTS or not dot(unsigned, unsigned) > 0.5:
            continue
        normal = plus(unsigned, Single(-2 if dot(unsigned, row(fronts, rows[i])) < 0 else 0), unsigned)
        offset = minus(core, foot)
        height = dot(offset, normal)
        sideways = plus(offset, -height, normal)
        aside = math.sqrt(dot(sideways, sideways))
        if aside > 0.7 * radius + BESIDE * abs(height):
            continue
        in_own = _within_ball(scan, core, 1.42, radius, own)
        if abs(height) > radius and abs(dot(_plane(own, in_own, radius)[1], normal)) < 0.5:
            continue  # a surface that stands steeply to the reference, which may never have seen it
        axis = plus(in_other, Single(1.0 if aside <= 0.5 * radius else 0.5 * radius / aside), sideways)
        count, mean, variance = _heights(other, axis, normal, radius)
        if count < _FEWEST_POINTS:
            continue
        own_count, own_mean, own_variance = _heights(own, in_own, normal, radius)
        if own_count < _FEWEST_POINTS:  # too few to show their noise, so it is taken to be the reference's at least
            own_count, own_mean = max(own_count, 1), own_mean if own_count else Single(0)
            own_variance = own_variance if own_variance > variance else variance
        found.distances[i] = height + own_mean - mean
        found.levels_of_detection[i] = Z_95 * math.sqrt(own_variance / own_count + variance / count)
        found.roughness[i] = math.sqrt(own_variance if own_variance > variance else variance)
        found.normals[i, 0], found.normals[i, 1], found.normals[i, 2] = normal
