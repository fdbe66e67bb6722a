"""The results file: a JSON line of settings, then a line for each pair and method, added as the run goes."""

import json
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from foldreg.errors import InputError
from foldreg.executors.fingerprint import code_fingerprint
from foldreg.executors.threads import usable_cores
from foldreg.io.atomic import atomic_write

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Row:
    """What every kind of row says: which method met which pair."""

    pair: str
    method: str
    suite: str
    group: str
    tuning: bool


RowType = TypeVar("RowType", bound=Row)


class ResultsFile(Generic[RowType]):
    """Opens `path` to resume it, or starts it if it is absent or `fresh` is set."""

    def __init__(
        self, path: Path, row_type: Callable[..., RowType], settings: Mapping[str, Any], fresh: bool = False
    ) -> None:
        self.path = path
        self.rows: dict[tuple[str, str], RowType] = {}
        header = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
        try:
            # What follows the last line break is a row that a killed run left half written.
            lines = path.read_bytes().split(b"\n")[:-1] if path.exists() and not fresh else [_encode(header)]
            self._load(lines, header, row_type)
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        with atomic_write(path, overwrite=True) as temporary:
            temporary.write_bytes(b"\n".join(lines) + b"\n")

    def add(self, row: RowType) -> None:
        with self.path.open("ab") as file:
            file.write(_encode(asdict(row)) + b"\n")
        self.rows[row.pair, row.method] = row

    def _load(self, lines: list[bytes], header: dict[str, Any], row_type: Callable[..., RowType]) -> None:
        advice = "choose another --out, or start again with --fresh"
        try:
            stored = json.loads(lines[0])
            changed = [key for key in header | stored if header.get(key) != stored.get(key)]
            rows = [] if changed else [row_type(**json.loads(line)) for line in lines[1:]]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"{self.path}: not a results file; {advice}") from error
        if changed:
            raise InputError(f"{self.path}: holds a run that differs in {', '.join(changed)}; {advice}")
        self.rows = {(row.pair, row.method): row for row in rows}


def rows_if_alike(path: Path, row_type: Callable[..., RowType], settings: Mapping[str, Any]) -> list[RowType]:
    """The rows of a file whose run had at least these settings, and none of any other. The file is only read."""
    try:
        header, *rows = map(json.loads, path.read_bytes().split(b"\n")[:-1])
        alike = {"format_version": FORMAT_VERSION, **settings}.items() <= header.items()
        return [row_type(**row) for row in rows] if alike else []
    except (OSError, AttributeError, TypeError, ValueError):
        return []


def environment() -> dict[str, Any]:
    """What changes results or times besides the options."""
    return {"foldreg": code_fingerprint(), "cores": usable_cores(), "processor": platform.machine()}


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode()
