"""What the 3DMatch network (Zeng et al., CVPR 2017) sees of a patch: a grid of truncated distances."""

import numpy as np

from foldreg.descriptors.protocol import PatchCloud
from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import Tree, within

_SIDE = 30  # voxels
_VOXELS_IN_A_RADIUS = 15  # 2 cm each at the usual 30 cm
_TRUNCATION = 3  # voxels
SHAPE = (1, _SIDE, _SIDE, _SIDE)


def distance_grids(cloud: PatchCloud, tree: Tree) -> np.ndarray:
    """Along the scan's own axes: 1 at a point of the scan, falling to 0 at the truncation."""
    squared = np.full((len(cloud.keypoints), *SHAPE[1:]), _TRUNCATION**2, np.float32)
    starts, members = within(tree, cloud.keypoints, (np.sqrt(3) * _SIDE / 2 + _TRUNCATION) / _VOXELS_IN_A_RADIUS)
    offsets = cloud.points[members] - np.repeat(cloud.keypoints, np.diff(starts), axis=0)
    _nearest_squared(offsets * np.float32(_VOXELS_IN_A_RADIUS) + np.float32((_SIDE - 1) / 2), starts, squared)
    return 1 - np.sqrt(squared[:, None]) / np.float32(_TRUNCATION)


@kernel
def _nearest_squared(places: np.ndarray, starts: np.ndarray, squared: np.ndarray) -> None:
    for k in range(len(squared)):
        for i in range(starts[k], starts[k + 1]):
            x, y, z = places[i, 0], places[i, 1], places[i, 2]
            for u in range(max(int(x - _TRUNCATION), 0), min(int(x + _TRUNCATION + 1), _SIDE)):
                for v in range(max(int(y - _TRUNCATION), 0), min(int(y + _TRUNCATION + 1), _SIDE)):
                    across = (u - x) ** 2 + (v - y) ** 2
                    for w in range(max(int(z - _TRUNCATION), 0), min(int(z + _TRUNCATION + 1), _SIDE)):
                        squared[k, u, v, w] = min(squared[k, u, v, w], across + (w - z) ** 2)
