"""What the commands that run for long have in common."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from foldreg.cli.files import note

LINES_IN_A_LOG = 20
INTERRUPTED = 130

Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster whose scheduler has this address.")
]


def tracker(title: str) -> Callable[[Sequence[Any]], Iterator[Any]]:
    """A bar on a terminal, and a few lines in a log. Both are drawn between steps, so that timings stay clean."""

    def track(work: Sequence[Any]) -> Iterator[Any]:
        from rich import console, markup, progress

        if sys.stderr.isatty():
            terminal = console.Console(stderr=True)
            yield from progress.track(work, markup.escape(title), auto_refresh=False, console=terminal, transient=True)
            return
        for done, item in enumerate(work, start=1):
            yield item
            if done % math.ceil(len(work) / LINES_IN_A_LOG) == 0 or done == len(work):
                note(f"{title}: {done} of {len(work)}")

    return track


@contextmanager
def resumable() -> Iterator[None]:
    """On Ctrl-C, say that the work so far is kept."""
    try:
        yield
    except KeyboardInterrupt:
        note("Interrupted. Run the same command again to resume.")
        raise typer.Exit(INTERRUPTED) from None
