"""An endless, seeded stream of overlapping pairs of generated scans, altered in the ways that users' scans differ."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.scale import measure_coverage
from foldreg.training.scenes import SimulatedScan, generate_scans

SCENE_SHARES = {"room": 0.62, "building": 0.06, "object": 0.22, "street": 0.10}
_LEAST_OVERLAP = 0.1
_FEWEST_POINTS = 400
_POOL_SIZE = 48


class ScanPair(NamedTuple):
    """Two scans in one frame, and the share of the smaller that the other one covers."""

    source: SimulatedScan
    target: SimulatedScan
    kind: str
    scene: int  # counts the stream's scenes
    overlap: float


def scan_pairs(rng: np.random.Generator, pairs_per_scene: int) -> Iterator[ScanPair]:
    """Draw pairs from a rolling pool of scenes, which gains a fresh scene every `pairs_per_scene` pairs."""
    pool: list[list[ScanPair]] = []
    for drawn in count():
        if drawn % pairs_per_scene == 0:
            pool = [*pool[1 - _POOL_SIZE :], _fresh_scene(rng, drawn // pairs_per_scene)]
        scene = pool[rng.integers(len(pool))]
        yield altered(scene[rng.integers(len(scene))], rng)


def random_kind(rng: np.random.Generator) -> str:
    """A kind of scene, drawn by its share."""
    return str(rng.choice(list(SCENE_SHARES), p=list(SCENE_SHARES.values())))


def select(scan: SimulatedScan, rows: np.ndarray) -> SimulatedScan:
    """The scan with only some of its points."""
    return replace(scan, points=scan.points[rows], facing=scan.facing[rows])


def _fresh_scene(rng: np.random.Generator, number: int) -> list[ScanPair]:
    kind = random_kind(rng)
    while True:
        scans = generate_scans(kind, rng)
        area = np.median([measure_coverage(scan.points - scan.points.mean(0)).area for scan in scans])
        labels, cells = label_voxels(np.concatenate([scan.points for scan in scans]), np.sqrt(area / 2000))
        occupied = np.zeros((len(scans), cells), np.float32)
        occupied[np.repeat(np.arange(len(scans)), [len(scan.points) for scan in scans]), labels] = 1
        shared = np.einsum("ic,jc->ij", occupied, occupied)
        overlap = shared / np.minimum.outer(shared.diagonal(), shared.diagonal())
        overlapping = np.argwhere(np.triu(overlap >= _LEAST_OVERLAP, 1))
        if len(overlapping):
            return [ScanPair(scans[i], scans[j], kind, number, float(overlap[i, j])) for i, j in overlapping]


def altered(pair: ScanPair, rng: np.random.Generator) -> ScanPair:
    # A stretched or mirrored scene is a new scene at no cost.
    stretch = np.exp(rng.uniform(-0.15, 0.15, 3)) * [rng.choice([-1, 1]), 1, 1]
    scans = [_spoiled(_stretched(scan, stretch), rng) for scan in (pair.source, pair.target)]
    first = rng.integers(2)
    return pair._replace(source=scans[first], target=scans[1 - first])


def _stretched(scan: SimulatedScan, stretch: np.ndarray) -> SimulatedScan:
    sensor = None if scan.sensor is None else scan.sensor * stretch
    return replace(scan, points=scan.points * stretch, facing=scan.facing * np.sign(stretch), sensor=sensor)


def _spoiled(scan: SimulatedScan, rng: np.random.Generator) -> SimulatedScan:
    """Now and then: cropped, sparser, noisier, or with strays."""
    if rng.random() < 0.12:
        along = scan.points @ rng.normal(size=3)
        scan = select(scan, along <= np.quantile(along, rng.uniform(0.45, 0.9)))
    if rng.random() < 0.1:
        kept = max(int(len(scan.points) / 2 ** rng.uniform(0.5, 4.5)), _FEWEST_POINTS)
        scan = select(scan, rng.permutation(len(scan.points))[:kept])
    if rng.random() < 0.1:
        noise = rng.uniform(0, 0.008) * np.linalg.norm(scan.points.std(0))
        scan = replace(scan, points=scan.points + rng.normal(0, noise, scan.points.shape))
    if rng.random() < 0.08:
        strays = rng.uniform(scan.points.min(0), scan.points.max(0), (rng.integers(1, len(scan.points) // 150 + 2), 3))
        scan = replace(scan, points=np.vstack([scan.points, strays]), facing=np.vstack([scan.facing, 0 * strays]))
    return scan
