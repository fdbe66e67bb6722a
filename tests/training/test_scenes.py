from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import KDTree

pytest.importorskip("embreex")

from foldreg.training.scenes import KINDS, generate_scans
from foldreg.training.scenes.clay import Clay
from foldreg.training.scenes.handheld import Flaws, fragment
from foldreg.training.scenes.scanners import Lidar, sample_surface
from foldreg.training.scenes.shapes import box
from foldreg.training.scenes.stage import Stage


@pytest.mark.parametrize("kind", KINDS)
def test_scans_are_well_formed_and_repeatable(kind):
    scans = generate_scans(kind, np.random.default_rng(0))
    again = generate_scans(kind, np.random.default_rng(0))
    assert 6 <= len(scans) <= 10
    for scan, repeat in zip(scans, again, strict=True):
        assert len(scan.points) >= 1500
        assert scan.points.dtype == np.float64
        assert np.isfinite(scan.points).all()
        np.testing.assert_array_equal(scan.points, repeat.points)
        np.testing.assert_allclose(np.linalg.norm(scan.facing, axis=1), 1)
        if scan.sensor is not None:
            assert (((scan.sensor - scan.points) * scan.facing).sum(axis=1) > 0).all()


def test_room_scans_share_a_frame_and_overlap_both_little_and_much():
    overlaps = []
    for seed in range(4):
        trees = [KDTree(scan.points) for scan in generate_scans("room", np.random.default_rng(seed))]
        for first, second in combinations(trees, 2):
            overlaps.append(np.mean(second.query(first.data[::40], distance_upper_bound=0.05)[0] < np.inf))
    _, little, much = np.histogram(overlaps, [0, 0.1, 0.4, 1])[0] / len(overlaps)
    assert little > 0.2
    assert much > 0.1


def test_a_fragment_of_a_wall_lies_on_the_wall():
    rng = np.random.default_rng(0)
    wall = Stage(box((20, 1, 20), (0, 2.5, -10)))
    error = fragment(rng, wall, Flaws.random(rng), np.eye(4)).points[:, 1] - 2
    assert len(error) > 3000
    assert np.quantile(np.abs(error), 0.9) < 0.04


def test_a_sweep_inside_a_cube_sees_all_six_faces():
    cube = Stage(box((4, 4, 4), (0, 0, -2)))
    _, points = Lidar(16, 90, (-80, 80), 50, 0.0).sweep(np.random.default_rng(0), cube, np.array([0.5, 0.2, 0]))
    np.testing.assert_allclose(np.abs(points).max(axis=1), 2, atol=1e-4)
    np.testing.assert_allclose(np.ptp(points, axis=0), 4, atol=1e-4)


def test_a_modelled_ball_is_round_and_faces_outwards():
    clay = Clay(blend=0.01)
    clay.ellipsoid((0.5, 0.5, 0.5), (0, 0, 0))
    scan = sample_surface(np.random.default_rng(0), clay.surface(), 2000)
    np.testing.assert_allclose(np.linalg.norm(scan.points, axis=1), 0.5, atol=0.003)
    np.testing.assert_allclose(scan.facing, scan.points / 0.5, atol=0.15)


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="cave"):
        generate_scans("cave", np.random.default_rng(0))
