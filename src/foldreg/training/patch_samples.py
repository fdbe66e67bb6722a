"""Endless patches for PPF-FoldNet to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from foldreg.descriptors.patch_pairs import PairFeature, gather_patches, merge_pairs
from foldreg.descriptors.patches import PATCH_POINTS, RADIUS_IN_VOXELS, patch_cloud
from foldreg.geometry.neighbours import build_tree
from foldreg.geometry.scale import Coverage, choose_voxel_size
from foldreg.scan import prepare
from foldreg.training.sources import Source, worker_generator

PAIRS_SAMPLED = 144
_CELLS = (600, 1800)  # the range of scales at which `describe` and `register` work
_PATCHES_OF_A_SCAN = 192
_FEWEST_PAIRS = 8


@dataclass
class PatchBatches(IterableDataset):
    """Batches (size, 144, 4) of pair features, drawn at random from each patch. `mixed` patches wait in a pool."""

    source: Source
    kind: PairFeature
    seed: tuple[int, ...]
    size: int
    mixed: int

    def __iter__(self) -> Iterator[Tensor]:
        rng = worker_generator(self.seed)
        patches = (sampled for sampled, _ in draw_patches(self.source, self.kind, rng))
        waiting = np.stack(list(islice(patches, max(self.mixed, self.size))))
        while True:
            chosen = rng.choice(len(waiting), self.size, replace=False)
            yield torch.from_numpy(waiting[chosen])
            waiting[chosen] = list(islice(patches, self.size))


def random_radius(first: Coverage, second: Coverage, rng: np.random.Generator) -> float:
    return RADIUS_IN_VOXELS * choose_voxel_size(first, second, np.exp(rng.uniform(*np.log(_CELLS))))


def draw_patches(
    source: Source, kind: PairFeature, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Patch after patch: a sample of its pair features (144, 4), and its merged ones as `describe` encodes them."""
    for points in source.scans(rng):
        scan = prepare(points, "scan")
        radius = random_radius(scan.coverage, scan.coverage, rng)
        cloud = patch_cloud(scan, rng.choice(scan.points, _PATCHES_OF_A_SCAN), radius)
        patches = gather_patches(cloud, build_tree(cloud.points), slice(None), PATCH_POINTS)
        features, (merged, _) = kind.compute(patches), merge_pairs(patches, kind, PATCH_POINTS)
        for start, end, rows in zip(patches.starts[:-1], patches.starts[1:], merged, strict=True):
            if end - start >= _FEWEST_PAIRS:
                yield features[np.resize(start + rng.permutation(end - start), PAIRS_SAMPLED)], rows
