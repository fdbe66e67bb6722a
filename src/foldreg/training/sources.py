"""What a network learns from: generated scans, or a user's own."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
from torch.utils.data import get_worker_info

from foldreg.errors import InputError
from foldreg.geometry.downsampling import downsample
from foldreg.geometry.scale import choose_voxel_size
from foldreg.geometry.transforms import apply_transform
from foldreg.registration import register
from foldreg.scan import prepare
from foldreg.training.pairs import ScanPair, altered, random_kind, scan_pairs
from foldreg.training.scenes import SimulatedScan, generate_scans

_PAIRS_PER_SCENE = 18
_FEWEST_POINTS = 1000
_MOST_CELLS = 8000  # of twice the spacing to which a user's scan is downsampled
_MOST_REGISTRATIONS = 200
_SURE = 0.99
_SHARE_OF_CROPS = 0.3


class Source(Protocol):
    name: str  # tells a run on this source from a run on another

    def scans(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Endless (N, 3) scans."""

    def pairs(self, rng: np.random.Generator) -> Iterator[ScanPair]:
        """Endless pairs that overlap."""


class GeneratedScans:
    name = "generated"

    def scans(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from (scan.points for scan in generate_scans(random_kind(rng), rng))

    def pairs(self, rng: np.random.Generator) -> Iterator[ScanPair]:
        return scan_pairs(rng, _PAIRS_PER_SCENE)


class OwnScans:
    """Scans with no poses. Pairs are two crops of one scan, or two scans that `register` is sure of."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._scans = [_downsampled(path) for path in paths]
        digest = hashlib.sha256()
        for points in self._scans:
            digest.update(points.tobytes())
        self.name = digest.hexdigest()[:16]

    @cached_property
    def links(self) -> list[tuple[int, int, np.ndarray, float]]:
        """Source, target, pose and overlap of the sure pairs. Files close by in name are tried first."""
        count, links = len(self._scans), []
        near = ((first, first + gap) for gap in range(1, count) for first in range(count - gap))
        for source, target in islice(near, _MOST_REGISTRATIONS):
            result = register(self._scans[source], self._scans[target])
            if result.verdict == "aligned" and result.confidence >= _SURE:
                links.append((source, target, result.transform, result.overlap))
        return links

    def scans(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from (self._scans[number] for number in rng.permutation(len(self._scans)))

    def pairs(self, rng: np.random.Generator) -> Iterator[ScanPair]:
        while True:
            if self.links and rng.random() > _SHARE_OF_CROPS:
                source, target, pose, overlap = self.links[rng.integers(len(self.links))]
                scans = _unlabelled(apply_transform(pose, self._scans[source])), _unlabelled(self._scans[target])
            else:
                overlap = rng.uniform(0.3, 0.8)
                scans = _two_crops(_unlabelled(self._scans[rng.integers(len(self._scans))]), overlap, rng)
            yield altered(ScanPair(*scans, "own", 0, overlap), rng)


def worker_generator(seed: tuple[int, ...]) -> np.random.Generator:
    """A stream of its own for each loader worker."""
    worker = get_worker_info()
    return np.random.default_rng([*seed, worker.id if worker else 0])


def _downsampled(path: Path) -> np.ndarray:
    scan = prepare(path, str(path))
    points = downsample(scan.points, choose_voxel_size(scan.coverage, scan.coverage, _MOST_CELLS))
    if len(points) < _FEWEST_POINTS:
        raise InputError(f"{path}: too few points to learn from: {len(points)}, of {_FEWEST_POINTS} needed")
    return points


def _unlabelled(points: np.ndarray) -> SimulatedScan:
    return SimulatedScan(points, np.zeros_like(points), None)


def _two_crops(scan: SimulatedScan, overlap: float, rng: np.random.Generator) -> tuple[SimulatedScan, SimulatedScan]:
    """The two ends of a scan, with no point in common, as shared noise would give the matches away."""
    along, side = scan.points @ rng.normal(size=3), rng.random(len(scan.points)) < 0.5
    low, high = np.quantile(along, [1 - 1 / (2 - overlap), 1 / (2 - overlap)])
    return scan.select(side & (along <= high)), scan.select(~side & (along >= low))
