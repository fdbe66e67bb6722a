"""The files in `released` were written by foldreg 0.2.0, and `summary.json` is what it printed."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from foldreg.benchmarks.feature_matching import MatchRow
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.runner import PoseRow
from foldreg.cli import app


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).with_name("released"), tmp_path / "released")


def bench(*words):
    return json.loads(CliRunner().invoke(app, ["bench", *map(str, words), "--json"], catch_exceptions=False).stdout)


@pytest.mark.parametrize(("part", "row_type", "count"), [("registration", PoseRow, 2), ("features", MatchRow, 3)])
def test_results_open_and_give_the_figures_that_they_gave(released, part, row_type, count):
    path, then = released / f"3dmatch-{part}-rotated.jsonl", json.loads((released / "summary.json").read_text())
    assert bench("summarise", path)[part]["foldreg"]["suites"] == then[part]["foldreg"]["suites"]
    settings = json.loads(path.read_text().splitlines()[0])
    assert len(ResultsFile(path, row_type, settings).rows) == count


def test_a_stored_pairwise_method_joins_the_table_of_a_new_one(released, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    method = "examples.my_method:register"
    figures = bench("pairwise", released / "steps", "--method", method, "--no-gicp", "--workers", 1, "--out", released)
    assert {name: own["registered"] for name, own in figures["sets"]["steps"]["methods"].items()} == {
        method: 3,
        "truth": 3,
    }
