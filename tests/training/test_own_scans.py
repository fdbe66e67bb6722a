import json
import shutil
from itertools import islice

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.descriptors import ppf_pyramid
from foldreg.descriptors.networks import run_network
from foldreg.descriptors.patch_pairs import PAIR_FEATURES
from foldreg.descriptors.ppf_foldnet import encode
from foldreg.geometry.pyramid import build_pyramid
from foldreg.training import courses, trainer
from foldreg.training.courses import FoldNetCourse, PyramidCourse, Recipe
from foldreg.training.foldnet import FoldNet, chamfer
from foldreg.training.sources import OwnScans
from foldreg.training.trainer import Trainer


@pytest.fixture(scope="module")
def folder(example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my scans")
    for name in ("source.ply", "target.ply", "true-pose.txt"):
        shutil.copy(example.folder / name, folder)
    return folder


@pytest.fixture(scope="module")
def scans(folder):
    return OwnScans(sorted(folder.glob("*.ply")))


def train(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)])


def foldnet(scans, steps, pair_feature="paper"):
    return FoldNetCourse(scans, Recipe(steps, pairs=1, seed=0), pair_feature)


@pytest.fixture(scope="module")
def adapted(folder, scans, tmp_path_factory):
    """A run that was killed with two reports logged and one saved, and then finished by the command."""
    out = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "_STEPS_PER_REPORT", 1)
        patch.setattr(trainer, "_SECONDS_PER_CHECKPOINT", 0)
        reports = Trainer(out, foldnet(scans, 5)).run()
        next(reports)
        patch.setattr(trainer, "_SECONDS_PER_CHECKPOINT", 1000)
        next(reports)
        with (out / "log.jsonl").open("a") as log:
            log.write('{"step": 3, "ti')
        done = train(folder, "--network", "ppf-foldnet", "--steps", 5, "--out", out)
    assert done.exit_code == 0, done.output
    assert "from step 1" in done.stderr
    assert done.stdout.strip() == str(out / "ppf_foldnet.onnx")
    return out


def test_a_killed_run_logs_each_step_once(adapted):
    log = [json.loads(line) for line in (adapted / "log.jsonl").read_text().splitlines()]
    assert [row["step"] for row in log] == [1, 2, 3, 4, 5]
    assert log[0]["loss"] < 0.3  # it began from the shipped weights; from scratch it is over 1
    with np.load(adapted / "reconstructions.npz") as stored:
        assert stored["steps"].tolist() == [0, 4, 5]


def test_the_adapted_model_registers(adapted, example):
    result = foldreg.register(example.source, example.target, model=adapted / "ppf_foldnet.onnx")
    assert result.verdict == "aligned"
    assert_allclose(result.transform, example.truth, atol=0.05)


def test_onnx_gives_what_pytorch_gives(adapted, scans):
    course = foldnet(scans, 5)
    Trainer(adapted, course).save_model()
    for weight in (*course.network.parameters(), course.network.whitening):
        weight.data = weight.data.half().float() if weight.ndim == 2 else weight.data  # as the file stores them
    pairs = next(iter(course.batches(0)))
    assert_allclose(encode(pairs.numpy(), adapted / "ppf_foldnet.onnx"), course.network(pairs).detach(), atol=5e-3)


def test_a_folder_resumes_only_its_own_run(adapted, folder):
    for arguments, difference in [((folder,), "network"), (("--network", "ppf-foldnet"), "scans")]:
        done = train(*arguments, "--out", adapted)
        assert done.exit_code == 2
        assert f"differs in its {difference}" in done.stderr


@pytest.mark.parametrize("name", ["ppf_pyramid.onnx", "log.jsonl"])
def test_a_file_with_no_checkpoint_is_not_overwritten(folder, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "already exists" in train(folder, "--out", tmp_path).stderr
    assert (tmp_path / name).read_text() == "mine"


def test_a_sparse_scan_is_named(example, tmp_path):
    foldreg.write(tmp_path / "few.ply", foldreg.Cloud(example.target[:200]))
    assert "few.ply: too few points" in train(tmp_path, "--out", tmp_path / "run").stderr


def test_pairs_from_scans_with_no_poses_overlap(scans):
    assert len(scans.links) == 1
    for pair in islice(scans.pairs(np.random.default_rng(0)), 8):
        gaps = KDTree(pair.target.points).query(pair.source.points)[0]
        assert np.mean(gaps < 0.1) > 0.1
        assert gaps.min() > 0


def test_the_pyramid_adapts_from_the_shipped_weights(scans, example, tmp_path):
    course = PyramidCourse(scans, Recipe(steps=2, pairs=1, seed=0))
    inputs = build_pyramid((example.target - example.target.mean(0)) / 0.08).network_inputs()

    def departure():
        found = course.network({name: torch.from_numpy(array) for name, array in inputs.items()}).descriptors
        return np.abs(found.detach().numpy() - run_network(ppf_pyramid.WEIGHTS, inputs)[0]).max()

    assert departure() < 1e-3
    (report,) = Trainer(tmp_path, course).run()
    assert report["right"] > 0.3
    assert departure() > 1e-3


@pytest.mark.parametrize(("pair_feature", "bfloat16"), [("ppfh", False), ("bobkov", False), ("xyz", True)])
def test_the_loss_falls(scans, tmp_path, monkeypatch, pair_feature, bfloat16):
    monkeypatch.setattr(courses, "has_bfloat16", lambda device: bfloat16)
    monkeypatch.setattr(FoldNetCourse, "_BATCH", 1 if bfloat16 else 4)
    course = foldnet(scans, 6, pair_feature)
    batch = next(iter(course.batches(0)))
    before = course.loss(batch, torch.device("cpu"))[0]
    list(Trainer(tmp_path, course).run())
    assert course.loss(batch, torch.device("cpu"))[0] < before


def test_the_schedule_steps_down_every_ten_epochs_to_its_floor(scans):
    rates = [foldnet(scans, 1000, "xyz").learning_rate(step) for step in (0, 99, 100, 999)]
    assert_allclose(rates, [1e-3, 1e-3, 7.5e-4, 1e-4])


def test_chamfer_is_the_larger_of_the_two_mean_distances():
    near, far = torch.tensor([[[0.0, 0], [1, 0]]]), torch.tensor([[[0.0, 0], [1, 0], [4, 4]]])
    assert_allclose([chamfer(near, far), chamfer(far, near)], 5 / 3)


def test_the_encoder_equals_one_that_joins_its_skip_links_for_each_point():
    encoder, pairs = FoldNet(PAIR_FEATURES["paper"]).encoder, torch.rand(2, 9, 4)
    first = encoder.layers[0](pairs).relu()
    second = encoder.layers[1](first).relu()
    third = encoder.layers[2](second).relu()
    joined = torch.cat([first, second, third, third.amax(1, keepdim=True).expand_as(third)], 2)
    weight = torch.cat([encoder.from_skips.weight, encoder.from_maximum.weight], 1)
    assert weight.shape == (512, 704)
    assert torch.allclose(encoder(pairs), encoder.last((joined @ weight.T).relu()).amax(1), atol=1e-5)
