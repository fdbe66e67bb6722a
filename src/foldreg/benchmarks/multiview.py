"""Measuring `align` on whole sets of scans, each shuffled and moved at random."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from foldreg.benchmarks.pairs import Scan, generator_for, motion_for
from foldreg.benchmarks.rules import OBJECT_RMSE_LIMIT_IN_RESOLUTIONS, ROOM_RMSE_LIMIT, judge_by_information, rmse_rule
from foldreg.benchmarks.scans import ViewSet
from foldreg.benchmarks.tables import markdown_table
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, LOW_OVERLAP, Scene, is_scored
from foldreg.errors import require_extra
from foldreg.multiview.result import Alignment

Aligner = Callable[[list[np.ndarray]], Alignment]


@dataclass(frozen=True)
class Trial:
    """An alignment, put back into the order and the frames in which its scans were loaded."""

    poses: list[np.ndarray | None]  # into each scan's own group
    groups: list[int | None]  # 0 is the main group
    seconds: float

    def relative(self, source: int, target: int) -> np.ndarray | None:
        """The pose between two scans, where they are in one group."""
        from_source, from_target = self.poses[source], self.poses[target]
        if from_source is None or from_target is None or self.groups[source] != self.groups[target]:
            return None
        return np.linalg.solve(from_target, from_source)


class Recall(NamedTuple):
    pairs: int
    in_main_group: int  # pairs that pass
    in_any_group: int


class RoomScore(NamedTuple):
    name: str
    tuning: bool
    scans: int
    placed: int
    recall: dict[str, Recall]  # by suite
    seconds: float


class ObjectScore(NamedTuple):
    name: str
    views: int
    right: int
    worst_error: float  # in mesh resolutions
    stranger_left_out: bool | None
    seconds: float


class GeneratedScore(NamedTuple):
    rooms: int
    scans: int
    right: int
    wrong: int
    seconds: float


def run_trial(name: str, scans: Sequence[Scan], align: Aligner) -> Trial:
    """The order and the motions depend on `name` alone."""
    order = generator_for(name).permutation(len(scans))
    motions = [motion_for(f"{name}/{index}", scan) for index, scan in enumerate(scans)]
    alignment = align([scans[index].moved(motions[index]).points for index in order])
    numbers = {place: number for number, group in enumerate(alignment.groups) for place in group}
    places = np.argsort(order)
    found = [alignment.group_poses[place] for place in places]
    poses = [None if pose is None else pose @ motion for pose, motion in zip(found, motions, strict=True)]
    return Trial(poses, [numbers.get(place) for place in places], alignment.seconds)


def measure_room(scene: Scene, align: Aligner) -> RoomScore:
    """Align a 3DMatch scene, and judge the relative poses of the pairs that registration recall counts."""
    count = max(scene.fragments) + 1
    while (scene.folder / f"cloud_bin_{count}.ply").exists():
        count += 1
    trial = run_trial(scene.name, [scene.load(fragment) for fragment in range(count)], align)
    recall = {}
    for suite in (HIGH_OVERLAP, LOW_OVERLAP):
        links = [link for link in scene.links if link.suite == suite and is_scored(link.target, link.source)]
        passed = [
            trial.groups[link.source]
            for link in links
            if (pose := trial.relative(link.source, link.target)) is not None
            and judge_by_information(np.linalg.solve(link.truth, pose), link.information).right
        ]
        recall[suite] = Recall(len(links), passed.count(0), len(passed))
    return RoomScore(scene.name, scene.tuning, count, trial.groups.count(0), recall, trial.seconds)


def room_table(scores: Sequence[RoomScore]) -> str:
    """Recall in %, first counting only the main group and then any one group."""

    def shares(part: Sequence[RoomScore]) -> np.ndarray:
        counts = np.sum([list(score.recall.values()) for score in part], axis=0)
        return (100 * counts[:, 1:] / np.maximum(counts[:, :1], 1)).T.ravel()

    rows = [[score.name, score.scans, score.placed, *shares([score]), score.seconds] for score in scores]
    tuning, other = ([score for score in scores if score.tuning == wanted] for wanted in (True, False))
    for name, part in {"all": scores, "tuning": tuning, "other": other}.items():
        if part:
            totals = sum(score.scans for score in part), sum(score.placed for score in part)
            rows.append([f"{name}, over pairs", *totals, *shares(part), ""])
            rows.append([f"{name}, scene mean", "", "", *np.mean([shares([score]) for score in part], axis=0), ""])
    suites = [f"{suite}{which} %" for which in ("", ", any group") for suite in (HIGH_OVERLAP, LOW_OVERLAP)]
    return markdown_table("Rooms", ["scene", "scans", "placed", *suites, "s"], rows)


def measure_object(views: ViewSet, others: Sequence[ViewSet], align: Aligner) -> ObjectScore:
    """Align an object's views and one stranger: a view from the other set that is nearest in resolution."""
    names = list(views.poses)
    scans = [views.load(name) for name in names]
    strangers = sorted(others, key=lambda other: abs(math.log(other.resolution / views.resolution)))[:1]
    trial = run_trial(views.folder.name, scans + [other.load(next(iter(other.poses))) for other in strangers], align)
    errors = [
        _error(trial, index, 0, views.truth(names[0], name), scans[index]) / views.resolution
        for index, name in enumerate(names)
    ]
    right = sum(error <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS for error in errors)
    left_out = trial.groups[-1] is None if strangers else None
    return ObjectScore(views.folder.name, len(names), right, max(errors), left_out, trial.seconds)


def measure_generated(counts: Sequence[int], room_size: int | None, align: Aligner) -> Iterator[GeneratedScore]:
    """Align each count of generated scans, of one room or of `room_size` for each room, all mixed together.

    A scan is right if it lies within 20 cm of its true place beside its group's first scan.
    """
    require_extra("embreex", "train")
    from foldreg.training.scenes.surveys import survey_room

    size, scans = room_size or max(counts), list[Scan]()
    while len(scans) < max(counts):
        survey = survey_room(generator_for(f"room {len(scans)}"))
        scans += islice((Scan.seen_from(scan.points) for scan in survey if len(scan.points) >= 1500), size)
    for count in counts:
        trial = run_trial(f"{count} generated", scans[:count], align)
        firsts = {scan: trial.groups.index(group) for scan, group in enumerate(trial.groups) if group is not None}
        right = sum(
            scan // size == first // size and _error(trial, scan, first, np.eye(4), scans[scan]) <= ROOM_RMSE_LIMIT
            for scan, first in firsts.items()
        )
        yield GeneratedScore(math.ceil(count / size), count, right, len(firsts) - right, trial.seconds)


def _error(trial: Trial, source: int, target: int, truth: np.ndarray, scan: Scan) -> float:
    """The root mean square distance of a scan's points from their true places beside the target."""
    pose = trial.relative(source, target)
    error = None if pose is None else rmse_rule(0)(np.linalg.solve(truth, pose), scan.points).error
    return math.inf if error is None else error
