import json

import numpy as np
import pytest
import staged
from typer.testing import CliRunner

import foldreg
from foldreg.cli import app
from foldreg.geometry.transforms import apply_transform, invert, random_motion, rigid, translation
from foldreg.training.scenes.shapes import box, cylinder, join, rotation

TABLE = box((900, 900, 10), (0, 0, -10))
PLACES = np.array([[-150, -90, 0], [130, -100, 0], [-20, 130, 0]])
POSES = [rigid(rotation(angle, 0, 0), place) for angle, place in zip((0.3, 2.0, 4.4), PLACES, strict=True)]
CLUTTER = [cylinder(40, 70, (0, -30, 0), 32), box((120, 70, 40), (190, 110, 0))]


def scene_of(part, poses=POSES, others=CLUTTER, eye=(250, -330, 800)):
    copies = [part._replace(vertices=apply_transform(pose, part.vertices)) for pose in poses]
    return staged.camera(join([TABLE, *copies, *others]), eye, (0, 0, 0), np.random.default_rng(0), 0.1, 0.36, 300, 2e3)


def misses(transforms, poses, part):
    """For each true pose, how far the nearest of the transforms is off."""
    return [min(staged.error(invert(pose) @ one, part.vertices) for one in transforms) for pose in poses]


@pytest.fixture(scope="module")
def brackets():
    return scene_of(staged.bracket())


def test_each_copy_in_clutter_is_found_once_and_finished(brackets):
    copies = foldreg.find(staged.as_cloud(part := staged.bracket()), brackets)
    assert [copy.verdict for copy in copies] == ["aligned"] * 3
    assert max(misses([copy.transform for copy in copies], POSES, part)) < 0.1
    assert [copy.confidence for copy in copies] == sorted((copy.confidence for copy in copies), reverse=True)


def test_a_part_that_is_not_there_gives_nothing(brackets):
    assert foldreg.find(staged.as_cloud(staged.cover(False)), brackets) == []


def test_a_symmetric_part_is_one_copy_with_its_rivals():
    part = staged.cover(keyed=False)
    (copy,) = foldreg.find(staged.as_cloud(part), scene_of(part, POSES[:1]))
    assert copy.verdict == "ambiguous"
    both = POSES[0], POSES[0] @ rigid(np.diag([-1.0, -1, 1]), np.zeros(3))
    assert max(misses([copy.transform, *copy.rivals], both, part)) < 0.2


def test_a_plate_that_shows_one_face_is_held_by_its_outline():
    part = join([box((140, 40, 6), (0, -25, 0)), box((40, 60, 6), (-50, 25, 0))])
    pose = translation(np.array([0, 0, 30.0])) @ rigid(rotation(0.5, 0, 0), np.zeros(3))
    (copy,) = foldreg.find(staged.as_cloud(part), scene_of(part, [pose], [], (10, -20, 900)))
    assert misses([copy.transform, *copy.rivals], [pose], part)[0] < 2.5


def test_a_guess_picks_one_copy_and_a_level_motion_holds(brackets):
    guess, part = translation(np.array([9.0, -7, 3])) @ POSES[1], staged.bracket()
    (copy,) = foldreg.find(staged.as_cloud(part), brackets, init=guess, within=30, motion="level")
    assert misses([copy.transform], POSES[1:2], part)[0] < 0.1
    assert copy.transform[2, :3].tolist() == [0, 0, 1]


def test_a_scene_that_covers_less_than_the_part_is_searched_too():
    part, rng = staged.bracket(), np.random.default_rng(0)
    view, motion = staged.camera(part, (300, -250, 400), (0, 0, 10), rng, 0.05, 0.2), random_motion(rng, 100)
    (copy,) = foldreg.find(staged.as_cloud(part), apply_transform(motion, view))
    assert misses([copy.transform], [motion], part)[0] < 0.1


def test_register_calls_several_copies_ambiguous(brackets):
    result = foldreg.register(staged.as_cloud(part := staged.bracket()), brackets)
    assert result.verdict == "ambiguous"
    assert max(misses([result.transform, *result.rivals], POSES, part)) < 3


def test_an_unknown_scale_is_found():
    part, poses = staged.bracket(), [rigid(rotation(2.0, 0, 0), np.zeros(3))]
    scene = staged.camera(
        join([TABLE, part.turned(2.0)]), (250, -330, 800), (0, 0, 0), np.random.default_rng(0), 0.1, 0.15, 110, 2e3
    )
    (copy,) = foldreg.find(staged.as_cloud(part.scaled(0.037)), scene, motion="similarity")
    assert copy.scale * 0.037 == pytest.approx(1, abs=0.003)
    assert misses([copy.transform @ np.diag([0.037] * 3 + [1])], poses, part)[0] < 0.3


def test_a_part_in_another_unit_is_refused_with_the_cause(brackets):
    with pytest.raises(foldreg.InputError, match="source_scale"):
        foldreg.find(staged.bracket().vertices / 1000, brackets)


def test_the_command_prints_json_and_writes_a_report(brackets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foldreg.write("scene.ply", brackets)
    foldreg.write("bracket.stl", staged.as_cloud(staged.bracket()))
    foldreg.write("cover.stl", staged.as_cloud(staged.cover(False)))
    found = CliRunner().invoke(app, ["find", "bracket.stl", "scene.ply", "--json", "--report", "found.html"])
    transforms = [np.array(copy["transform"]) for copy in json.loads(found.stdout)]
    assert (found.exit_code, len(transforms)) == (0, 3)
    assert max(misses(transforms, POSES, staged.bracket())) < 0.1
    assert '"label":"Copy 3"' in (tmp_path / "found.html").read_text("utf-8")
    none = CliRunner().invoke(app, ["find", "cover.stl", "scene.ply", "--report", "none.html"])
    assert (none.exit_code, none.stdout) == (1, "Found no copy of cover.stl in scene.ply.\n")
    assert "Not found" in (tmp_path / "none.html").read_text("utf-8")
