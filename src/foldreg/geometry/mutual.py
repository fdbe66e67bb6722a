"""Exact mutual nearest neighbours of features, from one matrix product for both directions.

The product gives lower bounds on all distances, and only a pair whose bound beats the best so far, for either of its
two features, is compared in full. Where a few directions hold most of the features' spread, it uses only those.
"""

import numpy as np

from foldreg.geometry.compiled import kernel

_DIRECTIONS = 61
_SAMPLE = 1000  # features from which the directions are found; poor directions cost time, never a match
_LEAST_SPREAD_HELD = 0.9  # with less, the bounds are so loose that the full product is cheaper
_ROWS_PER_COLUMN = 2  # in a block: narrow products gain from the processor's cache, and wide ones from long blocks
_RUN = 64
_ROUNDING = 1e-5


def mutual_nearest(source_features: np.ndarray, target_features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the source and target rows that are each other's nearest. In a tie the first row is nearest."""
    centre = target_features.mean(axis=0, dtype=np.float32)
    source, target = (
        np.subtract(rows, centre, dtype=np.float32, order="C") for rows in (source_features, target_features)
    )
    left, right = _factors(*_shortened(source, target))
    forward, backward = np.zeros(len(source), np.int64), np.zeros(len(target), np.int64)
    least_backward = np.full(len(target), np.inf, np.float32)
    room = np.empty((_ROWS_PER_COLUMN * max(len(right), _DIRECTIONS), len(target)), np.float32)
    for first in range(0, len(source), len(room)):
        block = left[first : first + len(room)]
        bounds = np.matmul(block, right, out=room[: len(block)])
        _compare(bounds, first, source, target, forward, backward, least_backward)
    targets = np.flatnonzero(forward[backward] == np.arange(len(target)))
    return backward[targets], targets


def _shortened(source: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Each feature's place along the leading directions, and the length of what they leave out, if that pays."""
    if source.shape[1] < 2 * _DIRECTIONS:
        return [source, target]
    sample = target[:: max(1, len(target) // _SAMPLE)]
    directions = sample[:: max(1, len(sample) // _DIRECTIONS)][:_DIRECTIONS].T
    for _ in range(2):
        directions = np.linalg.qr(sample.T @ (sample @ directions)).Q
    if np.square(sample @ directions).sum() < _LEAST_SPREAD_HELD * np.square(sample).sum():
        return [source, target]
    short = []
    for features in (source, target):
        along = features @ directions
        rest = along @ directions.T
        rest -= features
        short.append(np.column_stack([along, np.sqrt(np.vecdot(rest, rest))]))
    return short


def _factors(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product holds all the squared distances, lowered by more than rounding can add."""
    source_squares, target_squares = ((1 - _ROUNDING) * np.vecdot(rows, rows) for rows in (source, target))
    left = np.column_stack([-2 * source, source_squares, np.ones_like(source_squares)])
    return left, np.column_stack([target, np.ones_like(target_squares), target_squares]).T


@kernel
def _compare(
    bounds: np.ndarray,
    first: int,
    source: np.ndarray,
    target: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    least_backward: np.ndarray,
) -> None:
    """Update both directions' nearest from the bounds of the source rows from `first` on."""
    for row in range(len(bounds)):
        i, least = first + row, np.float32(np.inf)
        for start in range(0, len(target), _RUN):
            run = range(np.uint32(start), np.uint32(min(start + _RUN, len(target))))
            hopeful = np.int32(0)
            for j in run:  # most runs hold no hope, which a loop without branches finds quickly
                hopeful = np.int32(hopeful | (bounds[row, j] < least) | (bounds[row, j] < least_backward[j]))
            if not hopeful:
                continue
            for j in run:
                if max(bounds[row, j], np.float32(0)) < max(least, least_backward[j]):
                    squared = np.float32(0)
                    for column in range(source.shape[1]):
                        gap = source[i, column] - target[j, column]
                        squared += gap * gap
                    if squared < least:
                        least, forward[i] = squared, j
                    if squared < least_backward[j]:
                        least_backward[j], backward[j] = squared, i
