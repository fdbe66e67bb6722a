"""LAS and LAZ, through laspy."""

import logging
import os
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from foldreg.cloud import AXES, WITHHELD, Cloud, Native
from foldreg.errors import InputError
from foldreg.io import laz, streams
from foldreg.io.attributes import fits, numeric, renamed, scalars, with_colour_bits, with_usual_names
from foldreg.io.damage import check_count, cut_short, parsing
from foldreg.io.las_header import coordinate_system, has_other_records, header_for
from foldreg.io.records import Columns, finite_bounds
from foldreg.io.streams import Stream

_Layers = laspy.DecompressionSelection
_SMALLEST_VLR = 54
_MINOR_VERSION_AT = 25
_LONGEST_NAME = 30  # of an extra field's 32 bytes, which leaves room to tell like names apart

_backends = [laspy.LazBackend.LazrsParallel, laspy.LazBackend.Lazrs]  # The first that works is used.
if hasattr(os, "register_at_fork"):
    # A forked process would wait for ever on its parent's pool of threads.
    os.register_at_fork(after_in_child=lambda: _backends.sort(key=lambda kind: kind != laspy.LazBackend.Lazrs))


def read(path: Path) -> Stream:
    _check_header(path)
    with parsing("LAS data"), laspy.open(path, laz_backend=_backends) as reader:
        header = reader.header
        if not header.point_count:
            raise InputError("holds no points")
        (laz.checked_chunks if header.are_points_compressed else _check_size)(path, header)
        crs = coordinate_system(header)
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise InputError("is damaged: its header has no usable scale and offset")
    contents = ("the LAS header's other records",) * has_other_records(header)

    @cache
    def accept_stale_bounds() -> None:
        with _open(path, header) as reader:
            laz.check_intact(path, reader)
        logging.getLogger("foldreg").warning("%s: its points lie outside the bounds in its header.", path)

    def chunks(attributes: bool) -> Iterator[Cloud]:
        names = list(header.point_format.dimension_names)[3:] if attributes else [WITHHELD]
        layers = _Layers.all() if attributes else _Layers.base() | _Layers.Z | _Layers.FLAGS
        with parsing("LAS data"), _open(path, header, decompression_selection=layers) as reader:
            for start in range(0, header.point_count, streams.CHUNK_ROWS):
                records = reader.read_points(streams.CHUNK_ROWS)
                if len(records) < min(streams.CHUNK_ROWS, header.point_count - start):
                    raise cut_short(header.point_count, start + len(records))
                with np.errstate(all="ignore"):
                    points = np.column_stack([records[axis] for axis in AXES])
                    columns = with_usual_names({name: np.array(records[name]) for name in names})
                if header.are_points_compressed and _is_outside_bounds(points, header):
                    accept_stale_bounds()
                yield Cloud(points, columns, crs=crs, native=Native("las", len(points), header, contents))

    return Stream.start(header.point_count, chunks)


def _open(path: Path, header: laspy.LasHeader, **options: Any) -> laspy.LasReader:
    if not (header.are_points_compressed and laz.is_unchunked(header)):
        return laspy.open(path, laz_backend=_backends, **options)
    reader = laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, **options)
    laz.declare_one_chunk(reader.header)
    return reader


def _check_header(path: Path) -> None:
    """laspy trusts these counts, and would loop or allocate for as long as they say."""
    with path.open("rb") as file:
        start = file.read(247).ljust(247, b"\0")
    if start[:4] != b"LASF":
        raise InputError('is not a LAS file: it does not start with "LASF"')
    size = path.stat().st_size
    data_start, records = struct.unpack_from("<II", start, 96)
    late_start, late_records = struct.unpack_from("<QI", start, 235) if start[_MINOR_VERSION_AT] >= 4 else (0, 0)
    late_end = late_start + late_records * _SMALLEST_VLR if late_records else 0
    if size < 227 or not records * _SMALLEST_VLR <= data_start <= size or late_end > size:
        raise InputError("is cut short: its header describes more than the file holds")


def _check_size(path: Path, header: laspy.LasHeader) -> None:
    ends = [path.stat().st_size, header.start_of_waveform_data_packet_record]
    ends.append(header.start_of_first_evlr if header.number_of_evlrs else 0)
    length = min(end for end in ends if end >= header.offset_to_point_data) - header.offset_to_point_data
    check_count(header.point_count, length // header.point_format.size)


def _is_outside_bounds(points: np.ndarray, header: laspy.LasHeader) -> bool:
    slack = 0.1 * (header.maxs - header.mins).max()
    low, high = finite_bounds(points)
    return bool(slack > 0 and ((low < header.mins - slack).any() or (high > header.maxs + slack).any()))


def write(path: Path, stream: Stream) -> list[str]:
    lost: list[str] = []
    cloud = stream.extremes()
    header = header_for(cloud, lost)
    # laspy reads version 1.0, and colours in 1.1, but writes neither. Up to 1.2 the layout is the same.
    minor = header.version.minor
    header.version = laspy.header.Version(1, max(minor, 2))
    standard = {dimension.name: dimension for dimension in header.point_format.standard_dimensions}
    own = _own_extra_names(header)
    _set_extra_dimensions(header, _fit(cloud, cloud, standard, own, lost))

    options = {"do_compress": path.suffix.lower() == ".laz", "laz_backend": _backends, "encoding_errors": "ignore"}
    # laspy would leave the file open if the disk filled up.
    with path.open("wb+") as file, laspy.open(file, "w", header=header, closefd=False, **options) as writer:
        for chunk in stream.chunks():
            writer.write_points(_packed(chunk.points, _fit(chunk, cloud, standard, own, lost), header))
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
        dropped = stream.count - writer.header.point_count
    with path.open("rb+") as file:
        file.seek(_MINOR_VERSION_AT)
        file.write(bytes([minor]))
    return [f"{dropped:,} points that are NaN or infinite"] * bool(dropped) + lost


def _packed(points: np.ndarray, columns: Columns, header: laspy.LasHeader) -> laspy.ScaleAwarePointRecord:
    """The records of the points that are finite."""
    finite = np.isfinite(points)
    kept = slice(None) if finite.all() else finite.all(axis=1)
    points = points[kept]
    records = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
    for name, axis, offset, scale in zip("XYZ", points.T, header.offsets, header.scales, strict=True):
        records[name] = np.rint((axis - offset) / scale)
    for name in {"return_number", "number_of_returns"} - set(columns):  # Zero is not a valid value for these.
        records[name] = np.ones(len(points), np.uint8)
    for name, column in columns.items():
        records[name] = column[kept]
    return records


def _own_extra_names(header: laspy.LasHeader) -> dict[str, str]:
    """The names of the header's extra fields, by those that `read` gives their attributes."""
    names = list(header.point_format.dimension_names)[3:]
    pairs = zip(with_usual_names(dict.fromkeys(names, np.empty(0))), names, strict=True)
    return {ours: name for ours, name in pairs if name in header.point_format.extra_dimension_names}


def _set_extra_dimensions(header: laspy.LasHeader, columns: Columns) -> None:
    """Keep the extra fields that still hold their `columns`, and add one for each other column."""
    described = {field.name: field for vlr in header.vlrs.get("ExtraBytesVlr") for field in vlr.extra_bytes_structs}
    extras = list(header.point_format.extra_dimensions)
    kept = [field.name for field in extras if field.name in columns and _holds(field, columns[field.name])]
    header.remove_extra_dims([field.name for field in extras if field.name not in kept])
    known = set(header.point_format.dimension_names)
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, np.dtype((column.dtype, column.shape[1:])))
            for name, column in columns.items()
            if name not in known
        ]
    )
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for field in vlr.extra_bytes_structs:
            if field.data_type:
                field.options &= ~(field.MIN_BIT_MASK | field.MAX_BIT_MASK)  # laspy fills these in from one point.
                if field.name.decode() in kept and field.name in described and described[field.name].data_type:
                    field.no_data = described[field.name].no_data


def _holds(field: laspy.DimensionInfo, column: np.ndarray) -> bool:
    kind = field.dtype.base
    if column.shape[1:] != field.dtype.shape:
        return False
    if not field.is_scaled:
        return np.can_cast(column.dtype, kind)
    steps = np.rint((column - field.offsets) / field.scales)
    return kind.kind == "f" or fits(steps, np.iinfo(kind).min, np.iinfo(kind).max)


def _fit(
    chunk: Cloud, whole: Cloud, standard: dict[str, laspy.DimensionInfo], own: dict[str, str], lost: list[str]
) -> Columns:
    """A chunk's attributes by the field that holds all their values in `whole`: a standard one, or else an extra."""
    attributes, limits = (numeric(part.attributes, lost, one_word=False) for part in (chunk, whole))
    columns = {name: attributes.pop(ours) for ours, name in own.items() if ours in attributes}
    attributes, limits = (with_colour_bits(part, 16, lost, whole) for part in (attributes, limits))
    extras = {}
    for name, column in attributes.items():
        # CloudCompare calls them scalar_Intensity and so on.
        field = standard.get(name) or standard.get(name.lower().removeprefix("scalar_"))
        if field is None or field.name in columns or name in ("X", "Y", "Z") or column.ndim > 1:
            extras[name] = column
        elif field.kind == laspy.DimensionKind.FloatingPoint:
            columns[field.name] = column
        elif fits(limits[name], field.min, field.max):
            columns[field.name] = column.astype(field.dtype or np.uint8, copy=False)
        else:
            extras[f"original_{name}"] = column
            lost.append(f"the name {name} (its values do not fit that LAS field, and are in original_{name})")
            if field.name == "intensity" and 0 <= limits[name].min() <= limits[name].max() <= 1:
                columns["intensity"] = np.rint(column * 65535.0).astype(np.uint16)
    extras = scalars(extras)
    short = {name: name.encode("ascii", "replace").decode()[:_LONGEST_NAME] for name in extras}
    lost += [f"the name {name} (it is {new})" for name, new in short.items() if new != name]
    return columns | renamed(extras, short.values(), [*standard, *columns])
