"""The options and output that several benchmarks share."""

import inspect
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from foldreg.benchmarks.results import FORMAT_VERSION, ResultsFile, Row, environment
from foldreg.benchmarks.summary import Figures, Table
from foldreg.cli.files import note
from foldreg.cli.progress import resumable
from foldreg.errors import InputError
from foldreg.executors import Executor, open_executor

DEFAULT_OUT = Path("runs/bench")

Data = Annotated[Path, typer.Argument(help="The folder that holds the data.")]
Out = Annotated[Path, typer.Option(help="The folder for results. A run resumes from what it holds.")]
Scenes = Annotated[list[str] | None, typer.Option("--scene", help="Only scenes whose name holds this. Repeatable.")]
ModelFile = Annotated[Path | None, typer.Option(help="A file from `foldreg train`, in place of the shipped weights.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Discard this run's earlier results and start again.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


def positive(length: float | None) -> float | None:
    if length is not None and not 0 < length < math.inf:
        raise typer.BadParameter("must be a positive number")
    return length


def with_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function whose first parameter is a dataclass. Each field of that becomes an option."""
    first, *own = inspect.signature(function).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    def command(**given: Any) -> None:
        function(first.annotation(**{name: given.pop(name) for name in shared}), **given)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def open_results[RowType: Row](
    path: Path,
    row_type: Callable[..., RowType],
    fresh: bool,
    model: Path | None,
    scheduler: str | None,
    **settings: Any,
) -> ResultsFile[RowType]:
    cluster = {} if scheduler is None else {"cluster": True}  # its times do not compare with local ones
    results = ResultsFile(path, row_type, settings | environment(model) | cluster, fresh)
    note(f"Resuming {path} from {len(results.rows)} rows" if results.rows else f"Writing {path}")
    return results


@contextmanager
def running(scheduler: str | None = None, workers: int | None = 1, model: Path | None = None) -> Iterator[Executor]:
    """By default one task at a time, since each call is timed with all cores to itself.

    Meanwhile stdout goes to stderr: the peers print warnings from C++, which would spoil the summary.
    """
    if model and scheduler:
        raise InputError("--model: a cluster's workers cannot read it; leave out --scheduler")
    with resumable(), open_executor(scheduler, workers) as executor:
        stdout = os.dup(1)
        os.dup2(2, 1)
        try:
            yield executor
        finally:
            sys.stdout.flush()
            os.dup2(stdout, 1)
            os.close(stdout)


def show(figures: Figures, tables: Iterable[Table], as_json: bool) -> None:
    summary = {"format_version": FORMAT_VERSION} | figures
    typer.echo(json.dumps(summary) if as_json else "\n".join(map(str, tables)).rstrip())
