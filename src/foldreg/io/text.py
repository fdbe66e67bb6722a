"""Tables of points as text: XYZ, TXT, ASC, CSV, TSV and PTS."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from foldreg.cloud import AXES, COLOUR, Cloud
from foldreg.errors import InputError
from foldreg.io.attributes import left_out, narrowed, renamed, scalars, with_colour_bits
from foldreg.io.columns import table_cloud
from foldreg.io.damage import check_count, check_is_text
from foldreg.io.records import axis_columns, columns_of, write_lines
from foldreg.io.text_layout import COMMENT_MARKS, MISSING, Layout, bare, find_layout, split

_SAMPLE_LINES = 300
# Swapped, not replaced, so that a thousands separator is an error and never a decimal point.
_SWAP_MARKS = str.maketrans(",.", ".,")


class _Rows:
    """A file's lines of data. It remembers the last that it gave out, so that an error can name it."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self.file, self.layout = file, layout
        self.number, self.line, self.claimed = 0, "", layout.count

    def __iter__(self) -> Iterator[str]:
        self.file.seek(0)
        self.claimed, first, swap = self.layout.count, self.layout.first_row, self.layout.decimal_comma
        for self.number, self.line in enumerate(islice(self.file, first, None), first + 1):  # noqa: B020
            content = bare(self.line)
            if self.claimed is not None and content.isdecimal():
                self.claimed += int(content)  # PTS starts each scan with its count.
            elif content and (not content.startswith(COMMENT_MARKS) or content.startswith("#N/A")):
                yield self.line.translate(_SWAP_MARKS) if swap else self.line


def read(path: Path, names: Sequence[str] = ()) -> Cloud:
    suffix = path.suffix.lower()
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        sample = list(islice(file, _SAMPLE_LINES))
        check_is_text("".join(sample))
        if sample and re.match(r"ply\s|# \.PCD|solid\s*\n?$", sample[0]):
            raise InputError(f"is a PLY, PCD or STL file named {suffix}; give it its own extension")
        layout = find_layout(sample, list(names or ([*AXES, *COLOUR] if suffix == ".xyzrgb" else [])))
        rows = _Rows(file, layout)
        records = _parse(rows)
    if rows.claimed is not None:
        check_count(rows.claimed, len(records))

    columns = [
        _as_text(column, layout) if column.dtype == object else column for column in columns_of(records).values()
    ]
    while len(columns) > max(3, len(layout.names)) and columns[-1].dtype.kind == "f" and np.isnan(columns[-1]).all():
        columns.pop()  # Left by a delimiter at the end of each line.
    cloud = table_cloud(columns, layout.names, intensity_first=suffix == ".pts")
    attributes = {
        name: narrowed(column) if column.dtype.kind == "f" and not (name in COLOUR and column.max() <= 1) else column
        for name, column in cloud.attributes.items()
    }
    return replace(cloud, attributes=attributes)


def _parse(rows: _Rows) -> np.ndarray:
    layout = rows.layout
    dtype = np.dtype([(str(index), object if text else float) for index, text in enumerate(layout.is_text)])
    delimiter = layout.delimiter and (
        layout.delimiter.translate(_SWAP_MARKS) if layout.decimal_comma else layout.delimiter
    )

    def load(converters: dict[int | str, Callable[[str], float]] | None) -> np.ndarray:
        return np.loadtxt(rows, dtype, None, delimiter, converters, quotechar='"', ndmin=1, encoding=None)

    try:
        return load(None)
    except ValueError:
        pass  # NumPy's own parser is faster, but has no notion of a missing value.
    try:
        return load({index: _number for index, text in enumerate(layout.is_text) if not text})
    except ValueError:
        raise InputError(f"line {rows.number} {_fault(rows.line, layout)}") from None


def _number(cell: str) -> float:
    cell = cell.strip(' \t"\xa0').replace("\u2212", "-")
    return np.nan if cell.lower() in MISSING else float(cell)


def _fault(line: str, layout: Layout) -> str:
    """What is wrong with a line that did not parse."""
    cells = split(line, layout.delimiter)
    if len(cells) != len(layout.is_text):
        return f"has {len(cells)} values where the others have {len(layout.is_text)}: {line.strip()[:60]!r}"
    for cell, is_text in zip(cells, layout.is_text, strict=True):
        try:
            is_text or _number(cell.translate(_SWAP_MARKS) if layout.decimal_comma else cell)
        except ValueError:
            hint = "; use one decimal mark and no thousands separators" if re.fullmatch(r"[-\d.,' \xa0]+", cell) else ""
            return f"has {cell[:30]!r} in place of a number{hint}"
    return f"is not a row of the table: {line.strip()[:60]!r}"


def _as_text(column: np.ndarray, layout: Layout) -> np.ndarray:
    swap = _SWAP_MARKS if layout.decimal_comma else {}
    return np.array([cell.strip().translate(swap) for cell in column])


def write(path: Path, cloud: Cloud) -> list[str]:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    lost: list[str] = []
    attributes = scalars(cloud.attributes)
    if suffix == ".pts":
        attributes = with_colour_bits(attributes, 8, lost)
        attributes = {name: attributes[name] for name in ("intensity", *COLOUR) if name in attributes}
        lost += left_out(cloud.attributes, attributes)
        header = f"{len(cloud)}\n"
    else:
        unsafe = r'[\s,;"]+' if delimiter == " " else r'[\t\r\n,"]+'
        attributes = renamed(attributes, (re.sub(unsafe, "_", name) for name in attributes))
        header = delimiter.join([*AXES, *attributes]) + "\n"
        if delimiter == " ":
            header = f"# {header}" if attributes else ""
    columns = [_as_cells(column) for column in (axis_columns(cloud.points) | attributes).values()]
    with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(header)
        write_lines(file, delimiter.join(["%s"] * len(columns)) + "\n", columns)
    return lost


def _as_cells(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.astype(np.uint8) if column.dtype == bool else column
    return '"' + np.strings.replace(column.astype(str), '"', '""') + '"'
