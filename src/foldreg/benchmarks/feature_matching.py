"""The PPF-FoldNet paper's test of a descriptor: how many mutual nearest neighbours are true matches."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.pairs import generator_for, motion_for
from foldreg.benchmarks.results import ResultsFile, Row
from foldreg.benchmarks.runner import run_missing
from foldreg.benchmarks.threedmatch import LogEntry, Scene
from foldreg.errors import InputError
from foldreg.executors import Executor, Track
from foldreg.geometry.mutual import mutual_nearest
from foldreg.geometry.transforms import apply_transform, invert, rigid

KEYPOINTS = 5000
INLIER_CENTIMETRES = 10
SWEPT_CENTIMETRES = range(21)
INLIER_RATIO_TO_MATCH = 0.05


class ShownFragment(NamedTuple):
    """A fragment as a descriptor meets it, named `<variant>/<scene>/<number>`. `motion` took it there."""

    name: str
    points: np.ndarray
    keypoints: np.ndarray
    viewpoint: np.ndarray
    motion: np.ndarray


Described = tuple[np.ndarray, np.ndarray]
"""(K, 3) keypoints and their (K, D) features."""
Describer = Callable[[ShownFragment], Described]


@dataclass(frozen=True)
class Variant:
    """A way to show a fragment: as stored, moved at random, rotated about z, or subsampled."""

    name: str
    moved: bool = False
    degrees_about_z: int = 0
    keep_one_in: int = 1

    def show(self, scene: Scene, fragment: int, keypoints: int) -> ShownFragment:
        """Every variant has the same keypoints, chosen before any subsampling."""
        name, view = f"{scene.name}/{fragment}", scene.load(fragment)
        rotation = rigid(Rotation.from_euler("z", self.degrees_about_z, degrees=True).as_matrix(), np.zeros(3))
        motion = rotation @ motion_for(name, view, plain=not self.moved)
        points = apply_transform(motion, view.points)
        kept = generator_for(f"{name}/sparse").permutation(len(points)) % self.keep_one_in == 0
        chosen = generator_for(f"{name}/keypoints").permutation(len(points))[:keypoints]
        return ShownFragment(f"{self.name}/{name}", points[kept], points[chosen], motion[:3, 3], motion)


PLAIN, ROTATED = Variant("plain"), Variant("rotated", moved=True)
SPARSE = (PLAIN, *(Variant(f"sparse-{step}", keep_one_in=step) for step in (2, 4, 8, 16)))
TURNED = (PLAIN, *(Variant(f"turned-{degrees}", degrees_about_z=degrees) for degrees in range(60, 360, 60)))
VARIANTS = {variant.name: variant for variant in (PLAIN, ROTATED, *SPARSE, *TURNED)}


@dataclass(frozen=True)
class MatchRow(Row):
    """`inlier_ratios` has one for each inlier distance from 0 to 20 cm. Older files lack it."""

    matches: int
    inlier_ratio: float
    inlier_ratios: Sequence[float] = ()


class SceneMatcher:
    """Matches the pairs of one scene with one descriptor, which sees each fragment once in each variant."""

    def __init__(self, scene: Scene, method: str, describe: Describer, executor: Executor, keypoints: int = KEYPOINTS):
        self.scene, self.method, self.describe = scene, method, describe
        self.executor, self.keypoints = executor, keypoints
        self._described: dict[tuple[Variant, int], Any] = {}

    def run(
        self, results: ResultsFile[MatchRow], source: Variant, target: Variant, tracker: Callable[[str], Track]
    ) -> list[MatchRow]:
        """A row for each of the scene's links, consecutive fragments included."""
        scene, title = self.scene, f"{self.method}, {self.scene.name}, {source.name}"
        tasks = {(scene.pair_id(link), self.method): link for link in scene.links}
        missing = [link for key, link in tasks.items() if key not in results.rows]
        needed = dict.fromkeys(end for link in missing for end in ((source, link.source), (target, link.target)))
        self._described = {end: self._described[end] for end in needed if end in self._described}
        self._describe_all([end for end in needed if end not in self._described], title, tracker)

        def arguments(link: LogEntry) -> tuple[Any, ...]:
            row = partial(MatchRow, scene.pair_id(link), self.method, link.suite, scene.name, scene.tuning)
            return row, self._described[source, link.source], self._described[target, link.target], link.truth

        return run_missing(results, tasks, _match, arguments, self.executor, tracker(f"{title}, pairs"))

    def _describe_all(self, ends: list[tuple[Variant, int]], title: str, tracker: Callable[[str], Track]) -> None:
        def arguments(end: tuple[Variant, int]) -> tuple[Describer, ShownFragment]:
            return self.describe, end[0].show(self.scene, end[1], self.keypoints)

        found = dict(self.executor.each(_in_stored_frame, ends, arguments, tracker(f"{title}, fragments")))
        widths = {fragment: features.shape[1] for (_, fragment), (_, features) in found.items()}
        for fragment, width in widths.items():
            if width != Counter(widths.values()).most_common()[0][0]:
                raise InputError(f"{title}: the features of fragment {fragment} differ in length from the others'")
        self._described |= {end: self.executor.share(described) for end, described in found.items()}


def match_errors(source: Described, target: Described, target_from_source: np.ndarray) -> np.ndarray:
    """How far apart the true pose leaves the two ends of each mutual match."""
    (source_points, source_features), (target_points, target_features) = source, target
    if source_features.shape[1] != target_features.shape[1]:
        raise InputError("the features of two fragments differ in length")
    sources, targets = mutual_nearest(source_features, target_features)
    return np.linalg.norm(apply_transform(target_from_source, source_points[sources]) - target_points[targets], axis=1)


def _in_stored_frame(describe: Describer, shown: ShownFragment) -> Described:
    points, features = describe(shown)
    return apply_transform(invert(shown.motion), points), features


def _match(row: Callable[..., MatchRow], source: Described, target: Described, truth: np.ndarray) -> MatchRow:
    errors = match_errors(source, target, truth)
    ratios = [float(np.sum(errors < centimetres / 100) / max(len(errors), 1)) for centimetres in SWEPT_CENTIMETRES]
    return row(len(errors), ratios[INLIER_CENTIMETRES], ratios)
