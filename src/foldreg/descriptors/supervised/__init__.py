"""PPF-FoldNet's learned rivals, which need known poses to train. No weights ship: `foldreg train` makes them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldreg.descriptors.networks import Device, run_network
from foldreg.descriptors.protocol import PatchCloud
from foldreg.descriptors.supervised import cgf, ppfnet, threedmatch
from foldreg.executors.threads import Mapper
from foldreg.geometry.neighbours import Tree, build_tree


class Encoding(NamedTuple):
    """How a network is shown patches: `encode` gives (K, *shape) for a cloud and the tree of its points."""

    encode: Callable[[PatchCloud, Tree], np.ndarray]
    shape: tuple[int, ...]
    patches_at_once: int


ENCODINGS = {
    "ppfnet": Encoding(ppfnet.oriented_points, ppfnet.SHAPE, 2048),
    "cgf": Encoding(cgf.spherical_histograms, cgf.SHAPE, 512),
    "3dmatch": Encoding(threedmatch.distance_grids, threedmatch.SHAPE, 16),
}


def describe_supervised(
    cloud: PatchCloud, mapper: Mapper = map, *, name: str, weights: Path, device: Device = "cpu"
) -> np.ndarray:
    """Features (K, D) from the model in `weights`."""
    encoding, tree = ENCODINGS[name], build_tree(cloud.points)
    stride = -(-len(cloud.keypoints) // encoding.patches_at_once)
    # Each batch is spread over the whole scan, as PPFNet takes its context from the batch.
    batches = [np.arange(first, len(cloud.keypoints), stride) for first in range(stride)]

    def describe_batch(rows: np.ndarray) -> np.ndarray:
        return run_network(weights, {"patches": encoding.encode(cloud.at(rows), tree)}, device)[0]

    return np.concatenate(list(mapper(describe_batch, batches)))[np.argsort(np.concatenate(batches))]
