"""BSL12 (Bonarrigo, Signoroni and Leonardi 2012): salient points of a range image, matched by polar signatures."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.neighbours import build_tree, within
from foldreg.geometry.transforms import unit
from foldreg.methods.probes import PoseProbes, best_pose, make_probes
from foldreg.methods.range_image import range_image
from foldreg.methods.view import View
from foldreg.pose.hypotheses import fit_poses

_SIGMAS = (1.5, 2.0, 3.0, 4.5)  # each smooths the result of the last
_PITCH = 0.5  # of sigma
_APART = 0.7  # sigmas between keypoints
_MOST_DRIFT = 0.3  # sigmas; smoothing drags the points near a border or hole along the surface
_KEYPOINTS = 150  # for each scale
_SIGNATURE_RADIUS = 5.0  # sigmas
_RINGS = 3
_SECTORS = 32
_SALIENCY_WEIGHT = 3.0  # against a tilt in radians
_DOUBT = 0.2  # added to each sum of squares, so that a few shared cells cannot make a good match
_USUAL_RANK = 4
_MATCHES = 150
_TRIPLETS = 1000
_SHORTEST_SIDE = 8.0
_MOST_STRAIN = 0.1
_TOLERANCE = 1.5


class Scale(NamedTuple):
    points: np.ndarray  # (K, 3)
    signatures: np.ndarray  # (K, 2, rings, sectors): the change in normal and in saliency; 0 where nothing lies
    filled: np.ndarray  # (K, rings, sectors)
    signs: np.ndarray  # (K,) whether each is a bump or a dent


class Features(NamedTuple):
    scales: list[Scale]
    probes: PoseProbes


def describe(view: View) -> Features:
    image, scales = range_image(view, 1.0).smoothed(_SIGMAS[0]), []
    for sigma in _SIGMAS[1:]:
        finer = image.coarser(_PITCH * sigma)
        image = finer.smoothed(sigma)
        points, normals = finer.pixels[finer.valid][:, :3], unit(image.pixels[finer.valid][:, 3:])
        shifts = points - image.pixels[finer.valid][:, :3]
        saliency = np.einsum("ni,ni->n", shifts, normals)
        inner = np.linalg.norm(shifts - saliency[:, None] * normals, axis=1) < _MOST_DRIFT * sigma
        if not len(points):
            break
        keypoints = strongest_maxima(points, np.abs(saliency) * inner, _APART * sigma)
        scales.append(_signatures(points, normals, saliency / sigma, keypoints, _SIGNATURE_RADIUS * sigma))
    return Features(scales, make_probes(view))


def find_pose(source: Features, target: Features, rng: np.random.Generator) -> np.ndarray | None:
    """The method draws nothing at random."""
    found = [_best_matches(own, other) for own, other in zip(source.scales, target.scales, strict=False)]
    if not found:
        return None
    moving, fixed = map(np.concatenate, zip(*found, strict=True))
    triplets = best_triplets(moving, fixed)
    return best_pose(fit_poses(moving[triplets], fixed[triplets]), source.probes, target.probes, _TOLERANCE)


def strongest_maxima(points: np.ndarray, strength: np.ndarray, apart: float) -> np.ndarray:
    """Indices of the strongest points that have none stronger within `apart`."""
    starts, members = within(build_tree(points), points, apart)
    maxima = np.flatnonzero((strength > 0) & (strength >= np.maximum.reduceat(strength[members], starts[:-1])))
    return maxima[np.argsort(-strength[maxima], kind="stable")[:_KEYPOINTS]]


def _signatures(
    points: np.ndarray, normals: np.ndarray, saliency: np.ndarray, rows: np.ndarray, radius: float
) -> Scale:
    """The keypoints `rows`, each with a polar grid on its tangent plane that starts in no particular direction."""
    starts, members = within(build_tree(points), points[rows], radius)
    owners = np.repeat(np.arange(len(rows)), np.diff(starts))
    first = unit(np.cross(normals[rows], np.eye(3)[np.abs(normals[rows]).argmin(axis=1)]))
    offsets = points[members] - points[rows][owners]
    x, y = (np.einsum("ni,ni->n", offsets, axis[owners]) for axis in (first, np.cross(normals[rows], first)))
    rings = np.minimum(np.linalg.norm(offsets, axis=1) * (_RINGS / radius), _RINGS - 1).astype(np.int64)
    sectors = np.floor(np.arctan2(y, x) * (_SECTORS / (2 * np.pi))).astype(np.int64) % _SECTORS
    cells, shape = (owners * _RINGS + rings) * _SECTORS + sectors, (len(rows), _RINGS, _SECTORS)
    tilts = np.arccos(np.einsum("ni,ni->n", normals[members], normals[rows][owners]).clip(-1, 1))
    changes = _SALIENCY_WEIGHT * (saliency[members] - saliency[rows][owners])
    counts, *sums = (np.bincount(cells, part, np.prod(shape)).reshape(shape) for part in (None, tilts, changes))
    signatures = np.stack(sums, axis=1) / np.maximum(counts, 1)[:, None]
    return Scale(points[rows], signatures.astype(np.float32), (counts > 0).astype(np.float32), saliency[rows] > 0)


def signature_distances(source: Scale, target: Scale) -> np.ndarray:
    """(A, B) mean squared differences over the cells filled in both, at the best of all turns by whole sectors."""
    turns = (np.arange(_SECTORS) + np.arange(_SECTORS)[:, None]) % _SECTORS

    def products(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        size = int(np.prod(own.shape[1:]))
        turned = np.moveaxis(own[..., turns], -2, 0).reshape(-1, size)
        return (turned @ other.reshape(-1, size).T).reshape(_SECTORS, len(own), len(other))

    own, other = (np.square(scale.signatures).sum(axis=1) for scale in (source, target))
    squared = products(own, target.filled) + products(source.filled, other)
    squared -= 2 * products(source.signatures, target.signatures)
    return ((squared + _DOUBT) / (products(source.filled, target.filled) + 1e-3)).min(axis=0)


def _best_matches(source: Scale, target: Scale) -> tuple[np.ndarray, np.ndarray]:
    if not len(source.points) or not len(target.points):
        return source.points[:0], target.points[:0]
    distances = signature_distances(source, target)
    # Plain places resemble many others, so each distance is set against the usual ones of its two keypoints.
    rank = min(_USUAL_RANK, min(distances.shape) - 1)
    distances /= np.sqrt(np.sort(distances, axis=1)[:, rank, None] * np.sort(distances, axis=0)[rank])
    distances[source.signs[:, None] != target.signs] = np.inf
    best = np.argsort(distances, axis=None, kind="stable")[: _MATCHES // (len(_SIGMAS) - 1)]
    rows, columns = np.unravel_index(best, distances.shape)
    return source.points[rows], target.points[columns]


def best_triplets(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """(T, 3) indices of the matches whose triangles have the most nearly equal sides in the two views."""
    own, other = (np.linalg.norm(points[:, None] - points, axis=2) for points in (moving, fixed))
    longer = np.maximum(own, other)
    strain = np.where(np.minimum(own, other) > _SHORTEST_SIDE, np.abs(own - other) / (longer + 1e-9), np.inf)
    sound = np.triu(strain < _MOST_STRAIN)
    first, second = np.nonzero(sound)
    edges, third = np.nonzero(sound[first] & sound[second])
    first, second = first[edges], second[edges]
    order = np.argsort(strain[first, second] + strain[first, third] + strain[second, third], kind="stable")
    return np.column_stack([first, second, third])[order[:_TRIPLETS]]
