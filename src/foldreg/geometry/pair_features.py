"""Point pair features that change with neither the cloud's pose nor the signs of its normals."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel

PAIR_FEATURES = 9


class Surface(NamedTuple):
    """Points with their local planes, all float32."""

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3), of arbitrary sign
    shapes: np.ndarray  # (N, 2), as `fit_normals` gives them


def pair_features(
    centres: Surface, others: Surface, neighbours: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Describe the pair that each centre makes with each of its (N, k) `neighbours` among `others`.

    Returns the features (N, k, 9), each roughly of unit spread, and the offsets (N, k, 3) from centre to neighbour.
    Offsets are in units of `reach` and level off at a length of 3, so a far stray cannot swamp the rest.
    """
    features = np.empty((*neighbours.shape, PAIR_FEATURES), np.float32)
    offsets = np.empty((*neighbours.shape, 3), np.float32)
    _fill(centres.points, centres.normals, *others, neighbours, np.float32(1 / reach), features, offsets)
    return features, offsets


@kernel
def _fill(
    centres: np.ndarray,
    centre_normals: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    shapes: np.ndarray,
    neighbours: np.ndarray,
    per_reach: np.float32,
    features: np.ndarray,
    offsets: np.ndarray,
) -> None:
    single = np.float32
    for i in range(len(centres)):
        nx, ny, nz = centre_normals[i, 0], centre_normals[i, 1], centre_normals[i, 2]
        for k in range(neighbours.shape[1]):
            j = np.uint32(neighbours[i, k])
            x, y, z = points[j, 0] - centres[i, 0], points[j, 1] - centres[i, 1], points[j, 2] - centres[i, 2]
            distance = np.sqrt(x * x + y * y + z * z) * per_reach
            scale = per_reach if distance < 3 else per_reach * single(3) / distance
            x, y, z = x * scale, y * scale, z * scale
            mx, my, mz = normals[j, 0], normals[j, 1], normals[j, 2]
            own_height, other_height = nx * x + ny * y + nz * z, mx * x + my * y + mz * z
            cosine = nx * mx + ny * my + nz * mz
            twist = (ny * mz - nz * my) * x + (nz * mx - nx * mz) * y + (nx * my - ny * mx) * z
            bend = own_height * other_height * cosine
            features[i, k, 0] = single(2) * distance * scale / per_reach - single(1.5)
            features[i, k, 1] = single(3) * abs(own_height) - single(0.5)
            features[i, k, 2] = single(3) * abs(other_height) - single(0.5)
            features[i, k, 3] = single(3) * abs(cosine) - single(2.2)
            features[i, k, 4] = single(2) * bend / (abs(bend) + single(0.15))
            features[i, k, 5] = single(5) * twist * cosine  # changes sign in a mirror, so left differs from right
            features[i, k, 6] = single(5) * shapes[j, 0] - single(1)
            features[i, k, 7] = single(5) * shapes[j, 1] - single(3.8)
            features[i, k, 8] = 1  # stands in for a bias, which would cost the network a pass over all pairs
            offsets[i, k, 0], offsets[i, k, 1], offsets[i, k, 2] = x, y, z
