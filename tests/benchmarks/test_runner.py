from dataclasses import replace

import numpy as np
import pytest

from foldreg.benchmarks.methods import Estimate, Method, method_named
from foldreg.benchmarks.pairs import with_draws
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.runner import PoseRow, Trial, attempt, run
from foldreg.benchmarks.summary import summarise_poses
from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs
from foldreg.errors import InputError

IDENTITY = Method("identity", lambda *_: Estimate(np.eye(4)))


@pytest.fixture
def pairs(made_data):
    return registration_pairs(find_scenes(made_data, ["lab"]))


@pytest.fixture
def open_results(tmp_path):
    return lambda fresh=False, **settings: ResultsFile(tmp_path / "rows.jsonl", PoseRow, settings, fresh)


def counting(name, calls):
    return Method(name, lambda *_: calls.append(name) or Estimate(np.eye(4)))


@pytest.mark.usefixtures("fit_by_order")
def test_rows_hold_the_pose_between_the_stored_scans(pairs, open_results):
    rows = run(pairs, [method_named("foldreg"), IDENTITY], open_results())
    assert [row.right for row in rows] == [True, False, False, True, True, False]
    np.testing.assert_allclose(rows[0].pose, pairs[0].truth, atol=1e-6)


def test_motion_depends_on_the_pair_alone(pairs):
    first, again, other = Trial.of(pairs[0]), Trial.of(pairs[0]), Trial.of(pairs[1])
    np.testing.assert_array_equal(first.source.points, again.source.points)
    assert not np.allclose(first.source_motion, other.source_motion)
    assert not np.allclose(first.source_motion, first.target_motion)
    np.testing.assert_allclose(first.source.viewpoint, first.source_motion[:3, 3])
    np.testing.assert_array_equal(Trial.of(pairs[0], plain=True).source.points, pairs[0].load_source().points)


def test_a_trial_may_be_given_a_scale_and_a_guess(pairs, open_results):
    def vary(trial):
        trial = replace(trial, source_motion=np.diag([7.0, 7, 7, 1]) @ trial.source_motion)
        return replace(trial, options={"init": trial.moved_pose(trial.pair.truth)})

    def follow_guess(source, target, _, init):
        np.testing.assert_allclose(source.moved(init).points, target.points, atol=1e-6)
        assert np.linalg.det(init) == pytest.approx(7.0**-3)
        return Estimate(init)

    rows = run(pairs, [Method("guided", follow_guess)], open_results(), vary=vary)
    assert [(row.right, row.crash) for row in rows] == [(True, None)] * 3


def test_each_draw_has_its_own_motions_and_the_first_is_the_pairs(pairs):
    motions = [Trial.of(pair).source_motion[0, 0] for pair in with_draws(pairs[:1], 3)]
    assert (len(set(motions)), motions[0]) == (3, Trial.of(pairs[0]).source_motion[0, 0])


def test_methods_warm_up_once_and_take_turns(pairs, open_results):
    calls = []
    run(pairs, [counting("a", calls), counting("b", calls)], open_results())
    assert "".join(calls) == "aabb" + "ba" + "ab"


@pytest.mark.parametrize("estimate", [lambda *_: 1 / 0, lambda *_: Estimate(np.full((4, 4), np.nan))])
def test_crash_is_a_failed_pair(pairs, open_results, estimate):
    rows = run(pairs, [Method("broken", estimate)], open_results())
    assert [(row.right, row.pose, bool(row.crash)) for row in rows] == [(False, None, True)] * 3


def test_an_interrupt_that_a_kernel_wrapped_stops_the_run(pairs, open_results):
    def interrupted(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        run(pairs, [Method("interrupted", interrupted)], open_results())
    assert not open_results().rows


def test_killed_run_resumes_after_its_last_whole_row(pairs, open_results):
    results = open_results()
    before = run(pairs, [IDENTITY], results)
    results.path.write_bytes(results.path.read_bytes()[:-40])
    calls = []
    after = run(pairs, [counting("identity", calls)], open_results())
    assert len(calls) == 2  # the warm-up and the lost pair
    assert after[:2] == before[:2]
    assert len(open_results().rows) == 3


def test_runs_with_other_settings_are_never_mixed(pairs, open_results):
    run(pairs, [IDENTITY], open_results(refine=True))
    with pytest.raises(InputError, match="differs in refine"):
        open_results(refine=False)
    assert len(open_results(refine=True).rows) == 3
    assert open_results(refine=False, fresh=True).rows == {}


@pytest.mark.parametrize("content", ["", "notes\n", "[1]\n", '{"format_version": 0}\n'])
def test_other_file_is_refused_and_kept(tmp_path, open_results, content):
    (tmp_path / "rows.jsonl").write_text(content)
    with pytest.raises(InputError, match=r"rows\.jsonl"):
        open_results()
    assert (tmp_path / "rows.jsonl").read_text() == content


def test_summary_of_known_rows(pairs):
    row = replace(attempt(IDENTITY, Trial.of(pairs[0])), right=True, verdict="aligned", confidence=1.0, seconds=0.1)
    row = replace(row, error=0.1)
    rows = [
        replace(row, group="small", tuning=True),
        row,
        replace(row, verdict="ambiguous", confidence=0.6),
        replace(row, right=False, error=0.49),
        replace(row, right=False, error=0.51, seconds=0.6),
        replace(row, suite="unrelated", related=False, right=False, seconds=9.0),
        replace(row, suite="unrelated", related=False, right=False, verdict="failed"),
    ]
    summary = summarise_poses(rows)["identity"]
    parts = summary["suites"]["3DMatch"]["parts"]
    assert [parts[name]["recall"] for name in ("tuning", "other", "all")] == [100, 50, 60]
    assert parts["all"]["recall_group_mean"] == 75
    assert summary["time"] == pytest.approx({"median_ms": 100, "mean_ms": 200})
    assert summary["verdicts"]["all"] == pytest.approx(
        {
            "right_among_aligned": 50,
            "aligned_among_right": 200 / 3,
            "aligned_and_far_off": 1,
            "unrelated_pairs": 2,
            "unrelated_called_aligned": 50,
        }
    )
    bands = [(band["confidence"], band["pairs"], band["right"]) for band in summary["calibration"] if band["pairs"]]
    assert bands == [("0.5-0.7", 1, 100), ("0.99-1", 4, 50)]
