"""Matching every pair once. What a threshold needs of a pair, the gaps of its matches, is kept on disk.

A fragment's descriptors stay on disk only until its pairs are done: all 433 would take 4.4 GB at 512 numbers each.
Every file is named by a digest of all that went into it, so nothing stale can be found.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldreg.benchmarks.feature_matching import Described, match_gaps
from foldreg.benchmarks.paper.contenders import Contender, Own, Settings, file_digest
from foldreg.benchmarks.paper.outside import OutsideFiles, read_described
from foldreg.benchmarks.paper.published import scene_title
from foldreg.benchmarks.paper.variants import Condition, Variant
from foldreg.benchmarks.threedmatch import Link, Scene
from foldreg.errors import InputError
from foldreg.executors import Executor, Track
from foldreg.executors.fingerprint import code_fingerprint
from foldreg.geometry.transforms import apply_transform, invert
from foldreg.io import npy
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import named

SceneGaps = dict[str, list[np.ndarray]]
"""By scene title, the gaps of each pair's matches."""


class _View(NamedTuple):
    variant: Variant
    fragment: int


class _Pair(NamedTuple):
    source: _View
    target: _View
    link: Link


@dataclass(frozen=True)
class Matcher:
    """Matches the pairs of `scenes`, resuming from the folder `cache`. `tracker` makes a display from a title."""

    scenes: Sequence[Scene]
    cache: Path
    settings: Settings = field(default_factory=Settings)
    executor: Executor = field(default_factory=Executor)
    tracker: Callable[[str], Track] = lambda _: iter

    def gaps(self, contender: Contender, conditions: Sequence[Condition]) -> list[SceneGaps]:
        """The result under each condition."""
        with named(self.cache):
            self.cache.mkdir(parents=True, exist_ok=True)
        runs = [_SceneRun(self, contender, scene, conditions) for scene in self.scenes]  # finds missing files early
        by_scene = {scene_title(run.scene.name): run.finish() for run in runs}
        return [{title: gaps[k] for title, gaps in by_scene.items()} for k in range(len(conditions))]


class _SceneRun:
    """One contender on one scene."""

    def __init__(self, matcher: Matcher, contender: Contender, scene: Scene, conditions: Sequence[Condition]) -> None:
        self.matcher, self.contender, self.scene = matcher, contender, scene
        self.rounds = [
            [_Pair(_View(source, link.source), _View(target, link.target), link) for link in scene.links]
            for source, target in conditions
        ]
        self.last_round = {view: pairs for pairs in self.rounds for pair in pairs for view in pair[:2]}
        self.keys = {view: self._key(view) for view in self.last_round}

    def finish(self) -> list[list[np.ndarray]]:
        for pairs in self.rounds:
            self._match([pair for pair in pairs if not self._gaps_file(pair).exists()])
            for view in (view for view, last in self.last_round.items() if last is pairs):
                self._features_file(view).unlink(missing_ok=True)
        return [[_load(self._gaps_file(pair)) for pair in pairs] for pairs in self.rounds]

    def _match(self, pairs: Sequence[_Pair]) -> None:
        if not pairs:
            return
        each, tracker = self.matcher.executor.each, self.matcher.tracker
        title = f"{self.contender.label}, {scene_title(self.scene.name)}, {pairs[0].source.variant.name}"
        views = list(dict.fromkeys(view for pair in pairs for view in pair[:2]))
        described = dict(each(self._described, views, lambda view: [view], tracker(f"{title}, fragments")))
        if len(widths := Counter(features.shape[1] for _, features in described.values())) > 1:
            odd = next(view for view in views if described[view][1].shape[1] != widths.most_common()[0][0])
            raise InputError(f"{title}: the features of fragment {odd.fragment} differ in length from the others'")

        def arguments(pair: _Pair) -> tuple[Described, Described, np.ndarray]:
            return described[pair.source], described[pair.target], pair.link.truth

        for pair, gaps in each(match_gaps, pairs, arguments, tracker(f"{title}, pairs")):
            _save(self._gaps_file(pair), gaps)

    def _described(self, view: _View) -> Described:
        settings, stored = self.matcher.settings, self._features_file(view)
        shown = view.variant.show(self.scene, view.fragment, settings.keypoints)
        if isinstance(self.contender, OutsideFiles):
            path = self.contender.path(view.variant, self.scene, view.fragment)
            points, features = read_described(path, shown, settings.keypoints)
        elif stored.exists():
            points, features = shown.keypoints, _load(stored)
        else:
            points, features = shown.keypoints, self.contender.describe(shown, settings, threads=1)
            if self.contender.model and file_digest(self.contender.model) != self.contender.model_digest:
                raise InputError(f"{self.contender.model}: changed during the run; measure a copy of it")
            _save(stored, features)
        return apply_transform(invert(shown.motion), points), features

    def _key(self, view: _View) -> str:
        contender, settings = self.contender, self.matcher.settings
        if isinstance(contender, Own):
            made_by = [contender.descriptor, settings, contender.model_digest]
        else:
            made_by = [file_digest(contender.path(view.variant, self.scene, view.fragment))]
        fragment = hashlib.sha256(self.scene.load(view.fragment).points.tobytes()).hexdigest()
        return _digest(code_fingerprint(), made_by, settings.keypoints, self.scene.name, view, fragment)

    def _features_file(self, view: _View) -> Path:
        return self.matcher.cache / f"{self.keys[view]}.features.npy"

    def _gaps_file(self, pair: _Pair) -> Path:
        key = _digest(self.keys[pair.source], self.keys[pair.target], pair.link.truth.tolist())
        return self.matcher.cache / f"{key}.gaps.npy"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _save(path: Path, array: np.ndarray) -> None:
    with atomic_write(path, overwrite=True) as temporary:
        np.save(temporary, array)


def _load(path: Path) -> np.ndarray:
    with named(f"{path} (in the cache, so it may be deleted)"), path.open("rb") as file:
        return npy.load(file, path.stat().st_size)
