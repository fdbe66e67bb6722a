"""Poses from any descriptor whose features are compared by Euclidean distance."""

from collections.abc import Callable

import numpy as np

from foldreg.executors.threads import Mapper
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.attempt import best_hypotheses
from foldreg.pose.matching import CHOICES, MOST_QUERIES, Matches, oriented
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import EFFORTS
from foldreg.scan import Scan

Features = Callable[[Scan, np.ndarray, float, Mapper], np.ndarray]
"""From a cloud, (K, 3) places in its centred coordinates and a voxel size, features (K, D)."""

_QUERIES_AT_ONCE = 256


def poses_from_features(
    features: Features, model: Model, pair: Pairing, frame: VoxelFrame, mapper: Mapper
) -> np.ndarray:
    """With its first two arguments bound, a `CandidateSource`. It describes the cells that the search would."""
    moving, fixed = pair.voxels(frame, model, mapper)
    queries = np.arange(0, len(moving.features), -(-len(moving.features) // MOST_QUERIES))
    own = features(pair.moving, frame.points_out(moving.cells.points[queries]), frame.voxel_size, mapper)
    other = features(pair.fixed, frame.points_out(fixed.cells.points), frame.voxel_size, mapper)
    rows, columns, weights = (part[: EFFORTS[-1].matches] for part in nearest_features(own, other))
    matches = Matches(oriented(moving, queries[rows]), oriented(fixed, columns), weights)
    poses, support = best_hypotheses(matches, moving, EFFORTS[-1], mapper)
    return frame.poses_out(poses if support else poses[:0])


def nearest_features(queries: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query's few nearest features, as rows, columns and weights from 0 to 1, the most trustworthy first.

    A match is trusted where neither of its two sides has a much closer choice, and both have few as close.
    """
    middle = features.mean(axis=0)  # so that squared lengths do not swamp the differences
    queries, features = queries - middle, features - middle
    lengths, choices = np.einsum("nd,nd->n", features, features), min(CHOICES + 1, len(features))
    found, to_closest = [], np.full(len(features), np.inf, np.float32)
    for block in np.array_split(queries, 1 + len(queries) // _QUERIES_AT_ONCE):
        squared = np.abs(np.einsum("nd,nd->n", block, block)[:, None] + lengths - 2 * block @ features.T) + 1e-12
        closest = np.argpartition(squared, range(choices), axis=1)[:, :choices]
        found.append((closest, np.take_along_axis(squared, closest, axis=1)))
        to_closest = np.minimum(to_closest, squared.min(axis=0))
    columns, squared = map(np.concatenate, zip(*found, strict=True))
    trust = (squared[:, -1:] / squared * to_closest[columns] / squared)[:, :CHOICES]
    rows, ranks = np.unravel_index(np.argsort(-trust, axis=None, kind="stable"), trust.shape)
    return rows, columns[rows, ranks], (trust / (1 + trust))[rows, ranks].astype(np.float32)
