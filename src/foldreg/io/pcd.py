"""PCL's PCD: ASCII, binary or compressed, organised or not.

pypcd4 is not used: it returns a cut-short file's first points without a word, and trusts the header's sizes.
"""

import re
import struct
from pathlib import Path

import lzf
import numpy as np

from foldreg.cloud import AXES, COLOUR, NORMAL, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import (
    as_declared,
    numeric,
    scalars,
    spread,
    unique_names,
    with_colour_bits,
    with_usual_names,
)
from foldreg.io.damage import check_count, check_memory, check_nothing_follows, cut_short, parsing
from foldreg.io.records import (
    Columns,
    axis_columns,
    columns_of,
    fits_float32,
    map_file,
    split_points,
    view_records,
    write_lines,
    write_records,
)
from foldreg.io.streams import Stream, stream_records

_PLAIN_VIEWPOINT = "0 0 0 1 0 0 0"
_PACKED_CHANNELS = ("blue", "green", "red", "alpha")
_PACKED_NAMES = ("rgb", "rgba")
_PCL_NAMES = dict(zip(NORMAL, ("normal_x", "normal_y", "normal_z"), strict=True))
_MOST_LZF_GROWTH = 88  # Three bytes of LZF stand for at most 264.


def read(path: Path) -> Cloud | Stream:
    data = map_file(path)
    end = re.search(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r?\n|\r|\Z)", data[: 2**16])
    if not end:
        raise InputError("is cut short or not a PCD file: its header has no DATA line")
    lines = data[: end.start()].decode("utf-8-sig", "surrogateescape").splitlines()
    header = {words[0].upper(): words[1:] for words in map(str.split, lines) if words}
    with parsing("PCD header fields"):
        dtype, count, height = _layout(header)
    if not count:
        raise InputError("holds no points")

    viewpoint = " ".join(header.get("VIEWPOINT", [_PLAIN_VIEWPOINT]))
    contents = ("the viewpoint",) * (viewpoint != _PLAIN_VIEWPOINT)

    def assemble(columns: Columns) -> Cloud:
        points, attributes = split_points({name: column for name, column in columns.items() if name.strip("_")})
        native = Native("pcd", len(points), viewpoint, contents, grid_height=height)
        return Cloud(points, with_usual_names(unpack_colours(attributes)), native=native)

    body = memoryview(data)[end.end() :]
    match end[1].lower():
        case b"ascii":
            check_memory(2 * len(data))
            return assemble(_read_text(path, len(lines) + 1, dtype, count))
        case b"binary":
            check_nothing_follows(body[view_records(body, dtype, count).nbytes :])
            return stream_records(path, end.end(), dtype, count, assemble)
        case b"binary_compressed":
            return assemble(_read_compressed(body, dtype, count))
        case other:
            raise InputError(f"has an unknown kind of DATA: {other.decode()}")


def _layout(header: dict[str, list[str]]) -> tuple[np.dtype, int, int]:
    """The type of a row, the number of rows, and the height of their grid."""
    for key in ("FIELDS", "SIZE", "TYPE"):
        if key not in header:
            raise InputError(f"has no {key} line in its header")
    names = unique_names(header["FIELDS"])
    repeats = [int(repeat) for repeat in header.get("COUNT", ["1"] * len(names))]
    kinds = [{"F": "f", "I": "i", "U": "u"}[kind.upper()] for kind in header["TYPE"]]
    fields = [
        (name, f"<{kind}{int(size)}", () if repeat == 1 else (repeat,))
        for name, kind, size, repeat in zip(names, kinds, header["SIZE"], repeats, strict=True)
    ]
    height = int(header.get("HEIGHT", ["1"])[0])
    count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * height
    if count < 0 or min(repeats) < 1:
        raise InputError("has a negative or zero count in its header")
    is_grid = height > 1 and header.get("WIDTH") == [str(count // height)] and count % height == 0
    return np.dtype(fields), count, height if is_grid else 1


def _read_text(path: Path, header_lines: int, dtype: np.dtype, count: int) -> Columns:
    # Survey coordinates and time stamps are often declared as 4 bytes, with more digits than those hold.
    singles = [name for name in dtype.names or () if dtype[name] == "f4" and name.lower() not in _PACKED_NAMES]
    fields = [(name, "f8" if name in singles or name.lower() in AXES else dtype[name]) for name in dtype.names or ()]
    if sum(dtype[name].itemsize // dtype[name].base.itemsize for name, _ in fields) > path.stat().st_size:
        raise cut_short(count)
    with parsing("rows of numbers"):
        records = np.loadtxt(path, np.dtype(fields), skiprows=header_lines, encoding="latin-1", ndmin=1)
    check_count(count, len(records))
    columns = columns_of(records)
    return columns | {name: as_declared(columns[name], dtype[name]) for name in singles if name.lower() not in AXES}


def _read_compressed(body: memoryview, dtype: np.dtype, count: int) -> Columns:
    """Compressed data holds one whole field after another."""
    packed_size, size = struct.unpack_from("<II", body) if len(body) >= 8 else (1, 0)
    if packed_size > len(body) - 8 or size > packed_size * _MOST_LZF_GROWTH:
        raise cut_short(count)
    check_count(count, size // dtype.itemsize)
    check_memory(4 * size)
    with parsing("compressed data"):
        data = lzf.decompress(bytes(body[8 : 8 + packed_size]), size)
    if data is None or len(data) != count * dtype.itemsize:
        raise InputError("is damaged: its data does not unpack to the size in its header")
    fields = dtype.fields.items() if dtype.fields else ()
    return {name: np.frombuffer(data, kind, count, start * count) for name, (kind, start, *_) in fields}


def unpack_colours(attributes: Columns) -> Columns:
    """PCL and ROS pack a colour into the four bytes of one field."""
    for name in attributes:
        if name.lower() in _PACKED_NAMES and attributes[name].nbytes == 4 * len(attributes[name]):
            channels = spread(_PACKED_CHANNELS, attributes.pop(name).view(np.uint8).reshape(-1, 4))
            return attributes | {channel: channels[channel] for channel in (*COLOUR, "alpha")[: len(name)]}
    return attributes


def _pack_colours(attributes: Columns, rgb_type: str) -> Columns:
    if not all(name in attributes for name in COLOUR):
        return attributes
    has_alpha = "alpha" in attributes and attributes["alpha"].dtype == np.uint8
    channels = [attributes.pop(name) for name in _PACKED_CHANNELS[: 3 + has_alpha]]
    packed = np.column_stack(channels if has_alpha else [*channels, np.zeros_like(channels[0])])
    return ({"rgba": packed.view("<u4")[:, 0]} if has_alpha else {"rgb": packed.view(rgb_type)[:, 0]}) | attributes


def write(path: Path, stream: Stream) -> list[str]:
    lost: list[str] = []
    cloud = stream.extremes()
    # PCL's point types load only 4-byte coordinates and normals. Where those lose detail, the rows are written as
    # text, because Open3D reads binary 8-byte coordinates as zeros.
    as_binary = fits_float32(cloud.points)

    def fields(chunk: Cloud) -> Columns:
        attributes = with_colour_bits(numeric(chunk.attributes, lost), 8, lost, cloud)
        attributes = _pack_colours(attributes, "<f4" if as_binary else "<u4")
        return axis_columns(chunk.points) | {_PCL_NAMES.get(name, name): column for name, column in attributes.items()}

    columns = fields(cloud)
    narrow = {*_PCL_NAMES.values(), *(AXES if as_binary else ())}
    types = {name: np.dtype("f4") if name in narrow else column.dtype for name, column in columns.items()}
    native = cloud.native_to("pcd")
    height, viewpoint = cloud.grid_height, native.data if native else _PLAIN_VIEWPOINT
    header: dict[str, list] = {
        "VERSION": ["0.7"],
        "FIELDS": list(columns),
        "SIZE": [dtype.itemsize for dtype in types.values()],
        "TYPE": [dtype.kind.upper() for dtype in types.values()],
        "COUNT": [column[0].size for column in columns.values()],
        "WIDTH": [stream.count // height],
        "HEIGHT": [height],
        "VIEWPOINT": [viewpoint],
        "POINTS": [stream.count],
        "DATA": ["binary" if as_binary else "ascii"],
    }
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as text:
        text.write("# .PCD v0.7 - Point Cloud Data file format\n")
        text.writelines(" ".join(map(str, [key, *values])) + "\n" for key, values in header.items())
        if not as_binary:
            for chunk in stream.chunks():
                cells = list(scalars(fields(chunk)).values())
                write_lines(text, " ".join(["%s"] * len(cells)) + "\n", cells)
    if as_binary:
        row = np.dtype([(name, types[name], column.shape[1:]) for name, column in columns.items()]).newbyteorder("<")
        with path.open("ab") as file:
            for chunk in stream.chunks():
                write_records(file, list(fields(chunk).values()), row)
    return lost
