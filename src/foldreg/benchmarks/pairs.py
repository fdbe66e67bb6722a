"""What every suite is made of: scans, and pairs of them with a true pose and a rule for success."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from foldreg.benchmarks.rules import Judgement, Rule
from foldreg.errors import InputError
from foldreg.geometry.downsampling import label_voxels, mean_by_label
from foldreg.geometry.transforms import apply_transform, random_motion
from foldreg.io import read

SCANS_KEPT = 70  # holds the largest 3DMatch scene

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Scan:
    """(N, 3) points, and the (N, 3) places they were seen from, for peers that must orient their normals."""

    points: np.ndarray
    viewpoints: np.ndarray

    @classmethod
    def seen_from(cls, points: np.ndarray, viewpoint: np.ndarray | float = 0.0) -> "Scan":
        return cls(points, np.broadcast_to(viewpoint, points.shape))

    def moved(self, transform: np.ndarray) -> "Scan":
        return Scan(apply_transform(transform, self.points), apply_transform(transform, self.viewpoints))


@dataclass(frozen=True, eq=False)
class Pair:
    """One problem. `truth` takes the source into the target, and is None where the two share nothing."""

    id: str
    suite: str
    group: str
    tuning: bool
    load_source: Callable[[], Scan]
    load_target: Callable[[], Scan]
    truth: np.ndarray | None
    rule: Rule
    peer_voxel_size: float

    def judge(self, target_from_source: np.ndarray | None) -> Judgement:
        """Judge a 4x4 pose between the scans as they are loaded, before any random motion."""
        if self.truth is None or target_from_source is None:
            return Judgement(right=False, error=None)
        return self.rule(np.linalg.solve(self.truth, target_from_source), self.load_source().points)


@lru_cache(maxsize=SCANS_KEPT)
def read_scan(path: Path) -> Scan:
    """The finite points of a file, seen from its origin."""
    points = read(path).points
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) == 0:
        raise InputError(f"{path}: holds no finite point")
    return Scan.seen_from(points)


def fuse(scans: Sequence[Scan], voxel_size: float) -> Scan:
    """One cloud of even density from scans that share a frame."""
    points = np.concatenate([scan.points for scan in scans])
    viewpoints = np.concatenate([scan.viewpoints for scan in scans])
    voxels = label_voxels(points, voxel_size)
    return Scan(mean_by_label(points, *voxels), mean_by_label(viewpoints, *voxels))


def generator_for(name: str) -> np.random.Generator:
    """Random numbers that depend on `name` alone, so that sampling and resuming change nothing."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(name.encode()).digest()))


def motion_for(name: str, scan: Scan, plain: bool = False) -> np.ndarray:
    """The motion that a scan is given: any turn and a shift of up to its own size, or none if `plain`."""
    if plain:
        return np.eye(4)
    return random_motion(generator_for(name), reach=float(np.ptp(scan.points, axis=0).max()))


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items, spread over the sequence."""
    count = min(count, len(items))
    return [items[k * len(items) // count] for k in range(count)]


def sample_each_suite(pairs: Sequence[Pair], every: int) -> list[Pair]:
    """The first pair of each suite, and each `every`th after it."""
    suites = dict.fromkeys(pair.suite for pair in pairs)
    return [pair for suite in suites for pair in [pair for pair in pairs if pair.suite == suite][::every]]
