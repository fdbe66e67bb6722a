import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from foldreg import InputError
from foldreg.geometry.downsampling import distinct, downsample
from foldreg.geometry.neighbours import build_tree, nearest
from foldreg.geometry.normals import fit_normals
from foldreg.geometry.pair_features import Surface, pair_features
from foldreg.geometry.proximity import CELL, build_proximity, is_near, look_up
from foldreg.geometry.scale import measure_coverage
from foldreg.geometry.transforms import apply_transform, invert, pose_distances, random_motion, rigid
from foldreg.geometry.visibility import UNSEEN, build_visibility, clearance
from foldreg.scan import prepare


def on_a_ball(count, seed=0):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def test_thinning_gives_the_centroid_of_each_voxel():
    points = np.random.default_rng(0).uniform(-3, 3, (5000, 3))
    _, labels = np.unique(np.floor(points / 0.7), axis=0, return_inverse=True)
    expected = np.array([points[labels == label].mean(0) for label in range(labels.max() + 1)])
    assert_allclose(np.sort(downsample(points, 0.7), axis=0), np.sort(expected, axis=0))


def test_distinct_drops_only_exact_repeats():
    points = np.random.default_rng(0).normal(size=(50, 3))
    close = np.nextafter(points[:1], 9)
    assert_array_equal(distinct(np.vstack([points, points[::3], close])), np.vstack([points, close]))


@pytest.mark.parametrize(
    "points",
    [
        np.random.default_rng(0).normal(size=(2000, 3)),
        np.indices((20, 20, 2)).reshape(3, -1).T.astype(float),
        np.vstack([np.zeros((300, 3)), 100 * on_a_ball(300)]),
    ],
    ids=["scattered", "tied", "piled"],
)
def test_neighbours_are_as_near_as_scipys(points):
    found = nearest(build_tree(points), points, 16)
    distances = np.linalg.norm(points[found] - points[:, None], axis=2)
    assert_allclose(distances, KDTree(points).query(points, 16)[0], atol=2e-3, rtol=1e-3)


def test_normals_of_a_ball_point_along_its_radii():
    points = on_a_ball(4000).astype(np.float32)
    normals, shapes = fit_normals(points, points, nearest(build_tree(points), points, 16))
    assert np.abs((normals * points).sum(1)).min() > 0.99
    assert shapes[:, 0].max() < 0.15


def test_pair_features_ignore_motion_and_the_signs_of_normals():
    rng = np.random.default_rng(0)
    points, normals, shapes = rng.normal(size=(60, 3)), on_a_ball(60), rng.random((60, 2))
    neighbours, motion = rng.integers(60, size=(60, 8), dtype=np.int32), random_motion(rng, 5)

    def features(points, normals):
        surface = Surface(*(np.ascontiguousarray(part, np.float32) for part in (points, normals, shapes)))
        return pair_features(surface, surface, neighbours, 2.0)[0]

    flipped = normals @ motion[:3, :3].T * rng.choice([-1, 1], (60, 1))
    assert_allclose(features(apply_transform(motion, points), flipped), features(points, normals), atol=1e-3)


def test_proximity_answers_near_the_cloud_and_nowhere_else():
    points = (30 * on_a_ball(9000)).astype(np.float32)
    table, places = build_proximity(points), (31 * on_a_ball(200, seed=1)).astype(np.float32)
    found = np.array([look_up(*table, *place) for place in places])
    excess = np.linalg.norm(points[found] - places, axis=1) - KDTree(points).query(places)[0]
    assert found.min() >= 0
    assert excess.max() < np.sqrt(3) * CELL
    assert not is_near(table, np.eye(4), 10 * on_a_ball(200)).any()


def test_visibility_tells_in_front_from_behind_and_unseen():
    wall = np.column_stack([np.indices((40, 40)).reshape(2, -1).T - 20, np.full(1600, 40)]).astype(np.float32)
    sight = build_visibility(wall, np.tile(np.float32([0, 0, -1]), (1600, 1)), np.zeros(3, np.float32))
    ahead, behind, unseen = (clearance(sight.ranges, *np.float32([0, 0, z])) for z in (25, 50, -25))
    assert (ahead, behind, unseen, sight.hidden_share) == pytest.approx((15, -10, UNSEEN, 0), abs=0.2)


def test_coverage_follows_area_and_not_density():
    sparse, dense, large = (
        measure_coverage(radius * on_a_ball(n)).area for radius, n in [(1, 8000), (1, 90000), (9, 90000)]
    )
    assert sparse == pytest.approx(dense, rel=0.25)
    assert large == pytest.approx(81 * dense)


def test_pose_distance_is_the_root_mean_square_gap():
    rng = np.random.default_rng(0)
    points, first, second = rng.normal(size=(99, 3)), random_motion(rng, 2), random_motion(rng, 2)
    gaps = apply_transform(first, points) - apply_transform(second, points)
    assert pose_distances(first[None], second[None], points)[0, 0] == pytest.approx(np.sqrt((gaps**2).sum(1).mean()))
    assert_allclose(invert(first) @ first, rigid(np.eye(3), np.zeros(3)), atol=1e-12)


def test_cleaning_counts_invalid_returns_and_drops_strays_and_repeats():
    points = on_a_ball(500) + 3
    spoiled = np.vstack([points, points[:99], [[np.nan, 0, 0], [0, np.inf, 0], [900, 0, 0]], np.zeros((7, 3))])
    cleaned = prepare(spoiled, "scan")
    assert cleaned.invalid == 9
    assert_allclose(cleaned.points + cleaned.centre, points)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (on_a_ball(10), "too few"),
        (np.ones((500, 3)), "too few"),
        (np.outer(np.arange(1, 500), [1.0, 2, 3]), "collinear"),
    ],
)
def test_degenerate_clouds_are_refused(points, cause):
    with pytest.raises(InputError, match=f"scan: .*{cause}"):
        prepare(points, "scan")
