"""Candidate matches between two described clouds, best first."""

from typing import NamedTuple

import numpy as np

from foldreg.descriptors.networks import run_network
from foldreg.descriptors.ppf_pyramid import Voxels
from foldreg.executors.threads import Mapper
from foldreg.model import Model

CHOICES = 3  # matches considered for each moving cell
MOST_QUERIES = 4000  # keeps the time linear in the size of the fixed cloud
_QUERIES_AT_ONCE = 256


class Matches(NamedTuple):
    """K matches, coordinate by coordinate so that loops over them use vector instructions."""

    moving: np.ndarray  # (6, K) float32: position, and normal scaled by its sureness
    fixed: np.ndarray  # (6, K)
    weights: np.ndarray  # (K,) float32, from 0 to 1


class Baselines(NamedTuple):
    """For each cell, the log of its mean affinity to the other cloud's cells: what it would score by chance."""

    moving: np.ndarray
    fixed: np.ndarray
    sharpness: float  # an affinity is exp(sharpness * cosine)


def match(moving: Voxels, fixed: Voxels, count: int, model: Model, mapper: Mapper = map) -> tuple[Matches, Baselines]:
    """The `count` most trustworthy matches: those that both sides prefer by far, between distinct places."""
    queries = np.sort(np.argsort(-moving.distinctness, kind="stable")[:MOST_QUERIES])
    # A tiny cloud is repeated until each query has enough to choose from.
    features = np.resize(fixed.features, (max(len(fixed.features), CHOICES), fixed.features.shape[1]))

    def compare(rows: np.ndarray) -> list[np.ndarray]:
        return run_network(model.matcher, {"queries": moving.features[rows], "features": features}, model.device)

    shares = np.array_split(queries, 1 + len(queries) // _QUERIES_AT_ONCE)
    *by_row, column_sums = zip(*mapper(compare, shares), strict=True)
    affinities, columns, row_sums = map(np.concatenate, by_row)
    columns %= len(fixed.features)
    totals = np.sum(column_sums, axis=0)
    mutual = (affinities / row_sums[:, None]) * (affinities / totals[columns])
    trust = np.sqrt(mutual * moving.distinctness[queries, None] * fixed.distinctness[columns]).ravel()
    kept = np.argsort(-trust, kind="stable")[:count]
    sides = oriented(moving, queries[kept // CHOICES]), oriented(fixed, columns.ravel()[kept])
    # Cells that were not asked about are the least distinct, so they get a baseline that few exceed.
    by_chance = np.full(len(moving.features), row_sums.max())
    by_chance[queries] = row_sums
    baselines = Baselines(np.log(by_chance / len(features)), np.log(totals / len(queries)), model.sharpness)
    return Matches(*sides, np.sqrt(trust[kept])), baselines


def oriented(cloud: Voxels, cells: np.ndarray) -> np.ndarray:
    """Some of a cloud's cells as one side of `Matches`."""
    normals = cloud.cells.normals[cells] * cloud.sureness[cells, None]
    return np.ascontiguousarray(np.hstack([cloud.cells.points[cells], normals]).T)
