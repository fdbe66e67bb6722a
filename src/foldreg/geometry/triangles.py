"""Exact closest points on a triangle mesh, by a bounding volume hierarchy, and the mesh's outward side at them."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import inlined, kernel

_LEAF_SIZE = 4
_BINS = 12
_DEEPEST = 128  # of a search's stack
_TOUCHING = 1e-10  # of the mesh's size: far above float64's rounding, far below any feature

Vector = tuple[float, float, float]
Index = int | np.integer  # An unsigned one spares Numba's check for negative indices.


class TriangleTree(NamedTuple):
    """A mesh's triangles, leaf by leaf and about `origin`. Those with no area or no finite corners are left out."""

    origin: np.ndarray  # (3,)
    corners: np.ndarray  # (T, 3, 3)
    planes: np.ndarray  # (T, 4, 4) unit normal and offset: of the face, then outwards across the edge from each corner
    boxes: np.ndarray  # (M, 2, 3) each node's least and greatest corner
    spans: np.ndarray  # (M, 2) a leaf's first triangle and their number; or the first of two children, and 0
    faces: np.ndarray  # (T,) the row of the mesh's faces that each triangle is
    slots: np.ndarray  # (F,) the reverse


def build_triangle_tree(vertices: np.ndarray, faces: np.ndarray) -> TriangleTree:
    """Index (F, 3) `faces` of (V, 3) `vertices`, which need not be shared. The tree is empty if no face has an area."""
    corners = np.asarray(vertices, np.float64)[faces]
    with np.errstate(invalid="ignore", over="ignore"):
        edges = corners[:, 1:] - corners[:, :1]
        normals = np.cross(edges[:, 0], edges[:, 1])
        areas = np.sqrt(np.einsum("ni,ni->n", normals, normals))
        kept = np.flatnonzero(areas > 1e-12 * np.einsum("nki,nki->n", edges, edges))
    corners = corners[kept]
    bounds = np.stack([reduce(extreme, corners.swapaxes(0, 1)) for extreme in (np.minimum, np.maximum)], axis=1)
    order = np.arange(len(kept), dtype=np.int32)
    boxes, spans = np.zeros((2 * len(kept) + 1, 2, 3)), np.zeros((2 * len(kept) + 1, 2), np.int32)
    nodes = _split(bounds, order, boxes, spans, np.empty((_BINS + 1, 2, 3)), np.empty((2, _BINS))) if len(kept) else 0
    origin, kept = boxes[0].mean(axis=0), kept[order]
    corners = corners[order] - origin
    slots = np.full(len(faces), -1, np.int32)
    slots[kept] = np.arange(len(kept))
    planes = _planes(corners, normals[kept] / areas[kept, None])
    return TriangleTree(origin, corners, planes, boxes[:nodes] - origin, spans[:nodes].copy(), kept, slots)


def closest_points(
    tree: TriangleTree,
    queries: np.ndarray,
    limit: float = math.inf,
    *,
    normals: np.ndarray | None = None,
    min_cosine: float = 0.0,
    signed: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The (Q, 3) closest point of the mesh to each query, and the (Q,) face that it lies on.

    They are NaN and -1 for a query that is not finite or is farther than `limit`. With (Q, 3) unit `normals`, only
    faces whose normal has a cosine of at least `min_cosine` with the query's count; unless `signed`, either way up.
    Queries run fastest when each lies near the one before.
    """
    queries = np.ascontiguousarray(queries, np.float64)
    closest, faces = np.full((len(queries), 3), np.nan), np.full(len(queries), -1, np.int64)
    wanted = np.empty((0, 3)) if normals is None else np.ascontiguousarray(normals, np.float64)
    if normals is not None and wanted.shape != queries.shape:
        raise ValueError(f"there are {len(wanted)} normals for {len(queries)} queries")
    _search(tree, queries, float(limit), wanted, float(min_cosine), bool(signed), closest, faces)
    return closest, faces


def face_normals(tree: TriangleTree, faces: np.ndarray) -> np.ndarray:
    """The (Q, 3) unit normals of faces that `closest_points` found, on the side from which they run anticlockwise."""
    return tree.planes[tree.slots[faces], 0, :3]


def pseudonormals(tree: TriangleTree, closest: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals (Q, 3) at what `closest_points` returned, and whether each point is on an open border (Q,).

    On an edge or a corner, the normals of the faces that meet there are weighted by their angles, so that
    `(query - closest) @ normal` is positive exactly when the query is outside (Baerentzen and Aanaes, 2005). The faces
    are found by position, so triangle soups and T-junctions need no repair. A face of -1 gives a zero normal.
    """
    normals, rims = np.zeros((len(faces), 3)), np.zeros(len(faces), bool)
    if len(tree.faces):
        # Adding the origin to a closest point rounded it.
        slack = _TOUCHING * np.abs(tree.boxes[0]).max() + 4 * np.spacing(np.abs(tree.origin).max())
        slots = np.where(faces < 0, -1, tree.slots[faces])
        scratch = np.empty(_DEEPEST, np.uint32), np.empty(3)
        _blend(tree.planes, tree.boxes, tree.spans, closest - tree.origin, slots, slack, normals, rims, *scratch)
    return normals, rims


def _planes(corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    planes = np.empty((len(corners), 4, 4))
    planes[:, 0, :3], planes[:, 0, 3] = normals, -np.einsum("ni,ni->n", normals, corners[:, 0])
    for edge in range(3):
        outwards = np.cross(corners[:, (edge + 1) % 3] - corners[:, edge], normals)
        outwards /= np.sqrt(np.einsum("ni,ni->n", outwards, outwards))[:, None]
        planes[:, edge + 1, :3], planes[:, edge + 1, 3] = outwards, -np.einsum("ni,ni->n", outwards, corners[:, edge])
    return planes


@kernel
def _grow(boxes: np.ndarray, box: Index, others: np.ndarray, other: Index, is_first: bool) -> float:
    """Widen a box to hold another, or start it as that one. Returns half its surface area."""
    area, length = 0.0, 0.0
    for axis in range(3):
        low, high = others[other, 0, axis], others[other, 1, axis]
        low = low if is_first or low < boxes[box, 0, axis] else boxes[box, 0, axis]
        high = high if is_first or high > boxes[box, 1, axis] else boxes[box, 1, axis]
        boxes[box, 0, axis], boxes[box, 1, axis] = low, high
        area += length * (high - low)
        length += high - low
    return area


@kernel
def _split(
    bounds: np.ndarray, order: np.ndarray, boxes: np.ndarray, spans: np.ndarray, bins: np.ndarray, tally: np.ndarray
) -> int:
    """Split each node where the surface area heuristic is least (Wald, 2007). Returns the number of nodes."""
    spans[0, 1], node, nodes, level_end, depth = len(order), 0, 1, 1, 0
    while node < nodes:
        if node == level_end:
            level_end, depth = nodes, depth + 1
        start, end = np.int64(spans[node, 0]), np.int64(spans[node, 0] + spans[node, 1])
        for i in range(start, end):
            _grow(boxes, node, bounds, np.int64(order[i]), i == start)
        node += 1
        if end - start <= _LEAF_SIZE:
            continue
        least, best_axis, cut = np.inf, 0, -np.inf
        for axis in range(3 if depth < _DEEPEST - 40 else 0):  # deeper than that, halving keeps within the stack
            low = boxes[node - 1, 0, axis]
            step = (boxes[node - 1, 1, axis] - low) * (1.000001 / _BINS) + 1e-300
            for k in range(_BINS):
                tally[0, k] = 0
            for i in range(start, end, 1 + (end - start) // 256):  # a sample places the cut well enough
                j = np.int64(order[i])
                k = int(0.5 * (bounds[j, 0, axis] - low + (bounds[j, 1, axis] - low)) / step) % _BINS
                _grow(bins, k, bounds, j, tally[0, k] == 0)
                tally[0, k] += 1
            for side in range(2):  # the cost of all above each cut, then of all below it
                count, area = 0.0, 0.0
                for n in range(_BINS):
                    k = n if side else _BINS - 1 - n
                    if tally[0, k]:
                        area = _grow(bins, np.int64(_BINS), bins, k, count == 0)
                        count += tally[0, k]
                    cost = count * area if count else np.inf
                    if not side:
                        tally[1, k] = cost
                    elif k + 1 < _BINS and cost + tally[1, k + 1] < least:
                        least, best_axis, cut = cost + tally[1, k + 1], axis, low + (k + 1) * step
        middle = start
        for i in range(start, end):
            j = np.int64(order[i])
            order[i], order[middle] = order[middle], j
            middle += bounds[j, 0, best_axis] + bounds[j, 1, best_axis] < 2 * cut
        middle = middle if start < middle < end else (start + end) // 2
        spans[node - 1, 0], spans[node - 1, 1] = nodes, 0
        spans[nodes, 0], spans[nodes, 1] = start, middle - start
        spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, end - middle
        nodes += 2
    return nodes


@kernel
def _box_gap(boxes: np.ndarray, node: Index, x: float, y: float, z: float) -> float:
    """The squared distance to a node's box."""
    total = 0.0
    for axis, value in enumerate((x, y, z)):
        below, above = boxes[node, 0, axis] - value, value - boxes[node, 1, axis]
        gap = below if below > above else above
        total += gap * (gap + abs(gap))
    return 0.5 * total


@inlined
def _height(planes: np.ndarray, slot: Index, k: int, x: float, y: float, z: float) -> float:
    return planes[slot, k, 0] * x + planes[slot, k, 1] * y + planes[slot, k, 2] * z + planes[slot, k, 3]


@inlined
def search_stack() -> tuple[np.ndarray, np.ndarray]:
    """Working memory for `closest_point`: make it once, outside the loop over queries."""
    return np.empty(_DEEPEST, np.uint32), np.empty(_DEEPEST)


@inlined
def closest_point(
    tree: TriangleTree,
    query: Vector,
    limit: float,
    normal: Vector,
    min_cosine: float,
    signed: bool,
    stack: tuple[np.ndarray, np.ndarray],
) -> tuple[int, float, float, float]:
    """`closest_points` for one query, to call from a kernel: the face, or -1, and the closest point's x, y and z.

    A `min_cosine` of -1 lets every face count. The face's normal is `tree.planes[tree.slots[face], 0, :3]`.
    """
    origin, corners, planes, boxes, spans, faces, _ = tree
    nodes, gaps = stack
    x, y, z = query[0] - origin[0], query[1] - origin[1], query[2] - origin[2]
    best, best_slot, dx, dy, dz = limit * limit * (1 + 1e-15) + 1e-300, np.int64(-1), 0.0, 0.0, 0.0
    nodes[0], gaps[0], waiting = 0, 0.0, np.int64(len(faces) > 0 and abs(x) + abs(y) + abs(z) < 1e150)
    while waiting:
        waiting -= 1
        node, gap = np.uint64(nodes[waiting]), gaps[waiting]
        while gap < best and not spans[node, 1]:  # down to the nearer child; the other waits
            left, right = np.uint64(spans[node, 0]), np.uint64(spans[node, 0] + 1)
            left_gap, right_gap = _box_gap(boxes, left, x, y, z), _box_gap(boxes, right, x, y, z)
            swap = np.uint64(right_gap < left_gap)
            node, gap = left + swap, right_gap if right_gap < left_gap else left_gap
            other = left_gap if right_gap < left_gap else right_gap
            nodes[np.uint64(waiting)], gaps[np.uint64(waiting)] = right - swap, other
            waiting += other < best
        if gap >= best:
            continue
        for slot in range(np.uint64(spans[node, 0]), np.uint64(spans[node, 0] + spans[node, 1])):
            nx, ny, nz = planes[slot, 0, 0], planes[slot, 0, 1], planes[slot, 0, 2]
            if min_cosine > -1:
                cosine = nx * normal[0] + ny * normal[1] + nz * normal[2]
                if (cosine if signed else abs(cosine)) < min_cosine:
                    continue
            height, beyond = _height(planes, slot, 0, x, y, z), 0.0
            for k in range(1, 4):
                across = _height(planes, slot, k, x, y, z)
                beyond = across if across > beyond else beyond
            # A lower bound that is tight for long thin triangles too, and exact over the face.
            if height * height + beyond * beyond >= best:
                continue
            if beyond == 0:
                best, best_slot, dx, dy, dz = height * height, np.int64(slot), height * nx, height * ny, height * nz
                continue
            for k in range(3):
                n = (k + 1) % 3
                ax, ay, az = corners[slot, k, 0], corners[slot, k, 1], corners[slot, k, 2]
                ex, ey, ez = corners[slot, n, 0] - ax, corners[slot, n, 1] - ay, corners[slot, n, 2] - az
                along = ((x - ax) * ex + (y - ay) * ey + (z - az) * ez) / (ex * ex + ey * ey + ez * ez)
                along = along if along > 0 else 0.0
                along = along if along < 1 else 1.0
                ex, ey, ez = x - ax - along * ex, y - ay - along * ey, z - az - along * ez
                if ex * ex + ey * ey + ez * ez < best:
                    best, best_slot, dx, dy, dz = ex * ex + ey * ey + ez * ez, np.int64(slot), ex, ey, ez
    return faces[best_slot] if best_slot >= 0 else -1, query[0] - dx, query[1] - dy, query[2] - dz


@kernel
def _search(
    tree: TriangleTree,
    queries: np.ndarray,
    limit: float,
    normals: np.ndarray,
    min_cosine: float,
    signed: bool,
    closest: np.ndarray,
    faces: np.ndarray,
) -> None:
    stack, normal, bound = search_stack(), (0.0, 0.0, 0.0), min_cosine if len(normals) else -1.0
    for i in range(len(queries)):
        if len(normals):
            normal = normals[i, 0], normals[i, 1], normals[i, 2]
        query = queries[i, 0], queries[i, 1], queries[i, 2]
        faces[i], x, y, z = closest_point(tree, query, limit, normal, bound, signed, stack)
        if faces[i] >= 0:
            closest[i, 0], closest[i, 1], closest[i, 2] = x, y, z


@kernel
def _blend(
    planes: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    points: np.ndarray,
    slots: np.ndarray,
    slack: float,
    normals: np.ndarray,
    rims: np.ndarray,
    stack: np.ndarray,
    loop: np.ndarray,
) -> None:
    """`loop` sums the directions of the edges through a point. Where the surface is closed, each is run both ways."""
    for i in range(len(points)):
        if slots[i] < 0:
            continue
        x, y, z, own, beyond = points[i, 0], points[i, 1], points[i, 2], np.uint64(slots[i]), -np.inf
        for k in range(3):
            across = _height(planes, own, k + 1, x, y, z)
            beyond = across if across > beyond else beyond
            normals[i, k], loop[k] = planes[own, 0, k], 0
        if beyond < -slack:
            continue
        stack[0], waiting = 0, 1
        for k in range(3):
            normals[i, k] *= 1e-6  # all that is left where two faces lie back to back
        while waiting:
            waiting -= 1
            node = np.uint64(stack[waiting])
            if _box_gap(boxes, node, x, y, z) > slack * slack:
                continue
            if not spans[node, 1]:
                stack[waiting], stack[waiting + 1] = spans[node, 0], spans[node, 0] + 1
                waiting += 2
            for slot in range(np.uint64(spans[node, 0]), np.uint64(spans[node, 0] + spans[node, 1])):
                beyond, edges, ox, oy, oz = abs(_height(planes, slot, 0, x, y, z)), 0, 0.0, 0.0, 0.0
                for k in range(1, 4):
                    across = _height(planes, slot, k, x, y, z)
                    beyond = across if across > beyond else beyond
                    if across >= -slack:
                        ox, oy, oz = ox + planes[slot, k, 0], oy + planes[slot, k, 1], oz + planes[slot, k, 2]
                        edges += 1
                if beyond > slack or edges == 3:
                    continue
                twice = 2.0 if edges == 1 else 1.0  # an edge is a corner of 180 degrees
                sine = 0.5 * twice * math.sqrt(ox * ox + oy * oy + oz * oz)  # of half the corner's angle
                angle = 2 * math.asin(sine if sine < 1 else 1.0) if edges else 2 * math.pi
                nx, ny, nz = planes[slot, 0, 0], planes[slot, 0, 1], planes[slot, 0, 2]
                directions = ny * oz - nz * oy, nz * ox - nx * oz, nx * oy - ny * ox
                for k in range(3):
                    normals[i, k] += angle * planes[slot, 0, k]
                    loop[k] += twice * directions[k]
        rims[i] = abs(loop[0]) + abs(loop[1]) + abs(loop[2]) > 1e-2
        length = math.sqrt(normals[i, 0] ** 2 + normals[i, 1] ** 2 + normals[i, 2] ** 2)
        for k in range(3):
            normals[i, k] /= length
