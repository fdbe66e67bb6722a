"""The options that several benchmarks share."""

import math
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_OUT = Path("runs/bench")

Data = Annotated[Path, typer.Argument(help="The folder that holds the data.")]
Out = Annotated[Path, typer.Option(help="The folder for results. A run resumes from what it holds.")]
Scenes = Annotated[list[str] | None, typer.Option("--scene", help="Only scenes whose name holds this. Repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


def positive(length: float | None) -> float | None:
    if length is not None and not 0 < length < math.inf:
        raise typer.BadParameter("must be a positive number")
    return length
