import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from foldreg import io
from foldreg.cli import app
from foldreg.cloud import Cloud, CoordinateSystem
from foldreg.geometry.transforms import apply_transform, rigid

UTM = np.array([512345.678, 5432109.876, 300])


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


def survey_matrix(degrees, centre):
    """A rotation about `centre`, where it also saves a cloud."""
    io.write("site.ply", centre + np.random.default_rng(0).uniform(-25, 25, (50, 3)))
    rotation = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    return rigid(rotation, centre - rotation @ centre)


@pytest.mark.parametrize(("degrees", "form"), [(33, "%.6f"), (0.0007, "%.6f"), (0.5, "%g"), (33, "float32")])
def test_a_matrix_too_coarse_for_the_coordinates_is_refused(degrees, form):
    matrix = survey_matrix(degrees, UTM)
    np.savetxt("m.txt", *([matrix.astype(np.float32)] if form == "float32" else [matrix, form]))
    result = apply("m.txt site.ply -o b.ply")
    assert (result.exit_code, "m.txt: has too few digits" in result.stderr) == (2, True)


@pytest.mark.parametrize(("centre", "form"), [(UTM, "%.12f"), (UTM, "%.18e"), (UTM / 1e5, "%.3f"), (UTM / 1e3, "%.6f")])
def test_a_matrix_with_digits_enough_is_taken(centre, form):
    np.savetxt("m.txt", matrix := survey_matrix(33, centre), form)
    assert apply("m.txt site.ply -o b.ply").exit_code == 0
    assert_allclose(io.read("b.ply").points, apply_transform(matrix, io.read("site.ply").points), rtol=0, atol=0.06)


@pytest.mark.parametrize("rows", ["0 -1 0 5.4e6 1 0 0 0 0 0 .3048 0", "0.6 -0.8 0 0 0.8 0.6 0 0 0 0 1.000000 0"])
def test_an_exact_matrix_needs_no_digits(tmp_path, rows):
    survey_matrix(0, UTM)
    (tmp_path / "m.txt").write_text(rows)
    assert apply("m.txt site.ply -o b.ply").exit_code == 0


def test_only_the_digits_that_meet_large_coordinates_count():
    into_utm = rigid(survey_matrix(33, UTM)[:3, :3], UTM)
    np.savetxt("m.txt", into_utm, "%.6f")
    assert apply("m.txt a.csv -o b.ply").exit_code == apply("m.txt site.ply -o c.ply --invert").exit_code == 0
    np.savetxt("m.txt", into_utm, "%g")
    assert "too few digits" in apply("m.txt a.csv -o d.ply").stderr
