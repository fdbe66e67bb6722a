"""The PPF-FoldNet paper's test of a descriptor: how many mutual nearest neighbours are true matches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldreg.benchmarks.methods import Describer
from foldreg.benchmarks.pairs import Scan, generator_for, motion_for
from foldreg.benchmarks.results import ResultsFile, Row
from foldreg.benchmarks.threedmatch import Link, Scene
from foldreg.executors import Executor, Track
from foldreg.geometry.mutual import mutual_nearest
from foldreg.geometry.transforms import apply_transform, invert

KEYPOINTS = 5000
INLIER_DISTANCE = 0.1
INLIER_RATIO_TO_MATCH = 0.05

Described = tuple[np.ndarray, np.ndarray]
"""(K, 3) keypoints in the fragment's stored frame, and their (K, D) features."""


@dataclass(frozen=True)
class MatchRow(Row):
    matches: int
    inlier_ratio: float


def run_feature_matching(
    scenes: Sequence[Scene],
    describers: Mapping[str, Describer],
    results: ResultsFile[MatchRow],
    *,
    every: int = 1,
    plain: bool = False,
    track: Track = iter,
    executor: Executor | None = None,
) -> list[MatchRow]:
    """A row for each describer and each `every`th overlapping pair, consecutive fragments included."""
    links = [(scene, link) for scene in scenes for link in scene.links][::every]
    jobs = {(scene.pair_id(link), name): (scene, link) for scene, link in links for name in describers}
    waiting: dict[tuple[Scene, str], list[Link]] = {}
    for (pair_id, name), (scene, link) in jobs.items():
        if (pair_id, name) not in results.rows:
            waiting.setdefault((scene, name), []).append(link)
    rows = (
        MatchRow(scene.pair_id(link), name, link.suite, scene.name, scene.tuning, len(gaps), inlier_ratio(gaps))
        for (scene, name), its_links in waiting.items()
        for link, gaps in _match_scene(describers[name], scene, its_links, plain, executor or Executor())
    )
    for _, row in zip(track(range(sum(map(len, waiting.values())))), rows, strict=True):
        results.add(row)
    return [results.rows[key] for key in jobs]


def keypoint_rows(fragment_name: str, point_count: int, wanted: int = KEYPOINTS) -> np.ndarray:
    """Which points of the fragment called `<scene>/<number>` are its keypoints."""
    return generator_for(f"{fragment_name}/keypoints").permutation(point_count)[:wanted]


def match_gaps(source: Described, target: Described, target_from_source: np.ndarray) -> np.ndarray:
    """How far apart the true pose leaves the two ends of each mutual match."""
    (source_points, source_features), (target_points, target_features) = source, target
    sources, targets = mutual_nearest(source_features, target_features)
    return np.linalg.norm(apply_transform(target_from_source, source_points[sources]) - target_points[targets], axis=1)


def inlier_ratio(gaps: np.ndarray, distance: float = INLIER_DISTANCE) -> float:
    """The share of matches that are true."""
    return float(np.mean(gaps < distance)) if len(gaps) else 0.0


def _match_scene(
    describe: Describer, scene: Scene, links: Sequence[Link], plain: bool, executor: Executor
) -> Iterator[tuple[Link, np.ndarray]]:
    """Each link with the gaps of its matches. Each fragment is described once."""
    fragments = sorted({fragment for link in links for fragment in (link.source, link.target)})
    found = executor.each(_describe, fragments, lambda k: (describe, f"{scene.name}/{k}", scene.load(k), plain))
    described = {fragment: executor.share(description) for fragment, description in found}
    return executor.each(match_gaps, links, lambda link: (described[link.source], described[link.target], link.truth))


def _describe(describe: Describer, name: str, scan: Scan, plain: bool) -> Described:
    motion = motion_for(name, scan, plain)
    scan = scan.moved(motion)
    points, features = describe(scan, scan.points[keypoint_rows(name, len(scan.points))])
    return apply_transform(invert(motion), points), features
