"""What the hand-made descriptors share: a row of features for each keypoint, filled from the points of its patch."""

from collections.abc import Callable

import numpy as np

from foldreg.descriptors.protocol import PatchCloud
from foldreg.executors.threads import Mapper
from foldreg.geometry.neighbours import Tree, within

SAME_PLACE = 1e-10  # a squared distance under which a point is the keypoint itself
_KEYPOINTS_PER_BLOCK = 256

Fill = Callable[[PatchCloud, np.ndarray, np.ndarray, np.ndarray], None]
"""Takes the cloud with one block of its keypoints, their patches as `within` gives them, and zeroed rows to fill."""


def fill_by_patch(cloud: PatchCloud, tree: Tree, width: int, fill: Fill, mapper: Mapper) -> np.ndarray:
    """Features (K, `width`). `tree` indexes the cloud's points."""
    features = np.zeros((len(cloud.keypoints), width), np.float32)
    cloud = PatchCloud(*(np.ascontiguousarray(array, np.float32) for array in cloud))

    def fill_block(first: int) -> None:
        rows = slice(first, first + _KEYPOINTS_PER_BLOCK)
        block = cloud.at(rows)
        fill(block, *within(tree, block.keypoints, 1.0), features[rows])

    list(mapper(fill_block, range(0, len(features), _KEYPOINTS_PER_BLOCK)))
    return features


def scaled_to_one(rows: np.ndarray, order: int) -> np.ndarray:
    """Each row over its norm of this `order`. Empty rows stay zero."""
    return rows / np.maximum(np.linalg.norm(rows, order, axis=-1, keepdims=True), np.float32(1e-30))
