"""The rows of one PLY element, to and from named columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import BinaryIO, NamedTuple

import numpy as np

from foldreg.cloud import AXES
from foldreg.io.damage import cut_short
from foldreg.io.meshes import Lists, runs
from foldreg.io.records import Columns, view_records, write_records

# A list property is an (N, K) array where its lists are of one length.
Table = dict[str, np.ndarray | Lists]


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    size_type: np.dtype | None = None  # Set for a list.


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def what(self) -> str:
        """What messages call its rows."""
        return {"vertex": "points", "face": "faces"}.get(self.name, f"{self.name} rows")


def read_element(data: memoryview, element: Element) -> tuple[Table, int]:
    """The element at the start of `data`, and its length in bytes. Columns may be views of `data`."""
    least_row = sum((dtype if size_type is None else size_type).itemsize for _, dtype, size_type in element.properties)
    if least_row * element.count > len(data):
        plain = all(prop.size_type is None for prop in element.properties)
        raise cut_short(element.count, len(data) // least_row if plain else None, element.what)
    return _read_alike_rows(data, element) or _read_ragged_rows(data, element)


def _read_alike_rows(data: memoryview, element: Element) -> tuple[Table, int] | None:
    """The element as fixed-size records, if every row's lists are as long as the first row's."""
    fields: list[tuple] = []
    sizes = {}
    width = 0
    for name, dtype, size_type in element.properties:
        if size_type is None:
            fields.append((name, dtype))
            width += dtype.itemsize
            continue
        if width + size_type.itemsize > len(data):
            return None
        size = np.frombuffer(data, size_type, 1, width)[0]
        if not 0 < size < 256:
            return None
        sizes[f"{name} size"] = size
        fields += [(f"{name} size", size_type), (name, dtype, (int(size),))]
        width += size_type.itemsize + int(size) * dtype.itemsize
    if width * element.count > len(data):
        return None
    records = view_records(data, np.dtype(fields), element.count)
    if any((records[name] != size).any() for name, size in sizes.items()):
        return None
    return {prop.name: records[prop.name] for prop in element.properties}, records.nbytes


def _read_ragged_rows(data: memoryview, element: Element) -> tuple[Table, int]:
    starts, sizes = _find_rows(data, element)
    table: Table = {}
    for (name, dtype, size_type), place in _places(element, starts, sizes):
        if size_type is None:
            table[name] = _at_every_byte(data, dtype)[place]
        else:
            filled = np.flatnonzero(sizes[name] > 0)  # Most cells of a range grid are empty.
            items = runs(place[filled] + size_type.itemsize, sizes[name][filled], dtype.itemsize)
            table[name] = Lists(sizes[name], _at_every_byte(data, dtype)[items])
    return table, int(starts[-1])


def _find_rows(data: memoryview, element: Element) -> tuple[np.ndarray, Columns]:
    """The byte at which each row starts and the last ends, and the sizes of each list property."""
    from foldreg.io.ply_lists import find_rows

    # The body of an ASCII file arrives as float64 numbers, and is walked in those instead of in bytes.
    is_text = any(prop.size_type is not None and prop.size_type.kind == "f" for prop in element.properties)
    cell = np.dtype("f8" if is_text else "u1")
    names, gaps, weights, item_widths = [], [0], [], []
    for name, dtype, size_type in element.properties:
        if size_type is None:
            gaps[-1] += dtype.itemsize // cell.itemsize
            continue
        powers = [256**place for place in range(size_type.itemsize // cell.itemsize)]
        weights.append(powers[::-1] if size_type.str[0] == ">" else powers)
        item_widths.append(dtype.itemsize // cell.itemsize)
        names.append(name)
        gaps.append(0)
    weights = [row + [0] * (max(map(len, weights)) - len(row)) for row in weights]
    starts, sizes = np.empty(element.count + 1, np.int64), np.empty((element.count, len(names)), np.int32)
    held = find_rows(np.frombuffer(data, cell), np.array(gaps), np.array(weights), np.array(item_widths), starts, sizes)
    if held < element.count:
        raise cut_short(element.count, held, element.what)
    starts *= cell.itemsize
    return starts, dict(zip(names, sizes.T, strict=True))


def _width(prop: Property, sizes: Columns) -> np.ndarray | int:
    """The bytes that a property takes in each row."""
    name, dtype, size_type = prop
    return dtype.itemsize if size_type is None else size_type.itemsize + sizes[name] * np.int64(dtype.itemsize)


def _places(element: Element, starts: np.ndarray, sizes: Columns) -> Iterator[tuple[Property, np.ndarray]]:
    """Each property, with the byte at which it starts in each row."""
    widths = (_width(prop, sizes) for prop in element.properties)
    return zip(element.properties, accumulate(widths, np.add, initial=starts[:-1]), strict=False)


def _at_every_byte(data: memoryview, dtype: np.dtype) -> np.ndarray:
    """A view in which item `i` is the number that starts at byte `i`."""
    return np.ndarray(max(0, len(data) - dtype.itemsize + 1), dtype, data, strides=(1,))


def describe(name: str, table: Table, axis_type: str | None = None) -> Element:
    """The little-endian element that holds `table`; x, y and z get `axis_type`, if given."""
    element = Element(name, 0)
    for column_name, column in table.items():
        if isinstance(column, Lists):
            element.count, dtype, longest = len(column.sizes), column.values.dtype, column.sizes.max(initial=0)
        else:
            element.count, dtype, longest = len(column), column.dtype, column.shape[1] if column.ndim > 1 else None
        if axis_type and column_name in AXES:
            dtype = np.dtype(axis_type)
        size_type = None if longest is None else np.dtype("u1" if longest < 256 else "<u4")
        element.properties.append(Property(column_name, dtype.newbyteorder("<"), size_type))
    return element


def write_element(file: BinaryIO, element: Element, table: Table) -> None:
    """Write `table` as the rows of `element`."""
    columns: list[np.ndarray] = []
    fields: list[tuple] = []
    for name, dtype, size_type in element.properties:
        column = table[name]
        if isinstance(column, Lists):
            return _write_ragged_rows(file, element, table)
        if size_type is not None:
            columns.append(np.broadcast_to(column.shape[1], len(column)))
            fields.append((f"{name} size", size_type, ()))
        columns.append(column)
        fields.append((name, dtype, column.shape[1:]))
    write_records(file, columns, np.dtype(fields))


def _write_ragged_rows(file: BinaryIO, element: Element, table: Table) -> None:
    lists = {
        name: column if isinstance(column, Lists) else Lists(np.full(len(column), column[0].size), column.reshape(-1))
        for name, column in table.items()
    }
    sizes = {name: column.sizes for name, column in lists.items()}
    starts = np.cumulative_sum(
        np.asarray(sum(_width(prop, sizes) for prop in element.properties)), include_initial=True
    )
    data = memoryview(bytearray(int(starts[-1])))
    for (name, dtype, size_type), place in _places(element, starts, sizes):
        if size_type is not None:
            _at_every_byte(data, size_type)[place] = sizes[name]
            place = runs(place + size_type.itemsize, sizes[name], dtype.itemsize)
        _at_every_byte(data, dtype)[place] = lists[name].values
    file.write(data)
