"""What the commands that read and write clouds have in common."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import numpy as np

    from foldreg.cloud import CoordinateSystem
    from foldreg.io import Stream

Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
Columns = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="Names for the columns of a text, .npy or .bin table, such as id,y,x,z."),
]


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    typer.echo(message, err=True)


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Show a spinner on stderr, where that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(activity)):
        yield


def same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def columns_for(paths: list[Path], columns: str | None) -> list[str | None]:
    """`--columns` for each of several inputs: it applies to the tables, and to `.bin` files if there is no other."""
    from foldreg.io.formats import is_table

    tables = [path for path in paths if is_table(path)]
    named = {*([path for path in tables if path.suffix.lower() != ".bin"] or tables or paths)}
    return [columns if path in named else None for path in paths]


def load(path: Path, columns: str | None = None) -> Stream:
    """Open a cloud, showing progress."""
    from foldreg import io

    with working(f"Reading {path}"):
        return io.open_stream(path, columns)


def moved(cloud: Stream, transform: np.ndarray, crs: CoordinateSystem | None) -> Stream:
    """A cloud moved into the coordinate system `crs`."""
    from foldreg import io

    return cloud.map(lambda chunk: replace(io.move(chunk, transform), crs=crs))


def save(path: Path, cloud: Stream, force: bool) -> None:
    """Write a cloud, and say what its format could not hold."""
    from foldreg import io

    with working(f"Writing {path}"):
        lost = io.write(path, cloud, overwrite=force)
    note(f"Wrote {path}" + (f", which cannot hold: {', '.join(lost)}" if lost else ""))
