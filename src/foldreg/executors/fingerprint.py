"""Telling one state of the code from another: between releases it changes and the version does not."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PARTS_THAT_CHANGE_NO_RESULT = {"cli", "plots", "training", "visual"}


@cache
def code_fingerprint() -> str:
    """A digest of the package's code and weights."""
    package = Path(__file__).parents[1]
    return digest_files(
        path
        for path in sorted(package.rglob("*"))
        if path.suffix in (".py", ".onnx") and PARTS_THAT_CHANGE_NO_RESULT.isdisjoint(path.relative_to(package).parts)
    )


def digest_files(paths: Iterable[Path]) -> str:
    """Line endings do not count, since a checkout on Windows may change them."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
