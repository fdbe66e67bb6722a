import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import foldreg
from foldreg.geometry.transforms import apply_transform, random_motion


def test_points_lie_on_the_scan_and_features_have_unit_length(example):
    found = foldreg.describe(example.folder / "target.ply")
    assert found.features.shape == (len(found.points), 32)
    assert_allclose(np.linalg.norm(found.features, axis=1), 1, atol=1e-4)
    assert KDTree(example.target).query(found.points)[0].max() < 2 * found.voxel_size


def test_keypoints_are_recognised_after_any_motion(example):
    keypoints, motion = example.target[::40], random_motion(np.random.default_rng(0), 1000)
    first = foldreg.describe(example.target, keypoints=keypoints, voxel_size=0.05)
    moved = [apply_transform(motion, points) for points in (example.target, keypoints)]
    second = foldreg.describe(moved[0], keypoints=moved[1], voxel_size=0.05)
    best = (first.features @ second.features.T).argmax(1)
    assert_array_equal(first.points, keypoints)
    assert np.mean(np.linalg.norm(keypoints[best] - keypoints, axis=1) < 0.15) > 0.7


def test_keypoints_that_are_not_finite_are_refused(example):
    with pytest.raises(foldreg.InputError, match="keypoints"):
        foldreg.describe(example.target, keypoints=[[0, np.nan, 0]])
