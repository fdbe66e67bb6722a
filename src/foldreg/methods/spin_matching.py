"""Registration by spin images (Johnson and Hebert): correlate images, group consistent matches, verify each group."""

from typing import NamedTuple

import numpy as np

from foldreg.descriptors.protocol import PatchCloud
from foldreg.descriptors.spin_images import spin_images
from foldreg.geometry.transforms import distinct_poses
from foldreg.methods.probes import VOXELS, PoseProbes, after_icp, best_pose, make_probes
from foldreg.methods.view import View
from foldreg.pose.attempt import SAME_POSE
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.matching import Matches

_BIN = 4.0
_BINS = 8  # out from the normal's line, and each way along it
_SUPPORT_ANGLE = 60.0
_SUPPORT_SPACING = 1.5
_IMAGES = 3000  # for each view
_QUERIES = 600  # of the source's images
_CHOICES = 2  # matches for each
_GROUPS = 30
_TOLERANCE = 1.0


class Images(NamedTuple):
    places: np.ndarray  # (K, 6): position in voxels, and normal
    images: np.ndarray  # (K, D)
    probes: PoseProbes


def describe(view: View) -> Images:
    radius = np.float32(_BIN * _BINS * np.sqrt(2))
    points, normals = view.sample(_SUPPORT_SPACING)
    keypoints, axes = view.smoothed(view.spacing_for(_IMAGES))
    patches = PatchCloud(points / radius, normals, keypoints / radius, axes)
    images = spin_images(patches, bins=_BINS, support_angle=_SUPPORT_ANGLE)
    return Images(np.hstack([keypoints / VOXELS.voxel_size, axes]), images, make_probes(view))


def find_pose(source: Images, target: Images, rng: np.random.Generator) -> np.ndarray | None:
    queries = rng.permutation(len(source.images))[:_QUERIES]
    scores = similarities(source.images[queries], target.images)
    found, rows = [], np.arange(len(queries))
    for _ in range(_CHOICES):
        columns = scores.argmax(axis=1)
        found.append((queries, columns, scores[rows, columns]))
        scores[rows, columns] = -np.inf
    rows, columns, scores = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-scores, kind="stable")
    moving, fixed = source.places[rows[order]].T.copy(), target.places[columns[order]].T.copy()
    poses, support = propose_poses(Matches(moving, fixed, np.ones(len(order), np.float32)), len(order))
    poses = poses[support > 0][: 3 * _GROUPS]
    poses = VOXELS.poses_out(poses[distinct_poses(poses, source.places[:, :3], SAME_POSE)[:_GROUPS]])
    return best_pose(after_icp(poses, source.probes, target.probes), source.probes, target.probes, _TOLERANCE)


def similarities(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Johnson's measure (A, B) between images: their correlation over the bins filled in both, less for fewer bins."""
    in_first, in_second = ((images > 0).astype(np.float32) for images in (first, second))
    shared = np.maximum(in_first @ in_second.T, 3.001)
    first_sums, second_sums = first @ in_second.T, in_first @ second.T
    covariance = shared * (first @ second.T) - first_sums * second_sums
    spreads = (shared * (first**2 @ in_second.T) - first_sums**2) * (shared * (in_first @ second.T**2) - second_sums**2)
    correlation = np.clip(covariance / np.sqrt(np.maximum(spreads, 1e-20)), 0, 0.9999)
    usual_overlap = float(np.median(in_second.sum(axis=1))) / 2
    return np.arctanh(correlation) ** 2 - usual_overlap / (shared - 3)
