"""The 3DMatch and 3DLoMatch test scenes: where their files lie, and their pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np

from foldreg.benchmarks.logs import read_log
from foldreg.benchmarks.pairs import ROOM_RMSE_LIMIT, Pair, generator_for, judge_by_information, judge_by_rmse
from foldreg.benchmarks.views import SensorView, read_view
from foldreg.errors import InputError

HIGH_OVERLAP, LOW_OVERLAP = "3DMatch", "3DLoMatch"
TUNING_SCENES = ("home_at", "maryland_hotel1")
ONE_ROOM = ("maryland_hotel1", "maryland_hotel3")  # the paper's Hotels 2 and 3: their fragments fit together
ROOM_VOXEL_SIZE = 0.05
OFFICIAL_TRUTH_SUFFIX = "-evaluation"


@dataclass(frozen=True, eq=False)
class LogEntry:
    """An entry of a `gt.log`: `truth` takes fragment `source` into fragment `target`."""

    suite: str
    target: int
    source: int
    truth: np.ndarray
    information: np.ndarray


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    folder: Path
    links: list[LogEntry]

    @property
    def tuning(self) -> bool:
        return any(name in self.name for name in TUNING_SCENES)

    @property
    def fragments(self) -> list[int]:
        """The numbers of the fragments that overlap some other."""
        return sorted({number for link in self.links for number in (link.target, link.source)})

    def load(self, fragment: int) -> SensorView:
        return read_view(self.folder / f"cloud_bin_{fragment}.ply")

    def pair_id(self, link: LogEntry) -> str:
        return f"{link.suite}/{self.name}/{link.target}-{link.source}"

    def pair(self, link: LogEntry) -> Pair:
        source, target = partial(self.load, link.source), partial(self.load, link.target)
        rule = partial(judge_by_information, link.information)
        return Pair(
            self.pair_id(link), link.suite, self.name, self.tuning, source, target, link.truth, rule, ROOM_VOXEL_SIZE
        )

    def scored_links(self, suite: str | None = None) -> list[LogEntry]:
        return [link for link in self.links if suite in (None, link.suite) and is_scored(link.target, link.source)]

    def fragment_count(self) -> int:
        return len(list(self.folder.glob("cloud_bin_*.ply")))


def find_scenes(data: Path, wanted: Sequence[str] = ()) -> list[Scene]:
    """The scenes under `data`, in either layout; if `wanted`, those whose names hold one of its words."""
    root = data / "3dmatch" if (data / "3dmatch").is_dir() else data
    truths: dict[Path, dict[str, Path]] = {}
    for log in sorted(root.glob(f"*{OFFICIAL_TRUTH_SUFFIX}/gt.log")):
        truths[root / log.parent.name.removesuffix(OFFICIAL_TRUTH_SUFFIX)] = {HIGH_OVERLAP: log}
    fragments = root / "fragments" if (root / "fragments").is_dir() else root
    for suite in (HIGH_OVERLAP, LOW_OVERLAP):
        for log in sorted(root.glob(f"{suite}/*/gt.log")):
            truths.setdefault(fragments / log.parent.name, {})[suite] = log
    if (root / "gt.log").is_file():  # one scene, as `foldreg fuse` writes it
        truths[root.resolve()] = {HIGH_OVERLAP: root / "gt.log"}
    if not truths:
        raise InputError(f"{data}: holds neither 3DMatch/<scene>/gt.log nor <scene>-evaluation/gt.log")
    for word in wanted:
        if not any(word in folder.name for folder in truths):
            raise InputError(f"scene {word!r}: not in any of {', '.join(folder.name for folder in truths)}")
    return [
        Scene(folder.name, folder, [link for suite, log in logs.items() for link in _read_links(suite, log)])
        for folder, logs in truths.items()
        if not wanted or any(word in folder.name for word in wanted)
    ]


def is_scored(target: int, source: int) -> bool:
    """Registration recall leaves out consecutive fragments, which odometry already places."""
    return source - target > 1


def registration_pairs(scenes: Sequence[Scene]) -> list[Pair]:
    """The pairs that registration recall counts."""
    return [scene.pair(link) for scene in scenes for link in scene.scored_links()]


def unrelated_pairs(scenes: Sequence[Scene], count: int) -> list[Pair]:
    """`count` seeded pairs of fragments from two different rooms. A larger count keeps the earlier pairs."""
    candidates = [
        (first, target, second, source)
        for first, second in combinations(scenes, 2)
        if not all(any(word in scene.name for word in ONE_ROOM) for scene in (first, second))
        for target, source in product(first.fragments, second.fragments)
    ]
    if count > len(candidates):
        raise InputError(f"unrelated: {count} pairs asked for, but the scenes chosen give {len(candidates)}")
    chosen = [candidates[k] for k in generator_for("unrelated").permutation(len(candidates))[:count]]
    return [
        Pair(
            id=f"unrelated/{first.name}/{target}/{second.name}/{source}",
            suite="unrelated",
            group=first.name,
            tuning=first.tuning and second.tuning,
            load_source=partial(second.load, source),
            load_target=partial(first.load, target),
            truth=None,
            rule=partial(judge_by_rmse, ROOM_RMSE_LIMIT),
            peer_voxel_size=ROOM_VOXEL_SIZE,
        )
        for first, target, second, source in chosen
    ]


def _read_links(suite: str, log: Path) -> list[LogEntry]:
    info = log.with_suffix(".info")
    truths, informations = read_log(log), read_log(info, size=6)
    if missing := truths.keys() - informations.keys():
        raise InputError(f"{info}: has no entry for the pair {min(missing)}")
    return [LogEntry(suite, *ends, truth, informations[ends]) for ends, truth in truths.items()]
