"""Many scans as one cloud, which is read a chunk at a time and never held whole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from foldreg.cloud import COLOUR, Cloud, CoordinateSystem, Native
from foldreg.io import Stream, as_stream, move
from foldreg.io.attributes import full_colour, left_out, scalars, unique_names, with_colour_bits
from foldreg.io.formats import split_choice
from foldreg.io.moving import nearest_rigid
from foldreg.multiview.result import Alignment

# LAS's older point formats give the scan angle in whole degrees.
_WHOLE_ANGLE, _FINE_ANGLE, _FINE_ANGLE_DEGREES = "scan_angle_rank", "scan_angle", 0.006


@dataclass(frozen=True)
class _ScanSummary:
    """What one pass over a scan tells."""

    count: int  # of valid rows
    has_pile: bool  # of invalid returns at the origin
    extremes: Cloud
    crs: CoordinateSystem | None
    has_faces: bool
    las_header: Any  # None for another format
    station: np.ndarray  # the scanner's pose where the file stores one, and else the identity
    details: dict[str, Any]  # E57's entries for that station, with its name
    has_images: bool


def merge(
    clouds: Sequence[Any], alignment: Alignment, group: int = 0, stations: bool = False
) -> tuple[Stream, list[str]]:
    """A group of the aligned `clouds` as one stream, with remarks on what could not be kept as it was.

    It has every valid point, every attribute that is a number, and each point's `scan_index`. Where a scan lacks an
    attribute, its points get NaN or 0. The coordinate system is that of the scan that gives the frame. With `stations`,
    each scan is a station with its name and new pose, as E57 holds them.
    """
    surveys = {index: _survey(as_stream(clouds[index])) for index in alignment.groups[group]}
    colours = [survey.extremes.colours for survey in surveys.values()]
    colour_types = {(given.dtype, full_colour(given)) for given in colours if given is not None}
    bits = 16 if any(full > 255 for _, full in colour_types) else 8
    has_fine_angles = any(_FINE_ANGLE in survey.extremes.attributes for survey in surveys.values())

    def attributes(chunk: Cloud, survey: _ScanSummary) -> dict[str, np.ndarray]:
        columns = dict(chunk.attributes)
        if len(colour_types) > 1 and COLOUR[0] in columns:
            columns |= {name: columns[name].astype(np.float32) for name in COLOUR if name in columns}
            columns = with_colour_bits(columns, bits, [], survey.extremes)
        if has_fine_angles and _FINE_ANGLE not in columns and _WHOLE_ANGLE in columns:
            columns[_FINE_ANGLE] = np.rint(columns.pop(_WHOLE_ANGLE) / _FINE_ANGLE_DEGREES).astype(np.int16)
        return {name: column for name, column in scalars(columns).items() if column.dtype.kind in "biuf"}

    examples = [attributes(survey.extremes, survey) for survey in surveys.values()]
    names = dict.fromkeys(name for example in examples for name in example)
    types = {name: np.result_type(*(example[name] for example in examples if name in example)) for name in names}
    (index_name,) = unique_names(["scan_index"], names)
    poses, anchor = {index: np.asarray(alignment.group_poses[index]) for index in surveys}, alignment.anchors(group)[0]
    crs = surveys[anchor].crs if np.array_equal(poses[anchor], np.eye(4)) else None
    remarks, header = _remarks(surveys, examples), None
    scan_poses = nearest_rigid(np.array([poses[index] @ survey.station for index, survey in surveys.items()]))
    details = [{"name": _station_name(alignment.names[index])} | survey.details for index, survey in surveys.items()]
    has_images = any(survey.has_images for survey in surveys.values())
    if headers := [survey.las_header for survey in surveys.values() if survey.las_header]:
        from foldreg.io.las_header import gps_time_types, merged_header

        header = merged_header(headers, names, crs)
        remarks += ["has GPS week times and standard times mixed in gps_time"] * (len(gps_time_types(headers)) > 1)

    def read(_attributes: bool) -> Iterator[Cloud]:
        for number, (index, survey) in enumerate(surveys.items()):
            pose = poses[index]
            for chunk in as_stream(clouds[index]).chunks():
                if not (valid := _valid(chunk.points, survey.has_pile)).any():
                    continue
                own = attributes(chunk, survey)
                moved = move(Cloud(chunk.points[valid], {name: column[valid] for name, column in own.items()}), pose)
                columns = {name: _column(moved, name, kind) for name, kind in types.items()}
                columns[index_name] = np.full(len(moved), index, np.uint16)
                native = header and Native("las", len(moved), header)
                cloud = Cloud(moved.points, columns, name="the merged cloud", crs=crs, native=native)
                if stations:
                    columns["scan"] = np.full(len(moved), number, np.uint16)
                    native = Native("e57", len(moved), (details, has_images))
                    cloud = replace(cloud, scan_poses=scan_poses, native=native)
                yield cloud

    return Stream.start(sum(survey.count for survey in surveys.values()), read), remarks


def _survey(stream: Stream) -> _ScanSummary:
    finite, away = 0, 0
    for chunk in stream.chunks(attributes=False):
        finite += int(_valid(chunk.points, has_pile=False).sum())
        away += int(_valid(chunk.points, has_pile=True).sum())
    has_pile, head = finite - away > 1, stream.head
    # Only colours need their whole range, to tell what full brightness is.
    sample = stream.extremes() if COLOUR[0] in head.attributes else head
    few = Cloud(np.zeros((0, 3)), {name: column[:1].copy() for name, column in sample.attributes.items()})
    extremes = few if sample is head else Cloud(sample.points, sample.attributes)
    las, e57 = head.native_to("las"), head.native_to("e57")
    is_one = head.scan_poses is not None and len(head.scan_poses) == 1
    return _ScanSummary(
        *(away if has_pile else finite, has_pile, extremes, head.crs, head.faces is not None, las and las.data),
        station=np.asarray(head.scan_poses)[0] if is_one else np.eye(4),
        details=e57.data[0][0] if e57 and is_one else {},
        has_images=bool(e57 and e57.data[1]),
    )


def _station_name(name: str) -> str:
    """The file's name, without the folders, which are no business of whoever gets the project."""
    path = PurePath(name)
    return (path.name if split_choice(name)[1] else path.stem).encode(errors="replace").decode()


def _valid(points: np.ndarray, has_pile: bool) -> np.ndarray:
    size = np.abs(points[:, 0]) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    return np.isfinite(size) & (size > 0) if has_pile else np.isfinite(size)


def _column(chunk: Cloud, name: str, kind: np.dtype) -> np.ndarray:
    if name not in chunk.attributes:
        return np.full(len(chunk), np.nan if kind.kind == "f" else 0, kind)
    return chunk.attributes[name].astype(kind, copy=False)


def _remarks(surveys: Mapping[int, _ScanSummary], examples: list[dict[str, np.ndarray]]) -> list[str]:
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
