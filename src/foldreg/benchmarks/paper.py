"""The experiments of the PPF-FoldNet paper. Recall is in %, taken by scene and then averaged over the scenes."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from foldreg.benchmarks import published
from foldreg.benchmarks.describers import NamedDescriber, OwnDescriber
from foldreg.benchmarks.feature_matching import (
    INLIER_CENTIMETRES,
    INLIER_RATIO_TO_MATCH,
    KEYPOINTS,
    PLAIN,
    ROTATED,
    SPARSE,
    SWEPT_CENTIMETRES,
    TURNED,
    MatchRow,
    SceneMatcher,
    Variant,
)
from foldreg.benchmarks.pairs import evenly_spaced
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.summary import Table, group_mean
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, Scene
from foldreg.errors import InputError
from foldreg.executors import Executor, Track
from foldreg.executors.fingerprint import code_fingerprint

TIMED_FRAGMENTS = 3

Condition = tuple[Variant, Variant]
"""How the source and the target of each pair are shown."""


def sample(scenes: Sequence[Scene], suite: str = HIGH_OVERLAP, fragments: int | None = None) -> list[Scene]:
    """The scenes with only the pairs of `suite`, and only those among their first `fragments` fragments."""
    kept = []
    for scene in scenes:
        first = scene.fragments[:fragments]
        links = [link for link in scene.links if link.suite == suite and link.source in first and link.target in first]
        kept += [replace(scene, links=links)] if links else []
    if not kept:
        raise InputError(f"suite {suite!r}: has no pair among the scenes and fragments chosen")
    return kept


def recall(
    rows: Sequence[MatchRow], centimetres: int = INLIER_CENTIMETRES, ratio: float = INLIER_RATIO_TO_MATCH
) -> float:
    """The share of pairs in which more than `ratio` of the matches lie within the distance."""
    return group_mean(rows, lambda row: row.inlier_ratios[centimetres] > ratio)


@dataclass(frozen=True)
class Experiments:
    """Each experiment compares the `describers` on the pairs of `scenes`, resuming from the folder `cache`."""

    scenes: Sequence[Scene]
    describers: Sequence[NamedDescriber]
    cache: Path
    keypoints: int = KEYPOINTS
    executor: Executor = field(default_factory=Executor)
    tracker: Callable[[str], Track] = lambda _: iter

    def recall(self, variants: Sequence[Variant] = (PLAIN, ROTATED)) -> Table:
        """A row for each descriptor, variant and scene, and one for the mean. A folder may lack one of two variants."""
        rows, titles = [], [published.scene_title(scene.name) for scene in self.scenes]
        for own in self.describers:
            column = own.published_name if self._is_the_papers_suite else ""
            held = [variant for variant in variants if isinstance(own, OwnDescriber) or own.holds(variant)] or variants
            for variant, matched in zip(held, self.match(own, [(each, each) for each in held]), strict=True):
                look_up = published.plain_recall if variant == PLAIN else published.rotated_recall
                for name, chosen in [*((title, [title]) for title in titles), ("Mean", titles)]:
                    part = [row for row in matched if published.scene_title(row.group) in chosen]
                    rows.append([own.label, variant.name, name, *_figures(part, look_up(column, chosen))])
        return self._table(
            ["descriptor", "variant", "scene", "pairs", "recall %", "published %", "inlier ratio %"], rows
        )

    def ratio_sweep(self, variant: Variant = PLAIN) -> Table:
        percents, matched = range(1, 22), (self.match(own, [(variant, variant)])[0] for own in self.describers)
        curves = [[recall(rows, ratio=percent / 100) for percent in percents] for rows in matched]
        return self._curves("inlier ratio needed %", percents, curves)

    def distance_sweep(self, variant: Variant = PLAIN) -> Table:
        matched = (self.match(own, [(variant, variant)])[0] for own in self.describers)
        curves = [[recall(rows, centimetres) for centimetres in SWEPT_CENTIMETRES] for rows in matched]
        return self._curves("inlier distance cm", SWEPT_CENTIMETRES, curves)

    def sparsity(self) -> Table:
        """Both fragments keep a random share of their points."""
        curves = [map(recall, self.match(own, [(each, each) for each in SPARSE])) for own in self.describers]
        return self._curves("points kept %", [100 / variant.keep_one_in for variant in SPARSE], curves)

    def turn(self) -> Table:
        """Only the source is rotated: if both were, a descriptor that is not invariant would lose nothing."""
        curves = [map(recall, self.match(own, [(each, PLAIN) for each in TURNED])) for own in self.describers]
        return self._curves("turn about z, degrees", [variant.degrees_about_z for variant in TURNED], curves)

    def pair_features(self) -> Table:
        """PPF-FoldNet models on the rotated benchmark. They compare fairly only if they had equal training."""
        if other := next((own.label for own in self.describers if not own.pair_feature), None):
            raise InputError(f"{other}: has no pair feature; give models from `foldreg train --network ppf-foldnet`")
        known, rows = published.PAIR_FEATURE_RECALL if self._is_the_papers_suite else {}, []
        for own in self.describers:
            (matched,) = self.match(own, [(ROTATED, ROTATED)])
            rows.append([own.label, *_figures(matched, known.get(own.pair_feature or "")), own.pair_feature])
        return self._table(["descriptor", "pairs", "recall %", "published %", "inlier ratio %", "pair feature"], rows)

    def time(self) -> Table:
        """The median time to describe a fragment that is in memory, after one call to warm up. Nothing is cached."""
        chosen = evenly_spaced([(scene, k) for scene in self.scenes for k in scene.fragments], TIMED_FRAGMENTS)
        fragments, rows = [PLAIN.show(scene, number, self.keypoints) for scene, number in chosen], []
        for own in self.describers:
            if not isinstance(own, OwnDescriber):
                raise InputError(f"{own.folder}: descriptors that are already made cannot be timed")
            describe, wall, processor = replace(own, threads=None), [], []
            describe(fragments[0]._replace(keypoints=fragments[0].keypoints[:100]))
            for shown in self.tracker(own.label)(fragments):
                started = time.perf_counter(), time.process_time()
                describe(shown)
                wall.append(time.perf_counter() - started[0])
                processor.append(time.process_time() - started[1])
            theirs = published.SECONDS.get(own.published_name)
            rows.append([own.label, len(fragments), median(wall), theirs, median(processor)])
        header = ["descriptor", "fragments", "seconds", "published seconds", "processor seconds"]
        return Table(f"Time to describe {self.keypoints:,} keypoints", header, rows, decimals=2)

    def match(self, describer: NamedDescriber, conditions: Sequence[Condition]) -> list[list[MatchRow]]:
        """The rows of all the scenes under each condition."""
        # Naming the files first finds any that an outside descriptor lacks, before the long part.
        files = {(scene, each): self._file(describer, scene, each) for scene in self.scenes for each in conditions}
        matched: dict[Condition, list[MatchRow]] = {condition: [] for condition in conditions}
        for scene in self.scenes:
            matcher = SceneMatcher(scene, describer.published_name or "model", describer, self.executor, self.keypoints)
            for condition, rows in matched.items():
                rows += matcher.run(ResultsFile(files[scene, condition], MatchRow, {}), *condition, self.tracker)
        return list(matched.values())

    def _file(self, describer: NamedDescriber, scene: Scene, condition: Condition) -> Path:
        """Named by a digest of all that goes into it, so that nothing stale can be found."""
        source, target = (f"{variant.name}/{scene.name}" for variant in condition)
        names = {name for link in scene.links for name in (f"{source}/{link.source}", f"{target}/{link.target}")}
        made_by = code_fingerprint(), describer.fingerprint(sorted(names)), self.keypoints, source, target
        digest = hashlib.sha256(repr((made_by, [*map(scene.pair_id, scene.links)])).encode())
        for numbers in (*(scene.load(k).points for k in scene.fragments), *(link.truth for link in scene.links)):
            digest.update(numbers.tobytes())
        return self.cache / f"{digest.hexdigest()[:32]}.jsonl"

    @property
    def _is_the_papers_suite(self) -> bool:
        return self.scenes[0].links[0].suite == HIGH_OVERLAP

    @property
    def _pair_count(self) -> int:
        return sum(len(scene.links) for scene in self.scenes)

    def _table(self, header: list[str], rows: Sequence[Sequence[object]]) -> Table:
        pairs, scenes, suite = self._pair_count, len(self.scenes), self.scenes[0].links[0].suite
        return Table(f"{pairs:,} {suite} pair{'s' * (pairs > 1)} of {scenes} scene{'s' * (scenes > 1)}", header, rows)

    def _curves(self, name: str, steps: Sequence[float], curves: Sequence[Iterable[float]]) -> Table:
        rows = [[step, self._pair_count, *figures] for step, *figures in zip(steps, *curves, strict=True)]
        return self._table([name, "pairs", *(own.label for own in self.describers)], rows)


def _figures(rows: Sequence[MatchRow], published_recall: float | None) -> list[float | None]:
    return [len(rows), recall(rows), published_recall, group_mean(rows, lambda row: row.inlier_ratio)]
