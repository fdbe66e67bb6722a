import json

import numpy as np
import pytest

import foldreg
from foldreg.benchmarks.multiview import measure_object
from foldreg.benchmarks.scans import read_view_set
from foldreg.geometry.transforms import apply_transform, random_motion
from foldreg.multiview import pairs


def error(pose, truth, points):
    return np.linalg.norm(apply_transform(pose, points) - apply_transform(truth, points), axis=1).max()


def assert_true(poses, scene, limit=0.4):
    for pose, truth, points in zip(poses, scene.poses, scene.scans, strict=True):
        assert error(scene.poses[0] @ pose, truth, points) < limit


def outcome(alignment):
    return {**alignment.to_dict(), "seconds": 0}


@pytest.fixture(scope="module")
def aligned(survey):
    return foldreg.align(survey.scans, threads=1)


def test_unordered_scans_are_put_into_the_first_ones_frame(aligned, survey):
    assert np.array_equal(aligned.poses[0], np.eye(4))
    assert_true(aligned.poses, survey)
    assert aligned.groups == ((0, 1, 2, 3, 4),)
    assert aligned.reasons == ("",) * 5
    for link in aligned.links:
        truth = np.linalg.solve(survey.poses[link.target], survey.poses[link.source])
        assert link.kept == (error(link.transform, truth, survey.scans[link.source]) < 3)


def test_refining_helps(aligned, survey):
    rough = foldreg.align(survey.scans, refine=False)
    truth = np.linalg.solve(survey.poses[0], survey.poses[1])
    assert error(aligned.poses[1], truth, survey.scans[1]) < error(rough.poses[1], truth, survey.scans[1]) < 1.5


def test_the_result_does_not_depend_on_the_threads(aligned, survey):
    assert outcome(foldreg.align(survey.scans, threads=3)) == outcome(aligned)


def test_units_offsets_and_invalid_rows_change_nothing(survey):
    scans = [np.vstack([points * 1000 + 5e9, np.full((3, 3), np.nan)]) for points in survey.scans]
    change = np.diag([1000.0, 1000, 1000, 1])
    change[:3, 3] = 5e9
    assert_true([np.linalg.solve(change, pose @ change) for pose in foldreg.align(scans).poses], survey)


def test_groups_and_strangers_are_told_apart(survey, elsewhere):
    found = foldreg.align([elsewhere.scans[0], *survey.scans, elsewhere.scans[1], survey.scans[0] / 1000])
    assert found.groups == ((1, 2, 3, 4, 5), (0, 6))
    assert [pose is None for pose in found.poses] == [True, *[False] * 5, True, True]
    assert_true(found.poses[1:6], survey)
    assert_true([found.group_poses[0], found.group_poses[6]], elsewhere)
    assert "group 2" in found.reasons[0]
    assert "another unit" in found.reasons[7]
    assert json.loads(json.dumps(found.to_dict()))["group_poses"][7] is None


def test_surfaces_that_agree_all_over_outweigh_descriptors():
    """The network never met ground like this, and gives one place unlike descriptors in two scans."""
    rng = np.random.default_rng(0)
    places, widths = rng.uniform((0, 0), (26, 10), (170, 2)), rng.uniform(0.25, 0.7, 170)
    heights, scans, motions = rng.normal(0, 1.1, 170) * widths, [], []
    for start in (0, 4):
        plan = rng.uniform((start, 0), (start + 10, 10), (6000, 2))
        ground = np.exp(-np.square(plan[:, None] - places).sum(2) / (2 * widths**2)) @ heights
        motions.append(random_motion(rng, reach=20))
        scans.append(apply_transform(motions[-1], np.column_stack([plan, ground])))
    assert error(foldreg.align(scans).poses[1], motions[0] @ np.linalg.inv(motions[1]), scans[1]) < 0.05


def test_planes_are_not_placed():
    rng = np.random.default_rng(0)
    found = foldreg.align([rng.random((3000, 3)) * (1, 1, 0.001) for _ in range(3)])
    assert found.poses == (None,) * 3
    assert found.groups == ()
    assert all("free to slide" in reason for reason in found.reasons)


def test_an_interrupted_run_resumes(aligned, survey, tmp_path, monkeypatch):
    def interrupting(title):
        def track(work):
            for done, item in enumerate(work):
                if title == "Searching pairs" and done == 4:
                    raise KeyboardInterrupt
                yield item

        return track

    journal = tmp_path / "journal"
    with pytest.raises(KeyboardInterrupt):
        foldreg.align(survey.scans, journal=journal, progress=interrupting)
    journal.write_bytes(journal.read_bytes()[:-5])  # as if it was killed in the middle of its fourth line
    searched, search_pair = [], pairs._search_pair

    def counting(task, *rest):
        searched.extend([] if task.is_verified else [task.pair])
        return search_pair(task, *rest)

    monkeypatch.setattr(pairs, "_search_pair", counting)
    assert outcome(foldreg.align(survey.scans, journal=journal)) == outcome(aligned)
    assert len(searched) == 10 - 3

    searched.clear()
    foldreg.align(survey.scans[::-1], journal=journal, refine=False)
    assert len(searched) == 10


def test_a_journal_never_replaces_another_file(survey, tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    with pytest.raises(foldreg.InputError, match="is not a journal"):
        foldreg.align(survey.scans, journal=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine\n"


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(aligned, survey, cluster, tmp_path):
    def killing(title):
        def track(work):
            for done, item in enumerate(work):
                if title == "Searching pairs" and done == 2:
                    cluster.kill_worker()
                yield item

        return track

    for index, points in enumerate(survey.scans):
        np.save(tmp_path / f"{index}.npy", points)
    found = foldreg.align(tmp_path, scheduler=cluster.address, progress=killing)
    assert len(cluster.workers) == 1
    assert {**outcome(found), "names": 0} == {**outcome(aligned), "names": 0}


@pytest.mark.parametrize(
    ("clouds", "message"),
    [
        ([], "was given 0"),
        (np.zeros((99, 3)), "was given 1"),
        ([np.eye(3)] * 5001, "2 to 5,000 scans"),
        (None, "a folder or a list"),
        ([np.random.default_rng(0).random((99, 3)), np.eye(3)], "scan 1: too few points"),
    ],
)
def test_bad_input_is_named(clouds, message):
    with pytest.raises(foldreg.InputError, match=message):
        foldreg.align(clouds)


def test_every_view_of_the_bunny_is_placed_and_a_stranger_is_not(shared_data):
    bunny, dragon = (read_view_set(shared_data / "objects" / name) for name in ("bunny", "dragon_stand"))
    figures = measure_object(bunny, [dragon], foldreg.align).figures
    assert (figures["within 5 mr"], figures["stranger left out"]) == (10, True)
