import shutil

import numpy as np
import pytest
from scipy.spatial import KDTree

from foldreg.benchmarks.room_maps import chain_poses, map_around
from foldreg.benchmarks.threedmatch import find_scenes
from foldreg.benchmarks.unlike import CASES, unlike_pairs


@pytest.mark.parametrize("case", CASES)
def test_truth_lays_the_smaller_cloud_on_the_larger(made_data, case):
    pairs = unlike_pairs(made_data, [case])
    assert len({pair.id for pair in pairs}) == len(pairs) > 0
    for pair in pairs:
        smaller, larger = sorted([pair.load_source().moved(pair.truth).points, pair.load_target().points], key=len)
        assert np.median(KDTree(larger).query(smaller)[0]) < 0.1
        assert pair.judge(pair.truth).right


def test_a_lone_set_keeps_its_own_name(made_data):
    assert {(pair.group, pair.tuning) for pair in unlike_pairs(made_data, ["view-to-model"])} == {("bunny", True)}


def test_source_and_target_take_turns_to_be_sparse(made_data):
    pairs = unlike_pairs(made_data, ["sparse-objects"])[:2]
    assert [(len(pair.load_source().points), len(pair.load_target().points)) for pair in pairs] == [
        (57, 900),
        (900, 57),
    ]


def test_model_leaves_out_the_view(made_data, tmp_path):
    folder = shutil.copytree(made_data / "objects" / "bunny", tmp_path / "objects" / "bunny")
    shutil.copy(made_data / "lidar" / "street" / "cloud_bin_0.ply", folder)
    odd_one, *rest = [len(pair.load_target().points) for pair in unlike_pairs(tmp_path, ["view-to-model"])]
    assert odd_one < 0.7 * min(rest)


def test_chained_poses_agree_over_several_links(made_data):
    (scene,) = find_scenes(made_data, ["lab"])
    poses = chain_poses(scene, 2)
    assert list(poses) == [2, 0, 1, 3]
    np.testing.assert_allclose(scene.load(3).moved(poses[3]).points, scene.load(2).points, atol=1e-6)


def test_map_takes_other_scenes_only_as_needed_and_keeps_them_apart(made_data):
    scene, *others = find_scenes(made_data)
    fragment = KDTree(scene.load(0).points)
    assert fragment.query(map_around(scene, 0, others, area_ratio=0.9).points)[0].max() < 0.03
    distances = fragment.query(map_around(scene, 0, others, area_ratio=1.5).points)[0]
    assert np.mean(distances < 0.03) == pytest.approx(0.5, abs=0.05)
    assert np.all((distances < 0.03) | (distances > 0.95))
