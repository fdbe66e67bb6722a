"""Poses that the search has no reason to find, yet which decide whether its answer can be trusted.

Where the overlap repeats or is symmetric, the search prefers the copy that shares most, and stops. Where one scan is a
mirror image, it finds the part of the scene that is its own reflection.
"""

import numpy as np

from foldreg.geometry.compiled import kernel
from foldreg.geometry.contact import is_over, touch
from foldreg.geometry.transforms import apply_transform, distinct_poses, invert, pose_distances, rigid, translation
from foldreg.pose.attempt import SAME_POSE, Attempt, make_attempt
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.icp import coarse_icp
from foldreg.pose.matching import Matches, oriented
from foldreg.pose.planning import EFFORTS
from foldreg.pose.ranking import Ranking, rank, score_poses

MOST_REPEATS = 32
_LEAST_KEPT = 0.3  # of a pose's inliers, and of their hold on its weakest motion, that a repeat keeps
_LEAST_HOLD_KEPT = 0.04  # in a thorough search: one upright of a rack, seen from another side, is little
_LEAST_SCORE = -4.5
_MORE_CONFLICT = 0.35  # conflicting cells for each inlier
_MOST_MATCHES = 400
_HYPOTHESES = 8
_LEAST_SUPPORT = 0.04  # of the matches
_WEAKLY_HELD = 0.25  # of the points
_MIRROR = np.diag([-1.0, 1, 1, 1])
_MIRROR_SUPPORT = 0.4  # of the best proper pose's, from which a mirrored one is worth verifying


def find_repeats(pose: np.ndarray, others: np.ndarray, attempt: Attempt, thorough: bool = False) -> np.ndarray:
    """Poses (R, 4, 4) under which the overlap of `pose` lies on the fixed scan too. `others` may be among them.

    A `thorough` search also gives many that only seem to, which suits scans precise enough to refute those.
    """
    frame, moving, fixed = attempt.frame, attempt.moving, attempt.fixed
    pose = frame.poses_in(pose)
    shared = np.flatnonzero(_inliers(pose[None], attempt)[0])
    if len(shared) < 10:
        return np.empty((0, 4, 4))
    points, normals = moving.cells.points[shared].astype(np.float64), moving.cells.normals[shared]
    arms = (points - points.mean(0)) / np.sqrt(points.var(0).sum())
    # Whitened, so that the Hessian of any subset gives the share that it keeps of the hold on each motion.
    jacobian = np.linalg.qr(np.column_stack([np.cross(arms, normals), normals]))[0]

    def retention(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = _inliers(poses, attempt)[:, shared]
        return kept.mean(axis=1), np.linalg.eigvalsh((jacobian.T * kept[:, None]) @ jacobian)[:, 0]

    def credible(poses: np.ndarray) -> np.ndarray:
        """Less those that cut through the other scan, and those that keep little hold and that the ranker rules out."""
        if not len(poses):
            return poses
        evidence = attempt.verify(frame.poses_out(np.concatenate([pose[None], poses])))
        conflict = evidence.conflicting / (evidence.inliers + 1)
        is_likely = score_poses(evidence.features[1:], attempt.model.ranker) > _LEAST_SCORE
        return poses[(conflict[1:] < conflict[0] + _MORE_CONFLICT) & (is_likely | (retention(poses)[1] >= _LEAST_KEPT))]

    def repeating(poses: np.ndarray, leniency: float = 1) -> np.ndarray:
        shares, holds = retention(poses)
        is_held = holds * leniency**3 >= (_LEAST_HOLD_KEPT if thorough else _LEAST_KEPT)
        order = np.argsort(-holds, kind="stable")
        return poses[order[(is_held & (shares * leniency >= _LEAST_KEPT))[order]]]

    def extended(found: np.ndarray, poses: np.ndarray) -> np.ndarray:
        poses = poses[pose_distances(poses, found, points).min(axis=1) > SAME_POSE]
        poses = poses[distinct_poses(poses, points, SAME_POSE / 2)][: 2 * MOST_REPEATS]
        found = np.concatenate([found, credible(repeating(coarse_icp(poses, moving, fixed)))])
        return found[distinct_poses(found, points, SAME_POSE)][: MOST_REPEATS + 1]

    guesses = np.concatenate(
        [frame.poses_in(others), _second_matches(pose, shared, attempt), pose @ _half_turns(points)]
    )
    if thorough:
        guesses = np.concatenate([guesses, repeating(pose @ _slides(points, normals), 1.1)])
    if thorough and len(attempt.matches.weights) < EFFORTS[1].matches:
        more = make_attempt(moving, fixed, frame, EFFORTS[1], attempt.model).hypotheses
        guesses = np.concatenate([guesses, frame.poses_in(more)])
    found, before = extended(pose[None], repeating(guesses, 2)), 1
    while before < len(found):  # one symmetry after another is a symmetry too, and so is one undone
        steps, before = invert(pose) @ found[1:], len(found)
        steps = np.concatenate([steps[:4], invert(steps[:4])])
        found = extended(found, repeating((found[:, None] @ steps).reshape(-1, 4, 4), 1.2))
    return frame.poses_out(found[1:])


def best_mirrored(ranking: Ranking) -> Ranking | None:
    """The likeliest poses of the moving scan's mirror image, as reflections; None where no match speaks for one."""
    attempt = ranking.attempt
    count = min(len(attempt.matches.weights), 700)
    moving, fixed, weights = (np.ascontiguousarray(part[..., :count]) for part in attempt.matches)
    moving = moving * np.array([-1, 1, 1, -1, 1, 1], np.float32)[:, None]
    poses, support = propose_poses(Matches(moving, fixed, weights), 100)
    poses = poses[:12][support[:12] > _MIRROR_SUPPORT * attempt.best_support] @ _MIRROR
    if not len(poses):
        return None
    poses = poses[distinct_poses(poses, attempt.moving.cells.points, SAME_POSE)[:3]]
    return rank(attempt.frame.poses_out(poses), attempt, ranking.earlier)


def _second_matches(pose: np.ndarray, shared: np.ndarray, attempt: Attempt) -> np.ndarray:
    """Hypotheses from matching each of the `shared` cells anywhere but where `pose` puts it."""
    moving, fixed = attempt.moving, attempt.fixed
    cells = shared[np.argsort(-moving.distinctness[shared], kind="stable")[:_MOST_MATCHES]]
    partners = np.empty(len(cells), np.int64)
    places = apply_transform(pose, moving.cells.points[cells]).astype(np.float32)
    _match_elsewhere(moving.features[cells], places, fixed.features, fixed.cells.points, partners)
    matches = Matches(oriented(moving, cells), oriented(fixed, partners), np.ones(len(cells), np.float32))
    poses, support = propose_poses(matches, 80)
    poses = poses[support > _LEAST_SUPPORT * len(cells) / 2][: 3 * _HYPOTHESES]
    return poses[distinct_poses(poses, moving.cells.points, SAME_POSE)[:_HYPOTHESES]]


def _half_turns(points: np.ndarray) -> np.ndarray:
    """About the principal axes of (N, 3) points, through the middle of their bounds. Descriptors that see what differs
    nearby, such as furniture, would miss these."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    middle = axes @ np.mean(np.quantile(points @ axes, [0.02, 0.98], axis=0), axis=0)
    rotations = [2 * np.outer(axis, axis) - np.eye(3) for axis in axes.T]
    return np.array([rigid(rotation, middle - rotation @ middle) for rotation in rotations])


def _slides(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Shifts, a voxel apart, along any direction that few of the (N, 3) points resist. A rack or a colonnade repeats
    that way, and only its few uprights could show the descriptors by how much."""
    strengths, axes = np.linalg.eigh(normals.T @ normals / len(normals))
    reach = int(np.ptp(points @ axes[:, 0])) * (strengths[0] < _WEAKLY_HELD)
    return np.array([translation(axes[:, 0] * step) for step in range(-reach, reach + 1)])


def _inliers(poses: np.ndarray, attempt: Attempt) -> np.ndarray:
    """(H, cells): whether each pose, in voxels, puts each moving cell on the fixed surface."""
    cells, fine = attempt.moving.cells, attempt.fixed.fine
    inliers = np.empty((len(poses), len(cells.points)), np.bool_)
    _mark(np.ascontiguousarray(poses), *cells[:2], *fine[:2], *attempt.fixed.proximity, inliers)
    return inliers


@kernel
def _mark(
    poses: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    other_points: np.ndarray,
    other_normals: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    inliers: np.ndarray,
) -> None:
    for index in range(len(poses)):
        for point in range(len(points)):
            at = touch(poses[index], points, normals, point, other_points, other_normals, slots, cells)
            inliers[index, point] = is_over(at, 1.5) and abs(at.depth) < 0.7 and abs(at.cosine) > 0.8


@kernel
def _match_elsewhere(
    features: np.ndarray, places: np.ndarray, other_features: np.ndarray, other_points: np.ndarray, partners: np.ndarray
) -> None:
    for i in range(len(features)):
        best, most = 0, np.float32(-2)
        for j in range(len(other_features)):
            similarity = np.float32(0)
            for axis in range(features.shape[1]):
                similarity += features[i, axis] * other_features[j, axis]
            if similarity > most:
                squared = np.float32(0)
                for axis in range(3):
                    squared += (places[i, axis] - other_points[j, axis]) ** 2
                best, most = (j, similarity) if squared > (1.3 * SAME_POSE) ** 2 else (best, most)
        partners[i] = best
