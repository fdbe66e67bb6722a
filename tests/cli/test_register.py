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
from foldreg.pose.result import Movement

MOTION = random_motion(np.random.default_rng(0), 5e6)
POINTS = np.random.default_rng(1).uniform(-5, 5, (200, 3))
ALIGNED = foldreg.Registration(MOTION, "aligned", "", 0.987, 0.62, 0.004, 0.05, np.eye(6), (), (3, 0), 0.25)
ALIGNED = replace(ALIGNED, overlaps=(0.62, 0.4), uncertainty=0.00012, moved=Movement(1.5, 30.0))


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
        "Moved:      1.5, and turned by 30 degrees",
        "Overlap:    62% of the source, 40% of the target",
        "RMSE:       0.004",
        "Precision:  0.00012",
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
        "init": None,
        "within": None,
        "motion": "rigid",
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


def test_a_guess_reaches_the_library(answer):
    io.write_matrix("guess.txt", MOTION)
    register("a.ply b.las --init guess.txt --within 0.5 --motion level")
    register("a.ply b.las --init identity")
    (*_, from_file), (*_, identity) = answer.calls
    assert_array_equal([from_file["init"], identity["init"]], [MOTION, np.eye(4)])
    assert (from_file["within"], from_file["motion"]) == (0.5, "level")


@pytest.mark.parametrize("arguments", ["a.ply b.las --within 1", "a.ply b.las --motion shear", "a.ply"])
def test_what_cannot_be_meant_gets_one_line(arguments):
    result = register(arguments)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)


def test_several_sources_get_a_result_and_a_file_each(example):
    io.write("near.ply", apply_transform(example.truth, example.source))
    io.write("far.ply", example.source)
    io.write("target.ply", example.target)
    assert register("near.ply far.ply target.ply --matrix out").exit_code == 2
    Path("out").mkdir()
    result = register("near.ply far.ply target.ply --json --matrix out -o out")
    near, far = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, near["source"], far["source"]) == (0, "near.ply", "far.ply")
    assert near["moved"][0] < 0.03 < far["moved"][0]
    assert_array_equal(io.read_matrix("out/far.matrix.txt"), far["transform"])
    assert_allclose(io.read("out/far.ply").points, io.read("out/near.ply").points, atol=0.03)


def test_refine_needs_a_start_that_is_near(example):
    io.write_matrix("start.txt", example.truth)
    scans = [str(example.folder / name) for name in ("source.ply", "target.ply")]
    near, far = (CliRunner().invoke(app, ["refine", *scans, *start]) for start in (["--init", "start.txt"], []))
    assert (near.exit_code, far.exit_code) == (0, 1)
    assert "Try register" in far.stdout
