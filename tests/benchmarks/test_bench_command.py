import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.descriptors.ppf_pyramid import WEIGHTS

pytestmark = pytest.mark.usefixtures("fit_by_order")


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["bench", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize(("variant", "options"), [("rotated", []), ("plain", ["--plain"])])
def test_3dmatch_scores_an_exact_method_and_its_logs(bench, made_data, variant, options):
    summary = json.loads(bench("3dmatch", made_data, "--unrelated", 4, "--json", *options).stdout)
    poses, features = summary["registration"]["foldreg"], summary["features"]["foldreg"]
    parts = poses["suites"]["3DMatch"]["parts"]
    assert {name: (part["pairs"], part["recall"]) for name, part in parts.items()} == {
        "tuning": (2, 100),
        "other": (4, 100),
        "all": (6, 100),
    }
    assert list(poses["verdicts"]["all"].values()) == [100, 100, 0, 4, 0]
    matching = features["suites"]["3DMatch"]["parts"]["all"]
    assert (matching["pairs"], matching["feature_match_recall"], matching["inlier_ratio"]) == (9, 100, 100)
    scores = bench("score-logs", made_data, f"runs/bench/logs-{variant}/3DLoMatch", "--suite", "3DLoMatch", "--json")
    assert json.loads(scores.stdout)["scene_mean"] == {"recall": 100, "precision": 100}


def test_draws_are_added_one_at_a_time_and_averaged(bench, made_data):
    command = ("3dmatch", made_data, "--only", "registration", "--json", "--draws")
    bench(*command, 1)
    path = Path("runs/bench/3dmatch-registration-rotated.jsonl")
    path.write_text(path.read_text().replace('"right": true', '"right": false', 1))
    result = bench(*command, 2)
    assert "from 9 rows" in result.stderr
    figures = json.loads(result.stdout)["registration"]["foldreg"]
    assert [draw["3DMatch"] for draw in figures["draws"].values()] == [pytest.approx([500 / 6] * 2), [100, 100]]
    whole = figures["suites"]["3DMatch"]["parts"]["all"]
    assert [whole["pairs"], whole["recall"], whole["recall_group_mean"]] == pytest.approx([6, 1100 / 12, 1100 / 12])
    assert re.search(r"mean +\| +91.7 \| +91.7 \| +100.0", bench(*command[:-2], "--draws", 2).stdout)


def test_different_rooms_run_on_their_own(bench, made_data):
    result = bench("3dmatch", made_data, "--only", "unrelated", "--unrelated", 5)
    assert re.search(r"all +\|.*\| +5 \| +0.0 \|$", result.stdout.rstrip())
    assert "recall" not in result.stdout


def test_a_model_reaches_foldreg_and_is_part_of_the_settings(bench, made_data, monkeypatch):
    register, models = foldreg.register, set()
    monkeypatch.setitem(
        vars(foldreg), "register", lambda *scans, **given: models.add(given["model"]) or register(*scans)
    )
    command = ("scans", made_data / "lidar" / "street")
    assert bench(*command, "--model", shutil.copy(WEIGHTS, "mine.onnx")).exit_code == 0
    assert models == {Path("mine.onnx")}
    assert "differs in foldreg" in bench(*command).stderr


def test_speed_sets_a_peer_beside_foldreg(bench, made_data):
    tables = bench("speed", made_data, "--part", "rooms", "--pairs", 2, "--method", "reloc").stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in tables.splitlines()[4:7]]
    assert [row[0] for row in rows] == ["foldreg", "foldreg, unrefined", "reloc"]
    assert (rows[0][1], rows[0][4], rows[1][5]) == ("2", "1.0", "1.0")


def test_one_part_of_one_scene_as_tables(bench, made_data):
    tables = bench("3dmatch", made_data, "--only", "features", "--scene", "lab").stdout
    assert "3DLoMatch: features of foldreg" in tables
    assert "study" not in tables
    assert "median ms" not in tables


def test_sample_grows_into_a_whole_run_but_not_with_other_settings(bench, made_data):
    command = ("scans", made_data / "objects" / "bunny", made_data / "lidar" / "street")
    assert "lidar: foldreg" in bench(*command, "--every", 3).stdout
    whole = bench(*command, "--json")
    assert "from 4 rows" in whole.stderr
    suites = json.loads(whole.stdout)["registration"]["foldreg"]["suites"]
    assert [(own["parts"]["all"]["pairs"], own["parts"]["all"]["recall"]) for own in suites.values()] == [(6, 100)] * 2
    assert "differs in refine" in bench(*command, "--no-refine").stderr
    assert bench(*command, "--no-refine", "--fresh").exit_code == 0


def test_unlike_reports_the_real_ratio(bench, made_data):
    summary = json.loads(bench("unlike", made_data, "--case", "fragment-to-map", "--json").stdout)
    parts = summary["registration"]["foldreg"]["suites"]["fragment-to-map"]["parts"]
    assert [parts[name]["median_area_ratio"] for name in ("tuning", "other")] == pytest.approx([1, 2], abs=0.1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["3dmatch", "absent"], "gt.log"),
        (["3dmatch", "DATA", "--scene", "attic"], "attic"),
        (["3dmatch", "DATA", "--method", "guess"], "guess"),
        (["3dmatch", "DATA", "--scene", "lab", "--unrelated", 3], "unrelated"),
        (["3dmatch", "DATA", "--peer-voxel-size", 0], "positive"),
        (["scans", "."], "groundTruth.txt"),
        (["3dmatch", "DATA", "--draws", 2, "--plain"], "no random motions"),
        (["3dmatch", "DATA", "--only", "unrelated"], "how many"),
        (["3dmatch", "DATA", "--model", "absent.onnx"], "absent.onnx"),
        (["domains", "DATA"], "pairs.json"),
        (["speed", "DATA", "--part", "odd"], "odd"),
        (["speed", "DATA", "--part", "lidar"], "no KITTI pairs"),
        (["summarise", "absent"], "absent"),
        (["unlike", "DATA", "--case", "odd"], "odd"),
        (["unlike", "absent"], "no scans"),
        (["score-logs", "DATA", "absent"], "holds no"),
    ],
)
def test_bad_input_is_one_line(bench, made_data, words, cause):
    result = bench(*[made_data if word == "DATA" else word for word in words])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
