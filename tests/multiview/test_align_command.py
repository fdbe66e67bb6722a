import errno
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.geometry.transforms import apply_transform
from foldreg.multiview import merging


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path, survey):
    scans = tmp_path / "my scans"
    scans.mkdir()
    for name, index in (("scan2.PLY", 0), ("scan10.pcd", 3)):
        foldreg.write(scans / name, foldreg.Cloud(survey.scans[index], {"intensity": np.full(6000, index, np.uint8)}))
    (scans / "scan2.info.txt").write_text("frames 0 49\n")
    return scans


def test_poses_merged_cloud_and_report_are_written(folder, elsewhere, tmp_path):
    foldreg.write(folder / "other.ply", elsewhere.scans[0])
    out = tmp_path / "new" / "out"
    result = run("align", folder, "-o", out, "--report", out / "report.html")
    assert result.exit_code == 1
    assert "Placed 2 of 3 scans" in result.stdout
    assert f"Left out:\n  {folder / 'other.ply'}: " in result.stdout
    assert sorted(path.name for path in out.iterdir()) == ["merged.ply", "poses.json", "poses.log", "report.html"]

    saved = json.loads((out / "poses.json").read_text())
    log = np.array((out / "poses.log").read_text().split(), float).reshape(3, 19)
    assert (saved["version"], saved["groups"], saved["poses"][0]) == (1, [[1, 2]], None)
    assert log[:, :3].tolist() == [[i, i, 3] for i in range(3)]
    np.testing.assert_array_equal(log[:, 3:].reshape(3, 4, 4), [np.full((4, 4), np.nan), *saved["poses"][1:]])
    merged = foldreg.read(out / "merged.ply")
    moved = apply_transform(np.array(saved["poses"][2]), foldreg.read(saved["names"][2]).points)
    np.testing.assert_allclose(merged.points[merged.attributes["scan_index"] == 2], moved)
    assert merged.attributes["intensity"].tolist() == [0] * 6000 + [3] * 6000


def test_an_earlier_result_is_replaced_only_by_force(folder, tmp_path):
    (tmp_path / "merged-group-2.ply").write_text("old")
    refused = run("align", folder, "-o", tmp_path)
    assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
    forced = run("align", folder / "scan10.pcd", folder, "-o", tmp_path, "--force", "--json")
    assert (forced.exit_code, json.loads(forced.stdout)["groups"]) == (0, [[0, 1]])
    assert not (tmp_path / "merged-group-2.ply").exists()


def test_a_scan_is_never_replaced(folder):
    (folder / "scan2.PLY").rename(folder / "merged.ply")
    result = run("align", folder, "-o", folder, "--force")
    assert (result.exit_code, "is one of the scans" in result.stderr) == (2, True)


def test_a_run_that_is_interrupted_while_writing_resumes(folder, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(merging, "merge", interrupt)
        stopped = run("align", folder, "-o", tmp_path / "out")
    assert (stopped.exit_code, "Searching" in stopped.stderr) == (130, True)
    resumed = run("align", folder, "-o", tmp_path / "out")
    assert (resumed.exit_code, "Searching" in resumed.stderr) == (0, False)


def test_the_poses_survive_a_merged_cloud_that_cannot_be_written(folder, tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("foldreg.io.ply.write_element", fill_disk)
    result = run("align", folder, "-o", tmp_path / "out")
    assert result.exit_code == 3
    assert result.stderr.endswith(f"{tmp_path / 'out' / 'merged.ply'}: no space left on device\n")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["poses.json", "poses.log", "unfinished.jsonl"]
    assert json.loads((tmp_path / "out" / "poses.json").read_text())["groups"] == [[0, 1]]


def test_an_earlier_merged_cloud_is_not_a_scan(folder):
    assert run("align", folder, "-o", folder).exit_code == 0
    result = run("align", folder, "-o", folder, "--merged", "pcd", "--force")
    assert (result.exit_code, len(foldreg.read(folder / "merged.pcd"))) == (0, 12_000)


def test_the_model_is_passed_on(folder):
    result = run("align", folder, "--model", "absent.onnx")
    assert (result.exit_code, "absent.onnx" in result.stderr) == (2, True)


def test_tables_take_column_names(survey, tmp_path):
    for index in (0, 3):
        np.save(tmp_path / f"{index}.npy", np.column_stack([np.arange(6000), survey.scans[index]]))
    result = run("align", tmp_path, "-o", tmp_path / "out", "--columns", "id,x,y,z", "--merged", "laz")
    assert result.exit_code == 0
    assert foldreg.read(tmp_path / "out" / "merged.laz").attributes["id"].tolist() == [*range(6000)] * 2


def test_the_benchmark_judges_generated_scans():
    pytest.importorskip("embreex")
    result = run("bench", "align", "--generated", 3)
    assert [cell.strip() for cell in result.stdout.splitlines()[4].split("|")[1:5]] == ["3", "1", "3", "0"]
