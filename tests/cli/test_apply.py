import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from foldreg import io
from foldreg.cli import app
from foldreg.cloud import Cloud, CoordinateSystem


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.txt").write_text("0 -1 0 500000\n1 0 0 5400000\n0 0 1 0\n0 0 0 1\n")
    (tmp_path / "a.csv").write_text("x,y,z,nx,ny,nz,note\n1.001,2,3,1,0,0,door\n4,5,6,0,0,1,wall\n")


def apply(arguments):
    return CliRunner().invoke(app, ["apply", *arguments.split()])


def test_points_move_normals_turn_and_losses_are_named():
    result = apply("m.txt a.csv -o b.ply")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Wrote b.ply, which cannot hold: note\n")
    moved = io.read("b.ply")
    assert moved.points.tolist() == [[499998, 5400001.001, 3], [499995, 5400004, 6]]
    assert moved.normals.tolist() == [[0, 1, 0], [0, 0, 1]]


def test_invert_moves_back():
    apply("m.txt a.csv -o b.ply")
    assert apply("m.txt b.ply -o c.xyz --invert").exit_code == 0
    assert_allclose(np.loadtxt("c.xyz")[:, :3], [[1.001, 2, 3], [4, 5, 6]], atol=1e-8)


def test_an_input_is_replaced_only_with_force():
    assert apply("m.txt a.csv -o a.csv").exit_code == 2
    assert io.read("a.csv").points[1, 0] == 4
    assert apply("m.txt a.csv -o a.csv --force --columns y,x,z").exit_code == 0
    assert io.read("a.csv").points[1, 0] == 499996


def test_the_coordinate_system_can_come_from_the_target():
    utm = CoordinateSystem('PROJCS["UTM"]')
    io.write("target.las", Cloud(np.eye(3), crs=utm))
    assert apply("m.txt a.csv -o b.laz --crs-from target.las").exit_code == 0
    assert io.read("b.laz").crs == utm
    assert "--crs-from" in apply("m.txt b.laz -o c.las").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv m.txt -o b.ply", "a.csv: is not a 4x4 matrix"),
        ("m.txt a.csv -o m.txt --force", "m.txt: is the matrix"),
        ("m.txt a.csv -o b.ply --crs-from a.csv", "a.csv: names no coordinate system"),
        ("m.txt a.csv", "--output"),
        ("m.txt a.csv -o b.ply --inverse", "--inverse"),
    ],
)
def test_bad_input_is_one_line(arguments, cause):
    result = apply(arguments)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert cause in result.stderr


def test_as_a_program():
    command = [sys.executable, "-m", "foldreg", "apply", "m.txt", "none.ply", "-o", "b.ply"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, "foldreg: none.ply: no such file or directory\n")
