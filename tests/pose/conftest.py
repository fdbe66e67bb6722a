import numpy as np
import pytest
import staged


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def stations():
    rng = np.random.default_rng(1)
    room = staged.room(staged.furniture(rng))
    return staged.tripod(room, (1, 0.3, 1.5), rng), staged.tripod(room, (-1.2, -0.2, 1.4), rng)
