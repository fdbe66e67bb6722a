"""Tables for a spreadsheet, in which text stays text."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from foldreg.io.atomic import atomic_write

# Some spreadsheets also start a cell after a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+@-])')


def write_csv(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]], *, overwrite: bool = False
) -> None:
    """Write UTF-8 CSV, whole or not at all. None is an empty cell, and numbers should be passed as numbers."""
    with (
        atomic_write(path, overwrite=overwrite) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows([_inert(cell) for cell in row] for row in (header, *rows))


def _inert(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(cell, str | os.PathLike):
        return cell
    return _FORMULA_START.sub("'", os.fspath(cell))
