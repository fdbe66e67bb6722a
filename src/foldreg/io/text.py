"""Tables of points as text: XYZ, TXT, ASC, CSV, TSV and PTS."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from foldreg.cloud import AXES, COLOUR, Cloud
from foldreg.errors import InputError
from foldreg.io.attributes import left_out, narrowed, renamed, scalars, with_colour_bits
from foldreg.io.columns import table_cloud
from foldreg.io.damage import check_count, check_is_text
from foldreg.io.records import Columns, columns_of, write_lines
from foldreg.io.streams import Stream
from foldreg.io.text_layout import (
    MISSING,
    TableLayout,
    bare,
    find_layout,
    is_comment,
    is_count,
    is_misspelt_number,
    split,
)

_SAMPLE_LINES = 300
_NUMBER_STARTS = frozenset("-0123456789")
_is_summary = re.compile(r'((grand )?totals?|sum|average|mean)["\s,;:]', re.IGNORECASE).match


class _Rows:
    """A file's lines of data. It remembers the last that it gave out, so that an error can name it."""

    def __init__(self, file: TextIO, layout: TableLayout) -> None:
        self.file, self.layout = file, layout
        self.number, self.line, self.claimed = 0, "", layout.count

    def __iter__(self) -> Iterator[str]:
        self.file.seek(0)
        self.claimed, first = self.layout.count, self.layout.first_row
        for self.number, self.line in enumerate(islice(self.file, first, None), first + 1):  # noqa: B020
            if self.line[0] in _NUMBER_STARTS and self.claimed is None:
                yield self.line  # as nearly all are, so they are not looked at further
            elif is_count(content := bare(self.line)) and self.claimed is not None:
                self.claimed += int(content)  # PTS starts each scan with its count.
            elif _is_summary(content):
                raise InputError(f"line {self.number} is a total or a mean, not a point; remove it")
            elif content and not is_comment(content):
                yield self.line


def read(path: Path, names: Sequence[str] = ()) -> Cloud:
    suffix = path.suffix.lower()
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        sample = list(islice(file, _SAMPLE_LINES))
        check_is_text("".join(sample))
        if sample and re.match(r"ply\s|# \.PCD|solid\s*\n?$", sample[0]):
            raise InputError(f"is a PLY, PCD or STL file named {suffix}; give it its own extension")
        layout = find_layout(sample, list(names or ([*AXES, *COLOUR] if suffix == ".xyzrgb" else [])))
        rows = _Rows(file, layout)
        columns = _parse(rows)
    if rows.claimed is not None:
        check_count(rows.claimed, len(columns[0]))

    for index in reversed(range(len(layout.names), len(columns))):
        if len(columns) > 3 and columns[index].dtype.kind == "f" and np.isnan(columns[index]).all():
            del columns[index]  # An empty column, or a delimiter at the end of each line.
    cloud = table_cloud(columns, layout.names, intensity_first=suffix == ".pts")
    attributes = {
        name: narrowed(column) if column.dtype.kind == "f" and not (name in COLOUR and column.max() <= 1) else column
        for name, column in cloud.attributes.items()
    }
    return replace(cloud, attributes=attributes)


def _parse(rows: _Rows) -> list[np.ndarray]:
    """The columns, as float64 or as Python strings: NumPy's own would each be as long as the longest."""
    layout, is_text = rows.layout, list(rows.layout.is_text)
    word, number = lambda cell: sys.intern(cell.strip()), _comma_number if layout.decimal_comma else _number
    is_plain = not layout.decimal_comma  # NumPy's parser is then the fastest, but it takes no missing values.
    while True:
        dtype = np.dtype([(str(index), object if text else float) for index, text in enumerate(is_text)])
        converters: Any = {k: word if text else number for k, text in enumerate(is_text) if text or not is_plain}
        try:
            records = np.loadtxt(rows, dtype, None, layout.delimiter, converters, quotechar='"', ndmin=1, encoding=None)
            return list(columns_of(records).values())
        except InputError:
            raise
        except ValueError:
            if not is_plain:
                is_text[_column_with_word(rows, is_text, number)] = True
            is_plain = False


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        cell = cell.strip(' \t"\xa0').replace("\u2212", "-")
        return np.nan if cell.lower() in MISSING else float(cell)


def _comma_number(cell: str) -> float:
    """A point is then a thousands separator, which must be an error and never a decimal mark."""
    return _number(cell.replace(".", "'").replace(",", "."))


def _column_with_word(rows: _Rows, is_text: list[bool], number: Callable[[str], float]) -> int:
    """The attribute that began with numbers, and has a word in the line that did not parse. Raises any other fault."""
    cells, where, start = split(rows.line, rows.layout.delimiter), f"line {rows.number}", rows.line.strip()[:60]
    if len(cells) != len(is_text):
        raise InputError(f"{where} has {len(cells)} values where the others have {len(is_text)}: {start!r}")
    for index, cell in enumerate(cells):
        try:
            number("" if is_text[index] else cell)
        except ValueError:
            if index not in rows.layout.coordinates:
                return index
            hint = "; use one decimal mark and no thousands separators" if is_misspelt_number(cell) else ""
            raise InputError(f"{where} has {cell[:30]!r} in place of a number{hint}") from None
    raise InputError(f"{where} is not a row of the table: {start!r}")


def write(path: Path, stream: Stream) -> list[str]:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    lost: list[str] = []
    cloud = stream.extremes() if suffix == ".pts" else stream.head

    def attributes_of(chunk: Cloud) -> Columns:
        attributes = scalars(chunk.attributes)
        if suffix == ".pts":
            attributes = with_colour_bits(attributes, 8, lost, cloud)
            has_colour = all(name in attributes for name in COLOUR)
            if has_colour:  # Readers know a colour by its being in a row of seven.
                attributes.setdefault("intensity", np.zeros(len(chunk), np.uint8))
            return {name: attributes[name] for name in ("intensity", *COLOUR * has_colour) if name in attributes}
        unsafe = r'[\s,;"]+' if delimiter == " " else r'[\t\r\n,"]+'
        return renamed(attributes, (re.sub(unsafe, "_", name) for name in attributes))

    names = list(attributes_of(cloud))
    header = delimiter.join([*AXES, *names]) + "\n"
    if suffix == ".pts":
        lost += left_out(cloud.attributes, names)
        header = f"{stream.count}\n"
    elif delimiter == " ":
        header = f"# {header}" if names else ""
    with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(header)
        for chunk in stream.chunks():
            columns = [*chunk.points.T, *map(_as_cells, attributes_of(chunk).values())]
            write_lines(file, delimiter.join(["%s"] * len(columns)) + "\n", columns)
    return lost


def _as_cells(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.astype(np.uint8) if column.dtype == bool else column
    words = column.astype(str) if column.dtype.kind == "S" else column
    return np.array(['"' + str(word).replace('"', '""') + '"' for word in words], object)
