"""Exact closest points on a triangle mesh, by a bounding volume hierarchy, and the mesh's outward side at them."""

import math
from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import kernel, subroutine
from foldreg.geometry.vectors import Index, Vector, cross, dot, minus, plus, row

_LEAF_SIZE = 5
_BINS = 12
_DEEPEST = 128  # of a search's stack
_TOUCHING = 1e-10  # of the mesh's size: far above float64's rounding, far below any feature


class TriangleTree(NamedTuple):
    """A mesh's triangles, leaf by leaf and about `origin`. Those with no area or no finite corners are left out."""

    origin: np.ndarray  # (3,)
    corners: np.ndarray  # (T, 3, 3)
    planes: np.ndarray  # (T, 4, 4) unit normal and offset: of the face, then outwards across the edge from each corner
    boxes: np.ndarray  # (M, 2, 3) each node's least and greatest corner
    spans: np.ndarray  # (M, 3) a leaf's first triangle and their number, or the first child and 0; then the parent
    faces: np.ndarray  # (T,) the row of the mesh's faces that each triangle is
    slots: np.ndarray  # (F,) the reverse
    areas: np.ndarray  # (T,)


def build_triangle_tree(vertices: np.ndarray, faces: np.ndarray) -> TriangleTree:
    """Index (F, 3) `faces` of (V, 3) `vertices`, which need not be shared. The tree is empty if no face has an area."""
    vertices, faces = np.ascontiguousarray(vertices, np.float64), np.ascontiguousarray(faces, np.int64)
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ValueError(f"a face uses a vertex that is not among the {len(vertices):,}")
    bounds, order = np.empty((len(faces), 2, 3)), np.empty(len(faces), np.int64)
    count = _bound(vertices, faces, bounds, order)
    order, boxes, spans = order[:count], np.zeros((2 * count + 1, 2, 3)), np.zeros((2 * count + 1, 3), np.int32)
    nodes = _split(bounds, order, boxes, spans, np.empty((_BINS + 1, 2, 3)), np.empty((2, _BINS))) if count else 0
    origin, slots = boxes[0].mean(axis=0), np.full(len(faces), -1, np.int32)
    slots[order] = np.arange(count)
    corners, planes, areas = np.empty((count, 3, 3)), np.empty((count, 4, 4)), np.empty(count)
    _fill(vertices - origin, faces, order, corners, planes, areas)
    return TriangleTree(origin, corners, planes, boxes[:nodes] - origin, spans[:nodes].copy(), order, slots, areas)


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


def signed_distances(
    tree: TriangleTree, queries: np.ndarray, limit: float = math.inf, beside: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Distances (Q,), positive on the faces' front, and the (Q, 3) unit directions along which they are measured.

    The distance is NaN past `limit`, and where a query is past an open border by over `beside` times its height.
    On an edge or a corner, the sign comes from the normals of the faces that meet there, weighted by their angles
    (Baerentzen and Aanaes, 2005). They are found by position, so triangle soups and T-junctions need no repair.
    """
    queries = np.ascontiguousarray(queries, np.float64)
    closest, faces = closest_points(tree, queries, limit)
    distances = np.full(len(queries), np.nan)
    if len(tree.faces):
        size = float(np.abs(tree.boxes[0]).max())
        slack = _TOUCHING * size + 4 * np.spacing(np.abs(tree.origin).max())  # Adding the origin rounded each point.
        _sign(tree, queries, faces, slack, float(beside), 1e-6 * size, closest, distances)
    return distances, closest  # which now holds the directions


@subroutine
def _edge(vertices: np.ndarray, start: Index, end: Index) -> Vector:
    return minus(row(vertices, end), row(vertices, start))


@kernel
def _bound(vertices: np.ndarray, faces: np.ndarray, bounds: np.ndarray, order: np.ndarray) -> int:
    """List the faces that have an area, with their bounds. Returns their number."""
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        first, second = _edge(vertices, a, b), _edge(vertices, a, c)
        normal = cross(first, second)
        if 1e-24 * (dot(first, first) + dot(second, second)) ** 2 < dot(normal, normal) < np.inf:
            for axis in range(3):
                bounds[count, 0, axis] = min(vertices[a, axis], vertices[b, axis], vertices[c, axis])
                bounds[count, 1, axis] = max(vertices[a, axis], vertices[b, axis], vertices[c, axis])
            order[count] = face
            count += 1
    return count


@kernel
def _fill(
    vertices: np.ndarray,
    faces: np.ndarray,
    order: np.ndarray,
    corners: np.ndarray,
    planes: np.ndarray,
    areas: np.ndarray,
) -> None:
    for slot in range(len(order)):
        face = order[slot]
        normal = cross(_edge(vertices, faces[face, 0], faces[face, 1]), _edge(vertices, faces[face, 0], faces[face, 2]))
        areas[slot] = 0.5 * math.sqrt(dot(normal, normal))
        for k in range(4):
            corner = faces[face, max(k - 1, 0)]
            direction = cross(_edge(vertices, corner, faces[face, k % 3]), normal) if k else normal
            scale = 1 / math.sqrt(dot(direction, direction))
            planes[slot, k, 3] = -scale * dot(direction, row(vertices, corner))
            for axis in range(3):
                planes[slot, k, axis] = scale * direction[axis]
                corners[slot, max(k - 1, 0), axis] = vertices[corner, axis]


@subroutine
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
    """Halve nodes level by level, sorting `bounds` and `order` as they go. Returns the number of nodes."""
    spans[0, 1], node, nodes, level_end, depth = len(order), 0, 1, 1, 0
    while node < nodes:
        if node == level_end:
            level_end, depth = nodes, depth + 1
        start, end = np.int64(spans[node, 0]), np.int64(spans[node, 0] + spans[node, 1])
        node += 1
        if end - start <= _LEAF_SIZE:
            continue
        axis, cut = _choose_cut(bounds, start, end, bins, tally)
        middle = start
        for i in range(np.uint64(start), np.uint64(end if depth < _DEEPEST - 40 else start)):  # within the stack
            j, is_below = np.uint64(middle), bounds[i, 0, axis] + bounds[i, 1, axis] < 2 * cut
            order[i], order[j] = order[j], order[i]
            for k in range(3):
                bounds[i, 0, k], bounds[j, 0, k] = bounds[j, 0, k], bounds[i, 0, k]
                bounds[i, 1, k], bounds[j, 1, k] = bounds[j, 1, k], bounds[i, 1, k]
            middle += is_below
        middle = middle if start < middle < end else (start + end) // 2
        spans[node - 1, 0], spans[node - 1, 1] = nodes, 0
        spans[nodes, 0], spans[nodes, 1] = start, middle - start
        spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, end - middle
        spans[nodes, 2] = spans[nodes + 1, 2] = node - 1
        nodes += 2
    for node in range(nodes - 1, -1, -1):
        first, count = np.int64(spans[node, 0]), spans[node, 1]
        for i in range(first, first + (count or 2)):
            _grow(boxes, np.int64(node), bounds if count else boxes, i, i == first)
    return nodes


@subroutine
def _choose_cut(bounds: np.ndarray, start: Index, end: Index, bins: np.ndarray, tally: np.ndarray) -> tuple[int, float]:
    """The axis and the place to cut at. A sample of the triangles tells it well enough."""
    sample = range(start, end, 1 + (end - start) // 128)
    best_axis, cut, widest, longest = 0, 0.0, -1.0, 0.0
    for axis in range(3):
        low, high = np.inf, -np.inf
        for i in sample:
            middle, length = 0.5 * (bounds[i, 0, axis] + bounds[i, 1, axis]), bounds[i, 1, axis] - bounds[i, 0, axis]
            low, high = middle if middle < low else low, middle if middle > high else high
            longest = length if length > longest else longest
        bins[_BINS, 0, axis], bins[_BINS, 1, axis] = low, high
        if high - low > widest:
            best_axis, cut, widest = axis, 0.5 * (low + high), high - low
    if longest < 0.5 * widest or end - start <= 4 * _LEAF_SIZE:  # The middle suits small triangles.
        return best_axis, cut
    # Long ones, as CAD makes them, are cut where the surface area heuristic is least (Wald, 2007).
    least, lows, highs = np.inf, row(bins[_BINS], np.int64(0)), row(bins[_BINS], np.int64(1))
    for axis in range(3):
        step = (highs[axis] - lows[axis]) * (1.000001 / _BINS) + 1e-300
        for k in range(_BINS):
            tally[0, k] = 0
        for i in sample:
            k = int((0.5 * (bounds[i, 0, axis] + bounds[i, 1, axis]) - lows[axis]) / step) % _BINS
            _grow(bins, k, bounds, i, tally[0, k] == 0)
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
                    least, best_axis, cut = cost + tally[1, k + 1], axis, lows[axis] + (k + 1) * step
    return best_axis, cut


@subroutine
def _box_gap(boxes: np.ndarray, node: Index, x: float, y: float, z: float) -> float:
    """The squared distance to a node's box."""
    total = 0.0
    for axis, value in enumerate((x, y, z)):
        below, above = boxes[node, 0, axis] - value, value - boxes[node, 1, axis]
        gap = below if below > above else above
        total += gap * (gap + abs(gap))
    return 0.5 * total


@subroutine
def _height(planes: np.ndarray, slot: Index, k: int, x: float, y: float, z: float) -> float:
    return planes[slot, k, 0] * x + planes[slot, k, 1] * y + planes[slot, k, 2] * z + planes[slot, k, 3]


@subroutine
def search_stack() -> tuple[np.ndarray, np.ndarray]:
    """Working memory for `closest_point`: make it once, outside the loop over queries."""
    return np.zeros(_DEEPEST, np.uint32), np.empty(_DEEPEST)


@subroutine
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
    origin, corners, planes, boxes, spans, faces, _, _ = tree
    nodes, gaps = stack
    x, y, z = query[0] - origin[0], query[1] - origin[1], query[2] - origin[2]
    best, best_slot, dx, dy, dz = limit * limit * (1 + 1e-15) + 1e-300, np.int64(-1), 0.0, 0.0, 0.0
    if not (len(faces) and abs(x) + abs(y) + abs(z) < 1e150):
        return -1, x, y, z
    # Near the last query's leaf, it is quicker to climb from there than to come down from the root.
    reached = np.uint64(nodes[-1] if nodes[-1] < len(spans) else 0)
    size = 0.0
    for axis in range(3):
        size += boxes[reached, 1, axis] - boxes[reached, 0, axis]
    reached = reached if _box_gap(boxes, reached, x, y, z) < 16 * size * size else np.uint64(0)
    nodes[0], gaps[0], waiting = reached, 0.0, 1
    while waiting or reached:
        if waiting:
            waiting -= 1
            node, gap = np.uint64(nodes[waiting]), gaps[waiting]
        else:
            node = np.uint64(np.int64(reached) + 2 * (np.int64(reached) & 1) - 1)  # its sibling
            reached, gap = np.uint64(spans[reached, 2]), _box_gap(boxes, node, x, y, z)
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
        before = best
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
                if _height(planes, slot, k + 1, x, y, z) < -1e-6 * beyond:
                    continue  # Only an edge that faces the query can be closest.
                n = (k + 1) % 3
                ax, ay, az = corners[slot, k, 0], corners[slot, k, 1], corners[slot, k, 2]
                ex, ey, ez = corners[slot, n, 0] - ax, corners[slot, n, 1] - ay, corners[slot, n, 2] - az
                along = ((x - ax) * ex + (y - ay) * ey + (z - az) * ez) / (ex * ex + ey * ey + ez * ez)
                along = along if along > 0 else 0.0
                along = along if along < 1 else 1.0
                ex, ey, ez = x - ax - along * ex, y - ay - along * ey, z - az - along * ez
                if ex * ex + ey * ey + ez * ez < best:
                    best, best_slot, dx, dy, dz = ex * ex + ey * ey + ez * ez, np.int64(slot), ex, ey, ez
        nodes[-1] = node if best < before else nodes[-1]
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
def _sign(
    tree: TriangleTree,
    queries: np.ndarray,
    faces: np.ndarray,
    slack: float,
    beside: float,
    rounding: float,
    closest: np.ndarray,
    distances: np.ndarray,
) -> None:
    origin, planes, slots, stack = tree.origin, tree.planes, tree.slots, search_stack()[0]
    for i in range(len(queries)):
        if faces[i] < 0:
            continue
        slot, offset = np.uint64(slots[faces[i]]), minus(row(queries, i), row(closest, i))
        x, y, z = closest[i, 0] - origin[0], closest[i, 1] - origin[1], closest[i, 2] - origin[2]
        normal, on_border, beyond = (planes[slot, 0, 0], planes[slot, 0, 1], planes[slot, 0, 2]), False, -np.inf
        for k in range(1, 4):
            across = _height(planes, slot, k, x, y, z)
            beyond = across if across > beyond else beyond
        if beyond >= -slack:
            normal, on_border = _pseudonormal(planes, tree.boxes, tree.spans, (x, y, z), normal, slack, stack)
        height, squared = dot(offset, normal), dot(offset, offset)
        if on_border and squared > height * height + (beside * height) ** 2 + rounding * rounding:
            continue
        distances[i] = math.copysign(math.sqrt(squared), height)
        for axis in range(3):
            closest[i, axis] = offset[axis] / distances[i] if squared > slack * slack else normal[axis]


@subroutine
def _pseudonormal(
    planes: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    point: Vector,
    own: Vector,
    slack: float,
    stack: np.ndarray,
) -> tuple[Vector, bool]:
    """The unit normal on an edge or a corner, and whether that is on an open border."""
    x, y, z = point
    total = plus((0.0, 0.0, 0.0), 1e-6, own)  # all that is left where two faces lie back to back
    loop = 0.0, 0.0, 0.0  # the sum of the edges' directions: where the surface is closed, each is run both ways
    stack[0], waiting = 0, 1
    while waiting:
        waiting -= 1
        node = np.uint64(stack[waiting])
        if _box_gap(boxes, node, x, y, z) > slack * slack:
            continue
        if not spans[node, 1]:
            stack[waiting], stack[waiting + 1] = spans[node, 0], spans[node, 0] + 1
            waiting += 2
        for slot in range(np.uint64(spans[node, 0]), np.uint64(spans[node, 0] + spans[node, 1])):
            beyond, edges, outwards = abs(_height(planes, slot, 0, x, y, z)), 0, (0.0, 0.0, 0.0)
            for k in range(1, 4):
                across = _height(planes, slot, k, x, y, z)
                beyond = across if across > beyond else beyond
                if across >= -slack:
                    outwards = plus(outwards, 1.0, (planes[slot, k, 0], planes[slot, k, 1], planes[slot, k, 2]))
                    edges += 1
            if beyond > slack or edges == 3:
                continue
            twice = 2.0 if edges == 1 else 1.0  # an edge is a corner of 180 degrees
            sine = 0.5 * twice * math.sqrt(dot(outwards, outwards))  # of half the corner's angle
            normal = planes[slot, 0, 0], planes[slot, 0, 1], planes[slot, 0, 2]
            total = plus(total, 2 * math.asin(sine if sine < 1 else 1.0) if edges else 2 * math.pi, normal)
            loop = plus(loop, twice, cross(normal, outwards))
    return plus((0.0, 0.0, 0.0), 1 / math.sqrt(dot(total, total)), total), dot(loop, loop) > 1e-4
