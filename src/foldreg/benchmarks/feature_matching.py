"""The PPF-FoldNet paper's test of a descriptor: how many mutual nearest neighbours are true matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldreg.benchmarks.methods import Describer
from foldreg.benchmarks.pairs import generator_for, motion_for
from foldreg.benchmarks.results import ResultsFile, Row
from foldreg.benchmarks.runner import Track
from foldreg.benchmarks.threedmatch import Link, Scene
from foldreg.geometry.transforms import apply_transform, invert

KEYPOINTS = 5000
INLIER_DISTANCE = 0.1
INLIER_RATIO_TO_MATCH = 0.05
QUERIES_PER_BLOCK = 256  # keeps a block of scores in the processor's cache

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
) -> list[MatchRow]:
    """A row for each describer and each `every`th overlapping pair, consecutive fragments included."""
    links = [(scene, link) for scene in scenes for link in scene.links][::every]
    jobs = {(scene.pair_id(link), name): (scene, link) for scene, link in links for name in describers}
    described: dict[tuple[str, int], Described] = {}
    scene_in_hand = None
    for pair_id, name in track([key for key in jobs if key not in results.rows]):
        scene, link = jobs[pair_id, name]
        if scene is not scene_in_hand:
            described, scene_in_hand = {}, scene
        for fragment in (link.source, link.target):
            if (name, fragment) not in described:
                described[name, fragment] = _describe_fragment(describers[name], scene, fragment, plain)
        matches, ratio = _count_matches(described[name, link.source], described[name, link.target], link)
        results.add(MatchRow(pair_id, name, link.suite, scene.name, scene.tuning, matches, ratio))
    return [results.rows[key] for key in jobs]


def mutual_nearest(source_features: np.ndarray, target_features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the source and target rows that are each other's nearest."""
    forward = _nearest(source_features, target_features)
    chosen_targets = np.unique(forward)
    their_sources = _nearest(target_features[chosen_targets], source_features)
    mutual = forward[their_sources] == chosen_targets
    return their_sources[mutual], chosen_targets[mutual]


def _nearest(queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    # The nearest c maximises q.c - |c|^2 / 2, which an extra column turns into one matrix product.
    queries = np.column_stack([queries, np.ones(len(queries))]).astype(np.float32)
    candidates = np.column_stack([candidates, -0.5 * np.square(candidates).sum(axis=1)]).astype(np.float32)
    starts = range(0, len(queries), QUERIES_PER_BLOCK)
    return np.concatenate([(queries[k : k + QUERIES_PER_BLOCK] @ candidates.T).argmax(axis=1) for k in starts])


def _describe_fragment(describe: Describer, scene: Scene, fragment: int, plain: bool) -> Described:
    name, scan = f"{scene.name}/{fragment}", scene.load(fragment)
    motion = motion_for(name, scan, plain)
    scan = scan.moved(motion)
    chosen = generator_for(f"{name}/keypoints").permutation(len(scan.points))[:KEYPOINTS]
    points, features = describe(scan, scan.points[chosen])
    return apply_transform(invert(motion), points), features


def _count_matches(source: Described, target: Described, link: Link) -> tuple[int, float]:
    """The number of mutual matches, and the share of them that are true."""
    (source_points, source_features), (target_points, target_features) = source, target
    sources, targets = mutual_nearest(source_features, target_features)
    gaps = np.linalg.norm(apply_transform(link.truth, source_points[sources]) - target_points[targets], axis=1)
    return len(gaps), float(np.mean(gaps < INLIER_DISTANCE)) if len(gaps) else 0.0
