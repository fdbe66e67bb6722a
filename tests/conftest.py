from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import foldreg


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Real scans, which are not ours to ship, in `shared/data` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real scans in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def example():
    """The two example scans, and the true pose of the source in the target."""
    folder = Path(__file__).resolve().parents[1] / "examples"
    return SimpleNamespace(
        folder=folder,
        source=foldreg.read(folder / "source.ply").points,
        target=foldreg.read(folder / "target.ply").points,
        truth=np.loadtxt(folder / "true-pose.txt"),
    )
