"""Many scans as one cloud, which is read a chunk at a time and never held whole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldreg.cloud import COLOUR, Cloud, CoordinateSystem
from foldreg.io import Stream, as_stream, move
from foldreg.io.attributes import left_out, scalars, unique_names, with_colour_bits
from foldreg.multiview.result import Alignment


@dataclass(frozen=True)
class _Survey:
    """What one pass over a scan tells."""

    count: int  # of valid rows
    has_pile: bool  # of invalid returns at the origin
    extremes: Cloud
    crs: CoordinateSystem | None
    has_faces: bool


def merge(clouds: Sequence[Any], alignment: Alignment, group: int = 0) -> tuple[Stream, list[str]]:
    """A group of the aligned `clouds` as one stream, with remarks on what could not be kept as it was.

    It has every valid point, every attribute that is a number, and each point's `scan_index`. Where a scan lacks an
    attribute, its points get NaN or 0. The coordinate system is the first scan's.
    """
    surveys = {index: _survey(as_stream(clouds[index])) for index in alignment.groups[group]}
    colours = [survey.extremes.colours for survey in surveys.values()]
    colour_types = {given.dtype for given in colours if given is not None}
    bits = 16 if any(kind == np.uint16 for kind in colour_types) else 8

    def attributes(chunk: Cloud, survey: _Survey) -> dict[str, np.ndarray]:
        columns = chunk.attributes
        if len(colour_types) > 1:
            columns = with_colour_bits(columns, bits, [], survey.extremes)
        return {name: column for name, column in scalars(columns).items() if column.dtype.kind in "biuf"}

    examples = [attributes(survey.extremes, survey) for survey in surveys.values()]
    names = dict.fromkeys(name for example in examples for name in example)
    types = {name: np.result_type(*(example[name] for example in examples if name in example)) for name in names}
    (index_name,) = unique_names(["scan_index"], names)

    def read(_attributes: bool) -> Iterator[Cloud]:
        crs = next(iter(surveys.values())).crs
        for index, survey in surveys.items():
            pose = np.asarray(alignment.group_poses[index])
            for chunk in as_stream(clouds[index]).chunks():
                if not (valid := _valid(chunk.points, survey.has_pile)).any():
                    continue
                own = attributes(chunk, survey)
                moved = move(Cloud(chunk.points[valid], {name: column[valid] for name, column in own.items()}), pose)
                columns = {name: _column(moved, name, kind) for name, kind in types.items()}
                columns[index_name] = np.full(len(moved), index, np.uint16)
                yield Cloud(moved.points, columns, name="the merged cloud", crs=crs)

    return Stream.start(sum(survey.count for survey in surveys.values()), read), _remarks(surveys, examples)


def _survey(stream: Stream) -> _Survey:
    finite, away = 0, 0
    for chunk in stream.chunks(attributes=False):
        finite += int(_valid(chunk.points, has_pile=False).sum())
        away += int(_valid(chunk.points, has_pile=True).sum())
    has_pile, head = finite - away > 1, stream.head
    # Only colours need their whole range, to tell what full brightness is.
    sample = stream.extremes() if COLOUR[0] in head.attributes else head
    few = Cloud(np.zeros((0, 3)), {name: column[:1].copy() for name, column in sample.attributes.items()})
    extremes = few if sample is head else Cloud(sample.points, sample.attributes)
    return _Survey(away if has_pile else finite, has_pile, extremes, head.crs, head.faces is not None)


def _valid(points: np.ndarray, has_pile: bool) -> np.ndarray:
    size = np.abs(points[:, 0]) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    return np.isfinite(size) & (size > 0) if has_pile else np.isfinite(size)


def _column(chunk: Cloud, name: str, kind: np.dtype) -> np.ndarray:
    if name not in chunk.attributes:
        return np.full(len(chunk), np.nan if kind.kind == "f" else 0, kind)
    return chunk.attributes[name].astype(kind, copy=False)


def _remarks(surveys: Mapping[int, _Survey], examples: list[dict[str, np.ndarray]]) -> list[str]:
    names = [name for example in examples for name in example]
    partial = left_out(names, set(names).intersection(*examples))
    lost = ["faces"] * any(survey.has_faces for survey in surveys.values()) + sorted(
        {
            name
            for survey in surveys.values()
            for name, column in survey.extremes.attributes.items()
            if column.dtype.kind not in "biuf"
        }
    )
    remarks = [f"has NaN or 0 where a scan lacks: {', '.join(partial)}"] if partial else []
    return remarks + [f"leaves out: {', '.join(lost)}"] * bool(lost)
