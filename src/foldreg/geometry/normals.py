"""Normals and local shape from the scatter of each point's neighbours."""

import numpy as np

from foldreg.geometry.compiled import kernel


def fit_normals(centres: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane around each of the (N, 3) float32 `centres` to its (N, k) `neighbours` among `points`.

    Returns unit normals (N, 3) of arbitrary sign, and shapes (N, 2): the neighbourhood's thickness and width over
    its length. A plane has (0, 1), a line (0, 0) and a blob (1, 1).
    """
    normals, shapes = np.empty((len(centres), 3), np.float32), np.empty((len(centres), 2), np.float32)
    _fit(centres, points, neighbours, normals, shapes, np.empty((4, neighbours.shape[1]), np.float32))
    return normals, shapes


@kernel
def _fit(
    centres: np.ndarray,
    points: np.ndarray,
    neighbours: np.ndarray,
    normals: np.ndarray,
    shapes: np.ndarray,
    offsets: np.ndarray,
) -> None:
    count = neighbours.shape[1]
    zero, one = np.float32(0), np.float32(1)
    for i in range(len(centres)):
        spread = np.float32(1e-20)
        for k in range(count):
            j = np.uint32(neighbours[i, k])
            x, y, z = points[j, 0] - centres[i, 0], points[j, 1] - centres[i, 1], points[j, 2] - centres[i, 2]
            offsets[0, k], offsets[1, k], offsets[2, k], offsets[3, k] = x, y, z, x * x + y * y + z * z
            spread += offsets[3, k]
        falloff = np.float32(1.2 * count) / spread
        total = sx = sy = sz = sxx = syy = szz = sxy = sxz = syz = zero
        for k in range(count):
            x, y, z, far = offsets[0, k], offsets[1, k], offsets[2, k], offsets[3, k] * falloff
            weight = one / ((one + far * far) * (one + far * far))
            total += weight
            sx, sy, sz = sx + weight * x, sy + weight * y, sz + weight * z
            sxx, syy, szz = sxx + weight * x * x, syy + weight * y * y, szz + weight * z * z
            sxy, sxz, syz = sxy + weight * x * y, sxz + weight * x * z, syz + weight * y * z
        # The scatter matrix, scaled to a trace of one, and its eigenvalues in closed form.
        mx, my, mz = np.float64(sx) / total, np.float64(sy) / total, np.float64(sz) / total
        scale = 1.0 / (abs(sxx + syy + szz - mx * sx - my * sy - mz * sz) + 1e-20)
        xx, yy, zz = (sxx - mx * sx) * scale - 1 / 3, (syy - my * sy) * scale - 1 / 3, (szz - mz * sz) * scale - 1 / 3
        xy, xz, yz = (sxy - mx * sy) * scale, (sxz - mx * sz) * scale, (syz - my * sz) * scale
        size = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-20
        determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        cosine = determinant / (2 * size * size * size)
        largest = np.cos(np.arccos(cosine if abs(cosine) < 1 else cosine / abs(cosine)) / 3)
        least = -size * (largest + np.sqrt(3 * (1 - largest * largest)))
        largest *= 2 * size
        shapes[i, 0] = np.sqrt(abs(least + 1 / 3) / (largest + 1 / 3))
        shapes[i, 1] = np.sqrt(abs(1 / 3 - least - largest) / (largest + 1 / 3))
        # Every column of the adjugate lies along the normal; the one with the largest diagonal is the most exact.
        xx, yy, zz = xx - least, yy - least, zz - least
        ax, ay, az = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        if ax >= ay and ax >= az:
            ay, az = xz * yz - xy * zz, xy * yz - xz * yy
        elif ay >= az:
            ax, az = xz * yz - xy * zz, xy * xz - xx * yz
        else:
            ax, ay = xy * yz - xz * yy, xy * xz - xx * yz
        az += 1e-30
        length = np.sqrt(ax * ax + ay * ay + az * az)
        normals[i, 0], normals[i, 1], normals[i, 2] = ax / length, ay / length, az / length
