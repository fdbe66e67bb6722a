"""Fixed samples of pairs. The bounds leave room for two pairs to differ between machines, and for no worse a search."""

from itertools import islice

import numpy as np
import staged

from foldreg.benchmarks.methods import FOLDREG, method_named
from foldreg.benchmarks.runner import Trial, attempt
from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs
from foldreg.training.pairs import scan_pairs


def test_recall_on_generated_pairs():
    rng, outcomes = np.random.default_rng(0), []
    for pair in islice(scan_pairs(np.random.default_rng(7), pairs_per_scene=4), 32):
        result, error = staged.register_moved(pair.source.points, pair.target.points, rng)
        outcomes.append((error < 2.5 * result.voxel_size, result.verdict == "aligned"))
    is_right, is_aligned = np.array(outcomes).T
    assert is_right.sum() >= 27
    assert (is_right & is_aligned).sum() >= 23
    assert not (is_aligned & ~is_right).any()


def test_recall_on_real_pairs(shared_data):
    pairs = [pair for pair in registration_pairs(find_scenes(shared_data)) if pair.tuning][::20]
    rows = [attempt(method_named(FOLDREG), Trial.of(pair)) for pair in pairs]
    assert sum(row.right for row in rows) >= 27
    assert sum(row.right and row.verdict == "aligned" for row in rows) >= 23
