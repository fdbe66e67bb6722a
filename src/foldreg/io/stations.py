"""A project, which is one E57 or PTX file with several scans, as a path for each of its stations."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from foldreg.errors import InputError
from foldreg.io.damage import existing_file, named
from foldreg.io.formats import format_of, split_choice

_PROJECTS = (".e57", ".ptx")
_is_plain = re.compile(r"\w([\w .,()+-]{0,80}[\w)])?").fullmatch  # so that a path can end in it


def with_stations(sources: Iterable[Any]) -> list[Any]:
    """`sources`, with each project's path replaced by those of its stations, such as `site.e57#Hall`."""
    return [one for source in sources for one in _stations_of(source)]


def is_station(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and "station" in split_choice(source)[1]


def chosen_stations(names: Sequence[str], station: str | int | None) -> list[int]:
    """The numbers of all the stations with these names, or of the one that a path chooses."""
    chosen = [number for number, name in enumerate(names) if station in (None, number, name)]
    if station is not None and len(chosen) != 1:
        raise InputError(f"has no single station {station!r}; choose one by its number, from @0 to @{len(names) - 1}")
    return chosen


def _stations_of(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in _PROJECTS or is_station(source):
        return [source]
    with named(source):
        names = format_of(source).module().station_names(existing_file(source))
    uses = Counter(names)
    choices = [f"#{name}" if uses[name] == 1 and _is_plain(name) else f"@{k}" for k, name in enumerate(names)]
    return [Path(os.fspath(source) + choice) for choice in choices] if len(names) > 1 else [source]
