"""The rows and columns of a range image, from the formats that keep them."""

import re

import numpy as np

from foldreg.cloud import Cloud
from foldreg.io.meshes import Lists


def range_grid(cloud: Cloud) -> np.ndarray | None:
    """(rows, columns) indices into the cloud's points, top row first, with -1 where nothing was measured.

    It is None unless the cloud is organised, or came from a PLY file with a sound `range_grid`.
    """
    grid: np.ndarray | None
    if cloud.grid_height > 1 and len(cloud) % cloud.grid_height == 0:
        grid = np.arange(len(cloud)).reshape(cloud.grid_height, -1)
    elif ply := cloud.native_to("ply"):
        grid = _ply_grid("\n".join(ply.data.comments), ply.data.tables.get("range_grid", {}), len(cloud))
    else:
        return None
    if grid is None:
        return None
    measured = np.isfinite(cloud.points).all(axis=1) & cloud.points.any(axis=1)
    return np.where((grid >= 0) & measured[grid], grid, -1)


def _ply_grid(header: str, table: dict[str, np.ndarray | Lists], point_count: int) -> np.ndarray | None:
    rows, columns = (re.search(rf"obj_info\s+num_{side}\s+([0-9]{{1,9}})\b", header) for side in ("rows", "cols"))
    cells = table.get("vertex_indices")
    if not rows or not columns or cells is None:
        return None
    if isinstance(cells, Lists):
        filled, grid = cells.sizes > 0, np.full(len(cells.sizes), -1)
        grid[filled] = cells.values[(np.cumsum(cells.sizes, dtype=np.int64) - cells.sizes)[filled]]
    else:
        grid = cells.reshape(len(cells), -1)[:, 0].astype(np.int64)
    if len(grid) != int(rows[1]) * int(columns[1]) or not -1 <= grid.min() <= grid.max() < point_count:
        return None
    return grid.reshape(int(rows[1]), -1)[::-1]  # Stanford's files start at the bottom.
