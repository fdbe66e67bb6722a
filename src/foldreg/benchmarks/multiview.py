"""Measuring `align` on whole sets of scans, each shuffled and moved at random."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from foldreg.benchmarks.pairs import (
    OBJECT_RMSE_LIMIT_IN_RESOLUTIONS,
    ROOM_RMSE_LIMIT,
    generator_for,
    judge_by_rmse,
    motion_for,
)
from foldreg.benchmarks.results import Row
from foldreg.benchmarks.scans import OBJECTS, TUNING_SETS, ViewSet
from foldreg.benchmarks.summary import Figures, Table, parts
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, LOW_OVERLAP, Scene
from foldreg.benchmarks.views import SensorView
from foldreg.cloud import Cloud
from foldreg.errors import require_extra
from foldreg.multiview.result import Alignment

METHOD = "align"
_FEWEST_GENERATED_POINTS = 1500

Aligner = Callable[[list[np.ndarray]], Alignment]


@dataclass(frozen=True)
class AlignRow(Row):
    """One set of scans. `pair` is its name, and `figures` are by the titles of their columns."""

    figures: Figures


class _ShuffledAlignment:
    """Aligns views in an order and under motions that depend on `name` alone, and undoes both. Group 0 is the main."""

    def __init__(self, name: str, views: Sequence[SensorView], align: Aligner) -> None:
        order = generator_for(name).permutation(len(views))
        self._views, self._motions = views, [motion_for(f"{name}/{k}", view) for k, view in enumerate(views)]
        alignment = align([views[k].moved(self._motions[k]).points for k in order])
        numbers = {place: number for number, group in enumerate(alignment.groups) for place in group}
        self._poses = [alignment.group_poses[place] for place in np.argsort(order)]
        self.groups, self.seconds = [numbers.get(place) for place in np.argsort(order)], alignment.seconds

    def relative(self, source: int, target: int) -> np.ndarray | None:
        """The pose between two views, where they are in one group."""
        from_source, from_target = self._poses[source], self._poses[target]
        if from_source is None or from_target is None or self.groups[source] != self.groups[target]:
            return None
        return np.linalg.solve(from_target @ self._motions[target], from_source @ self._motions[source])

    def rmse(self, source: int, target: int, truth: np.ndarray) -> float:
        """Of the source's points from their true places beside the target."""
        if (pose := self.relative(source, target)) is None:
            return math.inf
        return judge_by_rmse(0, np.linalg.solve(truth, pose), self._views[source].points).error or 0.0


def measure_room(scene: Scene, align: Aligner) -> AlignRow:
    """Align a 3DMatch scene, and judge the relative poses of the pairs that registration recall counts."""
    found = _ShuffledAlignment(scene.name, [scene.load(k) for k in range(scene.fragment_count())], align)
    counts = []  # for each suite: its pairs, those that pass in the main group, and those that pass in any
    for links in map(scene.scored_links, (HIGH_OVERLAP, LOW_OVERLAP)):
        passed = [link for link in links if scene.pair(link).judge(found.relative(link.source, link.target)).right]
        counts.append([len(links), sum(found.groups[link.source] == 0 for link in passed), len(passed)])
    figures = {"scans": len(found.groups), "placed": found.groups.count(0), "counts": counts, "s": found.seconds}
    return AlignRow(scene.name, METHOD, "rooms", scene.name, scene.tuning, figures)


def room_table(rooms: Sequence[AlignRow]) -> Table:
    """Recall in %, first counting only the main group and then any one group."""

    def over_pairs(part: Sequence[AlignRow]) -> list[float]:
        counts = np.sum([room.figures["counts"] for room in part], axis=0)
        totals = (sum(room.figures[name] for room in part) for name in ("scans", "placed"))
        return [*totals, *(100 * counts[:, 1:] / np.maximum(counts[:, :1], 1)).T.ravel()]

    rows = [[room.group, *over_pairs([room]), room.figures["s"]] for room in rooms]
    for name, part in parts(rooms).items():
        rows.append([f"{name}, over pairs", *over_pairs(part), ""])
        rows.append([f"{name}, scene mean", "", "", *np.mean([over_pairs([room])[2:] for room in part], axis=0), ""])
    suites = [f"{suite}{which} %" for which in ("", ", any group") for suite in (HIGH_OVERLAP, LOW_OVERLAP)]
    return Table("Rooms", ["scene", "scans", "placed", *suites, "s"], rows)


def measure_object(own: ViewSet, sets: Sequence[ViewSet], align: Aligner) -> AlignRow:
    """Align an object's views and one stranger: a view from the other set that is nearest in resolution."""
    others = (other for other in sets if other is not own)
    nearest = sorted(others, key=lambda other: abs(math.log(other.resolution / own.resolution)))[:1]
    strangers, names = [next(iter(other.views.values())) for other in nearest], list(own.views)
    found = _ShuffledAlignment(own.name, [*own.views.values(), *strangers], align)
    errors = [found.rmse(k, 0, own.truth(names[0], name)) / own.resolution for k, name in enumerate(names)]
    figures = {
        "views": len(names),
        "within 5 mr": sum(error <= OBJECT_RMSE_LIMIT_IN_RESOLUTIONS for error in errors),
        "worst, mr": max(errors),
        "stranger left out": found.groups[-1] is None if strangers else None,
        "s": found.seconds,
    }
    return AlignRow(own.name, METHOD, OBJECTS, own.name, own.name in TUNING_SETS, figures)


def measure_generated(count: int, size: int, align: Aligner) -> AlignRow:
    """Align `count` generated scans, `size` of each room, all mixed together.

    A scan is right if it lies within 20 cm of its true place beside its group's first scan.
    """
    require_extra("embreex", "train")
    from foldreg.training.scenes.surveys import survey_room

    views = list[SensorView]()
    while len(views) < count:
        survey = (scan.points for scan in survey_room(generator_for(f"room {len(views)}")))
        usable = (SensorView.of(Cloud(points)) for points in survey if len(points) >= _FEWEST_GENERATED_POINTS)
        views += islice(usable, min(size, count - len(views)))
    found = _ShuffledAlignment(f"{count} generated", views, align)
    firsts = {scan: found.groups.index(group) for scan, group in enumerate(found.groups) if group is not None}
    right = sum(
        scan // size == first // size and found.rmse(scan, first, np.eye(4)) <= ROOM_RMSE_LIMIT
        for scan, first in firsts.items()
    )
    figures = {"rooms": math.ceil(count / size), "right": right, "wrong": len(firsts) - right, "s": found.seconds}
    return AlignRow(
        f"{count}/{size}", METHOD, "generated", str(count), False, figures | {"ms a scan": 1000 * found.seconds / count}
    )
