"""Candidate matches between two described clouds, best first."""

from typing import NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import DESCRIPTOR_SIZE, SHARPNESS, DescribedCloud
from foldreg.geometry.compiled import kernel

MOST_CELLS = 1 << 16  # a cell's index shares 32 bits with its score
_MOST_QUERIES = 4000  # keeps the time linear in the size of the fixed cloud
_CHOICES = 3
_TILE = 128


class Matches(NamedTuple):
    """K matches, coordinate by coordinate so that loops over them use vector instructions."""

    moving: np.ndarray  # (6, K) float32: position, and normal scaled by its sureness
    fixed: np.ndarray  # (6, K)
    weights: np.ndarray  # (K,) float32, from 0 to 1


def match(moving: DescribedCloud, fixed: DescribedCloud, count: int) -> Matches:
    """The `count` most trustworthy matches: those that both sides prefer by far, between distinct places."""
    queries = np.sort(np.argsort(-moving.distinctness, kind="stable")[:_MOST_QUERIES])
    tiles = np.zeros((-(-len(fixed.features) // _TILE), _TILE, DESCRIPTOR_SIZE), np.float32)
    tiles.reshape(-1, DESCRIPTOR_SIZE)[: len(fixed.features)] = fixed.features
    best = np.empty((len(queries), min(_CHOICES, len(fixed.features))), np.int32)
    row_sums, column_sums = np.empty(len(queries), np.float32), np.zeros(len(fixed.features), np.float32)
    bits = np.empty(len(tiles) * _TILE, np.int32)
    _compare(moving.features[queries], tiles.mT.ravel(), bits, bits.view(np.float32), best, row_sums, column_sums)

    columns, affinities = best & (MOST_CELLS - 1), (best & -MOST_CELLS).view(np.float32)
    mutual = (affinities / row_sums[:, None]) * (affinities / column_sums[columns])
    trust = (np.sqrt(mutual) * moving.distinctness[queries, None] * fixed.distinctness[columns]).ravel()
    kept = np.argsort(-trust, kind="stable")[:count]
    return Matches(
        _oriented(moving, queries[kept // best.shape[1]]), _oriented(fixed, columns.ravel()[kept]), np.sqrt(trust[kept])
    )


def _oriented(cloud: DescribedCloud, cells: np.ndarray) -> np.ndarray:
    normals = cloud.cells.normals[cells] * cloud.sureness[cells, None]
    return np.ascontiguousarray(np.hstack([cloud.cells.points[cells], normals]).T)


@kernel
def _compare(
    queries: np.ndarray,
    tiles: np.ndarray,
    bits: np.ndarray,
    affinities: np.ndarray,
    best: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    """Sum exp(SHARPNESS (cosine - 1)) by row and column, and keep each row's best, without storing the matrix.

    Writing a number into a float's exponent bits gives its power of two to within 6 %, which is all this needs.
    """
    slope = np.float32(SHARPNESS * np.log2(np.e) * (1 << 23))
    intercept = np.float32(127 * (1 << 23)) - slope
    for row in range(len(queries)):
        query = queries[row]
        for tile in range(len(bits) // _TILE):
            for lane in range(_TILE):
                cosine = np.float32(0)
                for axis in range(DESCRIPTOR_SIZE):
                    cosine += query[axis] * tiles[np.uint64((tile * DESCRIPTOR_SIZE + axis) * _TILE + lane)]
                bits[np.uint64(tile * _TILE + lane)] = np.int32(cosine * slope + intercept)
        total = np.float32(0)
        for column in range(len(column_sums)):
            total += affinities[column]
            column_sums[column] += affinities[column]
        row_sums[row] = total
        for choice in range(best.shape[1]):
            top = np.int32(0)
            for column in range(len(column_sums)):
                entry = np.int32((bits[column] & -MOST_CELLS) | column)
                top = entry if entry > top else top
            best[row, choice] = top
            bits[top & (MOST_CELLS - 1)] = 0
