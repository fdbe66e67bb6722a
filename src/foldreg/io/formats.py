"""Which module reads and writes each extension, and what its format can hold."""

import importlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from foldreg.cloud import Cloud
from foldreg.errors import InputError

GRID = "the grid of rows and columns"
_CHOICE_IN_BAG = re.compile(r"(.+?)(?:#([^#@]+))?(?:@([0-9]{1,18}))?", re.DOTALL)
_CHOICE_IN_PROJECT = re.compile(r"(.+\.(?:e57|ptx))(?:#([^/\\]+)|@([0-9]{1,9}))", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Format:
    """A module of `foldreg.io`. Its `read(path)` gives a Cloud or a Stream, and its `write` lists what was lost."""

    name: str
    extensions: tuple[str, ...]
    holds_faces: bool = False
    needs_faces: bool = False
    holds_crs: bool = False
    holds_scan_poses: bool = False
    holds_grid: bool = False
    takes_column_names: bool = False
    writable: bool = True
    writes_streams: bool = False  # Otherwise `write` takes a Cloud.
    memory: int = 0  # About what reading takes, in file sizes, where the file is always read whole.

    def module(self) -> ModuleType:
        """Imported on first use, as some bring in large libraries."""
        return importlib.import_module(f"foldreg.io.{self.name}")

    def cannot_hold(self, cloud: Cloud) -> list[str]:
        """What is lost of `cloud` in this format, attributes aside."""
        lost = ["faces"] * (cloud.faces is not None and not self.holds_faces)
        lost += ["the coordinate system"] * (cloud.crs is not None and not self.holds_crs)
        lost += ["the scanners' poses"] * (cloud.scan_poses is not None and not self.holds_scan_poses)
        lost += [GRID] * (cloud.grid_height > 1 and not self.holds_grid)
        if cloud.native and not cloud.native_to(self.name):
            lost += cloud.native.contents
        return lost


BAGS = Format("bags", (".bag", ".mcap", ".db3"), writable=False)
FORMATS = (
    Format("ply", (".ply",), holds_faces=True, writes_streams=True),
    Format("pcd", (".pcd",), holds_grid=True, writes_streams=True),
    Format("las", (".las", ".laz"), holds_crs=True, writes_streams=True),
    Format("e57", (".e57",), holds_crs=True, holds_scan_poses=True, writes_streams=True),
    Format(
        "text", (".xyz", ".txt", ".asc", ".csv", ".tsv", ".pts"), takes_column_names=True, writes_streams=True, memory=3
    ),
    Format("text", (".xyzn", ".xyzrgb"), takes_column_names=True, writable=False, memory=3),
    Format("obj", (".obj",), holds_faces=True, memory=6),
    Format("stl", (".stl",), holds_faces=True, needs_faces=True, memory=3),
    Format("off", (".off",), writable=False, memory=6),
    Format("glb", (".glb",), writable=False, memory=6),
    Format("ptx", (".ptx",), writable=False),
    BAGS,
    Format("raw_floats", (".bin",), takes_column_names=True, writes_streams=True),
    Format("npy", (".npy",), holds_grid=True, takes_column_names=True, memory=2),
    Format("npz", (".npz",), holds_faces=True, holds_grid=True),
)


def format_of(path: str | os.PathLike[str], *, to_write: bool = False) -> Format:
    """The format that a path's extension stands for, in any case."""
    known = {suffix: form for form in FORMATS for suffix in form.extensions if form.writable or not to_write}
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        problem = f"foldreg does not {'write' if to_write else 'read'} {suffix} files" if suffix else "has no extension"
        raise InputError(f"{problem}; use one of {' '.join(known)}")
    return known[suffix]


def split_choice(path: str | os.PathLike[str]) -> tuple[Path, dict[str, Any]]:
    """A path such as `drive.bag#/points@12` as the file, and the topic and message chosen in it.

    `site.e57#Hall` and `site.ptx@3` choose a project's station, by its name or by its number from 0.
    """
    if (match := _CHOICE_IN_PROJECT.fullmatch(os.fspath(path))) and not Path(path).exists():
        return Path(match[1]), {"station": match[2] or int(match[3])}
    match = _CHOICE_IN_BAG.fullmatch(os.fspath(path))
    if match and (match[2] or match[3]) and not Path(path).exists() and is_bag(Path(match[1])):
        return Path(match[1]), {"topic": match[2], "index": match[3] and int(match[3])}
    return Path(path), {}


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether a file's format is one whose columns the user may name."""
    return any(form.takes_column_names and Path(path).suffix.lower() in form.extensions for form in FORMATS)


def is_bag(path: Path) -> bool:
    """ROS 2 records into a folder, with a list of its files."""
    if (path / "metadata.yaml").is_file():
        return any(file.suffix in BAGS.extensions for file in path.iterdir())
    return path.suffix.lower() in BAGS.extensions and not path.is_dir()
