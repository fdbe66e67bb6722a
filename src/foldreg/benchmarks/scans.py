"""Folders of views with a `groundTruth.txt`: object scans and LiDAR sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foldreg.benchmarks.pairs import SCANS_KEPT, Pair, Scan, read_scan
from foldreg.benchmarks.rules import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, lidar_rule, rmse_rule
from foldreg.benchmarks.truths import TRUTH_FILE, Place, find_file, listed_overlaps, read_poses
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
        return (read_scan if self.kind == LIDAR else _read_object_view)(self.folder / view)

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
        return max(share_near(first, KDTree(second), reach), share_near(second, KDTree(first), reach))

    @cached_property
    def _listed_overlaps(self) -> dict[frozenset[str], float]:
        return listed_overlaps(self.folder)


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
    poses = {view: pose for view, pose in read_poses(truth_file).items() if (folder / view).is_file()}
    if len(poses) < 2:
        raise InputError(f"{truth_file}: names fewer than two of the folder's files")
    folder = folder.resolve()
    looks_like_lidar = folder.parent.name == LIDAR or any(view.endswith(".bin") for view in poses)
    return ViewSet(folder, kind or (LIDAR if looks_like_lidar else OBJECTS), poses)


def find_truth_file(folder: Path) -> Place | None:
    return find_file(folder, TRUTH_FILE)


def mesh_resolution(points: np.ndarray) -> float:
    """Stands in for a mesh's mean edge length: the mean distance to six neighbours, as a vertex has six edges."""
    sample = points[:: max(1, len(points) // 2000)]
    return float(KDTree(points).query(sample, k=7)[0][:, 1 : len(points)].mean())


def object_viewpoint(points: np.ndarray) -> np.ndarray:
    """A depth camera sits at the origin. A turntable scanner has its origin at the object and looks down -z."""
    centre, size = points.mean(axis=0), np.linalg.norm(np.ptp(points, axis=0))
    return np.zeros(3) if np.linalg.norm(centre) > size else centre + np.array([0, 0, 10 * size])


def share_near(points: np.ndarray, others: KDTree, reach: float) -> float:
    return float(np.isfinite(others.query(points, distance_upper_bound=reach)[0]).mean())


@lru_cache(maxsize=SCANS_KEPT)
def _read_object_view(path: Path) -> Scan:
    points = read_scan(path).points
    return Scan.seen_from(points, object_viewpoint(points))
