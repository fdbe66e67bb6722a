"""Filling in the page and writing it. Users' text reaches it only escaped, or as JSON that scripts show as text."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from typing import Any, NamedTuple

from foldreg.errors import InputError
from foldreg.io.atomic import atomic_write, check_writable
from foldreg.visual.report.scene import Layers, Samples, packed_points

MOST_BYTES = 14_000_000
_LONGEST_NAME = 100
_FACT = "<div><dt>{}</dt><dd>{}</dd><dd>{}</dd></div>"
_SCRIPTS = ("elements.js", "viewer.js", "controls.js", "tolerance.js", "gaps.js", "pose.js", "graph.js", "main.js")


class Fact(NamedTuple):
    label: str
    value: str
    meaning: str


class Summary(NamedTuple):
    """The top of the page, which reads without scripts. `tone` is a verdict's name, and picks the colour."""

    title: str
    tone: str
    verdict: str
    reasons: Sequence[str]
    facts: Sequence[Fact]
    next_steps: Sequence[str] = ()


def check_report_path(
    path: str | os.PathLike[str], others: Iterable[str | os.PathLike[str] | None] = (), *, overwrite: bool = False
) -> None:
    """Raise InputError now if a report could not be written to `path`, or if it is one of the job's `others`."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html")
    if any(os.path.realpath(path) == os.path.realpath(other) for other in others if other):
        raise InputError(f"{path}: is also another file of this job; give the report a file of its own")
    try:
        check_writable(path, overwrite=overwrite)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def short_names(names: Sequence[str]) -> list[str]:
    """As little of each path as tells them apart: a report is passed on, and should not give away folders."""
    parts = [PurePath(name).parts for name in names]
    kept = 1
    while len({path[-kept:] for path in parts}) < len(set(parts)):
        kept += 1
    return [plain(str(PurePath(*path[-kept:])), _LONGEST_NAME) for path in parts]


def plain(text: str, longest: int = 400) -> str:
    """Text without the characters that are invisible, undecodable or turn the writing round, and not too long."""
    text = text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"
    return "".join(letter if letter.isprintable() or letter in "\xa0\u202f\u3000" else "\ufffd" for letter in text)


def write_page(
    path: str | os.PathLike[str],
    summary: Summary,
    details: Mapping[str, Any],
    samples: Samples,
    gaps: Layers,
    reach: float,
    overwrite: bool,
) -> None:
    """Write the page, with as many of the samples' points as `details` leave room for."""
    assets = files(__package__)
    script = "".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    style = (assets / "style.css").read_text("utf-8")
    described = _as_json(details)
    room = MOST_BYTES - len(described.encode()) - 60 * len(samples) - 100_000
    if room <= 0:
        raise InputError(f"{path}: {len(samples):,} scans are too many for one report")
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        title=escape(summary.title),
        tone=escape(summary.tone),
        verdict=escape(summary.verdict),
        reasons="".join(f"<li>{escape(plain(reason))}</li>" for reason in summary.reasons),
        next_steps="".join(f"<li>{escape(step)}</li>" for step in summary.next_steps),
        facts="".join(_FACT.format(*map(escape, fact)) for fact in summary.facts),
        details=described,
        points=_as_json(packed_points(samples, gaps, reach, room)),
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
    )
    with atomic_write(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(page.encode())


def _as_json(value: Any) -> str:
    # With no "<" in it, nothing can end the script element that holds it.
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace("<", "\\u003c")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
