"""The ranker's training data: the poses that the real search proposes for generated pairs, marked right or wrong."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldreg.geometry.scale import choose_voxel_size
from foldreg.geometry.transforms import apply_transform, invert, pose_distances, random_motion, translation
from foldreg.geometry.voxel_frame import VoxelFrame
from foldreg.model import Model
from foldreg.pose.attempt import make_attempt
from foldreg.pose.planning import EFFORTS
from foldreg.scan import prepare
from foldreg.training.pairs import ScanPair, scan_pairs
from foldreg.training.scenes.chance import log_uniform

_PAIRS_PER_SCENE = 14
_UNRELATED_SHARE = 0.2
_SHAPELESS_SHARE = 0.025
_TOLERANCE = 0.05  # of the square root of the moving cloud's area: about 20 cm for a view of a room


class LabelledPoses(NamedTuple):
    """The distinct poses proposed for one pair."""

    features: np.ndarray  # (H, F)
    right: np.ndarray  # (H,)


def label_hypotheses(weights: Path, seed: tuple[int, ...], count: int) -> list[LabelledPoses]:
    """Run the descriptor model in `weights` on `count` pairs, some of them from two different scenes."""
    rng = np.random.default_rng(seed)
    examples: list[LabelledPoses] = []
    latest: dict[str, ScanPair] = {}
    for pair in scan_pairs(rng, _PAIRS_PER_SCENE):
        other = latest.get(pair.kind, pair)
        latest[pair.kind] = pair
        related = other.scene == pair.scene or rng.random() > _UNRELATED_SHARE
        if related and rng.random() < pair.overlap - 0.3:  # easy pairs teach little
            continue
        first, second = pair.source.points, (pair if related else other).target.points
        if rng.random() < _SHAPELESS_SHARE:
            (first, second), related = _shapeless(rng), False
        examples.append(_labelled(first, second, related, weights, rng))
        if len(examples) == count:
            break
    return examples


def _shapeless(rng: np.random.Generator) -> np.ndarray:
    """Two draws (2, N, 3) of points that fill a volume. They are alike everywhere, and no pose is right."""
    shape = (2, int(log_uniform(rng, 60, 30_000)), 3)
    points = rng.random(shape) if rng.random() < 0.6 else rng.normal(size=shape)
    return points * rng.uniform(0.5, 1, 3) ** rng.integers(3)


def _labelled(
    first: np.ndarray, second: np.ndarray, related: bool, weights: Path, rng: np.random.Generator
) -> LabelledPoses:
    moving, fixed = sorted((prepare(points, "scan") for points in (first, second)), key=lambda scan: scan.coverage.area)
    rotation, model = random_motion(rng), Model(descriptor=weights)
    effort = EFFORTS[rng.choice(len(EFFORTS), p=(0.25, 0.4, 0.25, 0.1))]
    frame = VoxelFrame.random(choose_voxel_size(moving.coverage, fixed.coverage, effort.cells), rng)
    rotated = replace(moving, points=apply_transform(rotation, moving.points))
    attempt = make_attempt(rotated.voxels(frame, model), fixed.voxels(frame, model), frame, effort, model)
    poses = attempt.icp(attempt.hypotheses)
    poses = poses[attempt.distinct(poses)]
    truth = translation(moving.centre - fixed.centre) @ invert(rotation)
    errors = pose_distances(poses, truth[None], frame.points_out(attempt.moving.cells.points))[:, 0]
    return LabelledPoses(
        attempt.verify(poses).features, related & (errors < _TOLERANCE * np.sqrt(moving.coverage.area))
    )
