"""Spin images (Johnson and Hebert 1999), laid out as in PCL."""

import math

import numpy as np

from foldreg.descriptors.histograms import SAME_PLACE, fill_by_patch, scaled_to_one
from foldreg.descriptors.protocol import PatchCloud
from foldreg.executors.threads import Mapper
from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import build_tree


def spin_images(cloud: PatchCloud, mapper: Mapper = map, *, bins: int = 8, support_angle: float = 180.0) -> np.ndarray:
    """Flat images (K, (bins + 1) * (2 * bins + 1)) that sum to 1, or to 0 where a patch is empty.

    An image covers the largest cylinder about the normal that fits the patch, so a bin is 1 / (bins * sqrt(2)) patch
    radii wide. Its rows go out from the normal's line and its columns up along it, with the keypoint in the middle one.
    Points whose normals differ from the keypoint's by more than `support_angle` degrees are left out.
    """
    least_cosine = math.cos(math.radians(support_angle)) if support_angle < 180 else -2.0

    def fill(block: PatchCloud, starts: np.ndarray, members: np.ndarray, rows: np.ndarray) -> None:
        _spin(*block, starts, members, least_cosine, rows.reshape(len(rows), bins + 1, -1))

    images = fill_by_patch(cloud, build_tree(cloud.points), (bins + 1) * (2 * bins + 1), fill, mapper)
    return scaled_to_one(images, 1)


@kernel
def _spin(
    points: np.ndarray,
    normals: np.ndarray,
    keypoints: np.ndarray,
    axes: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    least_cosine: float,
    images: np.ndarray,
) -> None:
    bins = images.shape[1] - 1
    per_length = bins * math.sqrt(2)
    for k in range(len(keypoints)):
        nx, ny, nz = axes[k, 0], axes[k, 1], axes[k, 2]
        for member in range(starts[k], starts[k + 1]):
            j = np.uint32(members[member])
            x, y, z = points[j, 0] - keypoints[k, 0], points[j, 1] - keypoints[k, 1], points[j, 2] - keypoints[k, 2]
            squared, height = x * x + y * y + z * z, nx * x + ny * y + nz * z
            out, up = np.sqrt(abs(squared - height * height)) * per_length, height * per_length + bins
            facing = nx * normals[j, 0] + ny * normals[j, 1] + nz * normals[j, 2] >= least_cosine
            if facing and squared > SAME_PLACE and out < bins and 0 < up < 2 * bins:
                row, column = int(out), int(up)
                outer, upper = out - row, up - column
                images[k, row, column] += (1 - outer) * (1 - upper)
                images[k, row, column + 1] += (1 - outer) * upper
                images[k, row + 1, column] += outer * (1 - upper)
                images[k, row + 1, column + 1] += outer * upper
