"""Fits `pose.presence.WEIGHTS` on generated tables of parts: `python -m foldreg.training.presence_weights`."""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.silhouette import RayIndex
from foldreg.geometry.transforms import pose_distances, translation, unit
from foldreg.model import Model
from foldreg.pose.copy_finder import CopyFinder
from foldreg.pose.likeness import Likeness
from foldreg.pose.pair import Pairing
from foldreg.training.scenes.chance import Noise, Rng, log_uniform
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.scanners import sample_surface
from foldreg.training.scenes.shapes import join
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.tables import depth_frame, lay_table

_SCENES = 240
_INSPECTED = 8
_RIDGE = 0.25
_SEEN_THROUGH = 6  # its place in the evidence
_BOUNDS = [(None, None), (0, None), (None, 0), (0, None), (0, None), (None, 0), (None, 0), (0, None)]


def labelled_evidence(rng: Rng) -> list[tuple[np.ndarray, bool]]:
    """For the poses that the search inspects in one scene: the evidence, and whether a copy is there."""
    part = build_object(rng)
    meshes, truths = lay_table(rng, part, int(rng.choice([1, 1, 2, 3, 8])), 8)
    eye, noise = unit(np.append(rng.normal(0, 1.1, 2), 1)) * rng.uniform(10, 16), log_uniform(rng, 0.002, 0.035)
    scene = depth_frame(rng, Stage(join(meshes)), eye, 4.5, 280, noise).points
    if noise > 0.006 and rng.random() < 0.75:
        scene = _smeared(rng, scene, eye, noise)
    pair = Pairing.prepare(sample_surface(rng, part, 15_000).points * rng.normal(1, noise, 3), scene, 1.0, map)
    finder = CopyFinder.prepare(pair, pair.source, Model(), 0, map)
    search, inspector = finder.search, finder.inspector
    view = RayIndex.of(search.frame.points_out(search.scene.points), eye - pair.target.centre)
    truths = translation(-pair.target.centre) @ truths @ translation(pair.source.centre)
    rows, seen = [], set()
    # Chosen without the sensor's help, so that the same poses serve for both rows of weights.
    poses = replace(finder, inspector=replace(inspector, view=None)).shortlist()[:_INSPECTED]
    for presence in map(replace(inspector, view=view).inspect, poses):
        misses = pose_distances(presence.pose[None], truths, pair.source.points[::20])[0]
        is_right = misses.min() < 0.1 and misses.argmin() not in seen
        # Another pose at a copy's own place may be a symmetry of the part, so it is neither right nor wrong.
        is_wrong = np.linalg.norm(truths[:, :3, 3] - presence.pose[:3, 3], axis=1).min() > 0.15
        seen |= {misses.argmin()} if is_right else set()
        if is_right or is_wrong:
            likeness = Likeness.around(presence.pose, pair.source, pair.target, finder.model, map)
            agreed = inspector.agreed(presence, likeness.agreements(presence.pose[None])[0])
            rows.append((agreed.evidence, bool(is_right)))
    return rows


def _smeared(rng: Rng, points: np.ndarray, eye: np.ndarray, noise: float) -> np.ndarray:
    """As a cheap depth camera filters its image: near things grow fatter, and their edges trail off backwards."""
    rays, ranges = unit(points - eye), np.linalg.norm(points - eye, axis=1)
    around = nearest(build_tree(rays), rays, 20)
    ranges = np.quantile(ranges[around[:, : rng.integers(2, 20)]], rng.uniform(0.1, 0.5), axis=1)
    ranges = ranges[around[:, : rng.integers(2, 20)]].mean(axis=1)
    ranges += noise * (rng.normal(0, 0.3, len(rays)) + rng.uniform(0, 1.5) * Noise(rng, 0.3)(points))
    return np.asarray(eye + rays * ranges[:, None])


def fit_weights(rows: list[tuple[np.ndarray, bool]], has_sensor: bool) -> np.ndarray:
    """A logistic regression with a slight ridge. Each kind of evidence may count only for its own side."""
    evidence, signs = np.array([row for row, _ in rows]), np.array([1 if label else -1 for _, label in rows])
    evidence[:, _SEEN_THROUGH] *= has_sensor

    def cost(weights: np.ndarray) -> float:
        return (
            np.logaddexp(0, -signs * (evidence @ weights)).sum() + _RIDGE * np.square(weights * evidence.std(0)).sum()
        )

    return minimize(cost, np.zeros(evidence.shape[1]), bounds=_BOUNDS).x


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        scenes = pool.map(labelled_evidence, map(np.random.default_rng, range(_SCENES)))
        labelled = [row for scene in scenes for row in scene]
    np.savetxt(sys.stdout, [fit_weights(labelled, has_sensor) for has_sensor in (False, True)], "%.1f", ", ")
