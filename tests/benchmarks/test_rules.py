import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldreg.benchmarks.pairs import judge_by_information, judge_by_rmse, judge_sensor_pose
from foldreg.geometry.transforms import rigid

UNIT_CIRCLE = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])


def residual(degrees=0.0, shift=0.0):
    return rigid(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), np.array([shift, 0, 0]))


@pytest.mark.parametrize(("shift", "right"), [(0.19, True), (0.21, False)])
def test_information_rule_allows_twenty_centimetres(shift, right):
    judgement = judge_by_information(5000 * np.eye(6), residual(shift=shift))
    assert (judgement.right, judgement.error) == (right, pytest.approx(shift))


def test_information_rule_weighs_the_quaternion():
    assert judge_by_information(np.diag([1.0, 1, 1, 4, 4, 4]), residual(degrees=60)).error == pytest.approx(1.0)


def test_pair_without_information_always_fails():
    assert not judge_by_information(np.zeros((6, 6)), np.eye(4)).right


def test_rmse_rule_measures_each_point_against_itself():
    judgement = judge_by_rmse(1.0, residual(degrees=90), UNIT_CIRCLE)
    assert (judgement.right, judgement.error) == (False, pytest.approx(np.sqrt(2)))


@pytest.mark.parametrize(("degrees", "shift", "right"), [(0.9, 0.49, True), (1.1, 0, False), (0, 0.51, False)])
def test_lidar_rule_limits_both_translation_and_rotation(degrees, shift, right):
    assert judge_sensor_pose(residual(degrees, shift), UNIT_CIRCLE).right == right
