import json
import subprocess
import sys

import numpy as np
import pytest

import foldreg
from foldreg.geometry.transforms import pose_distances, rigid, rotation_degrees
from foldreg.methods import METHODS, Method
from foldreg.methods.view import make_view
from foldreg.pose.feature_poses import nearest_features


def error(transform, example):
    return pose_distances(transform[None], example.truth[None], example.source)[0, 0]


@pytest.fixture
def answering(monkeypatch):
    """Makes "reloc" give a set pose between the centred views, in mesh resolutions."""
    return lambda pose: monkeypatch.setitem(METHODS, "reloc", Method(lambda view: None, lambda *_: pose))


@pytest.mark.parametrize("choice", [{"method": "reloc"}, {"method": "bsl12"}, {"descriptor": "fpfh"}], ids=str)
def test_a_right_proposal_is_aligned_with_any_number_of_threads(example, choice):
    results = [foldreg.register(example.source, example.target, threads=threads, **choice) for threads in (1, 2)]
    assert results[0].verdict == "aligned" and error(results[0].transform, example) < 0.05
    assert np.array_equal(results[0].transform, results[1].transform)


def test_a_method_takes_another_unit_and_the_other_order(example):
    result = foldreg.register(example.target * 1000, example.source, method="spin-images", source_scale=0.001)
    assert result.verdict == "aligned"
    assert error(np.linalg.inv(result.transform @ np.diag([1000, 1000, 1000, 1])), example) < 0.05


def test_terrain_is_aligned_though_its_outside_is_unknown():
    rng = np.random.default_rng(0)
    waves = rng.normal(0, 0.25, (2, 8))

    def terrain(start):
        places = rng.uniform([start, 0], [start + 100, 100], (8000, 2))
        bend = 6 * np.sin((places[:, 0] - 70) / 22)  # one scan sees mostly its hill, and the other its valley
        return np.column_stack([places, np.sin(places @ waves + range(8)).sum(axis=1) + bend])

    source, target = terrain(0), terrain(40)
    sides = [np.sign(make_view(foldreg.Cloud(scan), 1.0).normals[:, 2].mean()) for scan in (source, target)]
    result = foldreg.register(source, target, method="reloc")
    assert sides[0] != sides[1]
    assert result.verdict == "aligned" and rotation_degrees(result.transform) < 0.5


def test_a_wrong_proposal_is_returned_and_fails(example, answering):
    answering(rigid(np.eye(3), np.array([500.0, 0, 0])))
    result = foldreg.register(example.source, example.target, method="reloc")
    assert (result.verdict, result.reason) == ("failed", "The default search finds a pose that fits better.")
    assert rotation_degrees(result.transform) < 1e-6 and result.confidence < 0.01 and result.overlap == 0


def test_a_method_that_declines_fails(example, answering):
    answering(None)
    result = foldreg.register(example.source, example.target, method="reloc")
    assert result.verdict == "failed" and "found no pose" in result.reason and error(result.transform, example) > 1


@pytest.mark.parametrize("shape", ["plane", "box"])
def test_a_perfect_fit_of_a_symmetric_shape_is_ambiguous(shape, answering):
    points = np.random.default_rng(0).uniform(-1, 1, (2, 6000, 3))
    if shape == "box":
        points = points / np.abs(points).max(axis=2, keepdims=True)
    answering(np.eye(4))
    result = foldreg.register(*points * [3, 2, shape == "box"], method="reloc")
    assert result.verdict == "ambiguous" and rotation_degrees(result.transform) < 5


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"method": "icp"}, "unknown; choose from foldreg, reloc"),
        ({"method": ["reloc"]}, "unknown"),
        ({"method": "4pcs", "descriptor": "fpfh"}, "takes no descriptor"),
    ],
)
def test_bad_choices_are_refused_before_any_file_is_read(choice, message):
    with pytest.raises(foldreg.InputError, match=message):
        foldreg.register("missing.ply", "missing.ply", **choice)


def test_features_match_their_nearest_first():
    rng = np.random.default_rng(0)
    features, order = rng.random((300, 16), np.float32) + 100, rng.permutation(300)
    rows, columns, weights = nearest_features(features[order] + np.float32(0.01), features)
    assert np.array_equal(order[rows[:300]], columns[:300]) and 0 < weights.min() < weights.max() <= 1


def test_the_command_loads_the_methods_only_when_asked(example):
    script = """
import sys
from foldreg.cli import app
app(sys.argv[1:], standalone_mode=False)
print("foldreg.methods" in sys.modules)
"""
    command = [sys.executable, "-c", script, "register", "source.ply", "target.ply", "--json"]
    for options in ([], ["--method", "4pcs"]):
        result, loaded = subprocess.check_output(command + options, cwd=example.folder, text=True).splitlines()
        assert json.loads(result)["verdict"] == "aligned" and loaded == str(bool(options))
