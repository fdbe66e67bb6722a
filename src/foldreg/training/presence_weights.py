"""Fits `pose.presence.WEIGHTS` on generated tables of parts: `python -m foldreg.training.presence_weights`."""

import sys

import numpy as np
from scipy.optimize import minimize

from foldreg.geometry.transforms import apply_transform, pose_distances, random_motion, translation
from foldreg.pose.copy_finder import CopyFinder
from foldreg.pose.pair import Pairing
from foldreg.training.scenes.chance import Noise, Rng, log_uniform, sometimes
from foldreg.training.scenes.clutter import thing
from foldreg.training.scenes.objects import build_object
from foldreg.training.scenes.scanners import pinhole_rays, sample_surface, turn_rays
from foldreg.training.scenes.shapes import Mesh, angles_of, box, join, rotation, unit
from foldreg.training.scenes.stage import MISS, Stage

_SCENES = 72
_INSPECTED = 24
_RIDGE = 0.15
_BOUNDS = [(None, None), (0, None), (None, 0), (0, None), (None, 0)]


def table_of_parts(rng: Rng, part: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """One depth frame of up to three copies of a part among other things, and the copies' poses."""
    places = rng.permutation(np.indices((3, 3)).reshape(2, -1).T - 1) * rng.uniform(0.9, 1.8)
    poses, meshes = [], [box((14, 14, 0.2), (0, 0, -0.2))]
    for index, place in enumerate(places):
        is_copy = index == 0 or (index < 3 and rng.random() < 0.5)
        shape = part if is_copy else build_object(rng) if rng.random() < 0.5 else thing(rng, 1.5)
        pose = random_motion(rng)
        height = sometimes(rng, 0.4, 1.2) - apply_transform(pose, shape.vertices)[:, 2].min()  # as in a pile
        pose = translation(np.append(place, height)) @ pose
        meshes.append(shape.with_vertices(apply_transform(pose, shape.vertices)))
        poses += [pose] * is_copy
    eye = unit(np.append(rng.normal(0, 1.1, 2), 1)) * rng.uniform(10, 16)
    rays = turn_rays(pinhole_rays(4.5 / np.linalg.norm(eye), 280, 240), rotation(*angles_of(-eye)))
    hits = Stage(join(meshes)).cast(eye, rays)
    seen, noise = (hits.distance < MISS) & (hits.cosine > rng.uniform(0.1, 0.35)), log_uniform(rng, 0.002, 0.025)
    exact = eye + rays[seen] * hits.distance[seen, None]
    errors = noise * (rng.normal(0, 0.7, len(exact)) + Noise(rng, 0.1)(exact) + Noise(rng, 0.6)(exact))
    return exact + rays[seen] * errors[:, None], np.array(poses)


def labelled_evidence(rng: Rng) -> list[tuple[np.ndarray, bool]]:
    """For the poses that the search inspects in one scene: the evidence, and whether a copy is there."""
    part = build_object(rng)
    scene, truths = table_of_parts(rng, part)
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
