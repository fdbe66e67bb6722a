"""Checks on the compressed part of a LAZ file, which has no checksum."""

import struct
from pathlib import Path

import laspy
import lazrs
import numpy as np

from foldreg.errors import InputError
from foldreg.io.damage import cut_short

_POINTWISE = b"\1\0"  # The compressor of LASzip 1, which wrote all the points as one chunk, with no table.
_CHUNK_SIZE_AT = 12
_OFFSET_SIZE = 8  # The table's offset comes before the first chunk.


def is_unchunked(header: laspy.LasHeader) -> bool:
    return bytes(_record(header).record_data[:2]) == _POINTWISE


def declare_one_chunk(header: laspy.LasHeader) -> None:
    """An unchunked file gives its chunk size as 0, which makes lazrs look for a table."""
    data = bytearray(_record(header).record_data)
    struct.pack_into("<I", data, _CHUNK_SIZE_AT, header.point_count)
    _record(header).record_data = bytes(data)


def checked_chunks(path: Path, header: laspy.LasHeader) -> list[tuple[int, int]]:
    """The points and bytes in each chunk. lazrs ends the process where a damaged table asks for too much memory."""
    size = path.stat().st_size
    layout = lazrs.LazVlr(_record(header).record_data)
    if layout.item_size() != header.point_format.size:
        raise InputError("is damaged: its compressed points are not of the size in its header")
    if is_unchunked(header):
        return []
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        table_start = int.from_bytes(file.read(8), "little", signed=True)
        if table_start == -1:  # A writer that could not seek back put it at the end.
            file.seek(size - 8)
            table_start = int.from_bytes(file.read(8), "little")
        if not header.offset_to_point_data < table_start <= size - 8:
            raise cut_short(header.point_count)
        file.seek(table_start + 4)
        if int.from_bytes(file.read(4), "little") > size // 8:
            raise InputError("is damaged: its table of compressed chunks makes no sense")
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, layout)
    if sum(length for _, length in chunks) > size or sum(count for count, _ in chunks) < header.point_count:
        raise cut_short(header.point_count)
    if max(count for count, _ in chunks) > max(header.point_count, 10**7):
        raise InputError("is damaged: its table of compressed chunks makes no sense")
    return chunks


def check_intact(path: Path, reader: laspy.LasReader) -> None:
    """Tell stale bounds from damage by compressing each chunk again.

    One wrong byte scatters the points after it, and those no longer compress to the bytes that end the chunk.
    """
    layout = lazrs.LazVlr(_record(reader.header).record_data)
    with path.open("rb") as file:
        file.seek(reader.header.offset_to_point_data + _OFFSET_SIZE)
        for count, length in checked_chunks(path, reader.header):
            if len(records := reader.read_points(count)):
                again = lazrs.compress_points(layout, np.frombuffer(records.memoryview(), np.uint8), False)
                if again[_OFFSET_SIZE : _OFFSET_SIZE + length] != file.read(length):
                    raise InputError("is damaged: its points lie far outside the bounds in its header")


def _record(header: laspy.LasHeader) -> laspy.VLR:
    return header.vlrs.get("LasZipVlr")[0]
