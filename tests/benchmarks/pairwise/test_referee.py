from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldreg import Cloud
from foldreg.benchmarks.pairwise.referee import Referee, usual_gicp_share
from foldreg.benchmarks.pairwise.runner import PairRow
from foldreg.benchmarks.pairwise.summary import summarise_method
from foldreg.benchmarks.pairwise.views import View
from foldreg.geometry.transforms import invert, rigid


def shift(*offset):
    return rigid(np.eye(3), np.array(offset, float))


def judge(source, target, pose, truth, gicp_share=1.0):
    referee = Referee(gicp_share)
    return referee(referee.prepare(source), referee.prepare(target), pose, truth)


@pytest.fixture
def lifted(folder, load, poses):
    """Judges the first pair's true pose, raised off the surface by so many mesh resolutions."""
    views = load(folder)

    def lifted(height, gicp_share=1.0):
        pose = invert(poses["view1.ply"]) @ shift(0, 0, height * views.resolution) @ poses["view2.ply"]
        return judge(views.views[1], views.views[0], pose, views.truths[0, 1], gicp_share)

    return lifted


def test_true_poses_pass_and_no_pose_fails(folder, load):
    views = load(folder)
    for (i, j), truth in views.truths.items():
        score = judge(views.views[j], views.views[i], truth, truth)
        assert (score.registered, score.coarse_rmse) == (True, 0)
        assert judge(views.views[j], views.views[i], None, truth)[:3] == (False, None, None)


@pytest.mark.parametrize("gicp_share", [1.0, 0.5])
def test_gicp_saves_a_pose_within_its_reach_and_none_beyond(lifted, gicp_share):
    near, far = lifted(6, gicp_share), lifted(12, gicp_share)
    assert (near.registered, near.coarse_rmse, near.rmse < 1.5) == (True, pytest.approx(6), True)
    assert (far.registered, far.coarse_rmse, far.rmse) == (False, pytest.approx(12), pytest.approx(12))


def test_without_gicp_the_limit_is_five_resolutions(lifted):
    assert [lifted(height, gicp_share=0).registered for height in (4.99, 5.01)] == [True, False]


@pytest.mark.parametrize("offset", [0, 5e6])
def test_rmse_by_hand(offset):
    # A quarter turn about z moves these by sqrt(2), 2 sqrt(2), 0 and 3 sqrt(2): the mean square is 28 / 4.
    points = np.array([[1.0, 0, 0], [0, 2, 0], [0, 0, 5], [3, 0, 1]])
    source, target = (View(Cloud(own + offset), np.zeros(3), 0.5, 4) for own in (points, points[:2]))
    turn = rigid(Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.zeros(3))
    there = shift(offset, offset, offset)
    score = judge(source, target, there @ turn @ invert(there), np.eye(4), gicp_share=0)
    assert (score.registered, score.coarse_rmse) == (False, pytest.approx(np.sqrt(7) / 0.5))


def test_overlap_of_meshes_is_by_area_and_of_clouds_by_points(folder, load):
    views = load(folder)
    clouds = [replace(view, cloud=Cloud(view.points)) for view in views.views]
    overlaps = [
        [judge(own[j], own[0], None, views.truths[0, j]).overlap for j in (1, 2, 3)] for own in (views.views, clouds)
    ]
    # They share 23 and 17 of 29 columns of cells, or 24 and 18 of 30 columns of points; 1 and 2 more are in reach.
    assert overlaps[0] == pytest.approx([24 / 29, 18 / 29, 0], abs=0.02)
    assert overlaps[1] == pytest.approx([26 / 30, 20 / 30, 0], abs=0.02)


def test_surfaces_that_cross_do_not_overlap(folder, load):
    view = load(folder).views[0]
    centre, along = view.points.mean(axis=0), view.points[29] - view.points[0]
    turn = rigid(Rotation.from_rotvec(along / np.linalg.norm(along) * np.pi / 2).as_matrix(), np.zeros(3))
    assert judge(view, view, None, shift(*centre) @ turn @ shift(*-centre)).overlap == 0


def test_only_large_views_are_sampled():
    assert [usual_gicp_share(count) for count in (100_000, 500_000)] == [1, 0.05]


def test_figures_by_hand():
    def row(target, source, overlap, coarse_rmse, registered, times):
        return PairRow(
            "", "", "", "", False, target, source, overlap, registered, coarse_rmse, 0, times, times, None, None
        )

    # Preparing a, b and c costs 10, 20 and 30 s, and two processes each prepared c.
    figures = summarise_method(
        [
            row("a", "b", 0.9, 2.0, True, [20, 10, 1]),
            row("a", "c", 0.3, 7.0, True, [29, 10, 2]),
            row("b", "c", 0.1, 3.0, False, [31, 20, 3]),
        ]
    )
    assert (figures["registered"], figures["right_before_gicp"], figures["coarse_rmse"]) == (2, 2, 4.5)
    assert figures["cpu_seconds"] == pytest.approx((60 + 6) / 3)
    assert [tuple(band.values()) for band in figures["by_overlap"].values()] == [(1, 0), (1, 1), (0, 0), (1, 1)]
