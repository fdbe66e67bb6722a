"""A cloud that is read a chunk at a time, so that a file of any size takes little memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foldreg.cloud import AXES, WITHHELD, Cloud
from foldreg.io.damage import check_memory, cut_short, named
from foldreg.io.records import Columns, blocks, columns_of, finite_bounds

CHUNK_ROWS = 250_000  # A multiple of the 50,000 points that LAZ compresses together.


@dataclass(frozen=True)
class Stream:
    """`count` points, as Clouds that share their attributes' names and types and all that is not a row.

    Attributes:
        head: the first chunk. A mesh, or any cloud that is in memory, is one chunk.
        read: starts a pass over all the chunks. Given False, it may leave out the attributes but `withheld`.
    """

    count: int
    head: Cloud
    read: Callable[[bool], Iterator[Cloud]]

    @classmethod
    def of(cls, cloud: Cloud) -> Stream:
        """A cloud that is already in memory."""
        return cls(len(cloud), cloud, lambda _: iter([cloud]))

    @classmethod
    def start(cls, count: int, read: Callable[[bool], Iterator[Cloud]]) -> Stream:
        """Read the first chunk now, so that a file of the wrong kind is refused before any work."""
        return cls(count, next(read(True)), read)

    @property
    def is_whole(self) -> bool:
        """Whether the head is all of it."""
        return len(self.head) == self.count

    def chunks(self, attributes: bool = True) -> Iterator[Cloud]:
        """Each chunk in turn."""
        return iter([self.head]) if self.is_whole else self.read(attributes)

    def map(self, change: Callable[[Cloud], Cloud]) -> Stream:
        """The stream with a `change`, which must keep every row, made to each chunk as it is read."""
        return Stream(self.count, change(self.head), lambda attributes: map(change, self.chunks(attributes)))

    def whole(self) -> Cloud:
        """All the chunks as one Cloud."""
        if self.is_whole:
            return self.head
        examples = [self.head.points, *self.head.attributes.values()]
        with named(self.head.name):
            check_memory(self.count * sum(example[:1].nbytes for example in examples))
        arrays = [np.empty((self.count, *example.shape[1:]), example.dtype) for example in examples]
        start = 0
        for chunk in self.chunks():
            for array, part in zip(arrays, [chunk.points, *chunk.attributes.values()], strict=True):
                array[start : start + len(chunk)] = part
            start += len(chunk)
        return self._with_rows(arrays)

    def extremes(self) -> Cloud:
        """A few rows that ask as much of a format as the whole cloud does, for a writer to choose its header by."""
        parts = [
            [
                _extreme_points(chunk.points[block]),
                *(_extreme_values(column[block]) for column in chunk.attributes.values()),
            ]
            for chunk in self.chunks()
            for block in blocks(len(chunk), CHUNK_ROWS)  # A cloud in memory is one chunk of any size.
        ]
        return self._with_rows([np.concatenate(column) for column in zip(*parts, strict=True)])

    def _with_rows(self, arrays: list[np.ndarray]) -> Cloud:
        points, *columns = arrays
        native = self.head.native
        if native:  # It stays as stale or as fresh as it was.
            native = replace(native, rows=len(points) + native.rows - len(self.head))
        attributes = dict(zip(self.head.attributes, columns, strict=True))
        return replace(self.head, points=points, attributes=attributes, native=native)


def _extreme_points(points: np.ndarray) -> np.ndarray:
    """The corners of the bounds, and the point that float32 rounds the most."""
    finite = np.isfinite(points)
    if not finite.all():
        points = points[finite.all(axis=1)]
    if not len(points):
        return np.full((3, 3), np.nan)
    return np.stack([*finite_bounds(points), points[np.abs(points - points.astype(np.float32)).argmax() // 3]])


def _extreme_values(column: np.ndarray) -> np.ndarray:
    """The least value, the greatest, and one that is not a whole number if there is any."""
    if column.dtype.kind not in "iuf":
        return column[[0, 0, 0]]
    odd = (column != np.rint(column)).argmax() // column[0].size if column.dtype.kind == "f" else 0
    return np.stack([np.fmin.reduce(column), np.fmax.reduce(column), column[odd]])


def stream_records(path: Path, offset: int, row: np.dtype, count: int, assemble: Callable[[Columns], Cloud]) -> Stream:
    """The `count` packed rows at `offset` in a file. `assemble` makes a Cloud of a chunk's columns."""

    def read(attributes: bool) -> Iterator[Cloud]:
        # Not mapped, since each page of a map that is touched would count against the process's memory.
        with path.open("rb") as file:
            file.seek(offset)
            for start in range(0, count, CHUNK_ROWS):
                records = np.fromfile(file, row, wanted := min(CHUNK_ROWS, count - start))
                if len(records) < wanted:
                    raise cut_short(count, start + len(records))
                columns = columns_of(records)
                needed = (name for name in columns if attributes or name.lower() in (*AXES, WITHHELD))
                yield assemble({name: columns[name] for name in needed})

    return Stream.start(count, read)
