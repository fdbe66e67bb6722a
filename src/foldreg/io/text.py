"""Tables of points as text: XYZ, TXT, ASC, CSV, TSV and PTS."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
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
from foldreg.io.records import Columns, columns_of, write_lines
from foldreg.io.streams import Stream
from foldreg.io.text_layout import MISSING, Layout, bare, find_layout, is_comment, is_misspelt_number, split

_SAMPLE_LINES = 300
# Swapped, not replaced, so that a thousands separator is an error and never a decimal point.
_SWAP_MARKS = str.maketrans(",.", ".,")
_NUMBER_STARTS = frozenset("-0123456789")
_is_summary = re.compile(r'((grand )?totals?|sum|average|mean)["\s,;:]', re.IGNORECASE).match


class _Rows:
    """A file's lines of data. It remembers the last that it gave out, so that an error can name it."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self.file, self.layout = file, layout
        self.number, self.line, self.claimed = 0, "", layout.count

    def unchecked(self) -> Iterator[str]:
        """Every line from the first row on."""
        self.file.seek(0)
        return islice(self.file, self.layout.first_row, None)

    def __iter__(self) -> Iterator[str]:
        self.claimed, first, swap = self.layout.count, self.layout.first_row, self.layout.decimal_comma
        for self.number, self.line in enumerate(self.unchecked(), first + 1):  # noqa: B020
            content = bare(self.line)
            if content[:1] not in _NUMBER_STARTS:
                if not content or is_comment(content):
                    continue
                if _is_summary(content):
                    raise InputError(f"line {self.number} is a total or a mean, not a point; remove it")
            if self.claimed is not None and content.isdecimal():
                self.claimed += int(content)  # PTS starts each scan with its count.
            else:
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
    """The columns, as float64 or as text."""
    layout = rows.layout
    delimiter = "." if layout.decimal_comma and layout.delimiter == "," else layout.delimiter

    def load(lines: Iterable[str], is_text: list[bool], converters: dict | None = None) -> list[np.ndarray]:
        dtype = np.dtype([(str(index), object if text else float) for index, text in enumerate(is_text)])
        records = np.loadtxt(lines, dtype, None, delimiter, converters, quotechar='"', ndmin=1, encoding=None)
        columns = zip(columns_of(records).values(), layout.is_text, strict=True)
        return [_typed(column, text, layout) if column.dtype == object else column for column, text in columns]

    if not layout.decimal_comma and not any(layout.is_text):  # Most files are all numbers: skip the look at each line.
        with contextlib.suppress(ValueError):
            return load(rows.unchecked(), layout.is_text)
    # NumPy's own parser is the fastest, but takes no missing values, nor a word in a column that began with numbers.
    with contextlib.suppress(ValueError):
        return load(rows, layout.is_text)
    try:
        is_attribute = [index not in layout.coordinates for index in range(len(layout.is_text))]
        return load(rows, is_attribute, dict.fromkeys(layout.coordinates, _number))
    except InputError:
        raise
    except ValueError:
        raise InputError(f"line {rows.number} {_fault(rows.line, layout)}") from None


def _number(cell: str) -> float:
    cell = cell.strip(' \t"\xa0').replace("\u2212", "-")
    return np.nan if cell.lower() in MISSING else float(cell)


def _typed(cells: np.ndarray, is_text: bool, layout: Layout) -> np.ndarray:
    if not is_text:
        with contextlib.suppress(ValueError):
            return np.fromiter(map(_number, cells), np.float64, len(cells))
    swap = _SWAP_MARKS if layout.decimal_comma else {}
    return np.array([cell.strip().translate(swap) for cell in cells])


def _fault(line: str, layout: Layout) -> str:
    """What is wrong with a line that did not parse."""
    cells = split(line, layout.delimiter)
    if len(cells) != len(layout.is_text):
        return f"has {len(cells)} values where the others have {len(layout.is_text)}: {line.strip()[:60]!r}"
    for cell in (cells[index] for index in layout.coordinates):
        try:
            _number(cell.translate(_SWAP_MARKS) if layout.decimal_comma else cell)
        except ValueError:
            hint = "; use one decimal mark and no thousands separators" if is_misspelt_number(cell) else ""
            return f"has {cell[:30]!r} in place of a number{hint}"
    return f"is not a row of the table: {line.strip()[:60]!r}"


def write(path: Path, stream: Stream) -> list[str]:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    lost: list[str] = []
    cloud = stream.extremes() if suffix == ".pts" else stream.head

    def attributes_of(chunk: Cloud) -> Columns:
        attributes = scalars(chunk.attributes)
        if suffix == ".pts":
            attributes = with_colour_bits(attributes, 8, lost, cloud)
            return {name: attributes[name] for name in ("intensity", *COLOUR) if name in attributes}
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
    return '"' + np.strings.replace(column.astype(str), '"', '""') + '"'
