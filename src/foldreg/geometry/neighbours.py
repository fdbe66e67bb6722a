"""The neighbours of many points at once, by a k-d tree: the k nearest, or all within a radius."""

from typing import NamedTuple

import numpy as np

from foldreg.geometry.compiled import inlined, kernel

_LEAF_SIZE = 24
_SHORTLIST = 128  # a power of two, so that a candidate's place fits in the low bits of its sort key
MOST_NEIGHBOURS = _SHORTLIST // 2


class Tree(NamedTuple):
    """Nodes in depth-first order, so that a search needs no stack: it steps into a node or jumps past it."""

    points: np.ndarray  # (N, 3) float32, leaf by leaf
    order: np.ndarray  # (N,) where each of them stood in the input
    boxes: np.ndarray  # (M, 6) the centre and half size of each node's bounds
    spans: np.ndarray  # (M, 3) each node's first point, the point after its last, and the node after its subtree

    def renumbered(self) -> Tree:
        """The same tree, with searches giving rows of its own `points`, in which neighbours lie side by side."""
        return self._replace(order=np.arange(len(self.order), dtype=np.int32))


def build_tree(points: np.ndarray) -> Tree:
    """Index finite (N, 3) points. They are held in float32, so centre them first."""
    tree = Tree(
        np.array(points, np.float32, order="C"),
        np.arange(len(points), dtype=np.int32),
        np.empty((2 * len(points), 6), np.float32),
        np.empty((2 * len(points), 3), np.int32),
    )
    nodes = _split(*tree, np.empty((len(points) + 1, 2), np.int32))
    boxes, spans = tree.boxes[:nodes], tree.spans[:nodes]
    spans[:, 2] = np.searchsorted(spans[:, 0], spans[:, 1])
    return tree._replace(boxes=boxes, spans=spans)


def nearest(tree: Tree, queries: np.ndarray, count: int) -> np.ndarray:
    """Indices (Q, count) of each query's neighbours, nearest first. They repeat where the tree holds too few."""
    if not 0 < count <= MOST_NEIGHBOURS:
        raise ValueError(f"count must be between 1 and {MOST_NEIGHBOURS}")
    found = np.empty((len(queries), min(count, len(tree.points))), np.int32)
    _search(*tree, np.ascontiguousarray(queries, np.float32), found, np.empty((2, _SHORTLIST + 1), np.int32))
    return found if found.shape[1] == count else np.take(found, np.arange(count), axis=1, mode="wrap")


def neighbourhoods(tree: Tree, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (Q, count) rows of `tree.points` that are nearest to each query, and the (Q,) radius that holds them."""
    rows = nearest(tree.renumbered(), queries, count)
    return rows, np.linalg.norm(tree.points[rows[:, -1]] - queries, axis=1)


def closest(tree: Tree, queries: np.ndarray, limit: float, hints: np.ndarray | None = None) -> np.ndarray:
    """The index (Q,) of each query's nearest point, or -1 past `limit`. A `renumbered` tree takes earlier answers as
    `hints`, which make the search quicker."""
    found = np.full(len(queries), -1, np.int32) if hints is None else hints.copy()
    _closest(*tree, np.ascontiguousarray(queries, np.float32), np.float32(limit**2), found)
    return found


def within(tree: Tree, queries: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """`starts` (Q + 1,) and `members`: the points within `radius` of query q are `members[starts[q]:starts[q + 1]]`.

    Memory grows with the neighbours found, so ask for wide balls a few hundred queries at a time.
    """
    queries, limit = np.ascontiguousarray(queries, np.float32), np.float32(radius**2)
    starts, members, done = np.zeros(len(queries) + 1, np.int64), np.empty(0, np.int32), 0
    while done < len(queries):
        room = np.empty(len(members) + 256 * len(queries) + _LEAF_SIZE, np.int32)
        members = np.concatenate([members, room])
        done = _collect(*tree, queries, limit, done, starts, members)
    return starts, members[: starts[-1]]


@inlined
def squared_gap(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    dx = abs(x - boxes[node, 0]) - boxes[node, 3]
    dy = abs(y - boxes[node, 1]) - boxes[node, 4]
    dz = abs(z - boxes[node, 2]) - boxes[node, 5]
    return np.float32(0.5) * (dx * (dx + abs(dx)) + dy * (dy + abs(dy)) + dz * (dz + abs(dz)))


@kernel
def _collect(
    points: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    queries: np.ndarray,
    limit: np.float32,
    first: int,
    starts: np.ndarray,
    members: np.ndarray,
) -> int:
    """Returns the query at which `members` ran out of room."""
    for query in range(first, len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        node, count = 0, starts[query]
        while node < len(boxes):
            if squared_gap(boxes, node, x, y, z) > limit:
                node = int(spans[node, 2])
                continue
            if spans[node, 2] == node + 1:
                if count + _LEAF_SIZE > len(members):
                    return query
                for i in range(np.uint32(spans[node, 0]), np.uint32(spans[node, 1])):
                    dx, dy, dz = x - points[i, 0], y - points[i, 1], z - points[i, 2]
                    members[np.uint64(count)] = order[i]
                    count += dx * dx + dy * dy + dz * dz <= limit
            node += 1
        starts[query + 1] = count
    return len(queries)


@kernel
def _closest(
    points: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    queries: np.ndarray,
    limit: np.float32,
    found: np.ndarray,
) -> None:
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        node, best, least = 0, np.int64(-1), limit
        start, end = np.int64(found[query]), np.int64(found[query] + 1)
        if start < 0:  # a first bound comes from the leaf on the query's side of every split
            while spans[node, 2] != node + 1:
                left, right = node + 1, int(spans[node + 1, 2])
                node = left if squared_gap(boxes, left, x, y, z) <= squared_gap(boxes, right, x, y, z) else right
            start, end, node = np.int64(spans[node, 0]), np.int64(spans[node, 1]), 0
        while start < end:
            for i in range(np.uint32(start), np.uint32(end)):
                dx, dy, dz = x - points[i, 0], y - points[i, 1], z - points[i, 2]
                squared = dx * dx + dy * dy + dz * dz
                best, least = (np.int64(i), squared) if squared < least else (best, least)
            start = end
            while node < len(boxes) and start == end:
                if squared_gap(boxes, node, x, y, z) >= least:
                    node = int(spans[node, 2])
                    continue
                if spans[node, 2] == node + 1:
                    start, end = np.int64(spans[node, 0]), np.int64(spans[node, 1])
                node += 1
        found[query] = order[best] if best >= 0 else -1


@kernel
def _split(points: np.ndarray, order: np.ndarray, boxes: np.ndarray, spans: np.ndarray, pending: np.ndarray) -> int:
    pending[0, 0], pending[0, 1] = 0, len(points)
    waiting, node = 1, 0
    while waiting:
        waiting -= 1
        start, end = np.int64(pending[waiting, 0]), np.int64(pending[waiting, 1])
        widest = 0
        for axis in range(3):
            low = high = points[start, axis]
            for i in range(start, end):
                low = points[i, axis] if points[i, axis] < low else low
                high = points[i, axis] if points[i, axis] > high else high
            boxes[node, axis], boxes[node, 3 + axis] = 0.5 * (low + high), 0.5 * (high - low)
            if boxes[node, 3 + axis] > boxes[node, 3 + widest]:
                widest = axis
        spans[node, 0], spans[node, 1] = start, end
        if end - start > _LEAF_SIZE:
            middle = start
            for i in range(start, end):  # swapping every time is quicker than a branch that cannot be predicted
                below = points[i, widest] < boxes[node, widest]
                order[i], order[middle] = order[middle], order[i]
                for axis in range(3):
                    points[i, axis], points[middle, axis] = points[middle, axis], points[i, axis]
                middle += below
            if not start < middle < end:  # the points coincide
                middle = (start + end) // 2
            pending[waiting, 0], pending[waiting, 1] = middle, end
            pending[waiting + 1, 0], pending[waiting + 1, 1] = start, middle
            waiting += 2
        node += 1
    return node


@kernel
def _search(
    points: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Collect all points within a guessed radius, then rank them by counting. Neither step branches on a distance."""
    keys, members = scratch[0], scratch[1]
    wanted = found.shape[1]
    levels = np.float32(1 << 22)
    squared_radius = (boxes[0, 3] ** 2 + boxes[0, 4] ** 2 + boxes[0, 5] ** 2) * wanted / len(points) + 1e-12
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        too_small, too_large, count = 0.0, 1e30, 0
        for _ in range(400):
            limit = np.float32(squared_radius)
            to_key = levels / limit
            node, count = 0, 0
            while node < len(boxes) and count < _SHORTLIST:
                if squared_gap(boxes, node, x, y, z) > limit:
                    node = int(spans[node, 2])
                    continue
                if spans[node, 2] == node + 1:
                    for i in range(np.uint32(spans[node, 0]), np.uint32(spans[node, 1])):
                        dx, dy, dz = x - points[i, 0], y - points[i, 1], z - points[i, 2]
                        squared = dx * dx + dy * dy + dz * dz
                        keys[np.uint32(count)] = np.int32(squared * to_key) * _SHORTLIST + count
                        members[np.uint32(count)] = i
                        count += (squared < limit) & (count < _SHORTLIST)
                node += 1
            if count < wanted:
                too_small = squared_radius
                squared_radius = 2 * too_small if too_large > 3 * too_small else 0.5 * (too_small + too_large)
            elif count == _SHORTLIST and squared_radius > 1.00001 * too_small + 1e-12:
                too_large = squared_radius
                squared_radius = 0.5 * (too_small + too_large)
            else:
                break
            if count < wanted and too_large < 1.00001 * too_small:  # a tie too large for the shortlist: any will do
                squared_radius = too_large
        padded = (count + 31) & ~31
        for i in range(count, padded):
            keys[i] = 0x7FFFFFFF
        farthest = 0
        for i in range(count):
            key, rank = keys[i], np.int32(0)
            for j in range(padded):
                rank = np.int32(rank + np.int32(keys[j] < key))
            if rank < wanted:
                found[query, rank] = order[members[i]]
            if rank == wanted - 1:
                farthest = key // _SHORTLIST
        squared_radius *= 1.4 * farthest / levels + 0.02
        squared_radius += 1e-12
