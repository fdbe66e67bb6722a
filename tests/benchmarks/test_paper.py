"""The paper's experiments, on made views that all hold the same points in the same order."""

import csv
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import foldreg
from foldreg.benchmarks import paper as experiments
from foldreg.benchmarks import published
from foldreg.benchmarks.describers import find_describers
from foldreg.benchmarks.feature_matching import PLAIN, ROTATED, SPARSE, MatchRow
from foldreg.benchmarks.paper import Experiments
from foldreg.benchmarks.threedmatch import find_scenes
from foldreg.cli import app
from foldreg.descriptors.ppf_foldnet import WEIGHTS
from foldreg.errors import InputError
from foldreg.geometry.mutual import mutual_nearest


def invariant(points, keypoints):
    return cdist(keypoints, points[:8])


@pytest.fixture
def described(monkeypatch):
    """Stands in for every descriptor, and lists the calls. That called shot changes when a scan turns."""
    calls = []

    def describe(cloud, *, descriptor, keypoints, **_):
        calls.append(cloud.name)
        features = keypoints - cloud.points.mean(0) if descriptor == "shot" else invariant(cloud.points, keypoints)
        return SimpleNamespace(features=features)

    monkeypatch.setitem(vars(foldreg), "describe", describe)
    return calls


@pytest.fixture
def lab(made_data):
    return experiments.sample(find_scenes(made_data, ["lab"]))


@pytest.fixture
def paper(made_data, tmp_path):
    def run(command, *arguments):
        out = [] if command == "export" else ["--out", tmp_path / "out"]
        words = ["bench", "paper", command, made_data, *arguments, *out, "--scene", "home_at", "--keypoints", 300]
        return CliRunner().invoke(app, [str(word) for word in words])

    return run


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("rank", [5, 200])
def test_long_features_are_matched_exactly(rank):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1300, rank)) @ rng.normal(size=(rank, 200)) + rng.normal(50, 0.3, (1300, 200))
    features[::9] = features[0]
    distances = cdist(features[:600], features[600:])
    expected = {(i, j) for i, j in enumerate(distances.argmin(axis=1)) if distances[:, j].argmin() == i}
    assert set(zip(*mutual_nearest(features[:600], features[600:]), strict=True)) == expected


def test_recall_is_a_mean_over_scenes_of_pairs_past_both_thresholds():
    def row(scene, within_10_cm, within_20_cm):
        return MatchRow("", "", "", scene, False, 100, within_10_cm, [within_10_cm] * 20 + [within_20_cm])

    rows = [row("large", 0.051, 0.051), row("large", 0.05, 0.05), row("large", 0, 0), row("large", 0, 1)]
    assert experiments.recall([*rows, row("small", 1, 1)]) == 62.5
    assert experiments.recall(rows, centimetres=20, ratio=0.01) == 75


def test_published_scenes_give_the_published_means():
    titles = list(published.SCENES.values())
    for method, mean in {"fpfh": 35.89, "shot": 23.82, "spin-images": 22.67, "ppf-foldnet": 68.04}.items():
        assert published.plain_recall(method, titles) == pytest.approx(mean, abs=0.01)
    assert published.rotated_recall("fpfh", titles) == 36.4
    assert published.rotated_recall("fpfh", titles[1:]) is None


def test_recall_writes_a_table_and_a_plot_and_sweeps_describe_nothing_again(paper, described, tmp_path):
    assert paper("recall", "=cmd=fpfh").exit_code == 2
    assert paper("recall", "+mine=fpfh").exit_code == 0
    rows = rows_of(tmp_path / "out" / "recall.csv")
    assert [(row["variant"], row["scene"], row["pairs"], row["recall %"], row["published %"]) for row in rows] == [
        ("plain", "Home 1", "3", "100.0", "58.33"),
        ("plain", "Mean", "3", "100.0", "58.33"),
        ("rotated", "Home 1", "3", "100.0", ""),
        ("rotated", "Mean", "3", "100.0", ""),
    ]
    assert rows[0]["descriptor"] == "'+mine"
    assert (tmp_path / "out" / "recall.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in paper("recall", "fpfh").stderr
    assert paper("distance-sweep", "fpfh").exit_code == paper("ratio-sweep", "fpfh").exit_code == 0
    curve = [float(row["fpfh"]) for row in rows_of(tmp_path / "out" / "distance-sweep-plain.csv")]
    assert curve == [0] + [100] * 20
    assert len(described) == len(set(described)) == 8


def test_a_run_resumes_where_it_was_stopped(lab, described, tmp_path):
    def stop_after_two(work):
        yield from work[:2]
        raise KeyboardInterrupt

    def tracker(title):
        return stop_after_two if title.endswith("pairs") else iter

    with pytest.raises(KeyboardInterrupt):
        Experiments(lab, find_describers(["fpfh"]), tmp_path, tracker=tracker).recall([ROTATED])
    described.clear()
    assert Experiments(lab, find_describers(["fpfh"]), tmp_path).recall([ROTATED]).rows[0][3:5] == [3, 100]
    assert described == ["rotated/lab/3", "rotated/lab/1"]


def test_nothing_stale_is_served(lab, described, tmp_path):
    model = shutil.copy(WEIGHTS, tmp_path / "model.onnx")

    def calls(keypoints=100, **settings):
        described.clear()
        Experiments(lab, find_describers([str(model)], **settings), tmp_path, keypoints).recall([PLAIN])
        return len(described)

    assert [calls(), calls(), calls(radius=0.4), calls(keypoints=99), calls(face_camera=True)] == [4, 0, 4, 4, 4]
    weights = bytearray(model.read_bytes())
    weights[len(weights) // 2] ^= 1
    model.write_bytes(weights)
    assert calls() == 4


def test_a_turn_defeats_only_the_descriptor_that_turns_with_the_scan(lab, described, tmp_path):
    scene = lab[0]
    scene.links[:] = [type(scene.links[0])(**vars(scene.links[0]) | {"source": 0, "truth": np.eye(4)})]
    rows = Experiments(lab, find_describers(["fpfh", "shot"]), tmp_path).turn().rows
    assert rows == [[degrees, 1, 100, 0 if degrees else 100] for degrees in range(0, 360, 60)]
    assert len(described) == 12


def test_subsampling_keeps_the_keypoints(lab):
    shown = [variant.show(lab[0], 0, 100) for variant in SPARSE]
    assert [len(each.points) for each in shown] == [900, 450, 225, 113, 57]
    assert all(np.array_equal(each.keypoints, shown[0].keypoints) for each in shown)


@pytest.mark.parametrize(
    ("command", "column", "expected"),
    [
        ("sparsity", "points kept %", ["100.0", "50.0", "25.0", "12.5", "6.25"]),
        ("pair-features", "published %", ["46.3"]),
        ("time", "published seconds", ["4.0"]),
    ],
)
def test_the_other_experiments_write_their_tables(paper, described, tmp_path, command, column, expected):
    assert paper(command).exit_code == 0
    assert [row[column] for row in rows_of(tmp_path / "out" / f"{command}.csv")] == expected


def test_a_real_descriptor_matches_moved_copies(lab, tmp_path):
    rows = Experiments(lab, find_describers(["fpfh"], radius=0.5), tmp_path).recall().rows
    assert [row[4] for row in rows] == [100] * 4


@pytest.fixture
def outside(paper, tmp_path):
    """An outsider's descriptors of the exported fragments."""
    assert paper("export", tmp_path / "given").exit_code == 0
    for path in (tmp_path / "given").rglob("*.npz"):
        given, place = np.load(path), tmp_path / "theirs" / path.relative_to(tmp_path / "given")
        place.parent.mkdir(parents=True, exist_ok=True)
        np.savez(place, points=given["keypoints"], features=invariant(given["points"], given["keypoints"]))
    return tmp_path / "theirs"


def test_outside_descriptors_score_as_the_same_ones_do_inside(paper, described, outside, tmp_path):
    assert paper("recall", "fpfh", outside).exit_code == 0
    ratios = [row["inlier ratio %"] for row in rows_of(tmp_path / "out" / "recall.csv")]
    assert ratios[:4] == ratios[4:]


def test_a_folder_of_scenes_is_taken_as_plain_with_stray_files_and_rows(paper, outside, tmp_path):
    first = outside / "plain" / "home_at" / "cloud_bin_0.npz"
    arrays = dict(np.load(first))
    arrays["features"][::5] = np.nan
    first.unlink()
    with first.with_name("CLOUD_BIN_00.desc.NPZ").open("wb") as file:
        np.savez_compressed(file, Points=arrays["points"], Features=arrays["features"], notes=np.array([{}]))
    first.with_name("._cloud_bin_1.npz").touch()
    assert paper("recall", outside / "plain").exit_code == 0
    rows = rows_of(tmp_path / "out" / "recall.csv")
    assert [(row["variant"], row["recall %"]) for row in rows] == [("plain", "100.0")] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points, features: {"points": points}, "no array called features"),
        (lambda points, features: {"points": points, "features": features.astype(object)}, "pickled"),
        (lambda points, features: {"points": points, "features": features.T}, r"not \(K, 3\) and \(K, D\)"),
        (lambda points, features: {"points": points, "features": features[:, :4]}, "fragment 2 differ in length"),
        (lambda points, features: {"points": points, "features": features * np.nan}, "finite"),
        (lambda points, features: {"points": points + 5, "features": features}, "do not lie on the fragment"),
    ],
)
def test_a_faulty_outside_file_is_named_with_its_cause(made_data, outside, tmp_path, change, cause):
    path = outside / "rotated" / "home_at" / "cloud_bin_2.npz"
    np.savez(path, **change(**np.load(path)))
    scenes = experiments.sample(find_scenes(made_data, ["home_at"]))
    with pytest.raises(InputError, match=cause):
        Experiments(scenes, find_describers([str(outside)]), tmp_path).recall()


def test_what_an_experiment_cannot_take_is_refused(paper, outside):
    (outside / "plain" / "home_at" / "cloud_bin_3.npz").unlink()
    for arguments, cause in [
        (["recall", outside], "no cloud_bin_3.npz"),
        (["recall", "fpfx"], "no model file, no folder"),
        (["recall", "a=fpfh", "a=shot"], "two descriptors"),
        (["recall", "--suite", "other"], "no pair"),
        (["time", outside], "cannot be timed"),
        (["pair-features", "fpfh"], "no pair feature"),
        (["export", outside], "already exists"),
        (["export", outside, "--variant", "bent"], "choose from"),
    ]:
        result = paper(*arguments)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
