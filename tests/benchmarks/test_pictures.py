import re

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from foldreg.benchmarks.plots import patch_pictures, scan_pictures
from foldreg.benchmarks.plots.embedding import embed
from foldreg.benchmarks.plots.figures import drawing
from foldreg.benchmarks.plots.signatures import Signature
from foldreg.benchmarks.plots.splats import Dots, best_view, draw_dots
from foldreg.cli import app
from foldreg.descriptors.patch_pairs import Patches, paper_features


@pytest.fixture(autouse=True)
def few_keypoints(monkeypatch):
    for module, name in [(patch_pictures, "_MAPPED"), (patch_pictures, "_CANDIDATES"), (scan_pictures, "_MAPPED")]:
        monkeypatch.setattr(module, name, 60)
    monkeypatch.setattr(scan_pictures, "_KEYPOINTS", 1500)


def plot(*words):
    return CliRunner().invoke(app, ["plot", *map(str, words)])


def coloured_share(path):
    return np.mean(np.ptp(np.array(Image.open(path).convert("RGB")), axis=2) > 40)


def test_a_signature_loses_nothing():
    rng = np.random.default_rng(0)
    offsets, normals, reference = rng.normal(size=(3, 200, 3)).astype(np.float32)
    normals, reference = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (normals, reference))
    pairs = paper_features(Patches(np.array([0, 200]), offsets, normals, reference[:1]))
    places, turned = Signature.of(pairs)
    upright = Patches(np.array([0, 200]), np.insert(places, 1, 0, axis=1), turned, np.float32([[0, 0, 1]]))
    assert paper_features(upright) == pytest.approx(pairs, abs=2e-3)


def test_the_map_keeps_like_features_together():
    groups = np.arange(90) % 3
    places = embed(10 * np.eye(8)[groups] + np.random.default_rng(0).normal(size=(90, 8)), 2)
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert np.array_equal(groups[nearest], groups)
    assert np.isfinite(embed(np.zeros((30, 8)), 3)).all()


def test_a_wall_is_seen_upright_and_hides_what_is_behind_it(tmp_path):
    wall = np.insert(np.argwhere(np.ones((30, 20))), 1, 0, axis=1).astype(float)
    dots = Dots(np.vstack([wall, wall[:300] + np.array([5, 3, 0])]), np.tile([0.0, -1, 0], (900, 1)))
    view = best_view(dots, "z")
    assert view == pytest.approx(np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), abs=0.01)
    with drawing(tmp_path / "wall.png", (1, 1)) as figure:
        draw_dots(figure.subplots(), dots.rotated(view), np.repeat([[1.0, 0, 0], [0, 0, 1]], [600, 300], axis=0), 100)
    red, _, blue = figure.axes[0].images[0].get_array().T
    assert np.mean(red > blue) > 0.9
    assert np.mean(blue > red) < 0.05


@pytest.mark.parametrize(
    ("picture", "options"), [("signatures", []), ("map", []), ("colours", ["--descriptor", "fpfh"])]
)
def test_a_picture_is_drawn_and_replaces_no_file(example, tmp_path, picture, options):
    words = [picture, example.folder / "target.ply", "-o", tmp_path / "picture.PNG", *options]
    assert plot(*words).exit_code == 0
    assert coloured_share(tmp_path / "picture.PNG") > 0.003
    assert "--force" in plot(*words).stderr


def test_matches_are_judged_by_the_pose_in_any_unit_and_place(example, tmp_path):
    offset = np.array([5e6, 4e6, 0])
    for name in ("source", "target"):
        np.save(tmp_path / f"{name}.npy", np.vstack([1000 * getattr(example, name) + offset, np.full(3, np.nan)]))
    np.savetxt(tmp_path / "wrong.txt", np.eye(4))

    def percent_true(*options):
        scans = [tmp_path / "source.npy", tmp_path / "target.npy"]
        result = plot("matches", *scans, "-o", tmp_path / "matches.svg", "--descriptor", "fpfh", "--force", *options)
        return int(re.search(r"(\d+) % of them true", result.stdout)[1])

    assert percent_true() > 10
    assert percent_true("--matrix", tmp_path / "wrong.txt") < 2


def test_scans_in_different_units_are_refused(example, tmp_path):
    np.save(tmp_path / "millimetres.npy", 1000 * example.source)
    result = plot("map", example.folder / "target.ply", tmp_path / "millimetres.npy", "-o", tmp_path / "map.png")
    assert "one unit" in result.stderr


def test_reconstructions_come_from_a_run_of_the_papers_features(tmp_path):
    rng = np.random.default_rng(0)
    run = {"format_version": 1, "pair_feature": "paper", "steps": [0, 4]}
    run |= {"patches": rng.random((3, 50, 4)), "rebuilt": rng.random((2, 3, 80, 4))}
    words = ["reconstructions", tmp_path, "-o", tmp_path / "rebuilt.png"]
    assert "give the folder of" in plot(*words).stderr
    for change, cause in [
        ({"pair_feature": "xyz"}, "xyz"),
        ({"format_version": 2}, "newer"),
        ({"steps": [0]}, "damaged"),
    ]:
        np.savez(tmp_path / "reconstructions.npz", **run | change)
        assert cause in plot(*words).stderr
    np.savez(tmp_path / "reconstructions.npz", **run)
    assert plot(*words).exit_code == 0
    assert coloured_share(tmp_path / "rebuilt.png") > 0.01


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("a.gif", [], "must end in"), ("a.png", ["--up", "w"], "up: must be"), ("a.png", ["--radius", 300], "too large")],
)
def test_bad_options_are_refused(example, tmp_path, name, options, cause):
    result = plot("colours", example.folder / "target.ply", "-o", tmp_path / name, *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)
