"""Geometric verification: what the two whole scans say for and against each pose."""

from typing import NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import add_to_hessian, is_over, touch
from foldreg.geometry.transforms import invert
from foldreg.geometry.visibility import UNSEEN, clearance
from foldreg.pose.hypotheses import fit_of_matches
from foldreg.pose.matching import Baselines, Matches

# What is counted over the cells of one scan, as they lie against the other.
_COUNTS = (
    "near",  # over the other surface, within a few voxels of it
    "touching",
    "inliers",  # touching closely, with a like normal
    "tight",
    "squared_height",
    "hovering",  # over the other surface but apart from it
    "crossing",
    "back_to_back",
    "similar",  # this and the next four weight touching cells by their descriptors
    "very_similar",
    "dissimilar",
    "distinct_similar",
    "distinct_dissimilar",
    "in_free_space",  # that the other sensor saw through
    "far_in_free_space",
    "distinct_touching",
    "occluded",  # behind what the other sensor saw
    "flat_in_free_space",  # which noise does not make
    "in_front",  # hovering on the side that was seen
    "likelier",  # this and the next five go by the log-ratio of a touching cell's affinity to its baseline
    "much_likelier",
    "less_likely",
    "much_less_likely",
    "ruled_out",
    "less_likely_and_tilted",
)
_TALLY = np.dtype([(name, np.float64) for name in _COUNTS])

FEATURES = (
    *(f"{side}_{name}" for side in ("moving", "fixed") for name in _COUNTS),
    *("least_translation_eigenvalue", "middle_translation_eigenvalue", "greatest_translation_eigenvalue"),
    *("least_eigenvalue", "second_eigenvalue", "inlier_radius"),
    *("support", "inliers_of_best_500_matches", "inliers_of_best_100_matches"),
    *("moving_cells", "fixed_cells", "moving_hidden_percent", "fixed_hidden_percent", "match_weight", "best_support"),
)
"""The ranker's inputs, in order. It is given log(1 + x) of each."""


class Evidence(NamedTuple):
    """For each of H poses. Lengths are in voxels, and places are in the fixed scan's frame."""

    features: np.ndarray  # (H, len(FEATURES)) float32
    overlaps: np.ndarray  # (H, 2) the share of the moving scan that touches the fixed one, and the reverse
    rmse: np.ndarray  # (H,) of the touching cells' heights above the fixed surface
    inliers: np.ndarray  # (H,) cells of both scans
    conflicting: np.ndarray  # (H,) cells of both scans that hover over the other's surface or cross it
    hessian: np.ndarray  # (H, 6, 6) point-to-plane, for each inlier: rotations about `centres`, then translations
    roughness: np.ndarray  # (H,) the mean squared thickness of the inliers' surroundings, over their length
    centres: np.ndarray  # (H, 3) of the inliers
    radii: np.ndarray  # (H,) their spread; a unit rotation in `hessian` moves a point this far out by one voxel

    @property
    def overlap(self) -> np.ndarray:
        return self.overlaps.max(axis=1)


def verify(
    poses: np.ndarray, moving: Voxels, fixed: Voxels, matches: Matches, baselines: Baselines, best_support: float
) -> Evidence:
    """Check poses (H, 4, 4) that take `moving` into `fixed`. `best_support` is the most that any pose has."""
    forward, moments = _tally(poses, moving, fixed, baselines.moving, baselines.sharpness)
    backward, _ = _tally(invert(poses), fixed, moving, baselines.fixed, baselines.sharpness)
    hessian, centres, radii = _centred_hessian(moments)
    fits = np.empty((len(poses), len(matches.weights)), np.float32)
    fit_of_matches(matches.moving, matches.fixed, poses, fits)
    sizes = [len(voxels.features) for voxels in (moving, fixed)]
    hidden = [100 * voxels.visibility.hidden_share for voxels in (moving, fixed)]
    columns = [  # as FEATURES names them
        *(tally.view(np.float64).reshape(len(poses), -1) for tally in (forward, backward)),
        forward["inliers"][:, None] * np.linalg.eigvalsh(hessian[:, 3:, 3:]),
        forward["inliers"][:, None] * np.linalg.eigvalsh(hessian)[:, :2],
        np.column_stack([radii, (fits * fits * matches.weights).sum(1), fits[:, :500].sum(1), fits[:, :100].sum(1)]),
        np.tile([*sizes, *hidden, matches.weights.sum(), best_support], (len(poses), 1)),
    ]
    return Evidence(
        features=np.log1p(np.maximum(np.hstack(columns), 0), dtype=np.float32),
        overlaps=np.column_stack([forward["touching"], backward["touching"]]) / sizes,
        rmse=np.sqrt(forward["squared_height"] / np.maximum(forward["touching"], 1)),
        inliers=forward["inliers"] + backward["inliers"],
        conflicting=forward["hovering"] + backward["hovering"] + forward["crossing"] + backward["crossing"],
        hessian=hessian,
        roughness=moments[:, 6, 5] / np.maximum(moments[:, 6, 4], 1),
        centres=centres,
        radii=radii,
    )


def _tally(
    poses: np.ndarray, own: Voxels, other: Voxels, baselines: np.ndarray, sharpness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Counts (H,) by name, and moments (H, 7, 6) of the inliers.

    Six rows of the moments hold the Hessian. The last has the sums of x, y, z, squared length, 1 and roughness.
    """
    tallies, moments = np.zeros(len(poses), _TALLY), np.zeros((len(poses), 7, 6))
    _count(
        poses,
        *(*own.cells, own.features, own.distinctness, own.sureness, baselines, sharpness),
        *(other.fine.points, other.fine.normals, other.parents, other.features, other.distinctness, other.sureness),
        *other.proximity,
        *(other.visibility.sensor, other.visibility.ranges),
        *(tallies, moments, np.empty((2, 6))),
    )
    return tallies, moments


def _centred_hessian(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moments = moments / np.maximum(moments[:, 6:, 4:5], 1)
    centres = moments[:, 6, :3]
    radii = np.sqrt(np.maximum(moments[:, 6, 3] - (centres * centres).sum(1), 1))
    change = np.tile(np.eye(6), (len(moments), 1, 1))
    change[:, [2, 0, 1], [4, 5, 3]], change[:, [1, 2, 0], [5, 3, 4]] = -centres, centres
    change[:, :3] /= radii[:, None, None]
    hessian = change @ moments[:, :6] @ change.mT
    return (hessian + hessian.mT) / 2, centres, radii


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
    sharpness: float,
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
    for index in range(len(poses)):
        pose, tally, moment = poses[index], tallies[index], moments[index]
        for point in range(len(points)):
            at = touch(pose, points, normals, point, other_points, other_normals, slots, cells)
            (x, y, z), height, cosine = at.place, abs(at.depth), at.cosine
            if is_over(at, 1.5):
                cell = parents[at.near]
                tally.near += 1
                tally.hovering += height > 1.2
                tally.in_front += (at.depth < -1.2) * other_sureness[cell]
                tally.crossing += abs(cosine) < 0.5
                tally.back_to_back += (cosine < -0.5) * sureness[point] * other_sureness[cell]
                if height < 1.2:
                    similarity = np.float32(0)
                    for axis in range(features.shape[1]):
                        similarity += features[point, axis] * other_features[cell, axis]
                    distinct = distinctness[point] * other_distinctness[cell]
                    above = 0.5 * (similarity - 0.6 + abs(similarity - 0.6))
                    tally.touching += 1
                    tally.squared_height += height * height
                    tally.similar += above
                    tally.very_similar += above > 0.25
                    tally.dissimilar += above + 0.6 - similarity
                    tally.distinct_touching += 4 * distinct
                    tally.distinct_similar += 10 * distinct * above
                    tally.distinct_dissimilar += 10 * distinct * (above + 0.6 - similarity)
                    ratio = sharpness * similarity - baselines[point]
                    tally.likelier += ratio > 0
                    tally.much_likelier += 0.5 * (ratio - 2 + abs(ratio - 2))
                    tally.less_likely += ratio < -2
                    tally.much_less_likely += ratio < -5
                    tally.ruled_out += ratio < -9
                    tally.less_likely_and_tilted += ratio < -2 and abs(cosine) < 0.7
                    if height < 0.7 and abs(cosine) > 0.8:
                        tally.inliers += 1
                        tally.tight += height < 0.25
                        add_to_hessian(moment, rows, at, 1.0 if cosine > 0 else -1.0)
                        moment[6, 0] += x
                        moment[6, 1] += y
                        moment[6, 2] += z
                        moment[6, 3] += x * x + y * y + z * z
                        moment[6, 4] += 1
                        moment[6, 5] += shapes[point, 0] ** 2
                    continue
            ahead = clearance(ranges, x - sensor[0], y - sensor[1], z - sensor[2])
            if ahead < UNSEEN:
                tally.in_free_space += ahead > 1.5
                tally.far_in_free_space += ahead > 6
                tally.occluded += ahead < -4
                tally.flat_in_free_space += ahead > 2.5 and shapes[point, 0] < 0.15 and shapes[point, 1] > 0.7
