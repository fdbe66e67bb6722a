"""The text of Redwood's and 3DMatch's `.log` and `.info` files: for each pair a line `i j count`, then a matrix."""

from collections.abc import Mapping

import numpy as np

from foldreg.io.matrix import format_matrix


def format_log(matrices: Mapping[tuple[int, int], np.ndarray], count: int) -> str:
    """The entries for `count` scans, in the order of their keys. In a `.log`, (i, j) takes scan j into scan i."""
    return "".join(f"{i}\t{j}\t{count}\n{format_matrix(matrices[i, j])}" for i, j in sorted(matrices))
