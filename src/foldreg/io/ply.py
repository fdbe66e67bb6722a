"""PLY: ASCII or binary in either byte order, with any elements.

plyfile is not used: it is under the GPL, and reads ASCII rows and lists one value at a time.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldreg.cloud import AXES, Cloud, Native
from foldreg.errors import InputError
from foldreg.io.attributes import as_declared, check_doubles, fits, numeric, with_colour_bits, with_usual_names
from foldreg.io.damage import check_memory, check_nothing_follows
from foldreg.io.meshes import Lists, polygons_of, triangulate
from foldreg.io.ply_elements import Element, Property, Table, describe, read_element, write_element
from foldreg.io.records import Columns, axis_columns, fits_float32, map_file, split_points
from foldreg.io.streams import Stream, stream_records

_TYPE_NAMES = {
    "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint", "f4": "float", "f8": "double"
}  # fmt: skip
_TYPES = {name: code for code, name in _TYPE_NAMES.items()} | {np.dtype(c).name: c for c in [*_TYPE_NAMES, "i8", "u8"]}
_INTEGER_TYPES = {name for name, code in _TYPES.items() if code[0] != "f"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNER_NAMES = ("vertex_indices", "vertex_index")


class _Extras(NamedTuple):
    """What only a PLY file holds."""

    comments: list[str]
    tables: dict[str, Table]
    is_single: bool  # Its coordinates were binary float32, so it stays as compact where that costs no detail.


def read(path: Path) -> Cloud | Stream:
    data = map_file(path)
    if not re.match(rb"(\xef\xbb\xbf)?\s*ply\s", data, re.IGNORECASE):
        raise InputError('is not a PLY file: it does not start with "ply"')
    # Where lines end in a lone carriage return, a line feed after the header is already data.
    line_end = rb"\r" if re.match(rb"ply\r[^\r\n]", data) else rb"\r*\n"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(" + line_end + rb"|\Z)", data)
    if not end:
        raise InputError("is cut short: its header has no end_header line")
    is_text, elements, comments = _parse_header(data[: end.start()].decode("utf-8-sig", "surrogateescape").strip())
    is_flat = all(prop.size_type is None for element in elements if element.count for prop in element.properties)
    if is_text or not is_flat:
        check_memory(3 * len(data))

    body = _numbers(data[end.end() :]) if is_text else memoryview(data)[end.end() :]
    tables, offsets = {}, {}
    for element in elements:
        if element.count and element.properties:
            offsets[element.name] = len(data) - len(body)
            tables[element.name], length = (_read_text_element if is_text else read_element)(body, element)
            body = body[length:]
    check_nothing_follows(body, allow_padding=not is_text)
    if "vertex" not in tables:
        raise InputError("holds no points")

    vertex = next(element for element in elements if element.name == "vertex")
    is_single = all(prop.dtype.str[1:] == "f4" for prop in vertex.properties if prop.name.lower() in AXES)
    columns = _take_arrays(tables["vertex"])
    assemble = _assembler(tables, vertex.count, comments, is_single and not is_text)
    if is_text or "face" in tables or any(prop.size_type is not None for prop in vertex.properties):
        return assemble(columns)
    row = np.dtype([(prop.name, prop.dtype) for prop in vertex.properties])
    return stream_records(path, offsets["vertex"], row, vertex.count, assemble)


def _parse_header(header: str) -> tuple[bool, list[Element], list[str]]:
    """Whether the body is text, the elements, and the comment lines."""
    order, comments = "", []
    elements: list[Element] = []
    for line in re.split(r"[\r\n]+", header)[1:]:
        match line.split():
            case []:
                pass
            case ["comment" | "obj_info", *_]:
                comments.append(line.strip())
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                order = _BYTE_ORDERS[encoding]
            case ["element", name, count] if order and re.fullmatch("[0-9]{1,19}", count):
                elements.append(Element(name, int(count)))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, np.dtype(order + _TYPES[kind])))
            case ["property", "list", size, kind, name] if elements and kind in _TYPES and size in _INTEGER_TYPES:
                elements[-1].properties.append(
                    Property(name, np.dtype(order + _TYPES[kind]), np.dtype(order + _TYPES[size]))
                )
            case _:
                raise InputError(f"has a header line that is not valid PLY: {line[:60]!r}")
    names = [element.name for element in elements]
    names += [f"{element.name} {prop.name}" for element in elements for prop in element.properties]
    if len(set(names)) < len(names):
        raise InputError("has a header that lists an element or a property twice")
    return order == "=", elements, comments


def _numbers(text: bytes) -> memoryview:
    """An ASCII body as packed float64, so that it is cut into rows just as a binary one is."""
    # Faces and range grids come last, and whole numbers parse several times as fast.
    cut = text.find(b"\n", len(text.rstrip(b"0123456789 \r\n"))) + 1 or len(text)
    parts = [(text[:cut], np.float64), (text[cut:], np.int64)]
    try:
        parsed = [np.fromstring(part, dtype, sep=" ") for part, dtype in parts if part and not part.isspace()]
        numbers = np.concatenate([np.empty(0), *parsed])
    except ValueError:
        word = re.search(rb"(?<!\S)(?![-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)(?!\S))\S+", text, re.IGNORECASE)
        raise InputError(f"has {word[0][:20].decode('latin-1') if word else ''!r} in place of a number") from None
    return numbers.view(np.uint8).data.toreadonly()


def _read_text_element(body: memoryview, element: Element) -> tuple[Table, int]:
    double = np.dtype("f8")
    doubles = [Property(name, double, None if size is None else double) for name, _, size in element.properties]
    table, length = read_element(body, Element(element.name, element.count, doubles))
    for name, dtype, _ in element.properties:
        column = table[name]
        if isinstance(column, Lists):
            table[name] = Lists(column.sizes, as_declared(column.values, dtype))
        elif name.lower() not in AXES:  # Survey coordinates are often declared float, with more digits.
            table[name] = as_declared(column, dtype)
    return table, length


def _take_arrays(table: Table) -> Columns:
    """Remove and return the columns that are plain arrays."""
    arrays = {name: column for name, column in table.items() if isinstance(column, np.ndarray)}
    for name in arrays:
        del table[name]
    return arrays


def _copied(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="))


def _assembler(
    tables: dict[str, Table], count: int, comments: list[str], is_single: bool
) -> Callable[[Columns], Cloud]:
    """What makes a Cloud from the plain columns of some of the `count` vertices, with all else that the file holds."""
    faces, polygon_sizes, face_attributes = None, None, {}
    if corner_name := next((name for name in _CORNER_NAMES if name in tables.get("face", {})), None):
        faces, polygon_sizes = triangulate(tables["face"].pop(corner_name), count)
        face_attributes = {name: _copied(column) for name, column in _take_arrays(tables["face"]).items()}
    rest = {
        element: {name: column if isinstance(column, Lists) else _copied(column) for name, column in table.items()}
        for element, table in tables.items()
        if table
    }
    contents = tuple(
        ", ".join(table) if element in ("vertex", "face") else f"the {element} element"
        for element, table in rest.items()
    )

    def assemble(columns: Columns) -> Cloud:
        points, attributes = split_points(columns)
        return Cloud(
            points,
            with_usual_names(attributes),
            faces,
            polygon_sizes=polygon_sizes,
            face_attributes=with_usual_names(face_attributes),
            native=Native("ply", len(points), _Extras(comments, rest, is_single), contents),
        )

    return assemble


def write(path: Path, stream: Stream) -> list[str]:
    lost: list[str] = []
    cloud = stream.extremes()
    native = cloud.native_to("ply")
    comments, rest, was_single = native.data if native else _Extras([], {}, False)

    def vertices(chunk: Cloud) -> Table:
        # Viewers take any PLY colour for 8 bits, so another type stays only where a PLY file had it.
        attributes = chunk.attributes if native else with_colour_bits(chunk.attributes, 8, lost, cloud)
        return {**axis_columns(chunk.points), **numeric(attributes, lost), **rest.get("vertex", {})}

    tables = {"vertex": vertices(cloud)}
    if cloud.faces is not None:
        corners = polygons_of(cloud.faces.astype(np.int32, copy=False), cloud.polygon_sizes)
        tables["face"] = {"vertex_indices": corners, **numeric(cloud.face_attributes, lost)}
    for name, table in rest.items():
        if name != "face" or name in tables:
            tables[name] = tables.get(name, {}) | table
    for table in tables.values():
        for name, column in table.items():
            if isinstance(column, Lists):
                table[name] = Lists(column.sizes, _in_ply_type(name, column.values, lost))
            else:
                table[name] = _in_ply_type(name, column, lost)

    axis_type = "f4" if fits_float32(cloud.points, exactly=not was_single) else "f8"
    elements = [describe(name, table, axis_type if name == "vertex" else None) for name, table in tables.items()]
    elements[0].count = stream.count
    with path.open("wb") as file:
        file.write(_header(elements, comments).encode("utf-8", "surrogateescape"))
        for chunk in stream.chunks():
            write_element(file, elements[0], vertices(chunk))
        for element in elements[1:]:
            write_element(file, element, tables[element.name])
    return lost


def _in_ply_type(name: str, values: np.ndarray, lost: list[str]) -> np.ndarray:
    """PLY has no 64-bit integers."""
    if values.dtype.str[1:] in _TYPE_NAMES:
        return values
    check_doubles({name: values}, lost)
    return values.astype(np.int32 if fits(values, -(2**31), 2**31 - 1) else np.float64)


def _header(elements: list[Element], comments: list[str]) -> str:
    lines = ["ply", "format binary_little_endian 1.0", *comments]
    for element in elements:
        lines.append(f"element {element.name} {element.count}")
        for name, dtype, size_type in element.properties:
            size = "" if size_type is None else f"list {_TYPE_NAMES[size_type.str[1:]]} "
            lines.append(f"property {size}{_TYPE_NAMES[dtype.str[1:]]} {name}")
    return "\n".join([*lines, "end_header", ""])
