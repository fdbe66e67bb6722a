"""What PPFNet (Deng, Birdal and Ilic, CVPR 2018) sees of a patch: places, normals and pair features."""

import numpy as np

from foldreg.descriptors.patch_pairs import gather_patches, paper_features
from foldreg.descriptors.patches import PATCH_POINTS
from foldreg.descriptors.protocol import PatchCloud
from foldreg.geometry.neighbours import Tree

SHAPE = (256, 10)


def oriented_points(cloud: PatchCloud, tree: Tree) -> np.ndarray:
    """An even sample of each patch, along the scan's own axes. A small patch repeats its points; an empty one is 0."""
    patches = gather_patches(cloud, tree, slice(None), PATCH_POINTS)
    rows = np.zeros((len(patches.offsets) + 1, SHAPE[1]), np.float32)
    np.concatenate([-patches.offsets, patches.normals, paper_features(patches)], axis=1, out=rows[:-1])
    starts, counts = patches.starts[:-1, None], np.diff(patches.starts)[:, None]
    return rows.take(np.where(counts > 0, starts + np.arange(SHAPE[0]) * counts // SHAPE[0], -1), axis=0)
