import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.descriptors import supervised
from foldreg.descriptors.choice import SUPERVISED
from foldreg.descriptors.networks import run_network
from foldreg.descriptors.patches import patch_cloud
from foldreg.descriptors.protocol import PatchCloud
from foldreg.geometry.neighbours import build_tree
from foldreg.geometry.transforms import random_motion
from foldreg.scan import prepare
from foldreg.training.courses import Recipe, SupervisedCourse
from foldreg.training.export import export_supervised
from foldreg.training.matched_patches import SAME_PATCH
from foldreg.training.sources import GeneratedScans
from foldreg.training.supervised import NETWORKS


@pytest.fixture(scope="module")
def cloud(example):
    scan = prepare(example.target, "scan")
    return patch_cloud(scan, scan.points[::400], 0.3)


def encoded(name, cloud):
    return supervised.ENCODINGS[name].encode(cloud, build_tree(cloud.points))


@pytest.mark.parametrize("name", SUPERVISED)
def test_only_cgf_sees_the_same_after_a_rotation(name, cloud):
    rotation = random_motion(np.random.default_rng(0))[:3, :3].astype(np.float32)
    plain, turned = encoded(name, cloud), encoded(name, PatchCloud(*(part @ rotation for part in cloud)))
    assert plain.shape == (len(cloud.keypoints), *supervised.ENCODINGS[name].shape)
    assert (np.abs(plain - turned).sum() < 0.01 * np.abs(plain).sum()) == (name == "cgf")


@pytest.mark.parametrize("name", SUPERVISED)
def test_an_empty_patch_is_all_zeros(name, cloud):
    assert not encoded(name, cloud._replace(keypoints=cloud.keypoints + 100)).any()


def test_the_grid_holds_truncated_distances(cloud):
    voxels = cloud.keypoints[3] + (np.indices((30, 30, 30)).reshape(3, -1).T - 14.5) / 15
    distances = KDTree(cloud.points).query(voxels)[0]
    assert_allclose(encoded("3dmatch", cloud)[3].ravel(), (1 - 5 * distances).clip(0), atol=1e-4)


@pytest.mark.parametrize(("name", "size"), [("ppfnet", 64), ("cgf", 32), ("3dmatch", 512)])
def test_each_network_has_its_published_length_and_a_loss_that_wants_matches_close(name, size, cloud):
    network, same = NETWORKS[name](), torch.eye(4, dtype=torch.bool)[None]
    assert network(torch.from_numpy(encoded(name, cloud)[:2])).shape == (2, size)
    assert network.loss(2.0 * ~same, same, ~same) < 1e-6
    assert network.loss(2.0 * same, same, ~same) > 1


def test_matched_patches_lie_at_the_same_places():
    batch = next(iter(SupervisedCourse(GeneratedScans(), Recipe(1, pairs=1, seed=0), "cgf").batches(0)))
    assert batch.patches.shape == (1, 2, 256, 2244)
    assert batch.gaps[0].diagonal().max() <= SAME_PATCH + 1e-4 < batch.gaps.median()


def test_a_trained_model_describes_as_its_network_does(cloud, example, tmp_path, monkeypatch):
    done = CliRunner().invoke(app, ["train", "--network", "cgf", "--steps", "1", "--pairs", "1", "-o", str(tmp_path)])
    assert done.exit_code == 0, done.output
    network = NETWORKS["cgf"]()
    network.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["network"])
    monkeypatch.setitem(supervised.ENCODINGS, "cgf", supervised.ENCODINGS["cgf"]._replace(patches_at_once=7))
    found = foldreg.describe(example.target, keypoints=example.target[::400], radius=0.3, model=tmp_path / "cgf.onnx")
    assert found.descriptor == "cgf"
    assert_allclose(found.features, network(torch.from_numpy(encoded("cgf", cloud))).detach(), atol=0.02)


@pytest.mark.parametrize("name", ["ppfnet", "3dmatch"])
def test_the_other_networks_export(name, cloud):
    network, patches = NETWORKS[name](), encoded(name, cloud)[:5]
    (found,) = run_network(export_supervised(network, name), {"patches": patches})
    assert_allclose(found, network(torch.from_numpy(patches)).detach(), atol=0.02)


def test_a_rival_without_a_model_says_how_to_make_one(example):
    with pytest.raises(foldreg.InputError, match="foldreg train --network ppfnet"):
        foldreg.describe(example.target, descriptor="ppfnet")
