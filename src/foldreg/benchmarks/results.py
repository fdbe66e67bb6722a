"""The results store: a file with a JSON line of settings, then a line for each pair and method."""

import json
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from foldreg.descriptors.choice import choose_descriptor
from foldreg.errors import InputError
from foldreg.executors.fingerprint import code_fingerprint, digest_files
from foldreg.executors.threads import usable_cores
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import named

FORMAT_VERSION = 1
_ADVICE = "choose another --out, or start again with --fresh"


@dataclass(frozen=True)
class Row:
    """What every kind of row says: which method met which pair."""

    pair: str
    method: str
    suite: str
    group: str
    tuning: bool


class ResultsFile[RowType: Row]:
    """Opens `path` to resume it, or starts it if it is absent or `fresh` is set."""

    def __init__(
        self, path: Path, row_type: Callable[..., RowType], settings: Mapping[str, Any], fresh: bool = False
    ) -> None:
        header, rows = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings})), list[RowType]()
        if path.exists() and not fresh:
            try:
                stored, rows = read_results(path, row_type)
            except InputError as error:
                raise InputError(f"{error}; {_ADVICE}") from error
            if changed := [key for key in header | stored if header.get(key) != stored.get(key)]:
                raise InputError(f"{path}: holds a run that differs in {', '.join(changed)}; {_ADVICE}")
        self.path, self.rows = path, {(row.pair, row.method): row for row in rows}
        with named(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, overwrite=True) as temporary:
            temporary.write_text("".join(json.dumps(record) + "\n" for record in [header, *map(vars, rows)]))

    def add(self, row: RowType) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(asdict(row)) + "\n")
        self.rows[row.pair, row.method] = row


def read_results[RowType: Row](path: Path, row_type: Callable[..., RowType]) -> tuple[dict[str, Any], list[RowType]]:
    """The settings and rows of a results file, which is left as it is."""
    with named(path):
        lines = path.read_bytes().split(b"\n")[:-1]  # what follows the last line break was cut off by a kill
        try:
            header, *records = map(json.loads, lines)
            if header["format_version"] == FORMAT_VERSION:
                return header, [row_type(**record) for record in records]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("is not a results file of this kind") from error
        raise InputError(f"has format {header['format_version']}, and this foldreg reads {FORMAT_VERSION}")


def environment(model: Path | None = None) -> dict[str, Any]:
    """What changes results or times besides the options."""
    code = code_fingerprint() + model_digest(model)
    return {"foldreg": code, "cores": usable_cores(), "processor": platform.machine()}


def model_digest(model: Path | None) -> str:
    """Tells a user's model and its ranker from any other. A bad file is refused now, and not scored as failing."""
    if model is None:
        return ""
    choose_descriptor(None, model, "cpu")
    return "".join(digest_files([file]) for file in (model, *model.parent.glob("ranker.onnx")))
