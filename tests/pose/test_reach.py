"""Pairs in which the shape that fixes the pose is small beside the scans."""

import numpy as np
import pytest
import staged

import foldreg
from foldreg.geometry.transforms import apply_transform, invert, random_motion, translation
from foldreg.pose.excerpt import Excerpt, around_guess, in_ball
from foldreg.pose.pair import Pairing
from foldreg.pose.prior import Prior
from foldreg.training.scenes.shapes import box, join


def rolling(rng, count, width, middle=(0, 0), noise=0.002):
    """Ground that is smooth and nowhere the same."""
    waves = np.random.default_rng(0).normal(0, 1.6, (3, 40))
    places = rng.uniform(-width / 2, width / 2, (count, 2)) + middle
    heights = 0.05 * np.sin(places @ waves[:2] + 9 * waves[2]).sum(axis=1)
    return np.column_stack([places, rng.normal(heights, noise)])


def test_two_views_of_a_part_on_a_large_table():
    part = join([staged.bracket(), box((45, 35, 45)).turned(0.6).moved(10, 45)])
    rng, scene = np.random.default_rng(0), join([part, box((3000, 3000, 10), (0, 0, -10))])
    source, target = (
        staged.camera(scene, eye, (0, 0, 0), rng, 0.1, 0.7, 450, 3e3) for eye in ((300, -250, 600), (380, 90, 600))
    )
    motion = random_motion(rng, 300)
    result = foldreg.register(apply_transform(motion, source), target)
    assert result.verdict == "aligned"
    assert staged.error(result.transform @ motion, source[source[:, 2] > 2]) < 0.5
    assert min(result.overlaps) > 0.3  # the table counts


def test_a_room_among_outliers():
    rng = np.random.default_rng(0)
    room = staged.room(staged.furniture(rng))
    views = [staged.camera(room, eye, (2, 1.5, 0.6), rng, 0.004) for eye in ((-1.5, -0.8, 1.5), (-0.8, -1.2, 1.6))]
    source, target = (np.vstack([view, rng.uniform(view.min(0), view.max(0), (len(view) // 3, 3))]) for view in views)
    result, error = staged.register_moved(source, target, rng)
    assert (result.verdict, error < 0.02) == ("aligned", True)


def test_a_piece_is_placed_in_a_scan_over_a_thousand_times_its_area():
    rng = np.random.default_rng(0)
    piece, ground = rolling(rng, 600, 2.4, (11, -7)), rolling(rng, 3000, 8, (10, -5))
    rest = rng.uniform(-42, 42, (150_000, 3)) * (1, 1, 0) - (0, 0, 3)
    result, error = staged.register_moved(piece, np.vstack([ground, rest]), rng)
    assert (result.verdict, error < 0.02) == ("aligned", True)


def test_a_smooth_piece_from_elsewhere_is_not_found():
    rng = np.random.default_rng(0)
    ground = rolling(rng, 40_000, 10)
    assert len(foldreg.find(rolling(rng, 1500, 2, (2, 1)), ground)) == 1
    assert foldreg.find(rolling(rng, 1500, 2, (40, 1)), ground) == []


def test_maps_whose_houses_are_lower_than_a_voxel():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, (700, 500), (450, 2))
    sizes = rng.uniform((5, 5, 2), (14, 14, 4), (450, 3))
    houses = staged.as_cloud(
        join([box(size).turned(rng.uniform(0, 3)).moved(*at) for size, at in zip(sizes, corners, strict=True)])
    )

    def survey(west):
        walls = foldreg.io.surface_points(houses)[rng.random(100_000) < 0.6]
        points = np.vstack([walls, rng.uniform(0, (700, 500, 0), (260_000, 3))])
        return rng.normal(points[np.abs(points[:, 0] - west - 250) < 250], 0.01)

    result, error = staged.register_moved(survey(0), survey(200), rng)
    assert (result.verdict, error < 0.05) == ("aligned", True)


def test_a_map_is_searched_only_near_a_bounded_guess():
    rng = np.random.default_rng(0)
    sweep, ground = rolling(rng, 4000, 4, (8, -6)), rolling(rng, 150_000, 30)
    guess = translation(np.array([0.7, -0.5, 0.1]))
    pair = Pairing.prepare(sweep, ground, 1.0, map, Prior("rigid", guess, 1.5))
    assert around_guess(pair).pair.target.coverage.area < pair.target.coverage.area / 8
    result = foldreg.register(sweep, ground, init=guess, within=1.5)
    assert (result.verdict, staged.error(result.transform, sweep) < 0.005) == ("aligned", True)
    assert result.overlaps[1] == pytest.approx(16 / 900, rel=0.5)
    assert result.centre[:2] == pytest.approx((8, -6), abs=0.5)


def test_an_excerpt_in_which_the_other_scan_moves_gives_the_same_transform():
    rng = np.random.default_rng(0)
    whole = Pairing.prepare(rolling(rng, 3000, 4, (3, 1)), rolling(rng, 20_000, 12), 1.0, map)
    excerpt = Excerpt.of(whole, whole.moving, in_ball(whole.fixed, np.array([2.0, 1, 0]), 1.0))
    assert excerpt.pair.is_swapped != whole.is_swapped
    pose = random_motion(rng, 2)
    assert whole.transforms(excerpt.poses_out(pose)) == pytest.approx(excerpt.pair.transforms(pose))
    assert excerpt.poses_in(excerpt.poses_out(pose)) @ invert(pose) == pytest.approx(np.eye(4))
