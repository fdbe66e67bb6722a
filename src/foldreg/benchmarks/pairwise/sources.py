"""Finding sets in folders and ZIP archives, and reading their views and true poses."""

import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, cast

import numpy as np

from foldreg.benchmarks.truths import TRUTH_FILE, Place, find_file, read_conf, read_poses, read_records
from foldreg.cloud import Cloud
from foldreg.errors import InputError
from foldreg.io import read
from foldreg.io.damage import check_memory, named
from foldreg.io.folders import visible_entries

ROOM_WORD = "tum_room"
ROOM_TRUTH_FILE = "groundTruth_pairwise.txt"
RESOLUTION_FILE = "MeshRes.txt"
_SIDE_FILES = {name.lower() for name in (TRUTH_FILE, ROOM_TRUTH_FILE, RESOLUTION_FILE)}
_DEEPEST = 3  # folders below the one given


@dataclass(frozen=True, eq=False)
class Source:
    """A set whose views are not read yet.

    Attributes:
        files: the views that have a true pose, in natural order.
        left_out: those that have none.
        truths: for each (i, j) with i < j, the 4x4 that takes view j onto view i.
    """

    name: str
    folder: Place
    files: list[Place]
    left_out: list[Place]
    truths: dict[tuple[int, int], np.ndarray]


@contextmanager
def open_sources(paths: Sequence[Path]) -> Iterator[list[Source]]:
    """The sets in these folders, ZIP archives and truth files. Archives stay open for the block."""
    with ExitStack() as archives:
        sources = [source for path in paths for source in _sources_in(path, archives)]
        for name, count in Counter(source.name.casefold() for source in sources).items():
            if count > 1:
                raise InputError(f"sets: two are called {name!r}, so their results could not be told apart")
        yield sources


def read_view(file: Place) -> Cloud:
    if isinstance(file, Path):
        return read(file)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"view{file.suffix}")
        with named(str(file)), unpacking(), file.open("rb") as packed, copy.open("wb") as unpacked:
            check_memory(file.root.getinfo(file.at).file_size)
            shutil.copyfileobj(packed, unpacked)
        try:
            return replace(read(copy), name=str(file))
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(file))) from error


@contextmanager
def unpacking(name: str = "") -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: a password, or Deflate64
        raise InputError(f"{name}cannot be unpacked as ZIP ({error}); unpack it and give the folder") from error


def _sources_in(path: Path, archives: ExitStack) -> list[Source]:
    with named(path):
        path.stat()
    given = Path(path).resolve()
    with unpacking(f"{path}: "):
        if given.is_dir():
            truth_files, name = _truth_files(path if path.name == given.name else given), given.name
        elif given.suffix.lower() == ".conf" or given.name.lower() in _SIDE_FILES:
            truth_files, name = [path], given.stem if given.suffix.lower() == ".conf" else given.parent.name
        else:
            with named(path):
                archive = archives.enter_context(zipfile.ZipFile(path))
            truth_files, name = _truth_files(zipfile.Path(archive)), given.stem
        if not truth_files:
            raise InputError(f"{path}: holds neither a {TRUTH_FILE} nor a Stanford .conf file")
        return [_source(file, name if len(truth_files) == 1 else _own_name(file)) for file in truth_files]


def _own_name(truth_file: Place) -> str:
    return truth_file.stem if truth_file.suffix.lower() == ".conf" else _folder_of(truth_file).name


def _folder_of(file: Place) -> Place:
    return cast(Place, file.parent)


def _entries(folder: Any) -> list[Place]:
    with named(str(folder)):
        return list(visible_entries(folder))


def _truth_files(folder: Place, depth: int = 0) -> list[Place]:
    """One for each set: the folder's own, or else those of the folders in it."""
    entries = _entries(folder)
    plain, room = find_file(folder, TRUTH_FILE), find_file(folder, ROOM_TRUTH_FILE)
    if ROOM_WORD in folder.name.lower() and (plain or room):
        return [room or folder / ROOM_TRUTH_FILE]
    if own := plain or room:
        return [own]
    if confs := [
        entry for entry in entries if entry.suffix.lower() == ".conf" and entry.is_file() and read_conf(entry)
    ]:
        return confs
    inner = [entry for entry in entries if entry.is_dir()] if depth < _DEEPEST else []
    return [file for entry in inner for file in _truth_files(entry, depth + 1)]


def _source(truth_file: Place, name: str) -> Source:
    folder = _folder_of(truth_file)
    files = [entry for entry in _entries(folder) if entry.is_file() and entry.name.lower() not in _SIDE_FILES]
    left_out = []
    if truth_file.name.lower() == ROOM_TRUTH_FILE.lower():
        views = [file for file in files if file.suffix.lower() == ".ply"]
        truths = _read_room_truths(truth_file, len(views))
    else:
        is_conf = truth_file.suffix.lower() == ".conf"
        poses = read_conf(truth_file) if is_conf else read_poses(truth_file)
        views = [file for file in files if file.name in poses]
        if not is_conf:  # several .conf files may share one folder's scans
            kinds = {view.suffix.lower() for view in views} - {".txt"}
            left_out = [file for file in files if file.suffix.lower() in kinds and file.name not in poses]
        pairs = combinations(enumerate(poses[view.name] for view in views), 2)
        truths = {(i, j): np.linalg.solve(target, source) for (i, target), (j, source) in pairs}
    if len(views) < 2:
        raise InputError(f"{truth_file}: names fewer than two of the folder's files; names must match in case too")
    return Source(name, folder, views, left_out, truths)


def _read_room_truths(path: Place, view_count: int) -> dict[tuple[int, int], np.ndarray]:
    records = read_records(path)
    names = {pair: f"{place}_{pair[0]}_{pair[1]}.ply" for place, pair in enumerate(combinations(range(view_count), 2))}
    if missing := next((name for name in names.values() if name not in records), None):
        raise InputError(f"{path}: has no record {missing}, which the folder's {view_count} PLY files need")
    return {pair: records[name] for pair, name in names.items()}
