import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from foldreg import InputError, describe
from foldreg.cli import app
from foldreg.descriptors.networks import run_network
from foldreg.geometry.pyramid import build_pyramid
from foldreg.geometry.transforms import random_motion
from foldreg.model import MATCHER
from foldreg.pose.ranking import chances, score_poses
from foldreg.training import ranker
from foldreg.training.batches import PairBatches
from foldreg.training.courses import PyramidCourse, Recipe
from foldreg.training.matcher import Matcher
from foldreg.training.network import PyramidNetwork
from foldreg.training.ranker_data import LabelledPoses
from foldreg.training.sources import GeneratedScans
from foldreg.training.stored_weights import load_weights
from foldreg.training.trainer import Trainer


@pytest.fixture(scope="module")
def inputs(example):
    return build_pyramid((example.target - example.target.mean(0)) / 0.08).network_inputs()


def trainer(folder, steps):
    return Trainer(folder, PyramidCourse(GeneratedScans(), Recipe(steps, pairs=1, seed=0)))


def outputs_of(network, inputs):
    with torch.no_grad():
        return network({name: torch.from_numpy(array) for name, array in inputs.items()})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that was stopped after two steps, and then finished by the command."""
    folder = tmp_path_factory.mktemp("run")
    list(trainer(folder, steps=2).run())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranker, "_STEPS", 20)
        done = CliRunner().invoke(app, ["train", "--out", str(folder), "--steps", "3", "--contests", "4"])
    assert done.exit_code == 0, done.output
    return folder


def test_a_run_starts_from_a_model_and_resumes_only_with_it(trained, inputs, tmp_path):
    start = trained / "ppf_pyramid.onnx"
    course = PyramidCourse(GeneratedScans(), Recipe(1, pairs=1, seed=1), start)
    assert_allclose(outputs_of(course.network, inputs).descriptors, run_network(start, inputs)[0], atol=1e-3)
    list(Trainer(tmp_path, course).run())
    with pytest.raises(InputError, match="differs in its start"):
        trainer(tmp_path, steps=2)
    done = CliRunner().invoke(app, ["train", "--start", str(trained / "ranker.onnx"), "--out", str(tmp_path)])
    assert done.exit_code == 2
    assert "holds no descriptor network" in done.stderr


def test_the_command_resumes_and_writes_models_that_run(trained):
    assert [json.loads(line)["step"] for line in (trained / "log.jsonl").read_text().splitlines()] == [2, 3]
    with np.load(next((trained / "contests").iterdir())) as contests:
        scores = score_poses(contests["features"], trained / "ranker.onnx")
        assert scores.shape == contests["right"].shape
    assert np.isfinite(scores).all()


def test_onnx_gives_what_pytorch_gives(trained, inputs):
    network = trainer(trained, steps=3).network
    for weight in network.parameters():
        weight.data = weight.data.half().float() if weight.ndim == 2 else weight.data  # as the file stores them
    for found, expected in zip(
        run_network(trained / "ppf_pyramid.onnx", inputs), outputs_of(network, inputs), strict=True
    ):
        assert_allclose(found, expected, atol=2e-3 * float(expected.abs().max()))


def test_the_model_file_gives_its_weights_back(trained):
    network = PyramidNetwork()
    load_weights(network, trained / "ppf_pyramid.onnx")
    for found, expected in zip(network.parameters(), trainer(trained, steps=3).network.parameters(), strict=True):
        assert torch.allclose(found, expected, atol=1e-3)


def test_describe_uses_the_model_that_it_is_given(trained, example):
    own, shipped = describe(example.target, model=trained / "ppf_pyramid.onnx"), describe(example.target)
    assert_allclose(own.points, shipped.points)
    assert np.mean(np.einsum("nd,nd->n", own.features, shipped.features)) < 0.5


def test_a_checkpoint_that_names_no_course_resumes(trained, tmp_path):
    state = torch.load(trained / "checkpoint.pt", weights_only=True)
    del state["course"]
    torch.save(state, tmp_path / "checkpoint.pt")
    assert trainer(tmp_path, steps=3).step == 3


def test_the_shipped_matcher_gives_what_pytorch_gives():
    queries, features = (0.2 * np.random.default_rng(count).normal(size=(count, 32)).astype("f") for count in (9, 40))
    expected = Matcher()(torch.from_numpy(queries), torch.from_numpy(features))
    for found, wanted in zip(run_network(MATCHER, {"queries": queries, "features": features}), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-3)


def test_descriptors_ignore_rotation_and_the_signs_of_normals(inputs):
    rng, network = np.random.default_rng(0), PyramidNetwork()
    rotation = random_motion(rng)[:3, :3].astype(np.float32)
    turned = {
        name: part @ rotation if name.startswith(("offsets", "normals")) else part for name, part in inputs.items()
    }
    turned["normals_2"] = turned["normals_2"] * rng.choice(np.float32([-1, 1]), (len(inputs["normals_2"]), 1))
    assert_allclose(outputs_of(network, turned).descriptors, outputs_of(network, inputs).descriptors, atol=1e-3)


def test_a_seed_fixes_the_batches():
    first, again, other = (next(iter(PairBatches(GeneratedScans(), (seed,), pairs=1))).places for seed in (5, 5, 6))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match="not a foldreg checkpoint"):
        trainer(tmp_path, steps=1)


def test_the_rankers_chances_are_calibrated(monkeypatch):
    monkeypatch.setattr(ranker, "_STEPS", 400)
    rng = np.random.default_rng(0)
    features = rng.choice(np.float32([0, 3]), (3000, 1, 1))
    contests = [LabelledPoses(row, rng.random(1) < (0.9 if row.item() else 0.3)) for row in features]
    scores = ranker.fit_ranker(contests, seed=0)(torch.tensor([[0.0], [3.0]])).detach().numpy()
    assert_allclose([chances(score[None])[0] for score in scores], [0.3, 0.9], atol=0.05)
