"""What the two whole clouds say for and against each pose."""

from typing import NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import SHARPNESS
from foldreg.geometry.compiled import kernel
from foldreg.geometry.proximity import look_up, turned
from foldreg.geometry.sight import UNSEEN, clearance
from foldreg.geometry.transforms import invert
from foldreg.pose.hypotheses import fit_of_matches
from foldreg.pose.icp import set_jacobian
from foldreg.pose.indexed import IndexedCloud
from foldreg.pose.matching import Baselines, Matches

# What is counted over the cells of one cloud, as they lie against the other.
_TALLIES = 25
(
    _NEAR,  # over the other surface, within a few voxels of it
    _TOUCHING,
    _AGREEING,  # touching, with a like normal
    _TIGHT,
    _SQUARED_HEIGHT,
    _HOVERING,  # over the other surface but apart from it
    _CROSSING,
    _BACK_TO_BACK,
    _SIMILAR,  # this and the next four weigh touching cells by their descriptors
    _VERY_SIMILAR,
    _DISSIMILAR,
    _DISTINCT_SIMILAR,
    _DISTINCT_DISSIMILAR,
    _IN_THE_WAY,  # in space that the other sensor saw through
    _FAR_IN_THE_WAY,
    _DISTINCT_TOUCHING,
    _HIDDEN,  # behind what the other sensor saw
    _PLAINLY_IN_THE_WAY,  # in the way and on a plain surface, which noise does not make
    _IN_FRONT,  # hovering on the side that was seen
    _LIKELIER,  # this and the next five weigh touching cells by their affinity's log-ratio to their baseline
    _MUCH_LIKELIER,
    _LESS_LIKELY,
    _MUCH_LESS_LIKELY,
    _RULED_OUT,
    _LESS_LIKELY_AND_TILTED,
) = range(_TALLIES)


class Evidence(NamedTuple):
    """For each of H poses. Lengths are in voxels, and places are in the fixed cloud's frame."""

    features: np.ndarray  # (H, F) float32, for the ranker
    overlap: np.ndarray  # (H,) the larger of the two clouds' shares that touch the other
    rmse: np.ndarray  # (H,) of the touching cells' heights above the fixed surface
    agreeing: np.ndarray  # (H,) cells of both clouds
    conflicting: np.ndarray  # (H,) cells of both clouds that hover over the other's surface or cross it
    stiffness: np.ndarray  # (H, 6, 6) the mean resistance of agreeing cells to turns about `centres`, and to shifts
    roughness: np.ndarray  # (H,) the mean squared thickness of agreeing cells' surroundings, over their length
    centres: np.ndarray  # (H, 3) of the agreeing cells
    radii: np.ndarray  # (H,) their spread; a unit turn in `stiffness` moves a point this far out by one voxel


def weigh(
    poses: np.ndarray,
    moving: IndexedCloud,
    fixed: IndexedCloud,
    matches: Matches,
    baselines: Baselines,
    best_support: float,
) -> Evidence:
    """Check poses (H, 4, 4) that take `moving` into `fixed`. `best_support` is the most that any pose has."""
    forward, moments = _tally(poses, moving, fixed, baselines.moving)
    backward, _ = _tally(invert(poses), fixed, moving, baselines.fixed)
    stiffness, centres, radii = _centred_stiffness(moments)
    fits = np.empty((len(poses), len(matches.weights)), np.float32)
    for pose, row in zip(poses, fits, strict=True):
        fit_of_matches(matches.moving, matches.fixed, pose, row)
    sizes = [len(cloud.described.features) for cloud in (moving, fixed)]
    context = [*sizes, 100 * moving.sight.doubt, 100 * fixed.sight.doubt, matches.weights.sum(), best_support]
    columns = [
        forward,
        backward,
        forward[:, _AGREEING, None] * np.linalg.eigvalsh(stiffness[:, 3:, 3:]),
        forward[:, _AGREEING, None] * np.linalg.eigvalsh(stiffness)[:, :2],
        np.column_stack([radii, (fits * fits * matches.weights).sum(1), fits[:, :500].sum(1), fits[:, :100].sum(1)]),
        np.tile(context, (len(poses), 1)),
    ]
    both = forward + backward
    return Evidence(
        np.log1p(np.maximum(np.hstack(columns), 0), dtype=np.float32),
        np.maximum(forward[:, _TOUCHING] / sizes[0], backward[:, _TOUCHING] / sizes[1]),
        np.sqrt(forward[:, _SQUARED_HEIGHT] / np.maximum(forward[:, _TOUCHING], 1)),
        both[:, _AGREEING],
        both[:, _HOVERING] + both[:, _CROSSING],
        stiffness,
        moments[:, 6, 5] / np.maximum(moments[:, 6, 4], 1),
        centres,
        radii,
    )


def _tally(
    poses: np.ndarray, moving: IndexedCloud, fixed: IndexedCloud, baselines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    own, other = moving.described, fixed.described
    tallies, moments = np.zeros((len(poses), _TALLIES)), np.zeros((len(poses), 7, 6))
    _count(
        poses,
        *(*own.cells, own.features, own.distinctness, own.sureness, baselines),
        *(other.fine.points, other.fine.normals, other.parents, other.features, other.distinctness, other.sureness),
        *fixed.proximity,
        *(fixed.sight.sensor, fixed.sight.ranges),
        *(tallies, moments, np.empty((2, 6))),
    )
    return tallies, moments


def _centred_stiffness(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moments = moments / np.maximum(moments[:, 6:, 4:5], 1)
    centres = moments[:, 6, :3]
    radii = np.sqrt(np.maximum(moments[:, 6, 3] - (centres * centres).sum(1), 1))
    change = np.tile(np.eye(6), (len(moments), 1, 1))
    change[:, [2, 0, 1], [4, 5, 3]], change[:, [1, 2, 0], [5, 3, 4]] = -centres, centres
    change[:, :3] /= radii[:, None, None]
    stiffness = change @ moments[:, :6] @ change.mT
    return (stiffness + stiffness.mT) / 2, centres, radii


@kernel
def _count(
    poses: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    shapes: np.ndarray,
    features: np.ndarray,
    distinctness: np.ndarray,
    sureness: np.ndarray,
    baselines: np.ndarray,
    other_points: np.ndarray,
    other_normals: np.ndarray,
    parents: np.ndarray,
    other_features: np.ndarray,
    other_distinctness: np.ndarray,
    other_sureness: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    sensor: np.ndarray,
    ranges: np.ndarray,
    tallies: np.ndarray,
    moments: np.ndarray,
    rows: np.ndarray,
) -> None:
    own_row, other_row = rows[0], rows[1]
    for index in range(len(poses)):
        pose, tally, moment = poses[index], tallies[index], moments[index]
        for point in range(len(points)):
            x, y, z = turned(pose, points, point, 1.0)
            near = look_up(slots, cells, x, y, z)
            if near >= 0:
                nx, ny, nz = other_normals[near, 0], other_normals[near, 1], other_normals[near, 2]
                mx, my, mz = turned(pose, normals, point, 0.0)
                dx, dy, dz = other_points[near, 0] - x, other_points[near, 1] - y, other_points[near, 2] - z
                height, cosine = abs(dx * nx + dy * ny + dz * nz), nx * mx + ny * my + nz * mz
                if dx * dx + dy * dy + dz * dz - height * height < 1.5:
                    cell = parents[near]
                    tally[_NEAR] += 1
                    tally[_HOVERING] += height > 1.2
                    tally[_IN_FRONT] += (dx * nx + dy * ny + dz * nz < -1.2) * other_sureness[cell]
                    tally[_CROSSING] += abs(cosine) < 0.5
                    tally[_BACK_TO_BACK] += (cosine < -0.5) * sureness[point] * other_sureness[cell]
                    if height < 1.2:
                        similarity = np.float32(0)
                        for axis in range(features.shape[1]):
                            similarity += features[point, axis] * other_features[cell, axis]
                        distinct = distinctness[point] * other_distinctness[cell]
                        above = 0.5 * (similarity - 0.6 + abs(similarity - 0.6))
                        tally[_TOUCHING] += 1
                        tally[_SQUARED_HEIGHT] += height * height
                        tally[_SIMILAR] += above
                        tally[_VERY_SIMILAR] += above > 0.25
                        tally[_DISSIMILAR] += above + 0.6 - similarity
                        tally[_DISTINCT_TOUCHING] += 4 * distinct
                        tally[_DISTINCT_SIMILAR] += 10 * distinct * above
                        tally[_DISTINCT_DISSIMILAR] += 10 * distinct * (above + 0.6 - similarity)
                        ratio = SHARPNESS * similarity - baselines[point]
                        tally[_LIKELIER] += ratio > 0
                        tally[_MUCH_LIKELIER] += 0.5 * (ratio - 2 + abs(ratio - 2))
                        tally[_LESS_LIKELY] += ratio < -2
                        tally[_MUCH_LESS_LIKELY] += ratio < -5
                        tally[_RULED_OUT] += ratio < -9
                        tally[_LESS_LIKELY_AND_TILTED] += ratio < -2 and abs(cosine) < 0.7
                        if height < 0.7 and abs(cosine) > 0.8:
                            tally[_AGREEING] += 1
                            tally[_TIGHT] += height < 0.25
                            # One cloud's normal times the other's: their noise is independent, so it cancels and
                            # cannot make a rough plane look stiff.
                            sign = np.float32(1 if cosine > 0 else -1)
                            set_jacobian(own_row, x, y, z, sign * mx, sign * my, sign * mz)
                            set_jacobian(other_row, x, y, z, nx, ny, nz)
                            for i in range(6):
                                for j in range(6):
                                    moment[i, j] += own_row[i] * other_row[j]
                            moment[6, 0] += x
                            moment[6, 1] += y
                            moment[6, 2] += z
                            moment[6, 3] += x * x + y * y + z * z
                            moment[6, 4] += 1
                            moment[6, 5] += shapes[point, 0] ** 2
                        continue
            ahead = clearance(ranges, x - sensor[0], y - sensor[1], z - sensor[2])
            if ahead < UNSEEN:
                tally[_IN_THE_WAY] += ahead > 1.5
                tally[_FAR_IN_THE_WAY] += ahead > 6
                tally[_HIDDEN] += ahead < -4
                tally[_PLAINLY_IN_THE_WAY] += ahead > 2.5 and shapes[point, 0] < 0.15 and shapes[point, 1] > 0.7
