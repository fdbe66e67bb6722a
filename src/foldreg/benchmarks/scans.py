"""Folders of views with a `groundTruth.txt`: object scans and LiDAR sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.logs import read_words
from foldreg.benchmarks.pairs import Pair, Scan, read_scan
from foldreg.benchmarks.rules import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, lidar_rule, rmse_rule
from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform

OBJECTS, LIDAR = "objects", "lidar"
TUNING_SETS = {"bunny", "kinect_mario", "kitti_a", "car", "zero_returns"}
MIN_OVERLAP = 0.1
OVERLAP_DISTANCE_IN_RESOLUTIONS = 2.0
OBJECT_VOXEL_SIZE_IN_RESOLUTIONS = 4.0
LIDAR_VOXEL_SIZE = 0.5


@dataclass(frozen=True, eq=False)
class ViewSet:
    """`poses` holds, by file name, the 4x4 that takes each view into the common frame."""

    folder: Path
    kind: str
    poses: dict[str, np.ndarray]

    @cached_property
    def resolution(self) -> float:
        return float(np.mean([mesh_resolution(self.load(view).points) for view in self.poses]))

    def load(self, view: str) -> Scan:
        scan = read_scan(self.folder / view)
        return scan if self.kind == LIDAR else Scan.seen_from(scan.points, _object_viewpoint(scan.points))

    def pair(self, target: str, source: str) -> Pair:
        lidar = self.kind == LIDAR
        return Pair(
            id=f"{self.kind}/{self.folder.name}/{target}-{source}",
            suite=self.kind,
            group=self.folder.name,
            tuning=self.folder.name in TUNING_SETS,
            load_source=partial(self.load, source),
            load_target=partial(self.load, target),
            truth=self.truth(target, source),
            rule=lidar_rule if lidar else rmse_rule(OBJECT_RMSE_LIMIT_IN_RESOLUTIONS * self.resolution),
            peer_voxel_size=LIDAR_VOXEL_SIZE if lidar else OBJECT_VOXEL_SIZE_IN_RESOLUTIONS * self.resolution,
        )

    def truth(self, target: str, source: str) -> np.ndarray:
        return np.linalg.solve(self.poses[target], self.poses[source])

    def pairs(self, min_overlap: float = MIN_OVERLAP) -> list[Pair]:
        """Every pair of sweeps, or the pairs of object views that overlap by more than `min_overlap`."""
        return [
            self.pair(target, source)
            for target, source in combinations(self.poses, 2)
            if self.kind == LIDAR or self.overlap(target, source) > min_overlap
        ]

    def overlap(self, target: str, source: str) -> float:
        """The larger of the two views' shares of points near the other: from `overlap.tsv`, or else measured."""
        if (listed := self._listed_overlaps.get(frozenset((target, source)))) is not None:
            return listed
        first, second = self.load(target).points, apply_transform(self.truth(target, source), self.load(source).points)
        reach = OVERLAP_DISTANCE_IN_RESOLUTIONS * self.resolution
        return max(_share_near(first, second, reach), _share_near(second, first, reach))

    @cached_property
    def _listed_overlaps(self) -> dict[frozenset[str], float]:
        path = self.folder / "overlap.tsv"
        words = read_words(path)[3:] if path.exists() else []
        try:
            return {frozenset(words[k : k + 2]): float(words[k + 2]) for k in range(0, len(words), 3)}
        except (IndexError, ValueError) as error:
            raise InputError(f"{path}: expected rows of target, source and overlap") from error


def scan_pairs(folders: Sequence[Path], kind: str | None = None) -> list[Pair]:
    """The pairs of all these folders."""
    sets = [read_view_set(folder, kind) for folder in folders]
    if len({views.folder.name for views in sets}) < len(sets):
        raise InputError("folders: two have the same name, so their results could not be told apart")
    pairs = [pair for views in sets for pair in views.pairs()]
    if not pairs:
        raise InputError(f"folders: no two views overlap by more than {MIN_OVERLAP:.0%}")
    return pairs


def read_view_set(folder: Path, kind: str | None = None) -> ViewSet:
    """Unless `kind` is given, a folder is LiDAR if it lies in one named `lidar` or holds KITTI `.bin` views."""
    if kind not in (None, OBJECTS, LIDAR):
        raise InputError(f"kind {kind!r}: unknown; choose {OBJECTS} or {LIDAR}")
    truth_file = find_truth_file(folder)
    if truth_file is None:
        raise InputError(f"{folder}: holds no groundTruth.txt")
    poses = {view: pose for view, pose in _read_poses(truth_file).items() if (folder / view).is_file()}
    if len(poses) < 2:
        raise InputError(f"{truth_file}: names fewer than two of the folder's files")
    folder = folder.resolve()
    looks_like_lidar = folder.parent.name == LIDAR or any(view.endswith(".bin") for view in poses)
    return ViewSet(folder, kind or (LIDAR if looks_like_lidar else OBJECTS), poses)


def find_truth_file(folder: Path) -> Path | None:
    # The format comes from Windows, where the name's case varies.
    return next((path for path in sorted(folder.glob("*")) if path.name.lower() == "groundtruth.txt"), None)


def mesh_resolution(points: np.ndarray) -> float:
    """Stands in for a mesh's mean edge length: the mean distance to six neighbours, as a vertex has six edges."""
    sample = points[:: max(1, len(points) // 2000)]
    return float(KDTree(points).query(sample, k=7)[0][:, 1 : len(points)].mean())


def _read_poses(path: Path) -> dict[str, np.ndarray]:
    words = read_words(path)
    try:
        starts = range(4, 4 + 17 * int(words[3]), 17)
        poses = {words[k]: np.array(words[k + 1 : k + 17], dtype=float).reshape(4, 4) for k in starts}
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: expected three words, a count, then a file name and 16 numbers a view") from error
    for view, pose in poses.items():
        if not (np.isfinite(pose).all() and abs(np.linalg.det(pose) - 1) < 0.05):
            raise InputError(f"{path}: the matrix of {view} is not a rigid motion")
    return poses


def _object_viewpoint(points: np.ndarray) -> np.ndarray:
    """A depth camera sits at the origin. A turntable scanner has its origin at the object and looks down -z."""
    centre, size = points.mean(axis=0), np.linalg.norm(np.ptp(points, axis=0))
    return np.zeros(3) if np.linalg.norm(centre) > size else centre + np.array([0, 0, 10 * size])


def _share_near(points: np.ndarray, others: np.ndarray, reach: float) -> float:
    return float(np.isfinite(KDTree(others).query(points, distance_upper_bound=reach)[0]).mean())
