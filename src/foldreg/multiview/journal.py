"""The pairs searched so far, kept in a file so that an interrupted run can resume."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from enum import IntFlag
from pathlib import Path
from typing import Any

import numpy as np

from foldreg.errors import InputError
from foldreg.executors.fingerprint import code_fingerprint
from foldreg.io.atomic import atomic_write
from foldreg.io.damage import named
from foldreg.multiview.contact import Contact
from foldreg.multiview.scans import Scans

_FORMAT, _VERSION = "foldreg.align-journal", 1


class Look(IntFlag):
    """How hard a pair is searched."""

    QUICK = 0
    THOROUGH = 1
    VERIFIED = 2  # and its pose is then finished and judged at the sensors' resolution


class Journal:
    """`found[look][pair]` holds a search's result. In the file, a heading is followed by a line for each.

    A file from other scans, or another seed, guess, model or code, is started afresh. With no path, nothing is written.
    """

    def __init__(self, path: Path | None, scans: Scans) -> None:
        self.found: dict[Look, dict[tuple[int, int], list[Contact]]] = {Look(value): {} for value in range(4)}
        self._path = path
        if path is None:
            return
        digest = hashlib.sha256()
        for cloud in scans.clouds:
            digest.update(hashlib.sha256(np.ascontiguousarray(cloud.points).data).digest())
        for weights in (scans.model.descriptor, scans.model.ranker):
            digest.update(weights if isinstance(weights, bytes) else b"")
        digest.update(json.dumps(scans.knowledge, default=np.ndarray.tolist).encode())
        run = {"scans": digest.hexdigest(), "seed": scans.seed, "code": code_fingerprint()}
        heading = json.dumps({"format": _FORMAT, "version": _VERSION, **run})
        with named(path):
            lines = path.read_text("ascii", "replace").splitlines() if path.exists() else []
            if lines and _FORMAT not in lines[0]:
                raise InputError("is not a journal of align; choose another name")
        kept = [line for line in lines[1:] if self._recall(line)] if lines[:1] == [heading] else []
        with atomic_write(path, overwrite=True) as temporary:
            temporary.write_text("".join(f"{line}\n" for line in [heading, *kept]))

    def add(self, pair: tuple[int, int], look: Look, contacts: list[Contact]) -> None:
        self.found[look][pair] = contacts
        if self._path:
            line = json.dumps([pair, look, [asdict(contact) for contact in contacts]], default=np.ndarray.tolist)
            with named(self._path), self._path.open("a") as file:
                file.write(f"{line}\n")

    def _recall(self, line: str) -> bool:
        with suppress(ValueError, TypeError, KeyError):  # a line that the interruption cut short
            (source, target), look, contacts = json.loads(line)
            self.found[look][source, target] = [_contact(fields) for fields in contacts]
            return True
        return False


def _contact(fields: dict[str, Any]) -> Contact:
    fields.update(pose=np.array(fields["pose"]), information=np.array(fields["information"]))
    return Contact(**fields)
