"""Candidate matches between two described clouds, best first."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldreg.descriptors.ppf_pyramid import DescribedCloud
from foldreg.models import Device, run_model
from foldreg.threads import Mapper

MATCHER = Path(__file__).with_name("matcher.onnx")
CHOICES = 3  # matches considered for each moving cell
_MOST_QUERIES = 4000  # keeps the time linear in the size of the fixed cloud
_QUERIES_AT_ONCE = 256


class Matches(NamedTuple):
    """K matches, coordinate by coordinate so that loops over them use vector instructions."""

    moving: np.ndarray  # (6, K) float32: position, and normal scaled by its sureness
    fixed: np.ndarray  # (6, K)
    weights: np.ndarray  # (K,) float32, from 0 to 1


def match(
    moving: DescribedCloud, fixed: DescribedCloud, count: int, mapper: Mapper = map, device: Device = "cpu"
) -> Matches:
    """The `count` most trustworthy matches: those that both sides prefer by far, between distinct places."""
    queries = np.sort(np.argsort(-moving.distinctness, kind="stable")[:_MOST_QUERIES])
    # A tiny cloud is repeated until each query has enough to choose from.
    features = np.resize(fixed.features, (max(len(fixed.features), CHOICES), fixed.features.shape[1]))

    def compare(rows: np.ndarray) -> list[np.ndarray]:
        return run_model(MATCHER, {"queries": moving.features[rows], "features": features}, device)

    shares = np.array_split(queries, 1 + len(queries) // _QUERIES_AT_ONCE)
    *by_row, column_sums = zip(*mapper(compare, shares), strict=True)
    affinities, columns, row_sums = map(np.concatenate, by_row)
    columns %= len(fixed.features)
    mutual = (affinities / row_sums[:, None]) * (affinities / np.sum(column_sums, axis=0)[columns])
    trust = (np.sqrt(mutual) * moving.distinctness[queries, None] * fixed.distinctness[columns]).ravel()
    kept = np.argsort(-trust, kind="stable")[:count]
    return Matches(
        _oriented(moving, queries[kept // CHOICES]), _oriented(fixed, columns.ravel()[kept]), np.sqrt(trust[kept])
    )


def _oriented(cloud: DescribedCloud, cells: np.ndarray) -> np.ndarray:
    normals = cloud.cells.normals[cells] * cloud.sureness[cells, None]
    return np.ascontiguousarray(np.hstack([cloud.cells.points[cells], normals]).T)
