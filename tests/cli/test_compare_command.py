import json

import numpy as np
import pytest
from parts import PART, part_scan
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.geometry.transforms import apply_transform, invert, random_motion
from foldreg.io import streams

MOTION = random_motion(np.random.default_rng(0), 100)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foldreg.write("part.stl", PART)
    for name, dent in (("good", 0), ("dented", 0.2)):
        foldreg.write(f"{name}.ply", foldreg.Cloud(scan := part_scan(0, dent=dent), {"distance": np.arange(2e4)}))
        foldreg.write(f"{name}-moved.ply", apply_transform(MOTION, scan))


def run(line):
    return CliRunner().invoke(app, ["compare", *line.split()])


@pytest.mark.parametrize(
    "placed",
    [".ply", "-moved.ply --align", "-moved.ply --align --init pose.txt --within 1", "-moved.ply --transform pose.txt"],
)
def test_a_scan_and_an_stl_give_a_pass_or_a_fail(placed):
    np.savetxt("pose.txt", invert(MOTION))
    good, dented = (run(f"{name}{placed} part.stl --tolerance 0.15") for name in ("good", "dented"))
    assert (good.exit_code, dented.exit_code) == (0, 1)
    assert "Verdict:    pass" in good.stdout
    assert float(dented.stdout.splitlines()[-1].split()[0]) == pytest.approx(-0.2, abs=0.035)


def test_a_pose_that_is_not_aligned_neither_passes_nor_replaces_the_scan(tmp_path):
    flat = part_scan(0, 3000) * [1, 1, 0]
    foldreg.write("flat.ply", flat)
    foldreg.write("floor.ply", 1.5 * part_scan(1, 5000) * [1, 1, 0])
    before = (tmp_path / "flat.ply").read_bytes()
    ran = run("flat.ply floor.ply --align --tolerance 5 --json -o flat.ply --force")
    result = json.loads(ran.stdout)
    assert (ran.exit_code, result["passed"], result["outside"]) == (1, False, 0)
    assert "not aligned" in result["reason"]
    assert (tmp_path / "flat.ply").read_bytes() == before


@pytest.mark.parametrize(("suffix", "field"), [("ply", "scalar_distance"), ("laz", "distance_"), ("csv", "distance_")])
def test_distances_are_written_in_chunks_beside_the_scans_own_attributes(monkeypatch, suffix, field):
    monkeypatch.setattr(streams, "CHUNK_ROWS", 3000)
    assert run(f"dented.ply part.stl -o out.{suffix}").exit_code == 0
    written = foldreg.read(f"out.{suffix}").attributes
    assert written[field] == pytest.approx(foldreg.compare("dented.ply", PART).distances, abs=1e-5)
    assert written["distance"].tolist() == list(range(20_000))


def test_the_report_and_the_moved_scan_are_written(tmp_path):
    foldreg.write("metres.ply", part_scan(0) / 1000)
    assert run("metres.ply part.stl --source-scale 1000 --tolerance 0.15 -o out.ply --report r.html").exit_code == 0
    assert foldreg.read("out.ply").points == pytest.approx(part_scan(0))
    assert "<title>Pass: metres.ply against part.stl" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tolerance 0,15", "--tolerance"),
        ("--tolerance nan", "positive"),
        ("--align --transform pose.txt", "only one"),
        ("--init identity", "guide --align"),
        ("-o dented.ply --force", "is an input"),
        ("-o good.ply", "already exists"),
        ("-o out.obj", "cannot hold distances"),
    ],
)
def test_bad_options_exit_with_2(options, message):
    ran = run(f"good.ply dented.ply {options}")
    assert ran.exit_code == 2
    assert message in ran.stderr
