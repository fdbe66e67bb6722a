"""The results file: a JSON line of settings, then a line for each pair and method, added as the run goes."""

import hashlib
import json
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write
from foldreg.threads import usable_cores

FORMAT_VERSION = 1
PARTS_THAT_CHANGE_NO_RESULT = {"__pycache__", "cli", "training", "visual"}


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


def environment() -> dict[str, Any]:
    """What changes results or times besides the options."""
    return {"foldreg": _code_fingerprint(), "cores": usable_cores(), "processor": platform.machine()}


def _code_fingerprint() -> str:
    """A digest of the package's code and weights: between releases they change and the version does not."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.is_file() and PARTS_THAT_CHANGE_NO_RESULT.isdisjoint(path.relative_to(package).parts):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode()
