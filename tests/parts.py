"""A model, and scans of it, for comparisons. Lengths are in millimetres."""

import numpy as np

import foldreg
from foldreg.io.meshes import area_vectors

NOISE = 0.03
DENT = np.array([15, 12, 12])  # on the top

# A block whose sides all differ in length, so that it fits itself in one pose alone.
_PLAN = np.array([[0, 0], [44, 0], [36, 20], [5, 30]])
_QUADS = np.array([[3, 2, 1, 0], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]])
PART = foldreg.Cloud(
    np.column_stack([np.vstack([_PLAN, 0.8 * _PLAN + 3]), np.repeat([0, 12], 4)]).astype(float),
    faces=_QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3),
    name="part",
)


def part_scan(seed, count=20_000, dent=0.0):
    """Noisy points on all but the underside."""
    rng, corners = np.random.default_rng(seed), PART.points[PART.faces[2:]]
    areas = np.linalg.norm(area_vectors(corners), axis=1)
    chosen = corners[rng.choice(len(corners), count, p=areas / areas.sum())]
    points = np.einsum("nk,nki->ni", rng.dirichlet(np.ones(3), count), chosen)
    points[:, 2] -= dent * np.exp(-np.square(points - DENT).sum(axis=1) / (2 * 2.5**2))
    return points + rng.normal(0, NOISE, points.shape)
