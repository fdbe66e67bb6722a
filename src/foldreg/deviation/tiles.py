"""Cutting a comparison into boxes that each fit in memory. Their points wait in temporary files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from foldreg.cloud import Cloud
from foldreg.deviation.inputs import CloudReference, MeshReference, ValidRows
from foldreg.deviation.surfaces import CloudSurface, MeshSurface

TILE_POINTS = 2_000_000  # of the scan and the reference together
_HALO_SPACINGS = 20
_SCAN_ROW = np.dtype([("point", "f8", 3), ("label", "i8")])  # labelled with its row's number
_REFERENCE_ROW = np.dtype([("point", "f8", 3), ("label", "i1", 3)])  # labelled with its front

Labelled = tuple[np.ndarray, np.ndarray]


class Tile(NamedTuple):
    """Some of the scan's points. Those not its `own` belong to the next tile, and are here as neighbours."""

    points: np.ndarray
    rows: np.ndarray
    own: np.ndarray
    surface: MeshSurface | CloudSurface


class _Box(NamedTuple):
    bounds: np.ndarray  # (2, 3) the least and greatest corner
    halo: np.ndarray  # the same, with room for neighbours
    axis: int = 0
    halves: tuple[_Box, ...] = ()

    def leaves(self) -> list[_Box]:
        return [leaf for half in self.halves for leaf in half.leaves()] or [self]


def tiles(scan: ValidRows, reference: MeshReference | CloudReference, least_halo: float = 0.0) -> Iterator[Tile]:
    """Tiles that own each valid row once. A small job is one tile, and touches no disk."""
    clouds = [scan, reference.rows] if isinstance(reference, CloudReference) else [scan]
    scan_blocks = ((part.points, rows) for rows, part in scan)
    if sum(cloud.stream.count for cloud in clouds) <= 2 * TILE_POINTS:
        points, rows = _joined(scan_blocks)
        yield Tile(points, rows, np.ones(len(rows), bool), whole_surface(reference))
        return
    sample = np.concatenate([cloud.moved(cloud.sample.points) for cloud in clouds])
    weights = np.concatenate([np.full(len(cloud.sample), cloud.stream.count / len(cloud.sample)) for cloud in clouds])
    everywhere = np.array([[-np.inf] * 3, [np.inf] * 3])
    root = _divided(_Box(everywhere, everywhere), sample, weights, least_halo)
    with TemporaryDirectory(prefix="foldreg-") as folder:
        scan_files = _spill(scan_blocks, _SCAN_ROW, root, Path(folder, "scan"))
        if isinstance(reference, CloudReference):
            blocks = (_with_fronts(reference, part) for _, part in reference.rows)
            reference_files = _spill(blocks, _REFERENCE_ROW, root, Path(folder, "reference"))
            coarse = _with_fronts(reference, reference.rows.sample)
        for index, box in enumerate(root.leaves()):
            points, rows = _loaded(scan_files[index], _SCAN_ROW)
            if not (own := _inside(box.bounds, points)).any():
                continue
            if isinstance(reference, MeshReference):
                yield Tile(points, rows, own, reference.surface)
                continue
            beyond = ~_inside(box.halo, coarse[0])  # A point may be far from its counterpart, which a sample will show.
            parts = _loaded(reference_files[index], _REFERENCE_ROW), (coarse[0][beyond], coarse[1][beyond])
            centre = np.median(points[:: len(points) // 1000 + 1], axis=0)
            yield Tile(points, rows, own, CloudSurface(*_joined(parts), centre, reference.size))


def whole_surface(reference: MeshReference | CloudReference) -> MeshSurface | CloudSurface:
    """All of a reference, in memory."""
    if isinstance(reference, MeshReference):
        return reference.surface
    blocks = (_with_fronts(reference, part) for _, part in reference.rows)
    return CloudSurface(*_joined(blocks), reference.centre, reference.size)


def _with_fronts(reference: CloudReference, part: Cloud) -> Labelled:
    return part.points, np.rint(127 * reference.fronts(part)).astype(np.int8)


def _joined(blocks: Iterable[Labelled]) -> Labelled:
    points, labels = zip(*blocks, strict=True)
    return np.concatenate(points), np.concatenate(labels)


def _inside(bounds: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((points >= bounds[0]) & (points < bounds[1])).all(axis=1)


def _divided(box: _Box, sample: np.ndarray, weights: np.ndarray, least_halo: float) -> _Box:
    """Halve a box until few enough points are in it. Each point of the `sample` stands for `weights` of them."""
    total, own = weights.sum(), sample[_inside(box.bounds, sample)]
    if total <= TILE_POINTS or not len(own):
        return box
    low, middle, high = np.quantile(own, [0.1, 0.5, 0.9], axis=0)
    axis = int(np.argmax(high - low))
    margin = max(_HALO_SPACINGS * (high - low)[axis] / np.sqrt(total), least_halo)
    halves = []
    for side, outwards in ((1, margin), (0, -margin)):
        bounds, halo = box.bounds.copy(), box.halo.copy()
        bounds[side, axis], halo[side, axis] = middle[axis], middle[axis] + outwards
        halves.append((_Box(bounds, halo), _inside(halo, sample)))
    if any(weights[kept].sum() > 0.9 * total for _, kept in halves):  # a pile of points, which no cut parts
        return box
    divided = tuple(_divided(half, sample[kept], weights[kept], least_halo) for half, kept in halves)
    return box._replace(axis=axis, halves=divided)


def _spill(blocks: Iterable[Labelled], row: np.dtype, root: _Box, stem: Path) -> list[Path]:
    """Write each point to the file of every leaf in whose halo it lies."""
    paths = [stem.with_suffix(f".{index}") for index in range(len(root.leaves()))]
    for path in paths:
        path.touch()
    for points, labels in blocks:
        records = np.empty(len(points), row)
        records["point"], records["label"] = points, labels
        for path, rows in zip(paths, _sorted_out(root, points.T.copy(), np.arange(len(points))), strict=True):
            if len(rows):
                with path.open("ab") as file:
                    file.write(records.take(rows).data)
    return paths


def _sorted_out(box: _Box, columns: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    if not box.halves:
        yield rows
        return
    lower, upper = box.halves
    values = columns[box.axis].take(rows)
    yield from _sorted_out(lower, columns, rows.compress(values < lower.halo[1, box.axis]))
    yield from _sorted_out(upper, columns, rows.compress(values >= upper.halo[0, box.axis]))


def _loaded(path: Path, row: np.dtype) -> Labelled:
    records = np.fromfile(path, row)
    path.unlink()
    return records["point"].copy(), records["label"].copy()
