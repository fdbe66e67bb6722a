"""Pairs from any field, listed in a `pairs.json` with their true poses and tolerances."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from foldreg.benchmarks.logs import read_text
from foldreg.benchmarks.pairs import Pair, generator_for, judge_by_rmse
from foldreg.benchmarks.truths import is_rigid
from foldreg.benchmarks.views import read_view
from foldreg.errors import InputError, check_positive

PAIRS_FILE = "pairs.json"
_VOXELS_IN_A_TOLERANCE = 4  # for the peers, as on rooms


def domain_pairs(folders: Sequence[Path]) -> list[Pair]:
    """The pairs of each folder that holds a `pairs.json`, or else of the folders in it that do."""
    pairs = []
    for folder in folders:
        files = [*folder.glob(PAIRS_FILE)] or sorted(folder.glob(f"*/{PAIRS_FILE}"))
        if not files:
            raise InputError(f"{folder}: holds no {PAIRS_FILE}, and no folder with one")
        pairs += [pair for file in files for pair in _read_pairs(file)]
    if len({pair.id for pair in pairs}) < len(pairs):
        raise InputError("folders: two sets have the same name, so their results could not be told apart")
    return pairs


def crossed_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """The source of each pair against a seeded choice of target from another set, where no pose is right."""
    crossed = []
    for pair in pairs:
        if others := [other for other in pairs if other.group != pair.group]:
            other = others[generator_for(f"{pair.id}/crossed").integers(len(others))]
            crossed.append(replace(pair, id=f"{pair.id}/{other.id}", load_target=other.load_target, truth=None))
    return crossed


def _read_pairs(file: Path) -> list[Pair]:
    text, name, pairs = read_text(file), file.resolve().parent.name, []
    try:
        entries = [
            (
                file.parent / own["source"],
                file.parent / own["target"],
                np.array(own["transform"], float),
                own["tolerance"],
            )
            for own in json.loads(text)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: expected a list of objects with source, target, transform and tolerance") from error
    for number, (source, target, truth, tolerance) in enumerate(entries, start=1):
        check_positive(f"{file}: the tolerance of pair {number}", tolerance)
        if not is_rigid(truth):
            raise InputError(f"{file}: the transform of pair {number} is not a rigid 4x4 matrix")
        loaders, rule = (partial(read_view, source), partial(read_view, target)), partial(judge_by_rmse, tolerance)
        pair_id, voxel_size = f"{name}/{number}/{target.name}-{source.name}", tolerance / _VOXELS_IN_A_TOLERANCE
        pairs.append(Pair(pair_id, "domains", name, True, *loaders, truth, rule, voxel_size))
    return pairs
