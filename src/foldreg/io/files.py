"""Reading and writing a cloud in whichever format its path names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io.arrays import array_cloud, object_cloud, to_array
from foldreg.io.atomic import atomic_write, check_writable, finding_cause
from foldreg.io.columns import given_names
from foldreg.io.damage import check_memory, existing_file, named
from foldreg.io.formats import BAGS, format_of, is_bag, split_choice
from foldreg.io.streams import Stream


def read(path: str | os.PathLike[str], columns: str | Sequence[str] | None = None) -> Cloud:
    """Read a cloud or a mesh, with every row and attribute of the file.

    Args:
        path: its extension, in any case, gives the format. `drive.bag#/points@12` chooses a bag's topic and message.
        columns: names for the columns of a text, `.npy` or `.bin` table, such as "id,y,x,z".

    Raises:
        InputError: the file is missing, empty, damaged or ambiguous.
    """
    return as_cloud(open_stream(path, columns))


def open_stream(path: str | os.PathLike[str], columns: str | Sequence[str] | None = None) -> Stream:
    """Like `read`, but where the format allows, the rows are read in chunks each time that they are needed."""
    with named(path), np.errstate(all="ignore"):
        file, choice = split_choice(path)
        form = BAGS if file.is_dir() and is_bag(file) else format_of(existing_file(file))
        if columns is not None and not form.takes_column_names:
            raise InputError("names its own columns; column names are for text, .npy and .bin tables")
        check_memory(form.memory * file.stat().st_size)
        found = form.module().read(file, **(choice if columns is None else {"names": given_names(columns)}))
        stream = found if isinstance(found, Stream) else Stream.of(found)
        if not stream.count:
            raise InputError("holds no points")

    def chunks(attributes: bool) -> Iterator[Cloud]:
        with named(path):
            yield from stream.read(attributes)

    return replace(stream, read=chunks).map(lambda chunk: replace(chunk, name=os.fspath(path)))


def as_stream(source: Any, name: str = "cloud") -> Stream:
    """A Stream from anything that `as_cloud` takes."""
    if isinstance(source, str | os.PathLike):
        return open_stream(source)
    return source if isinstance(source, Stream) else Stream.of(as_cloud(source, name))


def as_cloud(source: Any, name: str = "cloud") -> Cloud:
    """A Cloud from a path, a Cloud, a Stream, a list, an array, a tensor, or an Open3D or trimesh object.

    The points may share memory with `source`, which is never modified. Messages call it `name`, unless it is a file.
    """
    if isinstance(source, str | os.PathLike):
        return read(source)
    if isinstance(source, Stream):
        return source.whole()
    if isinstance(source, Cloud):
        with named(source.name):
            points = array_cloud(to_array(source.points)).points
        return source if points is source.points else replace(source, points=points)
    with named(name):
        return replace(object_cloud(source), name=name)


def check_output(path: str | os.PathLike[str], cloud: Cloud | None = None, overwrite: bool = False) -> None:
    """Raise InputError now if `write` would refuse `path`, or this cloud in its format."""
    with named(path):
        form = format_of(path, to_write=True)
        form.module()
        if cloud is not None and form.needs_faces and cloud.faces is None:
            raise InputError(f"STL holds only triangles, and {cloud.name} has none; write .ply")
    check_writable(path, overwrite=overwrite)


def write(path: str | os.PathLike[str], cloud: Any, overwrite: bool = False) -> list[str]:
    """Write a Cloud, or anything that `as_cloud` takes, in the format of the path's extension.

    The file appears whole or not at all, and replaces another only with `overwrite`.

    Returns:
        What the format could not hold, in words; empty where nothing was lost.
    """
    with staged_write(path, cloud, overwrite) as lost:
        return lost


@contextmanager
def staged_write(path: str | os.PathLike[str], cloud: Any, overwrite: bool = False) -> Iterator[list[str]]:
    """Like `write`, but the file appears only when the block ends."""
    stream = as_stream(cloud)
    cloud = stream.head
    check_output(path, cloud, overwrite)
    form = format_of(path)
    with named(path):
        for name, column in cloud.attributes.items():
            if np.shape(column)[:1] != (len(cloud),):
                raise InputError(f"the attribute {name} does not have a row for each of the {len(cloud):,} points")
    with atomic_write(path, overwrite=overwrite) as temporary:
        with named(path), finding_cause(temporary), np.errstate(all="ignore"):
            lost = form.module().write(temporary, stream if form.writes_streams else stream.whole())
        yield list(dict.fromkeys(lost + form.cannot_hold(cloud)))
