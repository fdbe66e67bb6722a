"""Fits `pose.presence.WEIGHTS` on generated tables of parts: `python -m foldreg.training.presence_weights`."""

import sys

import numpy as np
from scipy.optimize import minimize

from foldreg.geometry.transforms import pose_distances, translation, unit
from foldreg.pose.copy_finder import CopyFinder
from foldreg.pose.pair import Pairing
from foldreg.training.scenes.chance import Rng, log_uniform
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.scanners import sample_surface
from foldreg.training.scenes.shapes import join
from foldreg.training.scenes.stage import Stage
from foldreg.training.scenes.tables import depth_frame, lay_table

_SCENES = 72
_INSPECTED = 24
_RIDGE = 0.15
_BOUNDS = [(None, None), (0, None), (None, 0), (0, None), (None, 0)]


def labelled_evidence(rng: Rng) -> list[tuple[np.ndarray, bool]]:
    """For the poses that the search inspects in one scene: the evidence, and whether a copy is there."""
    part = build_object(rng)
    meshes, truths = lay_table(rng, part, int(rng.integers(1, 4)), 7)
    eye = unit(np.append(rng.normal(0, 1.1, 2), 1)) * rng.uniform(10, 16)
    scene = depth_frame(rng, Stage(join(meshes)), eye, 4.5, 280, log_uniform(rng, 0.002, 0.025)).points
    pair = Pairing.prepare(sample_surface(rng, part, 15_000).points, scene, 1.0, map)
    finder = CopyFinder.prepare(pair, pair.source, 0, map)
    poses, _ = finder.search.candidates(
        np.zeros(len(finder.search.scene.points), np.bool_), 0, lambda poses: np.ones(len(poses), np.bool_), map
    )
    truths = translation(-pair.target.centre) @ truths @ translation(pair.source.centre)
    rows, seen = [], set()
    for presence in map(finder.inspector.inspect, poses[:_INSPECTED]):
        misses = pose_distances(presence.pose[None], truths, pair.source.points[::20])[0]
        is_right = misses.min() < 0.08 and misses.argmin() not in seen
        # Another pose at a copy's own place may be a symmetry of the part, so it is neither right nor wrong.
        is_wrong = np.linalg.norm(truths[:, :3, 3] - presence.pose[:3, 3], axis=1).min() > 0.15
        seen |= {misses.argmin()} if is_right else set()
        if presence.evidence is not None and (is_right or is_wrong):
            rows.append((presence.evidence, bool(is_right)))
    return rows


def fit_weights(rows: list[tuple[np.ndarray, bool]]) -> np.ndarray:
    """A logistic regression with a slight ridge. Each kind of evidence may count only for its own side."""
    evidence, signs = np.array([row for row, _ in rows]), np.array([1 if label else -1 for _, label in rows])

    def cost(weights: np.ndarray) -> float:
        return (
            np.logaddexp(0, -signs * (evidence @ weights)).sum() + _RIDGE * np.square(weights * evidence.std(0)).sum()
        )

    return minimize(cost, np.zeros(evidence.shape[1]), bounds=_BOUNDS).x


if __name__ == "__main__":
    labelled = [row for seed in range(_SCENES) for row in labelled_evidence(np.random.default_rng(seed))]
    np.savetxt(sys.stdout, [fit_weights(labelled)], "%.1f", ", ")
