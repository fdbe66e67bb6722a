"""Pairs whose two clouds differ in extent or in density, built from ordinary scans."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from foldreg.benchmarks.pairs import Pair, Scan, evenly_spaced, fuse, generator_for
from foldreg.benchmarks.room_maps import map_around
from foldreg.benchmarks.rules import ROOM_RMSE_LIMIT, rmse_rule
from foldreg.benchmarks.scans import LIDAR, OBJECTS, ViewSet, find_truth_file, read_view_set
from foldreg.benchmarks.threedmatch import HIGH_OVERLAP, ROOM_VOXEL_SIZE, Link, Scene, find_scenes, registration_pairs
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
    objects, streets = _view_sets(data, OBJECTS), _view_sets(data, LIDAR)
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


def _view_sets(data: Path, kind: str) -> list[ViewSet]:
    return [read_view_set(folder, kind) for folder in sorted(data.glob(f"{kind}/*")) if find_truth_file(folder)]


def _against_the_rest(views: ViewSet, voxel_size: float) -> list[Pair]:
    """Each view against all the others, fused in the frame of the first of them."""

    def fused(others: list[str]) -> Scan:
        return fuse([views.load(other).moved(views.truth(others[0], other)) for other in others], voxel_size)

    pairs = []
    for view in views.poses:
        others = [other for other in views.poses if other != view]
        pair = views.pair(others[0], view)
        pairs.append(replace(pair, id=f"{pair.suite}/{pair.group}/{view}", load_target=partial(fused, others)))
    return pairs


def _against_maps(scene: Scene, scenes: Sequence[Scene]) -> list[Pair]:
    # Tuning scenes and the others never pad each other's maps.
    padding = [other for other in scenes if other is not scene and other.tuning == scene.tuning]

    def map_for(link: Link) -> Scan:
        return map_around(scene, link.source, padding, MAP_AREA_RATIO).moved(link.truth)

    links = {link.source: link for link in scene.links if link.suite == HIGH_OVERLAP}
    return [
        Pair(
            id=f"{link.suite}/{scene.name}/{link.source}",
            suite=link.suite,
            group=scene.name,
            tuning=scene.tuning,
            load_source=partial(scene.load, link.source),
            load_target=partial(map_for, link),
            truth=link.truth,
            rule=rmse_rule(ROOM_RMSE_LIMIT),
            peer_voxel_size=ROOM_VOXEL_SIZE,
        )
        for link in evenly_spaced([links[fragment] for fragment in sorted(links)], PAIRS_PER_SCENE)
    ]


def _some_room_pairs(scene: Scene) -> list[Pair]:
    return evenly_spaced([pair for pair in registration_pairs([scene]) if pair.suite == HIGH_OVERLAP], PAIRS_PER_SCENE)


def _some_object_pairs(views: ViewSet) -> list[Pair]:
    return evenly_spaced(views.pairs(SPARSE_MIN_OVERLAP), PAIRS_PER_OBJECT)


def _redrawn(pairs: Sequence[Pair]) -> list[Pair]:
    return [replace(pair, id=f"{pair.id}/{draw}") for pair in pairs for draw in range(LIDAR_DRAWS)]


def _made_sparse(pairs: Sequence[Pair]) -> list[Pair]:
    """Thin the source of one pair, the target of the next, and so on."""
    return [
        replace(pair, load_target=partial(_sparse, pair.load_target, pair.id))
        if number % 2
        else replace(pair, load_source=partial(_sparse, pair.load_source, pair.id))
        for number, pair in enumerate(pairs)
    ]


def _sparse(load: Callable[[], Scan], name: str) -> Scan:
    scan = load()
    kept = np.sort(generator_for(f"{name}/sparse").permutation(len(scan.points))[::DENSITY_RATIO])
    return Scan(scan.points[kept], scan.viewpoints[kept])
