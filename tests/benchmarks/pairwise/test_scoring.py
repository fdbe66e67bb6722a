from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldreg import Cloud
from foldreg.benchmarks.pairwise.protocol import PairRow, PairwiseRun, scoring_steps
from foldreg.benchmarks.pairwise.report import summarise_method
from foldreg.benchmarks.scans import measure_overlap
from foldreg.benchmarks.views import SensorView
from foldreg.geometry.transforms import invert, rigid


def shift(*offset):
    return rigid(np.eye(3), np.array(offset, float))


def judge(source, target, pose, truth, gicp_share=1.0):
    """The RMSE before and after GICP."""
    prepare, score = scoring_steps(gicp_share)
    return score(prepare(source), prepare(target), pose, truth)


@pytest.fixture
def lifted(folder, load, poses):
    """Judges the first pair's true pose, raised off the surface by so many mesh resolutions."""
    views = load(folder)

    def lifted(height, gicp_share=1.0):
        pose = invert(poses["view1.ply"]) @ shift(0, 0, height * views.resolution) @ poses["view2.ply"]
        return judge(
            views.views["view2.ply"], views.views["view1.ply"], pose, views.truth("view1.ply", "view2.ply"), gicp_share
        )

    return lifted


def test_true_poses_stay_within_the_limit(folder, load):
    views = load(folder)
    for (target, source), truth in views.truths.items():
        coarse, final = judge(views.views[source], views.views[target], truth, truth)
        assert (coarse, final <= 5) == (pytest.approx(0, abs=1e-9), True)


@pytest.mark.parametrize("gicp_share", [1.0, 0.5])
def test_gicp_saves_a_pose_within_its_reach_and_none_beyond(lifted, gicp_share):
    coarse, final = lifted(6, gicp_share)
    assert (coarse, final < 1.5) == (pytest.approx(6), True)
    assert lifted(12, gicp_share) == pytest.approx([12, 12])


def test_without_gicp_the_coarse_pose_is_judged(lifted):
    assert lifted(4, gicp_share=0) == pytest.approx([4, 4])


@pytest.mark.parametrize("offset", [0, 5e6])
def test_rmse_by_hand(offset):
    # A quarter turn about z moves these by sqrt(2), 2 sqrt(2), 0 and 3 sqrt(2): the mean square is 28 / 4.
    points = np.array([[1.0, 0, 0], [0, 2, 0], [0, 0, 5], [3, 0, 1]])
    source, target = (SensorView(Cloud(own + offset), np.zeros(3), 0.5, 4) for own in (points, points[:2]))
    turn = rigid(Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.zeros(3))
    there = shift(offset, offset, offset)
    score = judge(source, target, there @ turn @ invert(there), np.eye(4), gicp_share=0)
    assert score[0] == pytest.approx(np.sqrt(7) / 0.5)


def test_overlap_of_meshes_is_by_area_and_of_clouds_by_points(folder, load):
    views = load(folder)
    clouds = {name: replace(view, cloud=Cloud(view.points)) for name, view in views.views.items()}
    first, *others = clouds
    overlaps = [
        [measure_overlap(own[name], own[first], views.truth(first, name)) for name in others]
        for own in (views.views, clouds)
    ]
    # They share 23 and 17 of 29 columns of cells, or 24 and 18 of 30 columns of points; 1 and 2 more are in reach.
    assert overlaps[0] == pytest.approx([24 / 29, 18 / 29, 0], abs=0.02)
    assert overlaps[1] == pytest.approx([26 / 30, 20 / 30, 0], abs=0.02)


def test_surfaces_that_cross_do_not_overlap(folder, load):
    view = load(folder).views["view1.ply"]
    centre, along = view.points.mean(axis=0), view.points[29] - view.points[0]
    turn = rigid(Rotation.from_rotvec(along / np.linalg.norm(along) * np.pi / 2).as_matrix(), np.zeros(3))
    assert measure_overlap(view, view, shift(*centre) @ turn @ shift(*-centre)) == 0


def test_only_large_views_are_sampled():
    sets = [SimpleNamespace(views={"": SimpleNamespace(usual_count=count)}) for count in (100_000, 500_000)]
    assert [PairwiseRun(None, None, None).gicp_share_for(views) for views in sets] == [1, 0.05]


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
