from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from foldreg.geometry.transforms import apply_transform, pose_distances, random_motion, rigid
from foldreg.model import RANKER, Model
from foldreg.pose import copies, search
from foldreg.pose.attempt import make_attempt
from foldreg.pose.candidates import Proposer
from foldreg.pose.finishing import Finisher
from foldreg.pose.hypotheses import propose_poses
from foldreg.pose.matching import Matches, match
from foldreg.pose.pair import Pairing
from foldreg.pose.planning import plan_attempts
from foldreg.pose.ranking import chances, rank, score_poses
from foldreg.pose.verdict import judge
from foldreg.scan import prepare


@pytest.fixture(scope="module")
def attempt_and_truth(example):
    moving, fixed = prepare(example.source, "source"), prepare(example.target, "target")
    truth = rigid(np.eye(3), -fixed.centre) @ example.truth @ rigid(np.eye(3), moving.centre)
    frame, effort = next(plan_attempts(moving, fixed, seed=0))
    return make_attempt(moving.voxels(frame, Model()), fixed.voxels(frame, Model()), frame, effort, Model()), truth


def test_a_cloud_matches_itself_cell_for_cell(attempt_and_truth):
    described = attempt_and_truth[0].moving
    matches, _ = match(described, described, 100, Model())
    assert np.mean((matches.moving == matches.fixed).all(0)) > 0.6
    assert (np.diff(matches.weights) <= 0).all()


def test_the_pose_is_found_among_97_percent_wrong_matches():
    rng = np.random.default_rng(0)
    motion, points = random_motion(rng, 10), rng.uniform(-30, 30, (1000, 3))
    normals = Rotation.random(1000, rng).apply([0, 0, 1])
    moved = np.hstack([apply_transform(motion, points) + rng.normal(0, 0.3, (1000, 3)), normals @ motion[:3, :3].T])
    wrong = np.flatnonzero(np.arange(1000) % 33)
    moved[wrong] = moved[rng.permutation(wrong)]
    sides = (np.ascontiguousarray(side.T, np.float32) for side in (np.hstack([points, normals]), moved))
    poses, _ = propose_poses(Matches(*sides, np.ones(1000, np.float32)), 300)
    assert pose_distances(poses[:1], motion[None], points)[0, 0] < 0.5


def test_icp_pulls_a_near_pose_in(attempt_and_truth):
    attempt, truth = attempt_and_truth
    size, points = attempt.frame.voxel_size, attempt.frame.points_out(attempt.moving.cells.points)
    start = rigid(Rotation.from_rotvec([0.03, -0.02, 0.02]).as_matrix(), np.full(3, 0.7 * size)) @ truth
    before, after = pose_distances(np.stack([start, *attempt.icp(start[None])]), truth[None], points)[:, 0]
    assert before > size > 2 * after


def test_the_true_pose_outscores_shifted_ones(attempt_and_truth):
    attempt, truth = attempt_and_truth
    poses = np.stack([rigid(np.eye(3), shift) @ truth for shift in 0.5 * np.eye(4, 3, -1)])
    assert chances(score_poses(attempt.verify(poses).features, RANKER))[0] > 0.95


def test_chances_leave_room_for_no_pose_being_right():
    assert_allclose(chances(np.log([2.0, 1.0])), [0.5, 0.25])


@pytest.mark.parametrize(("overlap", "looks"), [(0.3, 2), (0.7, 1)])
def test_a_sure_pose_that_shares_little_gets_a_second_look(attempt_and_truth, monkeypatch, overlap, looks):
    def with_overlap(*arguments):
        ranking = rank(*arguments)
        ranking.evidence.overlaps[:] = overlap
        return ranking

    monkeypatch.setattr(search, "rank", with_overlap)
    attempts = iter([attempt_and_truth[0]] * 4)
    assert search.search(attempts).chances[0] > search.SURE_ENOUGH
    assert len(list(attempts)) == 4 - looks


def test_on_noisy_scans_a_rival_does_not_inherit_the_likeliest_poses_chance(example, monkeypatch):
    pair = Pairing.prepare(example.source, example.target, 1.0, map)
    ranking = Proposer(Model())(pair, map)
    finisher = Finisher(pair, ranking.attempt.frame.voxel_size, map)
    fit, rivals = finisher.fit(ranking.poses[0]), rigid(np.eye(3), np.array([1.0, 0, 0])) @ ranking.poses[:1]
    monkeypatch.setattr(copies, "_unrefuted", lambda *_: [replace(fit, pose=rivals[0])])
    _, judgement = copies.among_copies(fit, rivals, judge(ranking), ranking, finisher, map)
    assert not finisher.refiner.is_precise
    assert judgement.verdict == "ambiguous"
    assert_allclose(judgement.rivals, fit.pose[None])
