from types import SimpleNamespace

import numpy as np
import pytest

from foldreg.geometry.transforms import apply_transform, random_motion


def street(seed, count):
    """Sweeps of one generated street, each in a frame of its own, and the poses that put them back."""
    pytest.importorskip("embreex")
    from foldreg.training.scenes import generate_scans

    rng = np.random.default_rng(seed)
    sweeps = [rng.permutation(scan.points)[:6000] for scan in generate_scans("street", rng)[:count]]
    motions = np.array([random_motion(rng, reach=50) for _ in sweeps])
    return SimpleNamespace(scans=list(map(apply_transform, motions, sweeps, strict=True)), poses=np.linalg.inv(motions))


@pytest.fixture(scope="session")
def survey():
    return street(0, 5)


@pytest.fixture(scope="session")
def elsewhere():
    return street(1, 2)
