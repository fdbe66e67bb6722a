"""`foldreg bench speed`, `distances`, `bins` and `adapting`: timings, generated scenes, and what training gains."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from foldreg.benchmarks.adapting import measure_adapting
from foldreg.benchmarks.distances import distance_table
from foldreg.benchmarks.methods import GICP_SUFFIX, KISS_MATCHER
from foldreg.benchmarks.scans import read_view_set
from foldreg.benchmarks.speed import Timings
from foldreg.cli.bench.options import Data, ModelFile, Out, running
from foldreg.cli.progress import tracker
from foldreg.descriptors.choice import FOLDNET, PYRAMID
from foldreg.errors import InputError, require_extra

PARTS = ("rooms", "objects", "lidar", "guess", "refine", "maps", "commands", "tenfold", "scaling", "huge", "files")
_PEERS = [KISS_MATCHER, KISS_MATCHER + GICP_SUFFIX]
_NETWORKS = [PYRAMID, FOLDNET]

app = typer.Typer()


@app.command()
def speed(
    data: Data,
    part: Annotated[list[str] | None, typer.Option(help=f"Only this of {', '.join(PARTS)}. Repeatable.")] = None,
    method: Annotated[list[str], typer.Option(help="A peer to time on pairs. Repeatable.")] = _PEERS,
    pairs: Annotated[int, typer.Option(min=1, metavar="N", help="The most pairs in a table.")] = 64,
    model: ModelFile = None,
) -> None:
    """Time foldreg beside its peers: on pairs, as whole commands, and on files."""
    if unknown := set(part or ()) - set(PARTS):
        raise InputError(f"part {min(unknown)!r}: unknown; choose from {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        timings = Timings(data, Path(scratch), method, pairs, model, tracker)
        for name in part or PARTS:
            with running(model=model):
                tables = list(getattr(timings, name)())
            typer.echo("\n".join(map(str, tables)))


@app.command()
def distances(
    points: Annotated[int, typer.Option(min=10_000, metavar="N", help="The number of points in a scan.")] = 1_000_000,
) -> None:
    """Check and time `compare` beside Open3D and py4dgeo, on generated surfaces."""
    typer.echo(distance_table(points))


@app.command()
def bins(count: Annotated[int, typer.Option(min=1, metavar="N", help="The number of bins.")] = 30) -> None:
    """Count the copies that `find` finds in generated bins of parts."""
    require_extra("embreex", "train")
    from foldreg.benchmarks.bins import bin_table

    typer.echo(bin_table(tracker("Bins")(range(count))))


@app.command()
def adapting(
    folder: Annotated[Path, typer.Argument(help="A folder of views with a groundTruth.txt.")],
    out: Out = Path("runs/adapting"),
    network: Annotated[list[str], typer.Option(help="What to train. Repeatable.")] = _NETWORKS,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps.", show_default="as `train`")] = None,
) -> None:
    """Train on every second view of a set, and measure the shipped and the adapted weights on the others."""
    typer.echo(measure_adapting(read_view_set(folder), out, network, steps))
