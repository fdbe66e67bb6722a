"""Pairs of scans turned into batches of network inputs, with what the generator knows about them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.pyramid import build_pyramid
from foldreg.geometry.scale import choose_voxel_size, measure_coverage
from foldreg.geometry.transforms import apply_transform, invert, random_motion
from foldreg.training.pairs import ScanPair
from foldreg.training.scenes import SimulatedScan
from foldreg.training.sources import Source, worker_generator

SAME_PLACE = 1.7  # voxels; level-1 points of two scans of one surface lie up to about this far apart
_CELLS = (350, 1500)
_MOST_CELLS = 2400
_ANCHORS = 192
_FARTHEST_SENSOR = 4  # cloud radii; from farther off a view looks the same


class Batch(NamedTuple):
    """Clouds 2i and 2i + 1 are a pair. Of C clouds, the largest has N level-1 points."""

    inputs: dict[str, Tensor]  # all clouds joined into one
    rows: Tensor  # (C, N) each cloud's rows in the joined level 1
    places: Tensor  # (C, N, 3) those points in the pair's common frame, in voxels; padding lies far away
    anchors: Tensor  # (C, A) columns of `rows` whose points the other cloud of the pair also saw
    facing: Tensor  # (N1,) cosine between each normal and the side from which it was seen
    to_sensor: Tensor  # (N3, 3) zero where a cloud has no single sensor
    up: Tensor  # (N3, 3) zero for an object or a table of them, as an object may lie any way up


class _BatchView(NamedTuple):
    inputs: dict[str, np.ndarray]
    places: np.ndarray
    facing: np.ndarray
    to_sensor: np.ndarray
    up: np.ndarray


@dataclass
class PairBatches(IterableDataset):
    """Endless batches. Each loader worker has its own stream, fixed by `seed`."""

    source: Source
    seed: tuple[int, ...]
    pairs: int

    def __iter__(self) -> Iterator[Batch]:
        rng = worker_generator(self.seed)
        examples = filter(None, (_example(pair, rng) for pair in self.source.pairs(rng)))
        while True:
            yield _joined([cloud for example in islice(examples, self.pairs) for cloud in example])


def _example(pair: ScanPair, rng: np.random.Generator) -> list[tuple[_BatchView, np.ndarray]]:
    """Both views with their anchors, or nothing where they share too little."""
    scans = (pair.source, pair.target)
    centres = [scan.points[::16].mean(0) for scan in scans]
    coverages = [measure_coverage(scan.points - centre) for scan, centre in zip(scans, centres, strict=True)]
    voxel_size = choose_voxel_size(coverages[0], coverages[1], np.exp(rng.uniform(*np.log(_CELLS))))
    views = []
    for scan, coverage, other_centre in zip(scans, coverages, centres[::-1], strict=True):
        affordable = _MOST_CELLS * (2 * voxel_size) ** 2 / coverage.area
        if affordable < 1:  # of a large map, only the part around the other scan, which must not be at its middle
            distances = np.linalg.norm(scan.points - rng.normal(other_centre, 12 * voxel_size), axis=1)
            scan = scan.select(distances <= np.quantile(distances, affordable))
        views.append(_view(scan, centres[0], voxel_size, pair.kind not in ("object", "table"), rng))
    example = []
    for view, other in (views, views[::-1]):
        closest = other.places[nearest(build_tree(other.places), view.places, 1)[:, 0]]
        shared = np.flatnonzero(np.linalg.norm(closest - view.places, axis=1) < 0.85 * SAME_PLACE)
        if len(shared) < 20:
            return []
        example.append((view, np.resize(rng.permutation(shared), _ANCHORS)))
    return example


def _view(
    scan: SimulatedScan, origin: np.ndarray, voxel_size: float, upright: bool, rng: np.random.Generator
) -> _BatchView:
    motion = random_motion(rng, reach=8)
    points = apply_transform(motion, (scan.points - origin) / voxel_size)
    pyramid = build_pyramid(points)
    described, coarsest = pyramid.levels[1], pyramid.levels[-1].points
    some = slice(None, None, len(points) // (3 * len(described.points)) + 1)
    seen_from = scan.facing[some][nearest(build_tree(points[some]), described.points, 1)[:, 0]]
    to_sensor = np.zeros_like(coarsest)
    if scan.sensor is not None:
        centre, radius = coarsest.mean(0), 1.5 * np.linalg.norm(coarsest.std(0))
        away = apply_transform(motion, (scan.sensor[None] - origin) / voxel_size)[0] - centre
        to_sensor = centre + away * min(1, _FARTHEST_SENSOR * radius / np.linalg.norm(away)) - coarsest
    return _BatchView(
        pyramid.network_inputs(),
        apply_transform(invert(motion), described.points),
        np.einsum("ni,ij,nj->n", described.normals, motion[:3, :3], seen_from),
        to_sensor,
        np.tile(upright * motion[:3, 2], (len(coarsest), 1)),
    )


def _joined(clouds: list[tuple[_BatchView, np.ndarray]]) -> Batch:
    views = [view for view, _ in clouds]
    starts = {level: np.cumsum([0, *(len(view.inputs[f"normals_{level}"]) for view in views)]) for level in "123"}
    inputs = {}
    for name in views[0].inputs:
        parts = [torch.from_numpy(view.inputs[name]) for view in views]
        if name.startswith("neighbours"):
            inputs[name] = torch.cat([part + int(start) for part, start in zip(parts, starts[name[-1]], strict=False)])
        else:
            inputs[name] = torch.cat([part.half() for part in parts])  # halves the traffic from the workers
    rows = torch.zeros(len(views), max(len(view.places) for view in views), dtype=torch.int64)
    places = torch.full((*rows.shape, 3), 1e6)
    for cloud, view in enumerate(views):
        rows[cloud, : len(view.places)] = torch.arange(*starts["1"][cloud : cloud + 2])
        places[cloud, : len(view.places)] = torch.from_numpy(view.places)
    return Batch(
        inputs,
        rows,
        places,
        torch.from_numpy(np.stack([anchors for _, anchors in clouds])),
        torch.from_numpy(np.concatenate([view.facing for view in views], dtype=np.float32)),
        torch.from_numpy(np.concatenate([view.to_sensor for view in views], dtype=np.float32)),
        torch.from_numpy(np.concatenate([view.up for view in views], dtype=np.float32)),
    )
