"""Finding the rows of a PLY element whose lists differ in length. Apart, so that other files do not load Numba."""

import numpy as np

from foldreg.geometry.compiled import kernel


@kernel
def list_sizes(
    data: np.ndarray, rows: int, gaps: np.ndarray, size_weights: np.ndarray, item_widths: np.ndarray
) -> np.ndarray:
    """The (rows, L) sizes of the L lists in each row, or fewer rows where `data` ends first.

    `gaps` holds the width of the plain properties before each list, and after the last. A list's size is the
    sum of its leading cells times its row of `size_weights`, which is padded with zeros.
    """
    sizes = np.empty((rows, len(item_widths)), np.int64)
    position = 0
    for row in range(rows):
        for index in range(len(item_widths)):
            position += gaps[index]
            size = 0.0
            for weight in size_weights[index]:
                if weight:
                    if position >= len(data):
                        return sizes[:row]
                    size += data[position] * weight
                    position += 1
            if not 0 <= size <= len(data):
                return sizes[:row]
            sizes[row, index] = int(size)
            position += int(size) * item_widths[index]
        position += gaps[-1]
        if position > len(data):
            return sizes[:row]
    return sizes
