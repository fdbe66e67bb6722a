"""Each experiment gives a table. Recall is in %, taken by scene and then averaged over the scenes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any, NamedTuple

from foldreg.benchmarks.feature_matching import INLIER_DISTANCE, INLIER_RATIO_TO_MATCH, inlier_ratio
from foldreg.benchmarks.pairs import evenly_spaced
from foldreg.benchmarks.paper import published
from foldreg.benchmarks.paper.contenders import Contender, Own, published_name
from foldreg.benchmarks.paper.matching import Matcher, SceneGaps
from foldreg.benchmarks.paper.outside import OutsideFiles
from foldreg.benchmarks.paper.variants import PLAIN, ROTATED, SPARSE, TURNED, Condition, Variant
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, Scene
from foldreg.errors import InputError

MEAN = "Mean"
TIMED_FRAGMENTS = 3


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]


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


def recall(gaps: SceneGaps, distance: float = INLIER_DISTANCE, ratio: float = INLIER_RATIO_TO_MATCH) -> float:
    """The share of pairs in which more than `ratio` of the matches lie within `distance`."""
    return _percent(gaps, lambda pair: inlier_ratio(pair, distance) > ratio)


def recall_by_scene(
    matcher: Matcher, contenders: Sequence[Contender], variants: Sequence[Variant] = (PLAIN, ROTATED)
) -> Table:
    """A row for each contender, variant and scene, and one for the mean. A folder may lack one of two variants."""
    rows = []
    titles = [published.scene_title(scene.name) for scene in matcher.scenes]
    for contender in contenders:
        column = published_name(contender, matcher.settings) if _is_the_papers_suite(matcher) else ""
        held = [variant for variant in variants if isinstance(contender, Own) or contender.holds(variant)] or variants
        for variant, gaps in zip(held, matcher.gaps(contender, [*map(Condition.both, held)]), strict=True):
            look_up = published.plain_recall if variant == PLAIN else published.rotated_recall
            for name, chosen in [*((title, [title]) for title in titles), (MEAN, titles)]:
                part = {title: gaps[title] for title in chosen}
                figures = [recall(part), look_up(column, chosen), _percent(part, inlier_ratio)]
                rows.append([contender.label, variant.name, name, sum(map(len, part.values())), *figures])
    return Table(["descriptor", "variant", "scene", "pairs", "recall %", "published %", "inlier ratio %"], rows)


def ratio_sweep(matcher: Matcher, contenders: Sequence[Contender], variant: Variant = PLAIN) -> Table:
    results = [matcher.gaps(contender, [Condition.both(variant)])[0] for contender in contenders]
    curves = [[recall(gaps, ratio=percent / 100) for percent in range(1, 22)] for gaps in results]
    return _curves(matcher, contenders, "inlier ratio needed %", range(1, 22), curves)


def distance_sweep(matcher: Matcher, contenders: Sequence[Contender], variant: Variant = PLAIN) -> Table:
    results = [matcher.gaps(contender, [Condition.both(variant)])[0] for contender in contenders]
    curves = [[recall(gaps, distance=centimetres / 100) for centimetres in range(21)] for gaps in results]
    return _curves(matcher, contenders, "inlier distance cm", range(21), curves)


def sparsity(matcher: Matcher, contenders: Sequence[Contender]) -> Table:
    """Both fragments keep a random share of their points."""
    conditions = [Condition.both(variant) for variant in SPARSE]
    curves = [[*map(recall, matcher.gaps(contender, conditions))] for contender in contenders]
    return _curves(matcher, contenders, "points kept %", [100 / variant.keep_one_in for variant in SPARSE], curves)


def turn(matcher: Matcher, contenders: Sequence[Contender]) -> Table:
    """Only the source turns: if both did, a descriptor that is not invariant would lose nothing."""
    conditions = [Condition(variant, PLAIN) for variant in TURNED]
    curves = [[*map(recall, matcher.gaps(contender, conditions))] for contender in contenders]
    return _curves(matcher, contenders, "turn about z, degrees", [each.degrees_about_z for each in TURNED], curves)


def pair_features(matcher: Matcher, contenders: Sequence[Contender]) -> Table:
    """PPF-FoldNet models on the rotated benchmark. They compare fairly only if they had equal training."""
    models = [contender for contender in contenders if isinstance(contender, Own) and contender.pair_feature]
    if others := [contender for contender in contenders if contender not in models]:
        raise InputError(
            f"{others[0].label}: has no pair feature; give models from `foldreg train --network ppf-foldnet`"
        )
    known = published.PAIR_FEATURE_RECALL if _is_the_papers_suite(matcher) else {}
    rows = []
    for model in models:
        (gaps,) = matcher.gaps(model, [Condition.both(ROTATED)])
        figures = [recall(gaps), known.get(model.pair_feature or ""), _percent(gaps, inlier_ratio)]
        rows.append([model.label, _pair_count(matcher), *figures, model.pair_feature])
    return Table(["descriptor", "pairs", "recall %", "published %", "inlier ratio %", "pair feature"], rows)


def timing(matcher: Matcher, contenders: Sequence[Contender]) -> Table:
    """The median time to describe a fragment that is in memory, after one call to warm up. Nothing is cached."""
    settings, rows = matcher.settings, []
    chosen = evenly_spaced([(scene, number) for scene in matcher.scenes for number in scene.fragments], TIMED_FRAGMENTS)
    fragments = [PLAIN.show(scene, number, settings.keypoints) for scene, number in chosen]
    for contender in contenders:
        if isinstance(contender, OutsideFiles):
            raise InputError(f"{contender.folder}: descriptors that are already made cannot be timed")
        contender.describe(fragments[0]._replace(keypoints=fragments[0].keypoints[:100]), settings)
        wall, processor = [], []
        for shown in matcher.tracker(contender.label)(fragments):
            started = time.perf_counter(), time.process_time()
            contender.describe(shown, settings)
            wall.append(time.perf_counter() - started[0])
            processor.append(time.process_time() - started[1])
        theirs = published.SECONDS.get(published_name(contender, settings))
        rows.append([contender.label, len(fragments), median(wall), theirs, median(processor)])
    return Table(["descriptor", "fragments", "seconds", "published seconds", "processor seconds"], rows)


def _percent(gaps: SceneGaps, figure: Callable[..., float]) -> float:
    return 100 * fmean(fmean(map(figure, pairs)) for pairs in gaps.values())


def _pair_count(matcher: Matcher) -> int:
    return sum(len(scene.links) for scene in matcher.scenes)


def _is_the_papers_suite(matcher: Matcher) -> bool:
    return all(link.suite == HIGH_OVERLAP for scene in matcher.scenes for link in scene.links)


def _curves(
    matcher: Matcher, contenders: Sequence[Contender], name: str, steps: Sequence[float], curves: list[list[float]]
) -> Table:
    rows = [[step, _pair_count(matcher), *figures] for step, *figures in zip(steps, *curves, strict=True)]
    return Table([name, "pairs", *(contender.label for contender in contenders)], rows)
