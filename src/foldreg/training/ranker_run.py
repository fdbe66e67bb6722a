"""What follows ppf-pyramid's training on generated scans: fitting a ranker to the poses that it leads to."""

import hashlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from foldreg.descriptors import ppf_pyramid
from foldreg.executors.threads import usable_cores
from foldreg.io.atomic import atomic_write
from foldreg.model import MATCHER, RANKER
from foldreg.training.export import export_matcher, export_ranker
from foldreg.training.ranker import fit_ranker
from foldreg.training.ranker_data import LabelledPoses, label_hypotheses

_PAIRS_IN_A_ROUND = 200


class RankerRun:
    """The model files in `folder`, named as in the package. Finished rounds of examples are kept there too."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed
        self.descriptor_file = folder / ppf_pyramid.WEIGHTS.name
        self.ranker_file = folder / RANKER.name
        self._examples: list[LabelledPoses] = []

    def gather_examples(self, count: int) -> Iterator[int]:
        """Search `count` generated pairs on every core, yielding the size of each round as it ends."""
        sizes = [min(_PAIRS_IN_A_ROUND, count - start) for start in range(0, count, _PAIRS_IN_A_ROUND)]
        workers = min(usable_cores(), len(sizes))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            for examples in pool.map(partial(_round, self.descriptor_file, self.seed), range(len(sizes)), sizes):
                self._examples += examples
                yield len(examples)

    def save_ranker(self) -> None:
        _save(self.ranker_file, export_ranker(fit_ranker(self._examples, self.seed)))
        _save(self.folder / MATCHER.name, export_matcher())


def _save(path: Path, model: bytes) -> None:
    with atomic_write(path, overwrite=True) as temporary:
        temporary.write_bytes(model)


def _round(weights: Path, seed: int, number: int, count: int) -> list[LabelledPoses]:
    # The shipped ranker changes whenever the evidence does, so another release does not reuse these examples.
    digest = hashlib.sha256(weights.read_bytes() + RANKER.read_bytes()).hexdigest()[:12]
    path = weights.parent / "contests" / f"{digest}-{seed}-{number}-{count}.npz"
    if not path.exists():
        examples = label_hypotheses(weights, (seed, number, 0, 1), count)  # a stream that no training batch came from
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path, overwrite=True) as temporary, temporary.open("wb") as file:
            features, right = map(np.concatenate, zip(*examples, strict=True))
            np.savez(file, features=features, right=right, ends=np.cumsum([len(one.right) for one in examples]))
    with np.load(path) as stored:
        return list(
            map(
                LabelledPoses,
                *(np.split(stored[name], stored["ends"][:-1]) for name in LabelledPoses._fields),
                strict=True,
            )
        )
