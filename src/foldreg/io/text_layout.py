"""Working out from its first lines how a text file lays out its table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

from foldreg.cloud import AXES
from foldreg.errors import InputError
from foldreg.io.columns import check_one_unit, column_names, names_axes, unclear_header

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?")
MISSING = frozenset({"", "na", "n/a", "null", "none", "-nan(ind)", "1.#qnan", "-1.#ind", *_SPREADSHEET_ERRORS})

_FOR_2D = "; for a 2D scan, give --columns x,y"
_DELIMITERS = (";", "\t", ",", "|", None)  # None is any run of white space.
_NUMBER = r"[-+\u2212]?(?:(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
_is_number = re.compile(_NUMBER, re.IGNORECASE).fullmatch
_is_several_numbers = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER})+", re.IGNORECASE).fullmatch
# Such a column is not to be passed over as text, which would take the next one for a coordinate.
is_misspelt_number = re.compile(r"[-+(]?[\d.,' \xa0]+[-)]?").fullmatch
_has_grouped_digits = re.compile(r"\d[.,' \xa0]\d{3}[.,]\d").search
# Read as a number, such a code would lose its leading zeros or its last digits.
_is_code = re.compile(r"0[0-9]+|[0-9]{16,}").fullmatch
is_count = re.compile(r"[0-9]{1,18}").fullmatch
_words = re.compile(r'"[^"]*"|[^\s,;|"(\[]+(?:\s*[(\[][^)\]]*[)\]])?|[(\[][^)\]]*[)\]]').findall  # each with its unit


@dataclass(frozen=True)
class TableLayout:
    delimiter: str | None
    decimal_comma: bool
    first_row: int  # The index of the first line of data.
    is_text: list[bool]  # For each column, judged by the first rows.
    coordinates: list[int]  # The columns that must hold numbers.
    names: list[str]  # Empty where nothing names the columns.
    count: int | None  # What a count line claims.


def split(line: str, delimiter: str | None) -> list[str]:
    """A line's cells, without quotes or padding."""
    if delimiter is None:
        return [cell.strip('"') for cell in re.findall(r'(?:"[^"]*")+|\S+', line)]
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def bare(line: str) -> str:
    """A line without the padding and empty cells that spreadsheets put around it."""
    return line.strip(' \t\n,;|"\x1a')


def is_comment(content: str) -> bool:
    """Whether a bare line is a comment."""
    return content.startswith(("#", "//")) and not content.lower().startswith(_SPREADSHEET_ERRORS)


def find_layout(lines: list[str], given_names: list[str]) -> TableLayout:
    """The layout of a file that starts with `lines`. Names that the user gave win over a header."""
    filled = {index: line for index, line in enumerate(lines) if bare(line) and not is_comment(bare(line))}
    tables = {mark: {index: split(line, mark) for index, line in filled.items()} for mark in _DELIMITERS}
    could_be_point = partial(_could_be_point, 2 if sorted(given_names) == ["x", "y"] else 3)
    delimiter = max(_DELIMITERS, key=lambda mark: sum(map(could_be_point, tables[mark].values())))
    table = tables[delimiter]
    rows = {index: cells for index, cells in table.items() if could_be_point(cells)}
    if not rows:
        hint = "; remove the thousands separators" if _has_grouped_digits("".join(filled.values())) else _FOR_2D
        raise InputError(f"holds no points: no line near its start has three numbers{hint}")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    rows = {index: cells for index, cells in rows.items() if len(cells) == width}
    if _is_numbered_header(list(rows.values())):
        del table[min(rows)], rows[min(rows)]
    # A broken first row is an error to report, not a title to skip.
    first_row = min(index for index, cells in table.items() if index in rows or _is_broken_row(cells, rows[max(rows)]))

    cells = list(zip(*(row for index, row in table.items() if index >= first_row and len(row) == width), strict=True))
    above = [line.strip("\n").lstrip(" #/%") for line in lines[:first_row] if bare(line)]
    used = max(index + 1 for index, column in enumerate(cells) if any(column))
    names = given_names or _header_names(above, delimiter, range(used, width + 1))
    coordinates = [index for index, name in enumerate(names[:width]) if name in AXES]
    if not names:  # The first may be an id.
        coordinates = [index for index, column in enumerate(cells) if _is_mostly_numbers(column)][:4]
    is_text = [index not in coordinates and _is_text(column) for index, column in enumerate(cells)]
    numbers = "".join(cell for column, text in zip(cells, is_text, strict=True) if not text for cell in column)
    counts = [int(bare(line)) for index, line in filled.items() if index < first_row and is_count(bare(line))]
    decimal_comma = numbers.count(",") > numbers.count(".")
    return TableLayout(delimiter, decimal_comma, first_row, is_text, coordinates, names, counts[-1] if counts else None)


def _could_be_point(axes: int, cells: list[str]) -> bool:
    return sum(bool(_is_number(cell)) for cell in cells) >= axes and not any(map(_is_several_numbers, cells))


def _is_broken_row(cells: list[str], sound: list[str]) -> bool:
    """Whether a line is mostly numbers, and not a title such as "Scan 12 05 2024" above rows that have no label."""
    if len(cells) != len(sound) and _is_number(sound[0]) and cells[0][:1].isalpha():
        return False
    starts = sum(bool(re.match(r"[-+\u2212]?[.,]?[0-9]", cell)) for cell in cells)
    return starts >= 2 and starts > sum(map(bool, cells)) / 2 and (any(map(_is_number, cells)) or starts >= 3)


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, above numbers that all have decimals."""
    headings = [cell for cell in rows[0] if cell]
    counts_up = headings == [str(index) for index in range(len(headings))]
    return counts_up and len(rows) > 1 and not any(row[-len(headings)].isdigit() for row in rows[1:])


def _header_names(above: list[str], delimiter: str | None, widths: range) -> list[str]:
    """The names in the last line above the data that names x, y and z. Raises if another line may be a header."""
    unclear, below = "", list[str]()
    for line in reversed(above):
        words = [word.strip('"') for word in _words(line)]  # A header that was typed need not share the delimiter.
        cells = split(line.rstrip(f" {delimiter}"), delimiter) if delimiter else words
        for headings in (cells, words):
            names = column_names(headings)
            in_order = [name for name in names if name in AXES] == list(AXES)
            has_spaces_in_names = delimiter is None and in_order and len(names) > widths[-1]
            if (names_axes(names) and len(names) in widths) or (has_spaces_in_names and names[:3] == list(AXES)):
                check_one_unit(headings, names, below if len(below) in widths else [])
                return names if len(names) in widths else list(AXES)
        is_like_rows = len(cells) in widths or len(re.split(r"[,;|\t]| {2,}", bare(line))) > 2
        names_two_axes = len(set(names) & set(AXES)) > 1 and not (in_order and len(names) > widths[-1])
        if (is_like_rows and not any(map(_is_number, cells))) or names_two_axes:
            unclear = line
        below = cells
    if unclear:
        raise unclear_header(unclear, widths[0])
    return []


def _is_mostly_numbers(column: tuple[str, ...]) -> bool:
    return sum(bool(_is_number(cell) or is_misspelt_number(cell)) for cell in column) > len(column) / 2


def _is_text(column: tuple[str, ...]) -> bool:
    return any(_is_code(cell) or not (_is_number(cell) or cell.lower() in MISSING) for cell in column)
