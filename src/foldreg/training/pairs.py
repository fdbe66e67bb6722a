"""An endless, seeded stream of overlapping pairs of generated scans, altered in the ways that users' scans differ."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from foldreg.geometry.downsampling import label_voxels
from foldreg.geometry.scale import measure_coverage
from foldreg.training.scenes import SimulatedScan, generate_scans
from foldreg.training.scenes.chance import Noise, log_uniform

SCENE_SHARES = {
    "room": 0.54,
    "building": 0.04,
    "hall": 0.03,
    "tunnel": 0.02,
    "street": 0.06,
    "country": 0.05,
    "object": 0.15,
    "table": 0.11,
}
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
    """Now and then: cropped, sparser, patchy, noisier, or with strays."""
    if rng.random() < 0.12:
        along = scan.points @ rng.normal(size=3)
        scan = scan.select(along <= np.quantile(along, rng.uniform(0.45, 0.9)))
    if rng.random() < 0.1:
        kept = max(int(len(scan.points) / 2 ** rng.uniform(0.5, 4.5)), _FEWEST_POINTS)
        scan = scan.select(rng.permutation(len(scan.points))[:kept])
    if rng.random() < 0.07:
        scan = _photographed(scan, rng)
    if rng.random() < 0.1:
        noise = rng.uniform(0, 0.008) * np.linalg.norm(scan.points.std(0))
        scan = replace(scan, points=scan.points + rng.normal(0, noise, scan.points.shape))
    if rng.random() < 0.08:
        strays = rng.uniform(scan.points.min(0), scan.points.max(0), (rng.integers(1, len(scan.points) // 150 + 2), 3))
        scan = replace(scan, points=np.vstack([scan.points, strays]), facing=np.vstack([scan.facing, 0 * strays]))
    return scan


def _photographed(scan: SimulatedScan, rng: np.random.Generator) -> SimulatedScan:
    """As photogrammetry gives it: dense where there is texture, bare where there is none, and with a haze of misses."""
    size = np.linalg.norm(scan.points.std(0))
    texture = sum(Noise(rng, size * log_uniform(rng, *span))(scan.points) for span in ((0.03, 0.12), (0.15, 0.6)))
    order = np.argsort(texture + rng.normal(0, rng.uniform(0.05, 0.4), len(scan.points)))
    scan = scan.select(order[: max(int(len(order) * rng.uniform(0.3, 0.8)), _FEWEST_POINTS)])
    misses = size * log_uniform(rng, 0.001, 0.005) * rng.standard_t(2.5, len(scan.points)).clip(-30, 30)
    return replace(scan, points=scan.points + scan.facing * misses[:, None])
