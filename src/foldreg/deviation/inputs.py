"""The scan and the reference of a comparison, read a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foldreg.cloud import Cloud
from foldreg.deviation.surfaces import MeshSurface
from foldreg.errors import InputError
from foldreg.geometry import orientation
from foldreg.geometry.cleaning import FEWEST_POINTS
from foldreg.geometry.sensor import RAYS, consecutive_triplets, locate_sensor
from foldreg.geometry.transforms import apply_transform, unit
from foldreg.geometry.triangles import build_triangle_tree
from foldreg.io import Stream
from foldreg.io.measuring import measurable, stated_units, unit_ratio
from foldreg.io.records import blocks
from foldreg.io.streams import CHUNK_ROWS

_PROBES = 2500
_FEWEST_SAMPLED = 20_000
_ONE_IN = 500  # of a large cloud's rows is sampled
_LARGEST_COORDINATE = 1e30

Fronts = Callable[[Cloud], np.ndarray]


@dataclass(frozen=True)
class ValidRows:
    """A stream without its invalid returns, moved by `transform`. `sample` is a random few of them, not moved."""

    stream: Stream
    sample: Cloud
    triplets: np.ndarray  # (K, 3, 3) returns in a row, which show where the sensor stood
    transform: np.ndarray | None
    has_pile: bool  # Several points at the origin are a scanner's way to say "no return".

    @classmethod
    def of(cls, stream: Stream, transform: np.ndarray | None = None) -> ValidRows:
        stream = stream.map(lambda chunk: measurable(chunk, 1))
        _, sample, triplets = _random_rows(stream, max(_FEWEST_SAMPLED, stream.count // _ONE_IN))
        has_pile = _has_pile(stream, sample)
        sample = _rows_of(sample, _valid_rows(sample.points, has_pile))
        if not len(sample):
            raise InputError(f"{stream.head.name}: holds no valid points")
        return cls(stream, sample, triplets, transform, has_pile)

    def moved(self, points: np.ndarray) -> np.ndarray:
        return (
            points
            if self.transform is None or np.array_equal(self.transform, np.eye(4))
            else apply_transform(self.transform, points)
        )

    def __iter__(self) -> Iterator[tuple[np.ndarray, Cloud]]:
        """Each block's row numbers in the stream, and those rows."""
        start = 0
        for chunk in self.stream.chunks():
            for block in blocks(len(chunk), CHUNK_ROWS):
                part = _rows_of(chunk, block)
                rows = _valid_rows(part.points, self.has_pile)
                part = part if len(rows) == len(part) else _rows_of(part, rows)
                yield rows + start + block.start, replace(part, points=self.moved(part.points))
            start += len(chunk)


def sampled_rows(stream: Stream, most: int) -> tuple[np.ndarray, Cloud]:
    """The valid ones of up to `most` random rows: their numbers in rising order, and the rows themselves."""
    rows, sample, _ = _random_rows(stream.map(lambda chunk: measurable(chunk, 1)), most)
    kept = _valid_rows(sample.points, _has_pile(stream, sample))
    return rows[kept], _rows_of(sample, kept)


def stated_transform(scan: Cloud, reference: Cloud) -> np.ndarray:
    """The 4x4 that takes a scan into the reference's units, as far as their files state them."""
    (own_unit, own_height), (their_unit, their_height) = stated_units(scan), stated_units(reference)
    ratio = unit_ratio(own_unit, their_unit)
    return np.diag([ratio, ratio, ratio * own_height / their_height if own_unit and their_unit else 1, 1])


class Probes(NamedTuple):
    """Places all over the reference, to ask which of them the scan saw."""

    points: np.ndarray  # (K, 3)
    fronts: np.ndarray  # (K, 3) so that a thin wall's two sides are told apart; zero in a cloud
    areas: np.ndarray  # (K,) up to a common factor


class MeshReference(NamedTuple):
    surface: MeshSurface
    centre: np.ndarray
    size: float  # the diagonal of its bounds
    probes: Probes
    front: str = "the side that its triangles face"


class CloudReference(NamedTuple):
    rows: ValidRows
    fronts: Fronts  # gives a direction to the positive side for each of some rows
    centre: np.ndarray
    size: float
    probes: Probes
    front: str


def load_reference(stream: Stream, viewpoint: np.ndarray | None = None) -> MeshReference | CloudReference:
    """A mesh where it has faces, or else a cloud. Raises InputError where it is no surface."""
    if stream.head.faces is None or not len(stream.head.faces):
        return _cloud_reference(ValidRows.of(stream), viewpoint)
    tree = build_triangle_tree(stream.head.points, stream.head.faces)
    if not len(tree.faces):
        raise InputError(f"{stream.head.name}: none of its triangles has an area")
    covered = np.cumsum(tree.areas)
    chosen = np.searchsorted(covered, (np.arange(_PROBES) + 0.5) * covered[-1] / _PROBES)
    weights = np.random.default_rng(0).dirichlet(np.ones(3), _PROBES)
    points = np.einsum("nk,nki->ni", weights, tree.corners[chosen]) + tree.origin
    probes = Probes(points, tree.planes[chosen, 0, :3], np.ones(_PROBES))
    return MeshReference(MeshSurface(tree), tree.origin, float(np.linalg.norm(np.ptp(tree.boxes[0], axis=0))), probes)


def _cloud_reference(rows: ValidRows, viewpoint: np.ndarray | None) -> CloudReference:
    wanted = np.clip(rows.stream.count // 100, _PROBES, _FEWEST_SAMPLED)
    sample = _rows_of(rows.sample, slice(None, None, max(len(rows.sample) // wanted, 1)))
    low, high = np.quantile(sample.points, [0.002, 0.998], axis=0, method="nearest")
    size = float(np.linalg.norm(high - low))
    if len(sample) < FEWEST_POINTS or not size:
        raise InputError(f"{sample.name}: too few points: a reference needs {FEWEST_POINTS} valid, distinct ones")
    sample = _rows_of(sample, np.flatnonzero((np.abs(sample.points - low) < 3 * size).all(axis=1)))
    patches = orientation.fit_patches(sample.points, (low + high) / 2, size)
    sample = _rows_of(sample, patches.tree.order)
    fronts, front = _choose_fronts(sample, rows.triplets, patches, viewpoint)
    probes = Probes(sample.points, np.zeros_like(sample.points), patches.areas)
    return CloudReference(rows, fronts, patches.centre, size, probes, front)


def _choose_fronts(
    sample: Cloud, triplets: np.ndarray, patches: orientation.OrientedPatches, viewpoint: np.ndarray | None
) -> tuple[Fronts, str]:
    """The best evidence that there is for the reference's front, and that in words."""
    if viewpoint is not None:
        return lambda cloud: unit(viewpoint - cloud.points), "towards the viewpoint"
    if sample.normals is not None and orientation.are_oriented(patches, _file_normals(sample)):
        return _file_normals, "along its normals"
    if sample.scan_poses is not None and (stations := sample.scan_poses[:, :3, 3]).any():
        return lambda cloud: unit(stations[cloud.attributes.get("scan", 0)] - cloud.points), "towards its scanners"
    if (sensor := locate_sensor(triplets)) is not None:
        return lambda cloud: unit(sensor - cloud.points), "towards its scanner"
    directions, ahead = orientation.open_side(patches)
    words = "towards ({:.2g}, {:.2g}, {:.2g})".format(*ahead.round(2) + 0)
    if (unit(directions) @ ahead > 0.3).all():  # a sheet with no steep part, such as bare ground
        return lambda cloud: np.broadcast_to(ahead, cloud.points.shape), words
    return lambda cloud: directions[patches.closest(cloud.points)], f"outside, or {words} where it is open"


def _file_normals(cloud: Cloud) -> np.ndarray:
    return unit(np.nan_to_num(np.asarray(cloud.normals, np.float64), posinf=0, neginf=0))


def _random_rows(stream: Stream, most: int) -> tuple[np.ndarray, Cloud, np.ndarray]:
    """Their numbers, the rows, and triplets of consecutive points, all in one pass."""
    rows = np.sort(np.random.default_rng(0).choice(stream.count, min(most, stream.count), replace=False))
    parts, triplets, start = [], [], 0
    for chunk in stream.chunks():
        first, last = np.searchsorted(rows, [start, start + len(chunk)])
        parts.append(_rows_of(chunk, rows[first:last] - start))
        triplets.append(consecutive_triplets(chunk.points, RAYS * len(chunk) // max(stream.count, 1) + 1))
        start += len(chunk)
    return rows, Stream(len(rows), parts[0], lambda _: iter(parts)).whole(), np.concatenate(triplets)


def _has_pile(stream: Stream, sample: Cloud) -> bool:
    return stream.head.faces is None and bool(np.count_nonzero(~sample.points.any(axis=1)) > 1)


def _valid_rows(points: np.ndarray, has_pile: bool) -> np.ndarray:
    x, y, z = np.abs(points).T
    sizes = x + y + z
    return np.flatnonzero((sizes < _LARGEST_COORDINATE) & (sizes > (0 if has_pile else -1)))


def _rows_of(cloud: Cloud, rows: np.ndarray | slice) -> Cloud:
    """Those rows, with only the attributes that tell the front."""
    kept = {name: cloud.attributes[name][rows] for name in ("nx", "ny", "nz", "scan") if name in cloud.attributes}
    return Cloud(cloud.points[rows], kept, name=cloud.name, scan_poses=cloud.scan_poses)
