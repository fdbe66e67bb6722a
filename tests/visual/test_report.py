"""What a report holds, read from its file."""

import base64
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parts import PART, part_scan
from scipy.spatial import KDTree
from typer.testing import CliRunner
from visual.reported import SURVEY, alignment_of, hills, registration_of

import foldreg
from foldreg.cli import app
from foldreg.geometry.transforms import apply_transform, invert, rigid
from foldreg.pose.result import Movement
from foldreg.scan import prepare
from foldreg.visual.report import page, write_alignment_report, write_pair_report
from foldreg.visual.report.graph import lay_out_graph
from foldreg.visual.report.samples import take_sample


def held(path, part):
    return json.loads(re.search(f'id="{part}">(.*?)</script>', path.read_text("utf-8"))[1])


def gaps_of(path, layer=0):
    data = held(path, "points")
    codes = np.frombuffer(base64.b64decode(data["gaps"][layer]), "<i2")
    ends = np.cumsum([cloud["count"] for cloud in data["clouds"]])
    distances = data["gapUnit"] * np.sinh((codes >> 1) * data["gapStep"])
    return np.split(np.where(codes == -32768, np.nan, distances), ends[:-1])


@pytest.mark.parametrize("unit", [1, 1000])
def test_distances_are_true_lengths_at_survey_coordinates(tmp_path, unit):
    source, target = hills(0, seed=1) * [1, 1, 0], hills(5, seed=2) * [1, 1, 0]
    lifted = [SURVEY @ rigid(np.eye(3), [0, 0, height]) @ np.diag([*[1 / unit] * 3, 1]) for height in (0.003, -2)]
    result = registration_of(lifted[0], rivals=(lifted[1],))
    write_pair_report(path := tmp_path / "r.html", source * unit, apply_transform(SURVEY, target), result)
    for layer, height in enumerate((0.003, -2)):
        gaps = gaps_of(path, layer)[0]
        assert_allclose(np.nanquantile(gaps, [0, 1]), height, rtol=1e-3)
        assert 0.47 < np.isfinite(gaps).mean() < 0.58
    details = held(path, "details")
    assert np.abs(details["placings"][0]["matrices"]).max() < 10
    assert "side by side" in details["placings"][0]["before"]["label"]
    assert (np.loadtxt(details["placings"][1]["matrix"].splitlines()) == lifted[1]).all()


@pytest.mark.parametrize("roles", ["onto a mesh", "a mesh onto it", "onto a cloud"])
def test_the_page_holds_the_distances_that_compare_gives(tmp_path, roles):
    scan, reference = part_scan(1, 8000), part_scan(2, 8000) if "cloud" in roles else PART
    pair = (reference, scan) if roles == "a mesh onto it" else (scan, reference)
    write_pair_report(path := tmp_path / "r.html", *pair, registration_of(np.eye(4)))
    shown, expected = gaps_of(path)[held(path, "details")["measured"]], foldreg.compare(scan, reference).distances
    shares = np.linspace(0.005, 0.995, 50)
    assert_allclose(np.nanquantile(shown, shares), np.nanquantile(expected, shares), rtol=0.2, atol=1e-3)


def test_a_rival_of_another_scale_is_measured_and_described_at_that_scale(tmp_path):
    source, poses = hills(0, seed=1) * [1, 1, 0] + [0, 0, 1], [np.diag([*[scale] * 3, 1]) for scale in (2, 2.5)]
    result = registration_of(poses[0], rivals=(poses[1],))
    write_pair_report(path := tmp_path / "r.html", source, hills(0, seed=2) * [2, 2, 0] + [0, 0, 2], result)
    assert [np.nanmedian(gaps_of(path, layer)[0]) for layer in range(2)] == pytest.approx([0, 0.5], abs=1e-3)
    figures = held(path, "details")["placings"][1]["figures"]
    assert figures["Turned by"] == "0.0°"
    assert figures["Shifted by"].endswith("scaled by 1.25")


def test_the_summary_gives_the_scale_the_movement_and_each_overlap(tmp_path):
    figures = {"overlaps": (0.9, 0.4), "uncertainty": 0.0012, "scale": 2.0, "scale_uncertainty": 0.003}
    result = replace(registration_of(np.diag([2.0, 2, 2, 1])), moved=Movement(7.5, 30), **figures)
    write_pair_report(path := tmp_path / "r.html", hills(0) / 2, hills(0, seed=1), result)
    text = re.sub("<.*?>", " ", re.search('class="facts">(.*?)</dl>', path.read_text("utf-8"))[1])
    for words in (
        "90% +of the source, and 40%",
        "Moved +7.5 .* 30°",
        "Precision +0.0012",
        "Scale +2 +give or take 0.003",
    ):
        assert re.search(words, text)


def test_a_scan_out_of_place_stands_out(tmp_path):
    clouds, alignment = alignment_of(6, step=2)
    poses = list(alignment.group_poses)
    poses[3] = SURVEY @ rigid(np.eye(3), [0, 0, 0.1]) @ invert(SURVEY) @ poses[3]
    write_alignment_report(path := tmp_path / "r.html", clouds, replace(alignment, group_poses=tuple(poses)))
    medians = np.array([np.nanmedian(np.abs(gaps)) for gaps in gaps_of(path)])
    assert medians[3] > 0.07
    assert np.delete(medians, 3).max() < 0.005


def test_the_size_limit_holds_by_thinning_every_scan(tmp_path, monkeypatch):
    assert page.MOST_BYTES < 15e6
    monkeypatch.setattr(page, "MOST_BYTES", 1_000_000)
    clouds, alignment = alignment_of(500, points=300)
    names = tuple(f"{'é' * 300}{scan}.ply" for scan in range(500))
    write_alignment_report(path := tmp_path / "r.html", clouds, replace(alignment, names=names))
    assert 900_000 < path.stat().st_size < 1_000_000
    assert min(map(len, gaps_of(path))) > 10


def test_a_scan_that_crowds_round_its_scanner_is_sampled_evenly():
    crowded = np.concatenate([hills(0, points=10_000), hills(0, points=40_000) * 0.1])
    sample = take_sample(prepare(crowded, "scan"), 4000, 1000)
    shown = apply_transform(sample.own_from_sample, sample.points[sample.shown])
    assert 800 < len(shown) <= 1000
    assert (shown[:, :2] < 1).all(axis=1).mean() < 0.03


def test_marks_in_the_graph_keep_apart():
    groups = {"one": range(40), "two": range(40, 43)}
    nodes = lay_out_graph(70, groups, dict.fromkeys(range(43), np.zeros(3)))["nodes"]
    assert KDTree(nodes).query(nodes, k=2)[0][:, 1].min() > 0.8


def test_names_keep_only_the_folders_that_tell_them_apart():
    assert page.short_names(["/home/kim/a.ply", "/home/kim/b.ply"]) == ["a.ply", "b.ply"]
    assert page.short_names(["/home/kim/1/a.ply", "/home/kim/2/a.ply"]) == ["1/a.ply", "2/a.ply"]
    assert page.short_names(["a\udcff\u202e.ply"] * 2) == ["a\ufffd\ufffd.ply"] * 2


def test_register_reports_on_the_source_before_it_is_replaced(example, tmp_path):
    source, report = shutil.copy(example.folder / "source.ply", tmp_path), tmp_path / "r.html"
    arguments = [source, example.folder / "target.ply", "--report", report, "-o", source, "--force", "--json"]
    ran = CliRunner().invoke(app, ["register", *map(str, arguments)])
    assert ran.exit_code == 0
    matrix = np.loadtxt(held(report, "details")["placings"][0]["matrix"].splitlines())
    assert matrix.tolist() == json.loads(ran.stdout)["transform"]
    assert np.nanmedian(np.abs(gaps_of(report)[0])) < 0.01
    assert str(tmp_path) not in report.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--report old.html", "already exists"),
        ("--report nowhere/r.html", "does not exist"),
        ("--report a.ply --force", "must end in .html"),
        ("--report r.html --matrix r.html", "a file of its own"),
        (f"--report {'r' * 300}.html", "cannot be written"),
    ],
)
def test_a_bad_report_path_is_refused_before_the_scans_are_read(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.html").write_text("mine")
    ran = CliRunner().invoke(app, ["register", "a.ply", "b.ply", *options.split()])
    assert ran.exit_code == 2
    assert message in ran.stderr
    assert (tmp_path / "old.html").read_text() == "mine"


def test_the_scans_must_be_those_that_were_aligned(tmp_path):
    clouds, alignment = alignment_of(3)
    for scan in range(2):
        foldreg.write(tmp_path / f"{scan}.ply", clouds[scan])
    with pytest.raises(foldreg.InputError, match="2 were given"):
        write_alignment_report(tmp_path / "r.html", tmp_path, alignment)
