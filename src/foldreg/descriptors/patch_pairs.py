"""The four numbers that PPF-FoldNet sees of each point in a patch, and the rivals that the paper tries for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldreg.descriptors.protocol import PatchCloud
from foldreg.geometry.compiled import inlined, kernel
from foldreg.geometry.neighbours import Tree, within

_NEAREST = 0.06  # radii; any closer, and the direction between two points is noise
_VOXELS_IN_A_RADIUS = 8
_FILL_OF_A_KEPT_CELL = 4  # points, in a full patch


class Patches(NamedTuple):
    """The pairs of K patches, one patch after another. Arrays are float32, with lengths in radii."""

    starts: np.ndarray  # (K + 1,) patch k has the rows from starts[k] to starts[k + 1]
    offsets: np.ndarray  # (R, 3) the keypoint minus each point
    normals: np.ndarray  # (R, 3) of the points
    keypoint_normals: np.ndarray  # (K, 3)


class PairFeature(NamedTuple):
    """`compute` gives (R, 4) features. Each lies between `low` and `high`, and is cut into `cells` for merging."""

    compute: Callable[[Patches], np.ndarray]
    low: tuple[float, ...]
    high: tuple[float, ...]
    cells: tuple[int, ...]


def gather_patches(cloud: PatchCloud, tree: Tree, keypoints: slice, patch_points: int) -> Patches:
    """The patches of some of the cloud's keypoints, with `patch_points` each at the most. `tree` holds its points."""
    centres, centre_normals = cloud.keypoints[keypoints], cloud.keypoint_normals[keypoints]
    starts, members = within(tree, centres, 1.0)
    offsets, normals = np.empty((2, len(members), 3), np.float32)
    _gather(cloud.points, cloud.normals, centres, starts, members, patch_points, offsets, normals)
    return Patches(starts, offsets[: starts[-1]], normals[: starts[-1]], centre_normals)


def merge_pairs(patches: Patches, kind: PairFeature, patch_points: int) -> tuple[np.ndarray, np.ndarray]:
    """What the encoder is given: rows (K, patch_points // 64, 4), padded with repeats, and how many (K,) are distinct.

    A maximum cannot tell a point from its near twins, and a stray sways it as much as a wall does. So pairs that
    share a cell of feature space are merged into their mean, and only the fullest cells are kept.
    """
    features, cells = kind.compute(patches), np.array(kind.cells)
    low, high = np.array([kind.low, kind.high], np.float32)
    rows = np.zeros((len(patches.starts) - 1, patch_points // 64, 4), np.float32)
    counts = np.empty(len(rows), np.int64)
    scratch = np.zeros((cells.prod(), 5), np.float32), np.empty(cells.prod() + 1, np.int64)
    per_unit, least_share = (cells / (high - low)).astype(np.float32), _FILL_OF_A_KEPT_CELL / patch_points
    _merge(features, patches.offsets, patches.starts, low, per_unit, cells, least_share, *scratch, rows, counts)
    return rows, counts


def paper_features(patches: Patches) -> np.ndarray:
    """angle(n_r, d), angle(n_i, d), angle(n_r, n_i) and |d|, for the keypoint r, each point i and d = p_r - p_i."""
    features = np.empty((len(patches.offsets), 4), np.float32)
    _fill_paper(patches.offsets, patches.normals, _keypoint_normal_of_each(patches), features)
    return features


def darboux_features(patches: Patches) -> np.ndarray:
    """FPFH's three angles in the Darboux frame of the keypoint, and the distance."""
    u, normals, features = _keypoint_normal_of_each(patches), patches.normals, paper_features(patches)
    v = np.cross(u, patches.offsets)
    v /= np.linalg.norm(v, axis=1, keepdims=True) + 1e-12
    features[:, 1] = np.arccos(np.einsum("ni,ni->n", v, normals).clip(-1, 1))
    features[:, 2] = np.arctan2(np.einsum("ni,ni->n", np.cross(u, v), normals), np.einsum("ni,ni->n", u, normals))
    return features


def occupancy_features(patches: Patches) -> np.ndarray:
    """Each normal's angle to d, the share of occupied voxels along d (times pi, like an angle), and the distance."""
    features = paper_features(patches)
    _fill_occupancy(patches.offsets, patches.starts, np.empty((2 * _VOXELS_IN_A_RADIUS + 1,) * 3, np.bool_), features)
    return features


def raw_coordinates(patches: Patches) -> np.ndarray:
    """FoldingNet's input, which turns with the scan: x, y, z from the keypoint, and a zero."""
    return np.pad(-patches.offsets, ((0, 0), (0, 1)))


# Odd numbers of cells put a plane's right angles in the middle of one.
PAIR_FEATURES = {
    "paper": PairFeature(paper_features, (0, 0, 0, 0), (np.pi, np.pi, np.pi, 1), (7, 7, 7, 4)),
    "ppfh": PairFeature(darboux_features, (0, 0, -np.pi, 0), (np.pi, np.pi, np.pi, 1), (7, 5, 9, 4)),
    "bobkov": PairFeature(occupancy_features, (0, 0, 0, 0), (np.pi, np.pi, np.pi, 1), (7, 7, 3, 4)),
    "xyz": PairFeature(raw_coordinates, (-1, -1, -1, -1), (1, 1, 1, 1), (5, 5, 5, 1)),
}


def _keypoint_normal_of_each(patches: Patches) -> np.ndarray:
    return np.repeat(patches.keypoint_normals, np.diff(patches.starts), axis=0)


@kernel
def _gather(
    points: np.ndarray,
    point_normals: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    most: int,
    offsets: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Rewrites `starts` for the pairs that are kept."""
    row, first = 0, 0
    for patch in range(len(centres)):
        end, last_row = starts[patch + 1], row + most
        share = most / max(end - first, 1)
        for i in range(first, end):
            j, squared = np.uint32(members[i]), np.float32(0)
            for axis in range(3):
                offsets[row, axis], normals[row, axis] = centres[patch, axis] - points[j, axis], point_normals[j, axis]
                squared += offsets[row, axis] ** 2
            # A crowded patch keeps thin shells of distance: an even sample that needs no axes and no order.
            kept = share >= 1 or (squared * 100) % 1 < share
            row += int(kept and squared > _NEAREST**2 and row < last_row)
        starts[patch + 1], first = row, end


@inlined
def _angle(cosine: np.float32) -> np.float32:
    """Abramowitz and Stegun's 4.4.45: within 7e-5 of arccos, and it runs on vector instructions."""
    single, size = np.float32, abs(cosine)
    series = single(1.5707288) + size * (single(-0.2121144) + size * (single(0.074261) - size * single(0.0187293)))
    angle = np.sqrt(abs(single(1) - size)) * series
    return angle if cosine > 0 else single(np.pi) - angle


@kernel
def _fill_paper(offsets: np.ndarray, normals: np.ndarray, keypoint_normals: np.ndarray, features: np.ndarray) -> None:
    d, n, r, out = offsets.reshape(-1), normals.reshape(-1), keypoint_normals.reshape(-1), features.reshape(-1)
    for i in range(len(offsets)):
        x, y, z = 3 * i, 3 * i + 1, 3 * i + 2
        distance = np.sqrt(d[x] * d[x] + d[y] * d[y] + d[z] * d[z])
        out[4 * i] = _angle((r[x] * d[x] + r[y] * d[y] + r[z] * d[z]) / distance)
        out[4 * i + 1] = _angle((n[x] * d[x] + n[y] * d[y] + n[z] * d[z]) / distance)
        out[4 * i + 2] = _angle(r[x] * n[x] + r[y] * n[y] + r[z] * n[z])
        out[4 * i + 3] = distance


@inlined
def _voxel(offsets: np.ndarray, row: int, share: float) -> tuple[int, int, int]:
    scale, middle = share * _VOXELS_IN_A_RADIUS, _VOXELS_IN_A_RADIUS + 0.5
    x, y, z = offsets[row, 0] * scale, offsets[row, 1] * scale, offsets[row, 2] * scale
    return int(middle + x), int(middle + y), int(middle + z)


@kernel
def _fill_occupancy(offsets: np.ndarray, starts: np.ndarray, occupied: np.ndarray, features: np.ndarray) -> None:
    for patch in range(len(starts) - 1):
        occupied[:] = False
        for row in range(starts[patch], starts[patch + 1]):
            occupied[_voxel(offsets, row, 1.0)] = True
        for row in range(starts[patch], starts[patch + 1]):
            steps, hits = 1 + int(features[row, 3] * _VOXELS_IN_A_RADIUS), 0
            for step in range(steps):
                hits += occupied[_voxel(offsets, row, (step + 0.5) / steps)]
            features[row, 2] = np.pi * hits / steps


@kernel
def _merge(
    features: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    per_unit: np.ndarray,
    cells: np.ndarray,
    least_share: float,
    sums: np.ndarray,
    used: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    for patch in range(len(rows)):
        filled, total = 0, 0.0
        for i in range(starts[patch], starts[patch + 1]):
            cell = 0
            for column in range(4):
                place = int((features[i, column] - low[column]) * per_unit[column])
                cell = cell * cells[column] + (place if place < cells[column] else cells[column] - 1)
            # Near points weigh more, as they are fewer. Unequal weights also leave no ties to break by order.
            weight = 1 / (0.5 + np.sqrt(offsets[i, 0] ** 2 + offsets[i, 1] ** 2 + offsets[i, 2] ** 2))
            used[filled] = cell
            filled += sums[cell, 4] == 0
            for column in range(4):
                sums[cell, column] += weight * features[i, column]
            sums[cell, 4] += weight
            total += weight
        kept = 0
        while kept < rows.shape[1] and kept < filled:
            fullest = kept
            for i in range(kept, filled):
                fullest = i if sums[used[i], 4] > sums[used[fullest], 4] else fullest
            used[kept], used[fullest] = used[fullest], used[kept]
            if kept and sums[used[kept], 4] < least_share * total:
                break
            for column in range(4):
                rows[patch, kept, column] = sums[used[kept], column] / sums[used[kept], 4]
            kept += 1
        for row in range(kept, rows.shape[1]):
            for column in range(4):
                rows[patch, row, column] = rows[patch, 0, column]
        counts[patch] = kept + (kept == 0)
        for i in range(filled):
            for column in range(5):
                sums[used[i], column] = 0
