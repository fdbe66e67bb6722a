"""Chosen arrays of an `.npz` file that is not a cloud. Pickled data is never loaded."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldreg.errors import InputError
from foldreg.io import npy
from foldreg.io.damage import check_memory, existing_file, named, parsing


def read_arrays(path: Path, numbers: Sequence[str], words: Sequence[str] = ()) -> list[np.ndarray]:
    """The arrays called `numbers`, which must be real, then those called `words`. Names match in any case."""
    arrays = []
    with named(path):
        existing_file(path)
        with parsing("zip data"), zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy").lower(): member for member in archive.infolist()}
            for name in (*numbers, *words):
                if name not in members:
                    raise InputError(f"has no array called {name}; it holds {', '.join(members) or 'nothing'}")
                check_memory(2 * members[name].file_size)
                with archive.open(members[name]) as file:
                    arrays.append(npy.load(file, members[name].file_size))
                if name in numbers and arrays[-1].dtype.kind not in "biuf":
                    raise InputError(f"its array {name} holds {arrays[-1].dtype.name} values, not real numbers")
    return arrays
