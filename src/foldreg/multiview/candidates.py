"""Which pairs of scans look alike, from their descriptors alone and without comparing every pair."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldreg.descriptors.ppf_pyramid import Voxels

_DISTINCT_SHARE = 0.7  # of a scan's cells; the rest are too plain to tell places apart
_MOST_CELLS = 2000
_TREES = 2
_LEAF_SIZE = 1000


def resemblance(scans: Sequence[Voxels], sharpness: float) -> np.ndarray:
    """A symmetric (N, N) table: the higher an entry, the likelier those two scans are to overlap.

    All the scans' descriptors are sorted into small heaps of like ones. In each heap, two cells that prefer each other
    give their scans a vote.
    """
    chosen = [
        np.argsort(-scan.distinctness, kind="stable")[: min(int(_DISTINCT_SHARE * len(scan.features)) + 1, _MOST_CELLS)]
        for scan in scans
    ]
    features = np.concatenate([scan.features[cells] for scan, cells in zip(scans, chosen, strict=True)])
    distinctness = np.concatenate([scan.distinctness[cells] for scan, cells in zip(scans, chosen, strict=True)])
    owners = np.repeat(np.arange(len(scans)), [len(cells) for cells in chosen])
    votes, rng = np.zeros((len(scans), len(scans)), np.float32), np.random.default_rng(0)
    for _ in range(_TREES):
        for heap in _heaps(features, np.arange(len(features)), rng):
            affinity = np.exp(np.float32(sharpness) * (features[heap] @ features[heap].T - 1).clip(-1))
            affinity[owners[heap, None] == owners[heap]] = 0
            preference = affinity * (distinctness[heap] / (affinity.sum(axis=1) + 1e-12))[:, None]
            present, starts = np.unique(owners[heap], return_index=True)
            votes[np.ix_(present, present)] += np.add.reduceat(
                np.add.reduceat(preference * preference.T, starts, axis=1), starts, axis=0
            )
    totals = np.sqrt(votes.sum(axis=1)) + 1e-9
    return votes / totals[:, None] / totals


def _heaps(features: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve `rows` across a direction in which they spread widely, until they are few. Each heap is sorted."""
    if len(rows) <= _LEAF_SIZE:
        yield np.sort(rows)
        return
    sample = features[rng.choice(rows, 64)]
    sample -= sample.mean(axis=0)
    direction = sample.T @ (sample @ (sample.T @ (sample @ sample[0])))
    order = np.argsort(np.einsum("nf,f->n", features[rows], direction), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _heaps(features, half, rng)
