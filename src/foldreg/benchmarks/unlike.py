"""Pairs whose two clouds differ in extent or in density, built from ordinary scans."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from foldreg.benchmarks.pairs import ROOM_RMSE_LIMIT, Pair, evenly_spaced, generator_for, judge_by_rmse
from foldreg.benchmarks.room_maps import map_around
from foldreg.benchmarks.scans import LIDAR, OBJECTS, ViewSet, sets_under
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, LogEntry, Scene, find_scenes
from foldreg.benchmarks.views import SensorView, fuse
from foldreg.cloud import Cloud
from foldreg.errors import InputError

CASES = ("view-to-model", "fragment-to-map", "sweep-to-map", "sparse-rooms", "sparse-objects", "sparse-lidar")
MAP_AREA_RATIO = 20
DENSITY_RATIO = 16
SPARSE_MIN_OVERLAP = 0.3
PAIRS_PER_SCENE = 6
PAIRS_PER_OBJECT = 8
LIDAR_DRAWS = 4  # sweeps are few, so each pair is tried under several random motions
LIDAR_MAP_VOXEL_SIZE = 0.2


def unlike_pairs(data: Path, cases: Sequence[str] = ()) -> list[Pair]:
    """The pairs of `cases`, or of all that the folders `3dmatch`, `objects` and `lidar` under `data` allow."""
    scenes = find_scenes(data) if (data / "3dmatch").is_dir() else []
    objects, streets = sets_under(data, OBJECTS), sets_under(data, LIDAR)
    builders: dict[str, Callable[[], list[Pair]]] = {
        "view-to-model": lambda: [pair for views in objects for pair in _against_the_rest(views, views.resolution)],
        "fragment-to-map": lambda: [pair for scene in scenes for pair in _against_maps(scene, scenes)],
        "sweep-to-map": lambda: _redrawn([p for s in streets for p in _against_the_rest(s, LIDAR_MAP_VOXEL_SIZE)]),
        "sparse-rooms": lambda: _made_sparse([pair for scene in scenes for pair in _some_room_pairs(scene)]),
        "sparse-objects": lambda: _made_sparse([pair for views in objects for pair in _some_object_pairs(views)]),
        "sparse-lidar": lambda: _made_sparse(_redrawn([pair for sweeps in streets for pair in sweeps.pairs()])),
    }
    for case in cases:
        if case not in CASES:
            raise InputError(f"case {case!r}: unknown; choose from {', '.join(CASES)}")
    pairs = [
        replace(pair, id=f"{case}/{pair.id.partition('/')[2]}", suite=case)
        for case in dict.fromkeys(cases or CASES)
        for pair in builders[case]()
    ]
    if not pairs:
        raise InputError(f"{data}: holds no scans for these cases under 3dmatch, objects or lidar")
    return pairs


def _against_the_rest(views: ViewSet, voxel_size: float) -> list[Pair]:
    """Each view against all the others, fused in the frame of the first of them."""

    def fused(others: list[str]) -> SensorView:
        return fuse([views.views[other].moved(views.truth(others[0], other)) for other in others], voxel_size)

    pairs = []
    for view in views.views:
        others = [other for other in views.views if other != view]
        pair = views.pair(others[0], view)
        pairs.append(replace(pair, id=f"{pair.suite}/{pair.group}/{view}", load_target=partial(fused, others)))
    return pairs


def _against_maps(scene: Scene, scenes: Sequence[Scene]) -> list[Pair]:
    # Tuning scenes and the others never pad each other's maps.
    padding = [other for other in scenes if other is not scene and other.tuning == scene.tuning]

    def map_for(link: LogEntry) -> SensorView:
        return map_around(scene, link.source, padding, MAP_AREA_RATIO).moved(link.truth)

    rule = partial(judge_by_rmse, ROOM_RMSE_LIMIT)
    links = {link.source: link for link in scene.links if link.suite == HIGH_OVERLAP}
    return [
        replace(
            scene.pair(link),
            id=f"{link.suite}/{scene.name}/{link.source}",
            load_target=partial(map_for, link),
            rule=rule,
        )
        for link in evenly_spaced([links[fragment] for fragment in sorted(links)], PAIRS_PER_SCENE)
    ]


def _some_room_pairs(scene: Scene) -> list[Pair]:
    return evenly_spaced([*map(scene.pair, scene.scored_links(HIGH_OVERLAP))], PAIRS_PER_SCENE)


def _some_object_pairs(views: ViewSet) -> list[Pair]:
    return evenly_spaced(views.pairs(SPARSE_MIN_OVERLAP), PAIRS_PER_OBJECT)


def _redrawn(pairs: Sequence[Pair]) -> list[Pair]:
    return [replace(pair, id=f"{pair.id}/{draw}") for pair in pairs for draw in range(LIDAR_DRAWS)]


def _made_sparse(pairs: Sequence[Pair]) -> list[Pair]:
    """Subsample the source of one pair, the target of the next, and so on."""
    return [
        replace(pair, load_target=partial(_sparse, pair.load_target, pair.id))
        if number % 2
        else replace(pair, load_source=partial(_sparse, pair.load_source, pair.id))
        for number, pair in enumerate(pairs)
    ]


def _sparse(load: Callable[[], SensorView], name: str) -> SensorView:
    view = load()
    kept = np.sort(generator_for(f"{name}/sparse").permutation(len(view.points))[::DENSITY_RATIO])
    return SensorView.of(Cloud(view.points[kept]), view.viewpoint)
