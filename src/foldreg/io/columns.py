"""Deciding which columns of a table are x, y and z, from their names or, with none, from their values."""

import re
from collections.abc import Sequence

import numpy as np

from foldreg.cloud import AXES, COLOUR, NORMAL, Cloud
from foldreg.errors import InputError
from foldreg.io.attributes import fits, unique_names, usual_name
from foldreg.io.records import split_points

HOW_TO_NAME = 'name the columns, as in --columns id,x,y,z (columns="id,x,y,z" in foldreg.read)'
_BRACKETS = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_UNIT = re.compile(r"[(\[]\s*([^\s)\]]+)|[xyz][ _/-]?([mck]?m|ft)$")

_AXIS_NAME = re.compile(
    r"(?:(?:p|pos|position|points?|coord|coordinates?|cartesian|field|world|map)[ _.:-]?)?"
    r"([xyz])(?:[ _/-]?(?:[mck]?m|ft|coord\w*|pos|world|map))?"
)
# Other words for each axis, the plainest first.
_AXIS_WORDS = {
    "x": ("points:0", "easting", "east", "e", "rechtswert"),
    "y": ("points:1", "northing", "north", "n", "hochwert"),
    "z": ("points:2", "elevation", "elev", "height", "altitude", "h", "up", "höhe"),
}
_ATTRIBUTE_WORDS = {"intensity": "intensity", "classification": "classification", "class": "classification"}


def column_names(headings: Sequence[str]) -> list[str]:
    """Our names for a table's headings. An empty heading stays empty."""
    headings = [heading.removeprefix("//") for heading in headings]  # CloudCompare's, after a spreadsheet quoted it.
    words = [_BRACKETS.sub("", heading).strip().lower() for heading in headings]
    names = [
        _ATTRIBUTE_WORDS.get(word, usual_name(heading.strip())) for word, heading in zip(words, headings, strict=True)
    ]
    letters = [match[1] if (match := _AXIS_NAME.fullmatch(word)) else "" for word in words]
    for axis, synonyms in _AXIS_WORDS.items():
        found = [index for index, word in enumerate(words) if word == axis]
        found = found or [index for index, letter in enumerate(letters) if letter == axis]
        for index in found or [words.index(synonym) for synonym in synonyms if synonym in words][:1]:
            names[index] = axis
    for channels in (("r", "g", "b"), ("rf", "gf", "bf")):
        if set(channels) <= set(words) and not set(COLOUR) & set(names):
            for channel, name in zip(channels, COLOUR, strict=True):
                names[words.index(channel)] = name
    return names


def names_axes(names: Sequence[str]) -> bool:
    """Whether x, y and z are each there once."""
    return all(names.count(axis) == 1 for axis in AXES)


def check_one_unit(headings: Sequence[str], names: Sequence[str], unit_row: Sequence[str] = ()) -> None:
    """Refuse axes whose headings, or whose cells in a row of units, give different units."""
    units = {}
    for index in map(names.index, AXES):
        if match := _UNIT.search(headings[index].strip().lower()):
            units[names[index]] = match[1] or match[2]
        elif unit_row and not any(map(str.isdigit, unit_row[index])):
            units[names[index]] = unit_row[index].strip("()[] ").lower()
    if len(set(units.values()) - {""}) > 1:
        stated = ", ".join(f"{axis} in {unit}" for axis, unit in units.items())
        raise InputError(f"has {stated}; convert them to one unit or, if they are in one, {HOW_TO_NAME}")


def unclear_header(header: str, width: int) -> InputError:
    """The error for a header that does not name x, y and z. To take the first three could mirror the scan."""
    if re.search(r"\blat(itude)?\b", header, re.IGNORECASE):
        return InputError("has latitudes and longitudes; project them to lengths first, such as UTM")
    if re.search(r"\bazimuth\b", header, re.IGNORECASE):
        return InputError("has ranges and angles; convert them to x, y and z first")
    return InputError(f"its header {header[:60]!r} does not name x, y and z among {width} columns; {HOW_TO_NAME}")


def given_names(columns: str | Sequence[str]) -> list[str]:
    """Our names for the columns as a user lists them, where `_` leaves one unnamed."""
    headings = re.split(r"\s*[,;]\s*|\s+", columns.strip()) if isinstance(columns, str) else columns
    names = column_names(["" if heading == "_" else heading for heading in headings])
    if not names_axes(names) and sorted(names) != ["x", "y"]:
        raise InputError(f"the column names must hold x, y and z once each, not {','.join(headings)}")
    return names


def table_cloud(columns: Sequence[np.ndarray], names: Sequence[str] = (), *, intensity_first: bool = False) -> Cloud:
    """A Cloud from a table's columns. `names` covers the first few; with none, the values must show the layout."""
    if len(names) > len(columns):
        raise InputError(f"has {len(columns)} columns, but {len(names)} are named")
    if sorted(names) == ["x", "y"]:  # a 2D laser scan
        if len(columns) > 2:
            raise InputError(f"has {len(columns)} columns, so their names must hold x, y and z once each")
        names, columns = [*names, "z"], [*columns, np.zeros(len(columns[0]))]
    names = [*names, *[""] * (len(columns) - len(names))]
    numbers = [index for index, column in enumerate(columns) if column.dtype.kind in "iuf" and not names[index]]
    if not any(names):
        if len(numbers) < 3:
            raise InputError("has fewer than three columns of numbers")
        if len(numbers) > 3 and _starts_with_id([columns[index] for index in numbers]):
            names[numbers.pop(0)] = "id"
        for axis in AXES:
            names[numbers.pop(0)] = axis
    if not set(names) - {*AXES, "id", ""}:
        for index, name in zip(numbers, _guess_attributes([columns[i] for i in numbers], intensity_first), strict=True):
            names[index] = name
    names = unique_names(name or f"column_{index + 1}" for index, name in enumerate(names))
    return Cloud(*split_points(dict(zip(names, columns, strict=True))))


def _is_whole(column: np.ndarray) -> bool:
    return fits(column[np.isfinite(column)], -np.inf, np.inf)


def _starts_with_id(columns: list[np.ndarray]) -> bool:
    """Whether the first of four or more columns numbers the rows. Raises where it is neither plainly that nor x."""
    first = columns[0]
    steps = np.diff(first.astype(np.float64))
    whole = _is_whole(first)
    if whole and len(first) > 2 and (steps == 1).all():
        return True
    rising = len(first) >= (8 if whole else 20) and (steps > 0).all()
    unlike_next = whole and first.any() and not all(map(_is_whole, columns[1:3]))
    maybe_colours = len(columns) >= 6 and all(fits(column, 0, 255) for column in columns[:3])
    maybe_time = first.min() > max(1e9, 100 * float(np.abs(columns[1]).max()))
    if rising or unlike_next or maybe_time or (maybe_colours and first.max() > 1 and not _is_whole(columns[3])):
        raise InputError(f"has {len(columns)} unnamed columns of numbers, and the first may not be x; {HOW_TO_NAME}")
    return False


def _guess_attributes(columns: list[np.ndarray], intensity_first: bool) -> list[str]:
    """Names for the columns after z that are plainly normals, colours or an intensity; empty for the others."""
    names = [""] * len(columns)
    for start in range(len(columns) - 2):
        lengths = np.sqrt(sum(np.square(column, dtype=np.float64) for column in columns[start : start + 3]))
        lengths = lengths[lengths > 0]
        if len(lengths) and np.mean(np.abs(lengths - 1) < 0.01) > 0.95:
            names[start : start + 3] = NORMAL
            break
    is_byte = [not name and fits(column, 0, 255) for name, column in zip(names, columns, strict=True)]
    starts = [start for start in range(len(columns) - 2) if all(is_byte[start : start + 3])]
    if len(starts) == 1 or (intensity_first and starts == [0, 1]):
        names[starts[-1] : starts[-1] + 3] = COLOUR
    if names.count("") == 1 and not names[0]:
        names[0] = "intensity"
    return names
