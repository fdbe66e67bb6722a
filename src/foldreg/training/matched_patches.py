"""Endless patches of overlapping scans, with how far apart they truly lie, for the networks that learn from poses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from foldreg.descriptors.patches import patch_cloud
from foldreg.descriptors.supervised import Encoding
from foldreg.geometry.neighbours import build_tree, closest
from foldreg.geometry.transforms import rotation_degrees
from foldreg.scan import prepare
from foldreg.training.pairs import ScanPair
from foldreg.training.patch_samples import random_radius
from foldreg.training.scenes import SimulatedScan
from foldreg.training.scenes.shapes import angles_of, rotation
from foldreg.training.sources import Source, worker_generator

SAME_PATCH, OTHER_PATCH = 0.1, 0.33  # radii between two keypoints
_TRIED = 2000
_FEWEST_SHARED = 100
_CAMERA_AXES = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # x to the right, y down and z ahead


class Sampling(NamedTuple):
    """How many patches a network takes from each scan, and how far the cameras of its pairs may differ."""

    matched: int
    unmatched: int = 0
    most_degrees: float = 180


class MatchedPatches(NamedTuple):
    """K patches on each scan of P pairs. The first few of one scan lie where those of the other do, in order."""

    patches: Tensor  # (P, 2, K, ...)
    gaps: Tensor  # (P, K, K) between the keypoints, in radii


@dataclass
class MatchedBatches(IterableDataset):
    source: Source
    encoding: Encoding
    seed: tuple[int, ...]
    pairs: int
    sampling: Sampling

    def __iter__(self) -> Iterator[MatchedPatches]:
        rng = worker_generator(self.seed)
        examples = filter(None, (self._example(pair, rng) for pair in self.source.pairs(rng)))
        while True:
            patches, gaps = map(np.stack, zip(*islice(examples, self.pairs), strict=True))
            yield MatchedPatches(torch.from_numpy(patches).half(), torch.from_numpy(gaps).float())

    def _example(self, pair: ScanPair, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
        views, origin = (pair.source, pair.target), pair.target.points[0]
        turns = [_into_camera(view, rng) for view in views]
        if rotation_degrees(turns[0] @ turns[1].T) > self.sampling.most_degrees:
            return None
        scans = [prepare(view.points @ turn.T, "scan") for view, turn in zip(views, turns, strict=True)]
        radius = random_radius(scans[0].coverage, scans[1].coverage, rng)
        tried = rng.choice(pair.source.points, _TRIED)
        partners = closest(build_tree(pair.target.points - origin), tried - origin, SAME_PATCH * radius)
        shared = np.flatnonzero(partners >= 0)
        if len(shared) < _FEWEST_SHARED:
            return None
        shared = np.resize(shared, self.sampling.matched)
        keypoints = [
            np.vstack([matched, rng.choice(view.points, self.sampling.unmatched)])
            for matched, view in zip((tried[shared], pair.target.points[partners[shared]]), views, strict=True)
        ]
        clouds = [
            patch_cloud(scan, places @ turn.T - scan.centre, radius)
            for scan, places, turn in zip(scans, keypoints, turns, strict=True)
        ]
        patches = np.stack([self.encoding.encode(cloud, build_tree(cloud.points)) for cloud in clouds])
        return patches, np.linalg.norm(keypoints[0][:, None] - keypoints[1], axis=2) / radius


def _into_camera(scan: SimulatedScan, rng: np.random.Generator) -> np.ndarray:
    """The rotation into the frame of an upright camera that faces the scan. As published, nothing else turns it."""
    shake = rotation(*rng.normal(0, 0.1, 3))
    if scan.sensor is None:
        return shake
    return shake @ _CAMERA_AXES @ rotation(*angles_of(scan.points.mean(0) - scan.sensor)).T
