import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import foldreg
from foldreg import scan
from foldreg.benchmarks.runner import Trial
from foldreg.benchmarks.scans import scan_pairs
from foldreg.geometry.transforms import apply_transform, random_motion

TOLERANCE = 0.03  # metres, about the examples' point spacing


def gap(found, truth, points):
    return np.linalg.norm(apply_transform(found, points) - apply_transform(truth, points), axis=1).mean()


@pytest.fixture(scope="module")
def result(example):
    return foldreg.register(example.source, example.target)


def test_the_examples_align(example, result):
    assert (result.verdict, result.reason, result.rivals) == ("aligned", "", ())
    assert gap(result.transform, example.truth, example.source) < TOLERANCE
    assert result.confidence > 0.95
    assert 0.3 < result.overlap < 0.9
    assert 0 < result.rmse < result.voxel_size


def test_the_command_aligns_them_without_torch_or_open3d(example, result):
    program = "import sys; sys.modules.update(torch=None, open3d=None); from foldreg.cli import main; main()"
    arguments = ["register", "source.ply", "target.ply", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=example.folder, capture_output=True, check=True
    )
    assert_array_equal(json.loads(done.stdout)["transform"], result.transform)


@pytest.mark.parametrize("seed", range(4))
def test_any_motion_of_either_cloud_gives_the_same_alignment(example, seed):
    rng = np.random.default_rng(seed)
    first, second = random_motion(rng, 50), random_motion(rng, 50)
    found = foldreg.register(apply_transform(first, example.source), apply_transform(second, example.target))
    assert gap(np.linalg.inv(second) @ found.transform @ first, example.truth, example.source) < TOLERANCE


def test_swapping_the_clouds_inverts_the_pose(example, result):
    assert_allclose(foldreg.register(example.target, example.source).transform @ result.transform, np.eye(4), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_units_change_nothing(example, result, unit):
    found = foldreg.register(example.source * unit, example.target * unit)
    assert_allclose(found.transform[:3] / [1, 1, 1, unit], result.transform[:3], atol=1e-5)
    assert found.voxel_size == pytest.approx(result.voxel_size * unit)


def test_survey_offsets_change_nothing(example, result):
    offset = np.array([512_345.678, 5_432_109.876, 321.0])
    found = foldreg.register(example.source + offset, example.target + offset)
    moved = apply_transform(found.transform, example.source + offset) - offset
    assert_allclose(moved, apply_transform(result.transform, example.source), atol=1e-4)


def test_invalid_rows_repeats_and_strays_change_nothing(example, result):
    junk = np.vstack([np.full((40, 3), np.nan), np.zeros((500, 3)), example.source[::2], 900 * np.eye(3)])
    found = foldreg.register(np.vstack([example.source, junk]), example.target)
    assert found.ignored_points == (540, 0)
    assert_array_equal(found.transform, result.transform)


def test_threads_change_nothing(example, result):
    def pose(threads):
        return foldreg.register(example.source, example.target, threads=threads).transform

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(pose, [1, 2, 3, 8]):
            assert_array_equal(found, result.transform)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_gives_the_same_pose(example, result):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        found = pool.submit(foldreg.register, example.source, example.target).result(timeout=120)
    assert_array_equal(found.transform, result.transform)


def test_inputs_are_left_as_they_were(example):
    source = example.source.copy()
    source.flags.writeable = False
    foldreg.register(source, example.target)
    assert_array_equal(source, example.source)


def test_identical_clouds_give_the_identity(example):
    found = foldreg.register(example.target, example.target)
    assert found.verdict == "aligned"
    assert_allclose(found.transform, np.eye(4), atol=1e-3)


def test_a_sixteenth_of_the_density_aligns(example):
    sparse = np.random.default_rng(0).permutation(example.source)[::16]
    assert gap(foldreg.register(sparse, example.target).transform, example.truth, sparse) < 3 * TOLERANCE


def test_a_described_scan_is_not_described_again(example, monkeypatch):
    target, sizes, describe_voxels = foldreg.describe(example.target), [], scan.describe_voxels
    first = foldreg.register(example.source, target)
    monkeypatch.setattr(scan, "describe_voxels", lambda p, *rest: sizes.append(len(p)) or describe_voxels(p, *rest))
    assert_array_equal(foldreg.register(example.source, target).transform, first.transform)
    assert set(sizes) == {len(example.source)}
    assert gap(first.transform, example.truth, example.source) < TOLERANCE


def test_other_units_fail_with_a_hint_that_works(example):
    millimetres = 1000 * example.source
    failed = foldreg.register(millimetres, example.target)
    assert failed.verdict == "failed"
    assert "--source-scale 0.001" in failed.reason
    found = foldreg.register(millimetres, example.target, source_scale=0.001)
    assert gap(found.transform @ np.diag([1000, 1000, 1000, 1]), example.truth, example.source) < TOLERANCE


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"voxel_size": 1e-9}, "too small"),
        ({"voxel_size": 1e-300}, "too small"),
        ({"voxel_size": 50}, "too large"),
        ({"voxel_size": -1}, "voxel_size"),
        ({"source_scale": float("nan")}, "source_scale"),
        ({"threads": 0}, "threads"),
        ({"seed": 1.5}, "seed"),
        ({"descriptor": "sift"}, "descriptor"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_options_are_refused(example, option, cause):
    with pytest.raises(foldreg.InputError, match=cause):
        foldreg.register(example.source, example.target, **option)


def test_cuda_aligns_or_is_refused(example):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        found = foldreg.register(example.source, example.target, device="cuda")
        assert gap(found.transform, example.truth, example.source) < TOLERANCE
    else:
        with pytest.raises(foldreg.InputError, match="onnxruntime-gpu"):
            foldreg.register(example.source, example.target, device="cuda")


def test_the_bunny_aligns_within_a_millimetre(shared_data):
    (pair,) = [
        pair for pair in scan_pairs([shared_data / "objects/bunny"]) if "bun000" in pair.id and "bun045" in pair.id
    ]
    trial = Trial.of(pair)
    found = foldreg.register(trial.source.points, trial.target.points)
    assert found.verdict == "aligned"
    assert pair.judge(trial.stored_pose(found.transform)).error < 0.001


def test_lidar_sweeps_align(shared_data):
    for trial in map(Trial.of, scan_pairs(sorted((shared_data / "lidar").iterdir()))):
        found = foldreg.register(trial.source.points, trial.target.points)
        assert trial.pair.judge(trial.stored_pose(found.transform)).right, trial.pair.id


def test_an_easy_pair_does_not_wait_for_scipy_to_load(example):
    program = "import sys, foldreg; foldreg.register('source.ply', 'target.ply'); print('scipy.sparse' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=example.folder, text=True) == "False\n"
