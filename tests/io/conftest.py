from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from foldreg.cloud import COLOUR, NORMAL, Cloud


@pytest.fixture
def saved(tmp_path: Path) -> Callable[[str, str | bytes], Path]:
    """Saves text or bytes, exactly as given, under a name."""

    def save(name: str, content: str | bytes) -> Path:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def scan() -> Cloud:
    """A small mesh with normals, colours, intensities and classes."""
    rng = np.random.default_rng(0)
    normals = rng.normal(size=(3, 60))
    attributes = dict(zip(NORMAL, (normals / np.linalg.norm(normals, axis=0)).astype(np.float32), strict=True))
    attributes |= dict(zip(COLOUR, rng.integers(0, 256, (3, 60), np.uint8), strict=True))
    attributes["intensity"] = rng.integers(0, 4000, 60, np.uint16)
    attributes["classification"] = rng.integers(0, 20, 60, np.uint8)
    return Cloud(rng.uniform(-20, 20, (60, 3)), attributes, np.arange(60).reshape(20, 3))
