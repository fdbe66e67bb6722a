import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import foldreg
from foldreg import io
from foldreg.cli import app
from foldreg.cloud import Cloud, CoordinateSystem
from foldreg.geometry.transforms import apply_transform, invert, random_motion

MOTION = random_motion(np.random.default_rng(0), 5e6)
POINTS = np.random.default_rng(1).uniform(-5, 5, (200, 3))
ALIGNED = foldreg.Registration(MOTION, "aligned", "", 0.987, 0.62, 0.004, 0.05, np.eye(6), (), (3, 0), 0.25)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write("a.ply", Cloud(POINTS, {"intensity": np.arange(200)}))
    io.write("b.las", Cloud(apply_transform(MOTION, POINTS), crs=CoordinateSystem('PROJCS["UTM"]')))


@pytest.fixture
def answer(monkeypatch):
    """Stands in for the library, to test what the command does with a known result."""

    def stand_in(source, target, **options):
        stand_in.calls.append((io.as_cloud(source), io.as_cloud(target), options))
        return stand_in.result

    stand_in.result, stand_in.calls = ALIGNED, []
    monkeypatch.setattr("foldreg.registration.register", stand_in)
    return stand_in


def register(arguments):
    return CliRunner().invoke(app, ["register", *arguments.split()])


def test_the_report(answer):
    result = register("a.ply b.las")
    lines = result.stdout.splitlines()
    assert (result.exit_code, result.stderr) == (0, "")
    assert lines[0] == "This matrix takes a.ply into the frame of b.las:"
    assert_array_equal(np.loadtxt(lines[2:6]), MOTION)
    assert lines[7:] == [
        "Verdict:    aligned",
        "Confidence: 0.99",
        "Overlap:    62%",
        "RMSE:       0.004",
        "Voxel size: 0.05",
        "Ignored:    3 invalid points in the source, 0 in the target",
        "Time:       0.25 s",
    ]
    Path("report.txt").write_text(result.stdout)
    assert_array_equal(io.read_matrix("report.txt"), MOTION)


def test_json_is_alone_on_stdout_and_files_are_written(answer):
    result = register("a.ply b.las --json -o moved.laz --matrix m.txt")
    assert json.loads(result.stdout) == ALIGNED.to_dict()
    assert result.stderr == "Wrote m.txt\nWrote moved.laz\n"
    assert_array_equal(np.loadtxt("m.txt"), MOTION)
    moved, target = io.read("moved.laz"), io.read("b.las")
    assert_allclose(moved.points, target.points, rtol=0, atol=1e-4)
    assert_array_equal(moved.attributes["intensity"], np.arange(200))
    assert moved.crs == target.crs


def test_options_and_column_names_reach_the_library(answer):
    np.savetxt("a.txt", POINTS[:, ::-1])
    register("a.txt b.las --columns z,y,x --voxel-size 0.1 --no-refine --seed 4 --threads 1 --source-scale 0.001")
    register("a.txt a.txt --target-columns z,y,x --device cuda")
    (source, _, options), (plain, named, on_gpu) = answer.calls
    assert on_gpu["device"] == "cuda"
    assert options == {
        "method": "foldreg",
        "descriptor": None,
        "model": None,
        "voxel_size": 0.1,
        "refine": False,
        "seed": 4,
        "threads": 1,
        "source_scale": 0.001,
        "device": "cpu",
    }
    assert_array_equal([source.points, plain.points[:, ::-1], named.points], [POINTS] * 3)


def test_not_aligned_exits_with_one_and_spares_the_input(answer):
    answer.result = replace(ALIGNED, verdict="ambiguous", reason="The scans can slide.")
    result = register("a.ply b.las -o a.ply --force")
    assert result.exit_code == 1
    assert "Verdict:    ambiguous. The scans can slide." in result.stdout
    assert_array_equal(io.read("a.ply").points, POINTS)


def test_the_answer_is_printed_even_if_the_output_fails(answer):
    result = register("a.ply b.las --json -o moved.bin")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (2, "aligned")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.ply b.las", "none.ply: no such file"),
        ("a.ply b.las -o a.ply", "a.ply: already exists"),
        ("a.ply b.las -o moved.doc", "does not write .doc"),
        ("a.ply b.las -o moved.stl", "STL holds only triangles"),
        ("a.ply b.las --matrix nowhere/m.txt", "the folder nowhere does not exist"),
        ("a.ply b.las --matrix ./a.ply --force", "is one of the clouds"),
        ("a.ply b.las --columns x,y,z", "a.ply: names its own columns"),
        ("a.ply b.las --device gpu", "--device"),
        ("a.ply b.las --voxel-size fine", "--voxel-size"),
    ],
)
def test_bad_input_is_one_line_before_any_work(answer, arguments, cause):
    result = register(arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines()), answer.calls) == (2, "", 1, [])
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"), [("line.xyz a.ply", "line.xyz: "), ("a.ply b.las --voxel-size -1", "a positive number")]
)
def test_the_librarys_refusals_are_one_line(arguments, cause):
    np.savetxt("line.xyz", np.outer(np.arange(500), [1, 2, 3]))
    result = register(arguments)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert cause in result.stderr


def test_a_scan_in_millimetres_registers_to_a_cad_part_of_twelve_triangles():
    # A box with its corners pulled about, so that it has no symmetry.
    corners = [
        [0, 0, 0],
        [3, 0, 0],
        [2.4, 2, 0],
        [0, 1.4, 0],
        [0, 0, 1.5],
        [2, 0.3, 0.8],
        [1.9, 1.6, 1],
        [0.5, 1.2, 1.9],
    ]
    quads = [[4, 3, 2, 1], [5, 6, 7, 8], [1, 2, 6, 5], [2, 3, 7, 6], [3, 4, 8, 7], [4, 1, 5, 8]]
    lines = [f"v {x} {y} {z}" for x, y, z in corners] + ["f " + " ".join(map(str, quad)) for quad in quads]
    Path("part.obj").write_text("\n".join(lines))
    rng = np.random.default_rng(0)
    surface = rng.choice(io.surface_points(io.read("part.obj")), 20_000, replace=False)
    surface = surface[surface[:, 2] > 0.05]
    pose = random_motion(rng, 10)
    scan = 1000 * apply_transform(invert(pose), surface + rng.normal(0, 0.002, surface.shape))
    io.write("scan.pcd", np.vstack([scan, np.full((7, 3), np.nan)]))

    result = register("scan.pcd part.obj --source-scale 0.001 --json -o moved.ply")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["ignored_points"] == [7, 0]
    assert_allclose(io.read("moved.ply").points[:-7], surface, atol=0.02)
