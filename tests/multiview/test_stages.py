from dataclasses import replace

import numpy as np
import pytest

import foldreg
from foldreg.executors import Executor
from foldreg.geometry.transforms import invert, random_motion, rigid
from foldreg.model import Model
from foldreg.multiview.contact import Contact, likeness
from foldreg.multiview.journal import Journal, Look
from foldreg.multiview.knowledge import Knowledge
from foldreg.multiview.merging import merge
from foldreg.multiview.outcome import outcome
from foldreg.multiview.pairs import nearest_contact
from foldreg.multiview.pose_graph import PoseGraph, small_motions
from foldreg.multiview.rounds import _resemblance, lay_out
from foldreg.multiview.scans import Scans, load_downsampled
from foldreg.multiview.work import Work


@pytest.fixture(scope="module")
def scans(survey, elsewhere):
    clouds = [load_downsampled(points, "scan") for points in [*survey.scans[:2], survey.scans[3], *elsewhere.scans]]
    return Scans(clouds, 0, Model(), Work(Executor()), Knowledge())


@pytest.fixture(scope="module")
def journal(scans):
    """Shared, so that each pair is searched once."""
    return Journal(None, scans)


def convincing(scans, pair, pose):
    """A false pose that the two scans alone would make look certain."""
    return replace(nearest_contact(scans, pair, pose), confidence=0.999, support=300, conflict=30, intruding=0)


def test_scans_resemble_those_of_their_own_street_most(scans):
    assert (_resemblance(scans).argmax(axis=1) < 3).tolist() == [True] * 3 + [False] * 2


def test_one_false_link_does_not_join_two_groups(scans, journal, monkeypatch):
    joiner = lay_out(scans, journal)
    false = replace(convincing(scans, (3, 0), joiner.layout.relative((2, 0))), is_verified=True)
    assert likeness(false) > 2
    monkeypatch.setitem(journal.found[Look.VERIFIED], false.pair, [false])
    joiner.search([false.pair], Look.VERIFIED)
    joiner.join(3.6)
    result = outcome(joiner)
    assert result.groups == ((0, 1, 2), (3, 4))
    assert "contradicts" in next(link.reason for link in result.links if (link.source, link.target) == (3, 0))


def test_a_link_that_breaks_a_cycle_is_dropped(scans, journal):
    joiner = lay_out(scans, journal)
    layout = joiner.layout
    before, pair = layout.relative((1, 2)), scans.ordered(0, 1)
    false = replace(
        convincing(scans, pair, layout.relative(pair)), pose=rigid(np.eye(3), (9, 0, 0)) @ layout.relative(pair)
    )
    layout.group_of[0].contacts.pop(pair, None)
    layout.close_loops(layout.group_of[0], [false])
    assert scans.apart(1, before, layout.relative((1, 2))) < 0.5
    joiner.found[pair] = [false]
    links = outcome(joiner).links
    assert "breaks a cycle" in next(link.reason for link in links if (link.source, link.target) == pair)


def test_the_pose_graph_closes_a_drifted_loop_and_ignores_an_outlier():
    rng, count = np.random.default_rng(0), 60
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    truth = np.array([rigid(random_motion(rng)[:3, :3], (99 * np.cos(a), 99 * np.sin(a), 0)) for a in angles])
    information = np.diag([100.0, 100, 100, 1, 1, 1])

    def contact(source, target, pose):
        return Contact(source, target, pose, information, cells=1, intruding=0, overlap=1, support=1, conflict=0)

    pairs = [(scan, (scan + step) % count) for scan in range(count) for step in (1, 2)]
    contacts = [contact(source, target, invert(truth[target]) @ truth[source]) for source, target in pairs]
    poses = truth.copy()
    for scan in range(1, count):
        drift = small_motions(rng.normal(0, 0.02, (1, 6)))[0]
        poses[scan] = poses[scan - 1] @ invert(truth[scan - 1]) @ truth[scan] @ drift
    assert np.abs(poses - truth).max() > 10
    PoseGraph(poses, [*contacts, contact(5, 7, random_motion(rng, 40))]).optimise(steps=30)
    assert np.abs(poses - truth).max() < 0.5


def test_a_link_outside_every_loop_is_unchecked_and_passes_its_uncertainty_on():
    pairs, figures = (
        [(1, 0), (2, 1), (2, 0), (3, 2)],
        dict.fromkeys(("cells", "intruding", "overlap", "support", "conflict"), 1),
    )
    contacts = [Contact(*pair, np.eye(4), np.eye(6), **figures) for pair in pairs]
    covariances, redundancies = PoseGraph(np.tile(np.eye(4), (4, 1, 1)), contacts).covariances()
    assert redundancies == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0], abs=1e-6)
    assert covariances[:, 0, 0] == pytest.approx([0, 2 / 3, 2 / 3, 5 / 3])


def test_a_large_scan_is_held_thinned():
    points = np.random.default_rng(0).random((300_000, 3)) * (1, 1, 0.001)
    assert 50_000 < len(load_downsampled(points, "scan", scans=50).points) < 130_000


def test_merging_keeps_attributes_and_drops_invalid_returns():
    colours = ("red", "green", "blue")
    first = foldreg.Cloud(
        np.array([[1.0, 0, 0], [np.nan, 0, 0], [0, 0, 0], [0, 0, 0]]),
        {"intensity": np.full(4, 0.5, np.float32), **{name: np.full(4, 255, np.uint8) for name in colours}},
    )
    normals = {"nx": np.ones(2), "ny": np.zeros(2), "nz": np.zeros(2)}
    second = foldreg.Cloud(np.array([[0.0, 0, 0], [1, 0, 0]]), {**normals, **{name: np.ones(2) for name in colours}})
    poses = np.eye(4), rigid(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), (5, 0, 0))
    stream, remarks = merge([first, second], foldreg.Alignment(("", ""), poses, ((0, 1),), poses, ("", ""), (), 1, 0))
    merged = stream.whole()
    assert merged.points.tolist() == [[1, 0, 0], [5, 0, 0], [5, 1, 0]]
    assert merged.attributes["scan_index"].tolist() == [0, 1, 1]
    assert merged.colours.tolist() == [[255] * 3] * 3
    np.testing.assert_array_equal(merged.normals, [[np.nan] * 3, [0, 1, 0], [0, 1, 0]])
    np.testing.assert_array_equal(merged.attributes["intensity"], [0.5, np.nan, np.nan])
    assert remarks == ["has NaN or 0 where a scan lacks: intensity, normals"]
