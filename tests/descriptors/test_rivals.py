"""FPFH, SHOT and spin images. rivals/compare.py made the reference with Open3D and PCL."""

from pathlib import Path

import numpy as np
import pytest

from foldreg.descriptors.fpfh import fpfh
from foldreg.descriptors.protocol import PatchCloud
from foldreg.descriptors.shot import shot
from foldreg.descriptors.spin_images import spin_images
from foldreg.executors.threads import thread_mapper
from foldreg.geometry.transforms import random_motion

REFERENCE = dict(np.load(Path(__file__).parent / "rivals" / "reference.npz"))
POINTS, NORMALS = REFERENCE["points"], REFERENCE["normals"]
CLOUD = PatchCloud(POINTS, NORMALS, POINTS, NORMALS)

each_rival = pytest.mark.parametrize("rival", [fpfh, shot, spin_images])


def relative_errors(found, expected):
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


@each_rival
def test_agrees_with_an_independent_implementation(rival):
    found = rival(PatchCloud(POINTS, NORMALS, POINTS[::20], NORMALS[::20]), map)
    assert found.dtype == np.float32
    assert relative_errors(found, REFERENCE[rival.__name__]).max() < 0.01


@each_rival
def test_a_turn_and_the_order_of_points_change_nothing(rival):
    rng = np.random.default_rng(0)
    turn, order = np.float32(random_motion(rng)[:3, :3]), rng.permutation(len(POINTS))
    turned = PatchCloud(POINTS[order] @ turn, NORMALS[order] @ turn, POINTS @ turn, NORMALS @ turn)
    assert np.mean(relative_errors(rival(turned), rival(CLOUD)) < 0.01) > 0.98


@each_rival
def test_threads_and_other_keypoints_change_nothing(rival):
    with thread_mapper(3) as mapper:
        together = rival(CLOUD, mapper)
    assert np.array_equal(together, rival(CLOUD))
    assert np.allclose(together[-1:], rival(PatchCloud(POINTS, NORMALS, POINTS[-1:], NORMALS[-1:])), atol=1e-4)


@each_rival
def test_empty_patches_give_zeros(rival):
    assert not rival(PatchCloud(POINTS, NORMALS, POINTS[:2] + 50, NORMALS[:2])).any()
    assert not rival(PatchCloud(POINTS[:1], NORMALS[:1], POINTS[:1], NORMALS[:1])).any()
    assert len(rival(PatchCloud(POINTS, NORMALS, POINTS[:0], NORMALS[:0]))) == 0


def test_a_spin_image_leaves_out_normals_past_its_support_angle():
    step = 1 / (2 * np.sqrt(2))
    points, normals = np.array([[step, 0, step], [0, step, 0]]), np.array([[0, 0.6, 0.8], [0, 0, -1]])
    cloud = PatchCloud(points, normals, np.zeros((1, 3)), np.array([[0, 0, 1]]))
    assert spin_images(cloud, bins=2).reshape(3, 5)[1] == pytest.approx([0, 0, 0.5, 0.5, 0], abs=1e-6)
    assert spin_images(cloud, bins=2, support_angle=60).reshape(3, 5)[1] == pytest.approx([0, 0, 0, 1, 0], abs=1e-6)
