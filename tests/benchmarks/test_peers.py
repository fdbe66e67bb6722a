from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldreg import Cloud
from foldreg.benchmarks.methods import method_named
from foldreg.benchmarks.pairs import Pair, judge_by_rmse
from foldreg.benchmarks.peers import gicp_pose, open3d_fpfh
from foldreg.benchmarks.runner import Trial, attempt
from foldreg.benchmarks.views import SensorView
from foldreg.geometry.transforms import random_motion, rigid


@pytest.mark.parametrize(("name", "module"), [("open3d+gicp", "open3d"), ("kiss-matcher+gicp", "kiss_matcher")])
def test_peer_registers_a_moved_copy_of_a_small_object(ball, name, module):
    pytest.importorskip(module, exc_type=ImportError)
    scan = SensorView.of(Cloud(ball(0, 20_000) / 50))
    pair = Pair(
        "ball", "made", "made", False, lambda: scan, lambda: scan, np.eye(4), partial(judge_by_rmse, 0.0002), 0.0012
    )
    row = attempt(method_named(name), Trial.of(pair))
    assert row.right, row


@pytest.mark.parametrize("side", [-1, 1])
def test_open3d_normals_face_the_moved_viewpoint(side):
    pytest.importorskip("open3d", exc_type=ImportError)
    rng = np.random.default_rng(0)
    motion = random_motion(rng, reach=5.0)
    floor = SensorView.of(Cloud(rng.uniform(size=(3000, 3)) * [1, 1, 0]), np.array([0, 0, side])).moved(motion)
    assert (np.asarray(open3d_fpfh(floor, 0.1)[0].normals) @ motion[:3, 2]) == pytest.approx(side)


def test_gicp_refines_far_from_the_origin(ball):
    source = SensorView.of(Cloud(ball(0, 5000)))
    truth = random_motion(np.random.default_rng(0), reach=1e6)
    guess = truth @ rigid(Rotation.from_euler("x", 2, degrees=True).as_matrix(), np.full(3, 0.02))
    np.testing.assert_allclose(gicp_pose(source, source.moved(truth), guess, 0.05), truth, atol=2e-3, rtol=0)
