"""Poses proposed by groups of matches that keep their lengths and angles."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from foldreg.executors.threads import Mapper
from foldreg.geometry.compiled import inlined, kernel, subroutine
from foldreg.pose.matching import Matches

_LENGTH_TOLERANCE = 2.0  # voxels
_COSINE_TOLERANCE = 0.45
_MATCH_TOLERANCE = 2.5  # voxels
_GROUP_SIZE = 12
_ROWS_AT_ONCE = 350
_NORMAL_LEVER = 3.0  # in a fit, a normal counts as a point this many voxels from the centre


def propose_poses(matches: Matches, seeds: int, mapper: Mapper = map) -> tuple[np.ndarray, np.ndarray]:
    """Grow a pose from each of the best `seeds` matches that no earlier pose explains.

    Returns poses (H, 4, 4) that take the moving cloud into the fixed one, and their support (H,), best first.
    """
    count = len(matches.weights)

    def graph_rows(first: int) -> np.ndarray:
        consistent = np.zeros((min(_ROWS_AT_ONCE, count - first), -(-count // 64) * 64), np.bool_)
        _find_consistent(matches.moving, matches.fixed, first, consistent)
        return np.packbits(consistent, axis=1, bitorder="little").view(np.uint64)

    graph = np.concatenate(list(mapper(graph_rows, range(0, count, _ROWS_AT_ONCE))))
    poses = np.tile(np.eye(4), (min(seeds, count), 1, 1))
    support, fits, explained = np.zeros(len(poses)), np.zeros(count, np.float32), np.zeros(count, np.bool_)
    scratch = (np.empty(count, np.int64), np.empty(graph.shape[1], np.uint64), np.empty((3, 4, 4)))
    _grow(*matches, graph, poses, support, fits, explained, *scratch)
    order = np.argsort(-support, kind="stable")[: max(np.count_nonzero(support), 1)]
    return poses[order], support[order]


def fit_poses(moving: np.ndarray, fixed: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each of H groups, the pose that takes its (H, K, 3) `moving` points closest to its `fixed` ones."""
    sides = np.zeros((2, len(moving), 6, moving.shape[1]), np.float32)
    sides[0, :, :3], sides[1, :, :3] = moving.mT, fixed.mT
    weights = np.ones(moving.shape[:2]) if weights is None else weights
    poses = np.tile(np.eye(4), (len(moving), 1, 1))
    _fit_each(sides[0], sides[1], np.ascontiguousarray(weights, np.float32), poses, np.empty((3, 4, 4)))
    return poses


@kernel
def _fit_each(moving: np.ndarray, fixed: np.ndarray, fits: np.ndarray, poses: np.ndarray, scratch: np.ndarray) -> None:
    for index in range(len(poses)):
        _fit_pose(moving[index], fixed[index], fits[index], poses[index], scratch)


@kernel
def fit_of_matches(moving: np.ndarray, fixed: np.ndarray, poses: np.ndarray, fits: np.ndarray) -> None:
    """Fill a row of `fits` for each of the poses."""
    for index in range(len(poses)):
        _fit_of_matches(moving, fixed, poses[index], fits[index])


@subroutine
def _fit_of_matches(moving: np.ndarray, fixed: np.ndarray, pose: np.ndarray, fits: np.ndarray) -> None:
    """Fill `fits` with how well each match agrees with `pose`: 1 for exactly, down to 0."""
    single = np.float32
    xx, xy, xz, tx = single(pose[0, 0]), single(pose[0, 1]), single(pose[0, 2]), single(pose[0, 3])
    yx, yy, yz, ty = single(pose[1, 0]), single(pose[1, 1]), single(pose[1, 2]), single(pose[1, 3])
    zx, zy, zz, tz = single(pose[2, 0]), single(pose[2, 1]), single(pose[2, 2]), single(pose[2, 3])
    for k in range(len(fits)):
        x, y, z = moving[0, k], moving[1, k], moving[2, k]
        dx = xx * x + xy * y + xz * z + tx - fixed[0, k]
        dy = yx * x + yy * y + yz * z + ty - fixed[1, k]
        dz = zx * x + zy * y + zz * z + tz - fixed[2, k]
        fit = single(1) - (dx * dx + dy * dy + dz * dz) * single(_MATCH_TOLERANCE**-2)
        fits[k] = single(0.5) * (fit + abs(fit))


@subroutine
def set_rotation(pose: np.ndarray, w: float, x: float, y: float, z: float) -> None:
    """Write the rotation of a quaternion of any length into a pose."""
    s = 2 / (w * w + x * x + y * y + z * z)
    pose[0, 0], pose[0, 1], pose[0, 2] = 1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)
    pose[1, 0], pose[1, 1], pose[1, 2] = s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)
    pose[2, 0], pose[2, 1], pose[2, 2] = s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)


@kernel
def _find_consistent(moving: np.ndarray, fixed: np.ndarray, first: int, consistent: np.ndarray) -> None:
    """Two matches are consistent if their points make the same pair features in both clouds."""
    length_tolerance, cosine_tolerance = np.float32(_LENGTH_TOLERANCE), np.float32(_COSINE_TOLERANCE)
    for row in range(len(consistent)):
        i = first + row
        px, py, pz, pu, pv, pw = moving[0, i], moving[1, i], moving[2, i], moving[3, i], moving[4, i], moving[5, i]
        qx, qy, qz, qu, qv, qw = fixed[0, i], fixed[1, i], fixed[2, i], fixed[3, i], fixed[4, i], fixed[5, i]
        for j in range(moving.shape[1]):
            ax, ay, az = moving[0, j] - px, moving[1, j] - py, moving[2, j] - pz
            bx, by, bz = fixed[0, j] - qx, fixed[1, j] - qy, fixed[2, j] - qz
            au, av, aw, bu, bv, bw = moving[3, j], moving[4, j], moving[5, j], fixed[3, j], fixed[4, j], fixed[5, j]
            a, b = np.sqrt(ax * ax + ay * ay + az * az), np.sqrt(bx * bx + by * by + bz * bz)
            height_tolerance = np.float32(1) + np.float32(0.4) * cosine_tolerance * (a + b)
            consistent[row, j] = (
                (abs(a - b) < length_tolerance)
                & (a * b > 0)
                & (abs(pu * au + pv * av + pw * aw - qu * bu - qv * bv - qw * bw) < cosine_tolerance)
                & (abs(pu * ax + pv * ay + pw * az - qu * bx - qv * by - qw * bz) < height_tolerance)
                & (abs(au * ax + av * ay + aw * az - bu * bx - bv * by - bw * bz) < height_tolerance)
            )


@inlined
def _count_bits(word: np.uint64) -> np.int64:
    """The compiler knows this pattern, and uses one instruction for it."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def _grow(
    moving: np.ndarray,
    fixed: np.ndarray,
    weights: np.ndarray,
    graph: np.ndarray,
    poses: np.ndarray,
    support: np.ndarray,
    fits: np.ndarray,
    explained: np.ndarray,
    shared: np.ndarray,
    allowed: np.ndarray,
    scratch: np.ndarray,
) -> None:
    words = graph.shape[1]
    for seed in range(len(poses)):
        if explained[seed]:
            continue
        for k in range(len(fits)):
            fits[k] = 0
        for word in range(words):
            allowed[word] = graph[seed, word]
        # A clique, built greedily from the matches that share the most neighbours with the seed.
        member, members = seed, 0
        while member >= 0 and members < _GROUP_SIZE:
            fits[member] = 1
            latest, member, most = member, -1, -1
            for word in range(words):
                allowed[word] &= graph[latest, word]
                left = allowed[word]
                while left:
                    other = word * 64 + np.int64(trailing_zeros(left))  # type: ignore[call-arg]
                    left &= left - np.uint64(1)
                    if members == 0:
                        common = 0
                        for part in range(words):
                            common += _count_bits(graph[seed, part] & graph[other, part])
                        shared[other] = common
                    if shared[other] > most:
                        member, most = other, shared[other]
            members += 1
        if members < 3:
            continue
        pose = poses[seed]
        for _ in range(3):
            _fit_pose(moving, fixed, fits, pose, scratch)
            _fit_of_matches(moving, fixed, pose, fits)
        total = np.float32(0)
        for k in range(len(fits)):
            total += fits[k] * fits[k] * weights[k]
            explained[k] |= fits[k] > 0.5
        support[seed] = total


@subroutine
def _fit_pose(moving: np.ndarray, fixed: np.ndarray, fits: np.ndarray, pose: np.ndarray, scratch: np.ndarray) -> None:
    """Horn's weighted least-squares pose, for points and normals together."""
    moments, matrix, squared = scratch[0], scratch[1], scratch[2]
    for i in range(4):
        for j in range(4):
            moments[i, j] = 0
    for k in range(len(fits)):
        weight = np.float64(fits[k])
        if weight > 0:
            moments[3, 3] += weight
            for i in range(3):
                moments[i, 3] += weight * moving[i, k]
                moments[3, i] += weight * fixed[i, k]
                point, normal = weight * moving[i, k], weight * _NORMAL_LEVER**2 * moving[3 + i, k]
                for j in range(3):
                    moments[i, j] += point * fixed[j, k] + normal * fixed[3 + j, k]
    if moments[3, 3] == 0:
        return
    size = 1e-12
    for i in range(3):
        for j in range(3):
            moments[i, j] -= moments[i, 3] * moments[3, j] / moments[3, 3]
            size += moments[i, j] * moments[i, j]
    trace, size = moments[0, 0] + moments[1, 1] + moments[2, 2], np.sqrt(3 * size)
    matrix[0, 0] = size + trace  # `size` lifts every eigenvalue above zero
    for i in range(3):
        matrix[0, i + 1] = matrix[i + 1, 0] = moments[(i + 1) % 3, (i + 2) % 3] - moments[(i + 2) % 3, (i + 1) % 3]
        for j in range(3):
            matrix[i + 1, j + 1] = moments[i, j] + moments[j, i] + (size - trace) * (i == j)
    # Repeated squaring leaves only the leading eigenvector, which is the quaternion, in every column.
    for _ in range(12):
        scale = 1 / (matrix[0, 0] + matrix[1, 1] + matrix[2, 2] + matrix[3, 3])
        for i in range(4):
            for j in range(4):
                total = 0.0
                for k in range(4):
                    total += matrix[i, k] * matrix[k, j]
                squared[i, j] = total * scale * scale
        matrix, squared = squared, matrix
    column = 0
    for i in range(4):
        if matrix[i, i] > matrix[column, column]:
            column = i
    set_rotation(pose, matrix[0, column], matrix[1, column], matrix[2, column], matrix[3, column])
    for i in range(3):
        turned = pose[i, 0] * moments[0, 3] + pose[i, 1] * moments[1, 3] + pose[i, 2] * moments[2, 3]
        pose[i, 3] = (moments[3, i] - turned) / moments[3, 3]
