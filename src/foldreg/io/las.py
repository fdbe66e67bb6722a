"""LAS and LAZ, through laspy."""

import copy
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import laspy
import lazrs
import numpy as np

from foldreg.cloud import AXES, COLOUR, Cloud, CoordinateSystem, Native
from foldreg.errors import InputError
from foldreg.io import streams
from foldreg.io.attributes import fits, numeric, renamed, scalars, with_colour_bits, with_usual_names
from foldreg.io.damage import check_count, cut_short, parsing
from foldreg.io.records import Columns, finite_bounds
from foldreg.io.streams import Stream

_Layers = laspy.DecompressionSelection
_PROJECTION = "LASF_Projection"
_WKT_RECORD = 2112
_GEOTIFF_RECORDS = (34735, 34736, 34737)
_SMALLEST_VLR = 54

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
        (_check_compressed_size if header.are_points_compressed else _check_size)(path, header)
        crs = _coordinate_system(header)
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise InputError("is damaged: its header has no usable scale and offset")
    own = (_PROJECTION, "liblas", "LASF_Spec", "copc", "laszip encoded")
    contents = ("the LAS header's other records",) * any(record.user_id not in own for record in _records(header))

    def chunks(attributes: bool) -> Iterator[Cloud]:
        names = list(header.point_format.dimension_names)[3:] if attributes else []
        layers = _Layers.all() if attributes else _Layers.base() | _Layers.Z
        with parsing("LAS data"), laspy.open(path, laz_backend=_backends, decompression_selection=layers) as reader:
            for start in range(0, header.point_count, streams.CHUNK_ROWS):
                records = reader.read_points(streams.CHUNK_ROWS)
                if len(records) < min(streams.CHUNK_ROWS, header.point_count - start):
                    raise cut_short(header.point_count, start + len(records))
                with np.errstate(all="ignore"):
                    points = np.column_stack([records[axis] for axis in AXES])
                    columns = with_usual_names({name: np.array(records[name]) for name in names})
                if header.are_points_compressed:
                    _check_bounds(points, header)
                yield Cloud(points, columns, crs=crs, native=Native("las", len(points), header, contents))

    return Stream.start(header.point_count, chunks)


def _check_header(path: Path) -> None:
    """laspy trusts these counts, and would loop or allocate for as long as they say."""
    with path.open("rb") as file:
        start = file.read(247).ljust(247, b"\0")
    if start[:4] != b"LASF":
        raise InputError('is not a LAS file: it does not start with "LASF"')
    size = path.stat().st_size
    data_start, records = struct.unpack_from("<II", start, 96)
    late_start, late_records = struct.unpack_from("<QI", start, 235) if start[25] >= 4 else (0, 0)
    late_end = late_start + late_records * _SMALLEST_VLR if late_records else 0
    if size < 227 or not records * _SMALLEST_VLR <= data_start <= size or late_end > size:
        raise InputError("is cut short: its header describes more than the file holds")


def _check_size(path: Path, header: laspy.LasHeader) -> None:
    ends = [path.stat().st_size, header.start_of_waveform_data_packet_record]
    ends.append(header.start_of_first_evlr if header.number_of_evlrs else 0)
    length = min(end for end in ends if end >= header.offset_to_point_data) - header.offset_to_point_data
    check_count(header.point_count, length // header.point_format.size)


def _check_compressed_size(path: Path, header: laspy.LasHeader) -> None:
    """Check the table of chunks first: lazrs ends the process where a damaged one asks for too much memory."""
    size = path.stat().st_size
    layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        table_start = int.from_bytes(file.read(8), "little", signed=True)
        if table_start == -1:  # A writer that could not seek back put it at the end.
            file.seek(size - 8)
            table_start = int.from_bytes(file.read(8), "little")
        if not header.offset_to_point_data < table_start <= size - 8:
            raise cut_short(header.point_count)
        file.seek(table_start + 4)
        if int.from_bytes(file.read(4), "little") > size // 8 or layout.item_size() != header.point_format.size:
            raise InputError("is damaged: its table of compressed chunks makes no sense")
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, layout)
    if sum(length for _, length in chunks) > size or sum(count for count, _ in chunks) < header.point_count:
        raise cut_short(header.point_count)
    if max(count for count, _ in chunks) > max(header.point_count, 10**7):
        raise InputError("is damaged: its table of compressed chunks makes no sense")


def _check_bounds(points: np.ndarray, header: laspy.LasHeader) -> None:
    """LAZ has no checksum, and one wrong byte scatters the points after it."""
    slack = 0.1 * (header.maxs - header.mins).max()
    low, high = finite_bounds(points)
    if slack > 0 and ((low < header.mins - slack).any() or (high > header.maxs + slack).any()):
        raise InputError("is damaged: its points lie far outside the bounds in its header")


def _records(header: laspy.LasHeader) -> list[laspy.VLR]:
    return [*header.vlrs, *(header.evlrs or ())]


def _coordinate_system(header: laspy.LasHeader) -> CoordinateSystem | None:
    data = {vlr.record_id: bytes(vlr.record_data_bytes()) for vlr in _records(header) if vlr.user_id == _PROJECTION}
    wkt = data.get(_WKT_RECORD, b"").rstrip(b"\0").decode(errors="replace")
    geotiff = {record: data[record] for record in _GEOTIFF_RECORDS if record in data}
    return CoordinateSystem(wkt, geotiff) if wkt or geotiff else None


def write(path: Path, stream: Stream) -> list[str]:
    lost: list[str] = []
    cloud = stream.extremes()
    native = cloud.native_to("las")
    header = copy.deepcopy(native.data) if native else _new_header(cloud)
    if header.global_encoding.waveform_data_packets_internal:
        header.global_encoding.waveform_data_packets_internal = False
        lost.append("waveforms")
    header.start_of_waveform_data_packet_record = 0
    header.generating_software = "foldreg"
    _set_coordinate_system(header, cloud.crs)
    _set_grid(header, cloud.points, lost)
    dimensions = {dimension.name: dimension for dimension in header.point_format.dimensions}
    extras = {name: column for name, column in _fit(cloud, cloud, dimensions, lost).items() if name not in dimensions}
    if extras:
        header.add_extra_dims([laspy.ExtraBytesParams(name, column.dtype) for name, column in extras.items()])

    options = {"do_compress": path.suffix.lower() == ".laz", "laz_backend": _backends, "encoding_errors": "ignore"}
    with laspy.open(path, "w", header=header, **options) as writer:
        for chunk in stream.chunks():
            writer.write_points(_packed(chunk.points, _fit(chunk, cloud, dimensions, lost), header))
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
        dropped = stream.count - writer.header.point_count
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


def _new_header(cloud: Cloud) -> laspy.LasHeader:
    has_colour = all(name in cloud.attributes for name in COLOUR)
    # The newer point formats, from 6 on, must state their coordinate system as well-known text.
    plain, coloured = (1, 3) if cloud.crs and not cloud.crs.wkt else (6, 7)
    return laspy.LasHeader(version="1.4", point_format=coloured if has_colour else plain)


def _set_coordinate_system(header: laspy.LasHeader, crs: CoordinateSystem | None) -> None:
    for records in (header.vlrs, header.evlrs or []):
        # A COPC index describes where the points were.
        records[:] = [record for record in records if record.user_id not in (_PROJECTION, "liblas", "copc")]
    crs = crs or CoordinateSystem()
    as_text = bool(crs.wkt) and (not crs.geotiff or header.point_format.id >= 6)
    if as_text and header.version.minor < 4:
        header.version = laspy.header.Version(1, 4)
    header.global_encoding.wkt = as_text or (header.point_format.id >= 6 and not crs.geotiff)
    for record, data in ({_WKT_RECORD: crs.wkt.encode() + b"\0"} if as_text else crs.geotiff).items():
        header.vlrs.append(laspy.VLR(_PROJECTION, record, "", data))


def _set_grid(header: laspy.LasHeader, points: np.ndarray, lost: list[str]) -> None:
    """LAS stores 32-bit steps from an offset. Take a millimetre or finer, as the cloud's size allows."""
    low, high = finite_bounds(points)
    extent = (high - low).max() or 1.0
    wanted = min(1e-3, 10.0 ** math.floor(math.log10(extent * 1e-6)), np.abs(header.scales).min())
    scale = max(wanted, 10.0 ** math.ceil(math.log10(extent / 4e9)))
    if scale > 1e-3:
        lost.append(f"detail finer than {scale:g}")
    header.scales = np.full(3, scale)
    header.offsets = np.round((low + high) / 2, -math.floor(math.log10(scale * 1e6)))


def _fit(chunk: Cloud, whole: Cloud, dimensions: dict[str, laspy.DimensionInfo], lost: list[str]) -> Columns:
    """A chunk's attributes by the dimension that holds all their values in `whole`, or else by a new name."""
    attributes, limits = (with_colour_bits(numeric(part.attributes, lost), 16, lost, whole) for part in (chunk, whole))
    columns, extras = {}, {}
    for name, column in attributes.items():
        # CloudCompare calls them scalar_Intensity and so on.
        dimension = dimensions.get(name) or dimensions.get(name.lower().removeprefix("scalar_"))
        if dimension is None or dimension.name in columns or name in ("X", "Y", "Z"):
            extras[name] = column
        elif not dimension.is_standard or dimension.kind == laspy.DimensionKind.FloatingPoint:
            columns[dimension.name] = column
        elif column.ndim == 1 and fits(limits[name], dimension.min, dimension.max):
            columns[dimension.name] = column.astype(dimension.dtype or np.uint8, copy=False)
        else:
            extras[f"original_{name}"] = column
            lost.append(f"the name {name} (its values do not fit that LAS field, and are in original_{name})")
            if (
                dimension.name == "intensity"
                and column.ndim == 1
                and 0 <= limits[name].min() <= limits[name].max() <= 1
            ):
                columns["intensity"] = np.rint(column * 65535.0).astype(np.uint16)
    extras = scalars(extras)
    extras = renamed(extras, (name.encode("ascii", "replace").decode()[:30] for name in extras), dimensions)
    return columns | extras
