from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from foldreg.benchmarks.feature_matching import ROTATED, MatchRow, SceneMatcher, mutual_nearest
from foldreg.benchmarks.log_scores import score_logs
from foldreg.benchmarks.logs import read_log
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs, unrelated_pairs
from foldreg.errors import InputError
from foldreg.executors import Executor


def test_published_logs_score_as_published(shared_data):
    scores = score_logs(shared_data / "3dmatch" / "published", find_scenes(shared_data), "3DMatch")
    assert scores["scene_mean"] == pytest.approx({"recall": 66.78, "precision": 40.09}, abs=0.005)


def test_real_scenes_have_the_published_number_of_pairs(shared_data):
    scenes = find_scenes(shared_data)
    assert Counter(pair.suite for pair in registration_pairs(scenes)) == {"3DMatch": 1279, "3DLoMatch": 1726}
    assert sum(link.suite == "3DMatch" for scene in scenes for link in scene.links) == 1623
    assert sum(scene.tuning for scene in scenes) == 2


def test_official_layout_gives_the_same_pair(made_data):
    (official,) = registration_pairs(find_scenes(made_data / "official"))
    usual = registration_pairs(find_scenes(made_data, ["lab"]))[0]
    assert official.id == usual.id == "3DMatch/lab/0-2"
    np.testing.assert_array_equal(official.load_source().points, usual.load_source().points)


def test_unrelated_pairs_are_seeded_and_never_right(made_data):
    scenes = find_scenes(made_data)
    pairs = unrelated_pairs(scenes, 20)
    assert len({pair.id for pair in pairs}) == 20
    assert [pair.id for pair in unrelated_pairs(scenes, 5)] == [pair.id for pair in pairs[:5]]
    assert all(pair.id.split("/")[1] != pair.id.split("/")[3] and not pair.judge(np.eye(4)).right for pair in pairs)


def test_two_scans_of_one_hotel_room_are_not_unrelated(made_data):
    names = ["maryland_hotel1", "maryland_hotel3", "lab"]
    scenes = [replace(scene, name=name) for scene, name in zip(find_scenes(made_data), names, strict=True)]
    assert all("/lab/" in pair.id for pair in unrelated_pairs(scenes, 32))
    with pytest.raises(InputError, match="give 32"):
        unrelated_pairs(scenes, 33)


@pytest.mark.parametrize("text", ["0 1 2\n1 0 0", "words " * 19, "0 1 2" + " nan" * 16])
def test_broken_log_is_named(tmp_path, text):
    (tmp_path / "broken.log").write_text(text)
    with pytest.raises(InputError, match=r"broken\.log"):
        read_log(tmp_path / "broken.log")


def test_mutual_nearest_agrees_with_all_distances():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(600, 8)), rng.normal(size=(700, 8))
    distances = cdist(source, target)
    expected = {(i, j) for i, j in enumerate(distances.argmin(axis=1)) if distances[:, j].argmin() == i}
    assert set(zip(*mutual_nearest(source, target), strict=True)) == expected


def test_each_fragment_is_described_once_and_noise_matches_nothing(made_data, tmp_path):
    calls = []

    def noise(shown):
        calls.append(shown)
        return shown.keypoints, np.random.default_rng(len(calls)).normal(size=(len(shown.keypoints), 8))

    results = ResultsFile(tmp_path / "rows.jsonl", MatchRow, {})
    matchers = [SceneMatcher(scene, "noise", noise, Executor()) for scene in find_scenes(made_data, ["lab", "study"])]
    rows = [row for matcher in matchers for row in matcher.run(results, ROTATED, ROTATED, lambda _: iter)]
    assert len(calls) == len(rows) == 8
    assert max(row.inlier_ratio for row in rows) < 0.05
