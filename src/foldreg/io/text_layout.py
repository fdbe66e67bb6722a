"""Working out from its first lines how a text file lays out its table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from foldreg.cloud import AXES
from foldreg.errors import InputError
from foldreg.io.columns import HOW_TO_NAME, UNIT, column_names, names_axes

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?")
MISSING = frozenset({"", "na", "n/a", "null", "none", "-nan(ind)", "1.#qnan", "-1.#ind", *_SPREADSHEET_ERRORS})

_DELIMITERS = (";", "\t", ",", "|", None)  # None is any run of white space.
_NUMBER = r"[-+\u2212]?(?:(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
_is_number = re.compile(_NUMBER, re.IGNORECASE).fullmatch
_is_several_numbers = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER})+", re.IGNORECASE).fullmatch
# Such a column is not to be passed over as text, which would take the next one for a coordinate.
is_misspelt_number = re.compile(r"[-+(]?[\d.,' \xa0]+[-)]?").fullmatch
_has_grouped_digits = re.compile(r"\d[.,' \xa0]\d{3}[.,]\d").search
# Read as a number, such a code would lose its leading zeros or its last digits.
_is_code = re.compile(r"0[0-9]+|[0-9]{16,}").fullmatch


@dataclass(frozen=True)
class Layout:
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
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])]


def bare(line: str) -> str:
    """A line without the padding and empty cells that spreadsheets put around it."""
    return line.strip(' \t\n,;|"\x1a')


def is_comment(content: str) -> bool:
    """Whether a bare line is a comment."""
    return content.startswith(("#", "//")) and not content.lower().startswith(_SPREADSHEET_ERRORS)


def find_layout(lines: list[str], given_names: list[str]) -> Layout:
    """The layout of a file that starts with `lines`. Names that the user gave win over a header."""
    filled = {index: line for index, line in enumerate(lines) if bare(line) and not is_comment(bare(line))}
    tables = {mark: {index: split(line, mark) for index, line in filled.items()} for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lambda mark: sum(map(_could_be_point, tables[mark].values())))
    table = tables[delimiter]
    rows = {index: cells for index, cells in table.items() if _could_be_point(cells)}
    if not rows:
        hint = "; remove the thousands separators" if _has_grouped_digits("".join(filled.values())) else ""
        raise InputError(f"holds no points: no line near its start has three numbers{hint}")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    rows = {index: cells for index, cells in rows.items() if len(cells) == width}
    if _is_numbered_header(list(rows.values())):
        del table[min(rows)], rows[min(rows)]
    # A broken first row is an error to report, not a title to skip.
    first_row = min(index for index, cells in table.items() if index in rows or _is_broken_row(cells, rows[max(rows)]))

    cells = list(zip(*(row for index, row in table.items() if index >= first_row and len(row) == width), strict=True))
    above = [line.strip("\n") for line in lines[:first_row] if bare(line)]
    names = given_names or _header_names(above, delimiter, cells)
    coordinates = _coordinate_columns(cells, names)
    is_text = [index not in coordinates and _is_text(column) for index, column in enumerate(cells)]
    numbers = "".join(cell for column, text in zip(cells, is_text, strict=True) if not text for cell in column)
    counts = [int(bare(line)) for line in above[-2:] if re.fullmatch("[0-9]{1,18}", bare(line))]
    decimal_comma = numbers.count(",") > numbers.count(".")
    return Layout(delimiter, decimal_comma, first_row, is_text, coordinates, names, counts[-1] if counts else None)


def _count_numbers(cells: list[str] | tuple[str, ...]) -> int:
    return sum(bool(_is_number(cell)) for cell in cells)


def _could_be_point(cells: list[str]) -> bool:
    return _count_numbers(cells) >= 3 and not any(map(_is_several_numbers, cells))


def _is_broken_row(cells: list[str], sound: list[str]) -> bool:
    """Whether a line is mostly numbers, and not a title such as "Scan 12 05 2024" above rows that have no label."""
    if len(cells) != len(sound) and _is_number(sound[0]) and cells[0][:1].isalpha():
        return False
    starts = sum(bool(re.match(r"[-+\u2212]?[.,]?[0-9]", cell)) for cell in cells)
    return starts >= 2 and starts > sum(map(bool, cells)) / 2 and (_count_numbers(cells) > 0 or starts >= 3)


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, above numbers that all have decimals."""
    headings = [cell for cell in rows[0] if cell]
    counts_up = headings == [str(index) for index in range(len(headings))]
    return counts_up and len(rows) > 1 and not any(row[-len(headings)].isdigit() for row in rows[1:])


def _header_names(above: list[str], delimiter: str | None, columns: list[tuple[str, ...]]) -> list[str]:
    """The names in the last line above the data that names x, y and z; none where there are only titles."""
    width = max(index + 1 for index, column in enumerate(columns) if any(column))
    lines = [line.lstrip(" #/%") for line in above]
    for line in reversed(lines):
        # A header that was typed by hand need not share the rows' delimiter.
        words = split(re.sub("[,;]", " ", UNIT.sub("", line)), None)
        for headings in (split(line, delimiter), words) if delimiter else (words,):
            names = column_names(headings)
            while len(names) > width and not names[-1]:
                names.pop()
            if names_axes(names) and width <= len(names) <= len(columns):
                return names
        axes = tuple(name for name in names if name in AXES)
        if delimiter is None and len(names) > width and tuple(names[:3]) == axes == AXES:
            return list(AXES)  # Later names have spaces in them.
        if len(set(axes)) == 3 and (axes != AXES or len(names) <= 4):
            raise InputError(f"its header {line[:60]!r} does not name each of its {width} columns once; {HOW_TO_NAME}")
    if lines:
        _check_is_title(lines[-1], delimiter, width)
    return []


def _check_is_title(line: str, delimiter: str | None, width: int) -> None:
    """Refuse a header whose names suggest that the columns do not simply start with x, y and z."""
    headings = split(line, delimiter)
    if len(headings) < width or any(headings[width:]) or not all(headings[1:width]):
        return
    if re.search(r"\blat(itude)?\b", line, re.IGNORECASE):
        raise InputError("has latitudes and longitudes; project them to lengths first, such as UTM")
    if re.search(r"\bazimuth\b", line, re.IGNORECASE):
        raise InputError("has ranges and angles; convert them to x, y and z first")
    names = column_names(headings)
    # Such as x1, y1 and z1: alike but for the letter, so they may be the position or any other vector.
    words = [heading.lower() for heading in headings]
    vectors = [[word.replace("x", axis, 1) for axis in AXES] for word in words if "x" in word]
    vectors = [vector for vector in vectors if set(vector) <= set(words)]
    if (len(vectors) == 1 and words[:3] == vectors[0] and "nx" not in names[:1]) or names[:2] == ["x", "y"]:
        return
    if vectors or len(set(names) & set(AXES)) >= 2 or (delimiter and width > 3):
        raise InputError(f"its header {line[:60]!r} does not say which are x, y and z; {HOW_TO_NAME}")


def _coordinate_columns(columns: list[tuple[str, ...]], names: list[str]) -> list[int]:
    """The columns of x, y and z; with no names, the first four of mostly numbers, as one may be an id."""
    if names:
        return [index for index, name in enumerate(names) if name in AXES and index < len(columns)]
    numbers = [sum(bool(_is_number(cell) or is_misspelt_number(cell)) for cell in column) for column in columns]
    return [index for index, column in enumerate(columns) if numbers[index] > len(column) / 2][:4]


def _is_text(column: tuple[str, ...]) -> bool:
    return any(_is_code(cell) or not (_is_number(cell) or cell.lower() in MISSING) for cell in column)
