"""`ppf-foldnet` (Deng, Birdal and Ilic, ECCV 2018): an encoder's codeword for the pair features of each patch."""

from pathlib import Path

import numpy as np

from foldreg.descriptors.networks import Device, network_notes, run_network
from foldreg.descriptors.patch_pairs import PAIR_FEATURES, gather_patches, merge_pairs
from foldreg.descriptors.patches import PATCH_POINTS
from foldreg.descriptors.protocol import PatchCloud
from foldreg.executors.threads import Mapper
from foldreg.geometry.neighbours import build_tree

WEIGHTS = Path(__file__).with_name("ppf_foldnet.onnx")
PAIR_FEATURE_KEY = "foldreg.pair_feature"
CODEWORD_SIZE = 512
_PATCHES_IN_A_SHARE = 320
_PATCHES_AT_ONCE = 16  # keeps the encoder's layers in the processor's cache


def ppf_foldnet(
    cloud: PatchCloud,
    mapper: Mapper = map,
    *,
    patch_points: int = PATCH_POINTS,
    weights: Path = WEIGHTS,
    device: Device = "cpu",
) -> np.ndarray:
    """The whitened codeword (K, 512) of each keypoint's patch."""
    kind, tree = PAIR_FEATURES[network_notes(weights, device)[PAIR_FEATURE_KEY]], build_tree(cloud.points)
    features = np.empty((len(cloud.keypoints), CODEWORD_SIZE), np.float32)

    def encode_share(start: int) -> None:
        patches = gather_patches(cloud, tree, slice(start, start + _PATCHES_IN_A_SHARE), patch_points)
        rows, counts = merge_pairs(patches, kind, patch_points)
        # Patches of like size go together, so that next to no padding is encoded.
        for batch in np.array_split(np.argsort(counts), 1 + (len(counts) - 1) // _PATCHES_AT_ONCE):
            features[start + batch] = encode(rows[batch, : counts[batch].max()], weights, device)

    list(mapper(encode_share, range(0, len(features), _PATCHES_IN_A_SHARE)))
    return features


def encode(pairs: np.ndarray, weights: Path = WEIGHTS, device: Device = "cpu") -> np.ndarray:
    """Whitened codewords (B, 512) for float32 pair features (B, P, 4). Order and repeats among the P do not matter."""
    return run_network(weights, {"pairs": pairs}, device)[0]
