"""FLARE, ReLOC's local frame: the normal, and the direction in which a ring around the keypoint rises highest."""

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.neighbours import build_tree, within
from foldreg.geometry.transforms import unit
from foldreg.methods.view import View

_NORMAL_RADIUS = 5.0
_RING_RADIUS = 65.0
_RING_INSIDE = 0.85  # of its radius
_RING_SPACING = 1.5
_FEWEST_NEIGHBOURS = 6
_KEYPOINTS_AT_ONCE = 200


def flare_frames(view: View, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For those of the view's points `rows` that have a frame: places (K, 3), axes (K, 3, 3) and ring heights (K,)."""
    points, normals = view.points[rows], _plane_normals(view, rows)
    surface, _ = view.sample(_RING_SPACING)
    tree, highest = build_tree(surface), np.full(len(rows), -1)
    for first in range(0, len(rows), _KEYPOINTS_AT_ONCE):
        block = slice(first, first + _KEYPOINTS_AT_ONCE)
        around = within(tree, points[block], _RING_RADIUS)
        _find_highest(points[block], normals[block], surface, *around, _RING_INSIDE * _RING_RADIUS, highest[block])
    points, normals, offsets = (part[highest >= 0] for part in (points, normals, surface[highest] - points))
    heights = np.einsum("ki,ki->k", offsets, normals)
    towards = unit(offsets - heights[:, None] * normals)
    return points, np.stack([towards, np.cross(normals, towards), normals], axis=1), heights


def _plane_normals(view: View, rows: np.ndarray) -> np.ndarray:
    starts, members = within(view.tree, view.points[rows], _NORMAL_RADIUS)
    counts = np.diff(starts)
    offsets = view.points.take(members, axis=0) - np.repeat(view.points[rows], counts, axis=0)
    sums, facing = (np.add.reduceat(part, starts[:-1]) for part in (offsets, view.normals.take(members, axis=0)))
    scatter = np.add.reduceat(offsets[:, :, None] * offsets[:, None], starts[:-1])
    least = np.linalg.eigh(scatter - sums[:, :, None] * sums[:, None] / counts[:, None, None])[1][:, :, 0]
    least *= np.copysign(1, np.einsum("ki,ki->k", least, facing))[:, None]
    return np.where(counts[:, None] >= _FEWEST_NEIGHBOURS, least, view.normals[rows]).astype(np.float32)


@kernel
def _find_highest(
    points: np.ndarray,
    normals: np.ndarray,
    surface: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    inside: float,
    highest: np.ndarray,
) -> None:
    for k in range(len(points)):
        if starts[k + 1] - starts[k] < _FEWEST_NEIGHBOURS:
            continue
        most = -np.inf
        for member in range(starts[k], starts[k + 1]):
            j = np.uint32(members[member])
            x, y, z = surface[j, 0] - points[k, 0], surface[j, 1] - points[k, 1], surface[j, 2] - points[k, 2]
            height = x * normals[k, 0] + y * normals[k, 1] + z * normals[k, 2]
            if (height > most) & (x * x + y * y + z * z >= inside * inside):
                highest[k], most = j, height
