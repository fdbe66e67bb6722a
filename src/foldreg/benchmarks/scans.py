"""Sets of views with true poses, in folders or ZIP archives: object scans and LiDAR sweeps."""

import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean

import numpy as np

from foldreg.benchmarks import truths
from foldreg.benchmarks.pairs import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, Pair, judge_by_rmse, judge_sensor_pose
from foldreg.benchmarks.truths import Place
from foldreg.benchmarks.views import SensorView, find_viewpoint, tidy, valid_points
from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.geometry.resolution import mesh_resolution
from foldreg.geometry.transforms import apply_transform, invert, unit
from foldreg.io import read
from foldreg.io.damage import check_memory, named
from foldreg.io.grids import range_grid

OBJECTS, LIDAR = "objects", "lidar"
TUNING_SETS = {"bunny", "kinect_mario", "kitti_a", "car", "zero_returns"}
MIN_OVERLAP = 0.1
LIDAR_VOXEL_SIZE = 0.5
_OVERLAP_SAMPLES = 10_000
_TRIANGLE_COSINE = 0.9
# In mesh resolutions.
_OBJECT_VOXEL_SIZE = 4.0
_POINT_REACH, _TRIANGLE_REACH = 2.0, 1.0


@dataclass(frozen=True, eq=False)
class ViewSet:
    """Its views are read on first use.

    Attributes:
        files: the views that have a true pose, in natural order.
        left_out: those that have none. They still count for the mesh resolution.
        truths: by the file names of each target and each later source, the 4x4 that takes the source onto it.
    """

    name: str
    folder: Place
    kind: str
    files: list[Place]
    left_out: list[Place]
    truths: dict[tuple[str, str], np.ndarray]

    @property
    def views(self) -> dict[str, SensorView]:
        return self._contents[0]

    @property
    def resolution(self) -> float:
        return next(iter(self.views.values())).resolution

    @property
    def resolution_basis(self) -> str:
        return self._contents[1]

    @cached_property
    def listed_overlaps(self) -> dict[tuple[str, str], float]:
        with _unpacking(f"{self.folder}: "):
            listed = truths.read_overlaps(self.folder)
        return {ends: listed[frozenset(ends)] for ends in self.truths if frozenset(ends) in listed}

    def truth(self, target: str, source: str) -> np.ndarray:
        if (source, target) in self.truths:
            return np.linalg.inv(self.truths[source, target])
        return np.eye(4) if source == target else self.truths[target, source]

    def pair(self, target: str, source: str) -> Pair:
        lidar, limit = self.kind == LIDAR, OBJECT_RMSE_LIMIT_IN_RESOLUTIONS * self.resolution
        return Pair(
            id=f"{self.kind}/{self.name}/{target}-{source}",
            suite=self.kind,
            group=self.name,
            tuning=self.name in TUNING_SETS,
            load_source=lambda: self.views[source],
            load_target=lambda: self.views[target],
            truth=self.truth(target, source),
            rule=judge_sensor_pose if lidar else partial(judge_by_rmse, limit),
            peer_voxel_size=LIDAR_VOXEL_SIZE if lidar else _OBJECT_VOXEL_SIZE * self.resolution,
        )

    def pairs(self, min_overlap: float = MIN_OVERLAP) -> list[Pair]:
        """Every pair of sweeps, or the pairs of object views that overlap by more than `min_overlap`."""
        return [self.pair(*ends) for ends in self.truths if self.kind == LIDAR or self.overlap(*ends) > min_overlap]

    def overlap(self, target: str, source: str) -> float:
        """From `overlap.tsv`, or else measured."""
        if (target, source) in self.listed_overlaps:
            return self.listed_overlaps[target, source]
        return measure_overlap(self.views[source], self.views[target], self.truth(target, source))

    @cached_property
    def _contents(self) -> tuple[dict[str, SensorView], str]:
        clouds = {file.name: tidy(_read_file(file)) for file in self.files + self.left_out}
        usual_count = fmean(len(valid_points(clouds[file.name])) for file in self.files)
        measured = [mesh_resolution(cloud.points, cloud.faces, range_grid(cloud)) for cloud in clouds.values()]
        resolution, basis = fmean(length for length, _ in measured), " and ".join(sorted({b for _, b in measured}))
        if not resolution:
            raise InputError(f"{self.folder}: its views have no extent, and so no mesh resolution")
        with _unpacking(f"{self.folder}: "):
            if stored := truths.read_resolution(self.folder, resolution):
                resolution, basis = stored, truths.RESOLUTION_FILE
        views = {}
        for name in (file.name for file in self.files):
            viewpoint = np.zeros(3) if self.kind == LIDAR else find_viewpoint(clouds[name])
            views[name] = SensorView(clouds[name], viewpoint, resolution, usual_count)
        return views, basis


def find_view_sets(paths: Sequence[Path], kind: str | None = None) -> list[ViewSet]:
    """The sets in these folders, ZIP archives and truth files.

    Unless `kind` is given, a set is LiDAR if it lies in a folder named `lidar` or holds KITTI `.bin` views.
    """
    if kind not in (None, OBJECTS, LIDAR):
        raise InputError(f"kind {kind!r}: unknown; choose {OBJECTS} or {LIDAR}")
    sets = []
    for path in paths:
        with _unpacking(f"{path}: "):
            for name, folder, file in truths.find_truth_files(path):
                files, left_out, poses = truths.read_truths(folder, file)
                in_lidar = isinstance(folder, Path) and folder.resolve().parent.name == LIDAR
                lidar = in_lidar or any(view.suffix == ".bin" for view in files)
                sets.append(ViewSet(name, folder, kind or (LIDAR if lidar else OBJECTS), files, left_out, poses))
    for name, count in Counter(views.name.casefold() for views in sets).items():
        if count > 1:
            raise InputError(f"sets: two are called {name!r}, so their results could not be told apart")
    return sets


def read_view_set(path: Path) -> ViewSet:
    first, *others = find_view_sets([path])
    if others:
        raise InputError(f"{path}: holds {1 + len(others)} sets; give one of them")
    return first


def sets_under(data: Path, kind: str) -> list[ViewSet]:
    """The sets in the folder `objects` or `lidar` of the benchmarks' data, if there are any."""
    files = (file for file in data.glob(f"{kind}/*/*") if file.name.lower() == truths.TRUTH_FILE.lower())
    return find_view_sets(sorted({file.parent for file in files}), kind)


def scan_pairs(folders: Sequence[Path], kind: str | None = None) -> list[Pair]:
    """The pairs of all the sets in these folders."""
    pairs = [pair for views in find_view_sets(folders, kind) for pair in views.pairs()]
    if not pairs:
        raise InputError(f"folders: no two views overlap by more than {MIN_OVERLAP:.0%}")
    return pairs


def measure_overlap(source: SensorView, target: SensorView, target_from_source: np.ndarray) -> float:
    """The larger of the two views' shares that the other covers: of the area of meshes, and else of points."""
    return max(_covered(source, target, target_from_source), _covered(target, source, invert(target_from_source)))


def _covered(own: SensorView, other: SensorView, other_from_own: np.ndarray) -> float:
    if own.cloud.faces is None or other.cloud.faces is None:
        points = apply_transform(other_from_own, own.points[_sample(len(own.points))])
        gaps, _ = other.point_tree.query(points, distance_upper_bound=_POINT_REACH * own.resolution)
        return float(np.isfinite(gaps).mean())
    (centres, fronts), (other_centres, other_fronts) = own.triangles, other.triangles
    chosen = _sample(len(fronts))
    places, fronts = apply_transform(other_from_own, centres.data[chosen]), fronts[chosen] @ other_from_own[:3, :3].T
    gaps, closest = other_centres.query(places, distance_upper_bound=_TRIANGLE_REACH * own.resolution)
    near = np.isfinite(gaps)
    cosines = np.einsum("mi,mi->m", unit(fronts[near]), unit(other_fronts[closest[near]]))
    areas = np.linalg.norm(fronts, axis=1)
    return float(areas[near][np.abs(cosines) > _TRIANGLE_COSINE].sum() / (areas.sum() or 1))


def _sample(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, _OVERLAP_SAMPLES), replace=False))


def _read_file(file: Place) -> Cloud:
    if isinstance(file, Path):
        return read(file)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"view{file.suffix}")
        with named(str(file)), _unpacking(), file.open("rb") as packed, copy.open("wb") as unpacked:
            check_memory(file.root.getinfo(file.at).file_size)
            shutil.copyfileobj(packed, unpacked)
        try:
            return replace(read(copy), name=str(file))
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(file))) from error


@contextmanager
def _unpacking(name: str = "") -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: a password, or Deflate64
        raise InputError(f"{name}cannot be unpacked as ZIP ({error}); unpack it and give the folder") from error
