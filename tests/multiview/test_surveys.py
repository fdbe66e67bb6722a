"""Tripod surveys: precision, scans that must not be placed, and what users know beforehand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.executors import Executor
from foldreg.geometry.transforms import apply_transform, invert, rigid
from foldreg.model import Model
from foldreg.multiview.knowledge import Knowledge
from foldreg.multiview.layout import Layout
from foldreg.multiview.pairs import nearest_contact
from foldreg.multiview.pose_files import format_g2o, read_poses
from foldreg.multiview.scans import Scans, load_downsampled
from foldreg.multiview.work import Work

pytest.importorskip("embreex")

from staged import error, furniture, room, stair_views, tripod

from foldreg.training.scenes.shapes import box, join

STATIONS = [(-1.5, 0.3, 1.5), (0.4, -0.5, 1.6), (1.8, 0.4, 1.4)]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def level_motion(rng, degrees=180, reach=20):
    turn = Rotation.from_euler("z", rng.uniform(-degrees, degrees), degrees=True)
    return rigid(turn.as_matrix(), rng.uniform(-reach, reach, 3))


def errors(poses, motions, scans):
    """Of poses for the scans that `motions` moved, beside the first."""
    frame = invert(poses[0] @ motions[0])
    return [error(frame @ pose @ motion, scan) for pose, motion, scan in zip(poses, motions, scans, strict=True)]


@pytest.fixture(scope="module")
def pieces():
    return furniture(np.random.default_rng(0))


@pytest.fixture(scope="module")
def scans(pieces):
    rng = np.random.default_rng(1)
    return [tripod(room(pieces), eye, rng) for eye in STATIONS]


@pytest.fixture(scope="module")
def motions():
    rng = np.random.default_rng(2)
    return [level_motion(rng) for _ in STATIONS]


@pytest.fixture(scope="module")
def moved(scans, motions):
    return list(map(apply_transform, motions, scans, strict=True))


@pytest.fixture(scope="module")
def aligned(moved):
    return foldreg.align(moved)


def test_a_survey_is_adjusted_to_well_under_the_noise_and_says_so(aligned, motions, scans):
    found = errors(aligned.poses, motions, scans)
    assert max(found) < 0.0004
    for distance, quality in zip(found[1:], aligned.quality[1:], strict=True):
        assert distance / 5 < quality.uncertainty < 0.0004
        assert (quality.residual < 0.0004, quality.seen_through < 0.01, quality.checked) == (True, True, True)
    assert [(0.001 < link.rmse < 0.004, link.checked) for link in aligned.links] == [(True, True)] * 3


def test_like_rooms_along_a_corridor_are_not_folded_onto_each_other():
    rng, parts, eyes = np.random.default_rng(3), [box((18, 6.3, 2.7), (6, -1.05, 0))], []
    for x, door in ((0, -1.2), (6, 0.9), (12, 0.1)):
        walls = [box((2.5 + door, 0.1, 2.7), (x - 1.75 + door / 2, -2.15, 0)), box((0.1, 4.2, 2.7), (x + 3, 0, 0))]
        walls += [box((2.5 - door, 0.1, 2.7), (x + 1.75 + door / 2, -2.15, 0))]
        walls += [box((0.5, 0.2, 0.8), (x + rng.uniform(-2, 2), -4.1, 0.5))]
        parts += [*walls, *(piece.moved(x, 0.3) for piece in furniture(rng, 4))]
        eyes += [(x + door, -2.7, 1.5), (x + door, -0.6, 1.6)]
    scans = [tripod(join(parts), eye, rng, step=1.0) for eye in eyes]
    motions = [level_motion(rng) for _ in scans]
    assert (
        max(errors(foldreg.align(list(map(apply_transform, motions, scans, strict=True))).poses, motions, scans))
        < 0.003
    )


@pytest.mark.parametrize("fault", ["mirrored", "rescaled", "look-alike"])
def test_a_scan_that_only_seems_to_fit_is_left_out(scans, pieces, fault):
    rng = np.random.default_rng(4)
    odd = tripod(room(furniture(rng) if fault == "look-alike" else pieces), (0, 0.4, 1.5), rng)
    odd *= {"mirrored": (1, -1, 1), "rescaled": 0.985, "look-alike": 1}[fault]
    found = foldreg.align([*scans[:2], odd])
    assert found.groups == ((0, 1),)
    assert [link.checked for link in found.links if link.kept] == [False]
    assert found.likeliest_links[0].confidence < 0.5


def test_a_scan_that_the_finished_model_contradicts_is_taken_out(scans):
    clouds = [load_downsampled(points, "scan") for points in [*scans, scans[0][::-1]]]
    known = Scans(clouds, 0, Model(), Work(Executor()), Knowledge([np.eye(4)] * 4))
    layout = Layout(known)
    for scan in (1, 2, 3):
        pose = rigid(np.eye(3), (5 * (scan == 3), 0, 0)) @ known.guesses[scan]
        contact = replace(nearest_contact(known, (scan, 0), pose), pose=pose)
        layout.join(layout.group_of[scan], pose, layout.group_of[0], [contact])
    layout.remove_contradicted()
    assert ([group.scans for group in layout.groups()], list(layout.removed)) == ([[0, 1, 2], [3]], [3])


def test_a_scan_is_placed_though_a_piece_of_furniture_moved(scans, pieces):
    later = tripod(room([*pieces[1:], box((0.6, 0.6, 1.1), (0, -1.1, 0))]), (0.9, 0.6, 1.5), np.random.default_rng(5))
    found = foldreg.align([*scans[:2], later])
    assert error(found.poses[2], later) < 0.001
    assert found.quality[2].seen_through > 0.005


def test_a_repeating_shape_is_placed_only_by_a_bound_or_in_doubt(tmp_path):
    views = stair_views(np.random.default_rng(6))
    for index, points in enumerate(views):
        np.save(tmp_path / f"{index}.npy", points)
    found = foldreg.align(views)
    assert (found.groups, "ambiguous" in found.reasons[1], len(found.likeliest_links) > 1) == ((), True, True)
    assert error(foldreg.align(views, init=[np.eye(4)] * 2, within=0.03).poses[1], views[1]) < 0.003
    taken = run("align", tmp_path, "--take-likeliest")
    assert (taken.exit_code, "Placed 2 of 2" in taken.stdout, "Placed in doubt" in taken.stdout) == (1, True, True)


def test_level_scans_stay_exactly_level(moved, motions, scans):
    poses = foldreg.align(moved, motion="level").poses
    assert max(errors(poses, motions, scans)) < 0.0004
    np.testing.assert_allclose([pose[2, :3] for pose in poses], [[0, 0, 1]] * 3, atol=1e-12)


def test_a_scan_is_added_to_a_finished_model(moved, motions, scans, tmp_path):
    for name, points in zip(("new.npy", "model/a.npy", "model/b.npy"), moved, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, points)
    # As the first release wrote it, in a folder that has moved since.
    earlier = {"format": "foldreg.alignment", "version": 1, "names": ["old/b.npy", "old/a.npy"]}
    (tmp_path / "poses.json").write_text(json.dumps(earlier | {"poses": invert(np.array(motions[:0:-1])).tolist()}))
    result = run(
        "align", tmp_path / "new.npy", "--fixed", tmp_path / "model", "--init", tmp_path / "poses.json", "--json"
    )
    poses = np.array(json.loads(result.stdout)["poses"])
    np.testing.assert_array_equal(poses[1:], invert(np.array(motions[1:])))
    assert error(poses[0] @ motions[0], scans[0]) < 0.0004


def test_a_project_keeps_its_stations_and_gets_their_new_poses(scans, tmp_path):
    pytest.importorskip("pye57")
    from foldreg.cloud import Native

    rng, site = np.random.default_rng(7), rigid(np.eye(3), (500_000, 5_400_000, 300))
    truths = np.array([site @ rigid(level_motion(rng)[:3, :3], eye) for eye in STATIONS])
    slips = [np.eye(4), level_motion(rng, 1, 0.05), level_motion(rng, 1, 0.05)]
    stored = site @ slips @ invert(site) @ truths
    points = np.vstack(list(map(apply_transform, site @ slips, scans, strict=True)))
    numbers = np.repeat(np.arange(3, dtype=np.uint8), list(map(len, scans)))
    native = Native("e57", len(points), ([{"name": name} for name in ("Hall", "a/b", "Door 2.1")], False))
    foldreg.write(tmp_path / "site.e57", foldreg.Cloud(points, {"scan": numbers}, scan_poses=stored, native=native))
    out = tmp_path / "out"
    result = run(
        "align",
        tmp_path / "site.e57",
        "-o",
        out,
        "--merged",
        "e57",
        "--within",
        0.2,
        "--g2o",
        out / "a.g2o",
        "--report",
        out / "a.html",
    )
    assert result.exit_code == 0
    names = json.loads((out / "poses.json").read_text())["names"]
    assert [name.partition("site.e57")[2] for name in names] == ["#Hall", "@1", "#Door 2.1"]
    merged = foldreg.read(out / "merged.e57")
    assert [station["name"] for station in merged.native.data[0]] == ["Hall", "a/b", "Door 2.1"]
    np.testing.assert_allclose(merged.scan_poses, truths, rtol=0, atol=0.0005)
    np.testing.assert_allclose(merged.points, apply_transform(site, np.vstack(scans)), rtol=0, atol=0.001)
    assert (out / "a.g2o").read_text().count("EDGE_SE3:QUAT") == 3
    assert len(read_poses(out / "poses.log", names)) == 3


def test_the_g2o_graph_is_at_its_optimum_and_weighs_an_error_as_the_link_does(aligned, moved):
    def pose(words):
        numbers = np.array(words, float)
        return rigid(Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3])

    lines = [line.split() for line in format_g2o(aligned).splitlines()]
    vertices = [pose(words[2:]) for words in lines[:3]]
    np.testing.assert_allclose(vertices, aligned.poses, atol=1e-9)
    assert lines[-1] == ["FIX", "0"]
    for words, link in zip(lines[3:-1], aligned.links, strict=True):
        assert (
            error(
                invert(pose(words[3:10])) @ invert(vertices[int(words[1])]) @ vertices[int(words[2])],
                moved[link.source],
            )
            < 0.001
        )
        information = np.zeros((6, 6))
        information[np.triu_indices(6)] = words[10:]
        draws = np.random.default_rng(0).multivariate_normal(
            np.zeros(6), np.linalg.inv(information + np.triu(information, 1).T), 200
        )
        spreads = [error(pose([*draw, 1]), moved[link.source][::50]) for draw in draws]
        assert np.sqrt(np.mean(np.square(spreads))) == pytest.approx(link.uncertainty, rel=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": [np.eye(4)]}, "each of the 3 scans"),
        ({"init": [None, np.eye(3), None]}, "scan 1: init: must be a 4x4"),
        ({"init": [np.eye(4), np.diag([2, 2, 2, 1]), None]}, "pose of scan 1 scales"),
        ({"within": 1}, "give init too"),
        ({"motion": "similarity"}, "rigid, level, translation"),
        ({"fixed": [3]}, "from 0 to 2"),
    ],
)
def test_what_cannot_be_meant_is_refused(scans, options, message):
    with pytest.raises(foldreg.InputError, match=message):
        foldreg.align(scans, **options)
