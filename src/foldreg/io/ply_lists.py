"""Finding the rows of a PLY element whose lists differ in length. Apart, so that other files do not load Numba."""

import numpy as np

from foldreg.geometry.compiled import kernel


@kernel
def find_rows(
    data: np.ndarray,
    gaps: np.ndarray,
    size_weights: np.ndarray,
    item_widths: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Fill in where each of N rows starts and the last ends, and the (N, L) `sizes` of the L lists in each.

    `gaps` holds the width of the plain properties before each list, and after the last. A list's size is the
    sum of its leading cells times its row of `size_weights`, which is padded with zeros.
    Returns the number of rows that `data` holds in full.
    """
    position = starts[0] = 0
    for row in range(len(sizes)):
        for index in range(len(item_widths)):
            position += gaps[index]
            size = 0
            for cell in range(size_weights.shape[1]):
                if size_weights[index, cell]:
                    if position >= len(data) or not 0 <= data[position] < 2**31:
                        return row
                    size += int(data[position]) * size_weights[index, cell]
                    position += 1
            if not 0 <= size <= len(data):
                return row
            sizes[row, index] = size
            position += size * item_widths[index]
        position += gaps[-1]
        if position > len(data):
            return row
        starts[row + 1] = position
    return len(sizes)
