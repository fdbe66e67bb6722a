"""`foldreg bench pairwise`: Petrelli and Di Stefano's benchmark."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldreg.cli.bench.options import DEFAULT_OUT, Json, Out, positive
from foldreg.cli.files import Force, note, working
from foldreg.cli.progress import Scheduler, resumable, tracker

if TYPE_CHECKING:
    from foldreg.benchmarks.pairwise.runner import PairRow

METHOD_HELP = (
    "foldreg, reloc, spin-images, 4pcs, bsl12 (these five by default), open3d, kiss-matcher, truth, "
    "or your own as package.module:function. Repeatable."
)
SHARE_HELP = "The share of each view's points that GICP gets. By default all, or 0.05 of views of over 250,000."


def pairwise(
    sets: Annotated[
        list[Path], typer.Argument(metavar="SET...", help="Folders or ZIP archives of views, or Stanford .conf files.")
    ],
    out: Out = DEFAULT_OUT,
    methods: Annotated[list[str] | None, typer.Option("--method", help=METHOD_HELP)] = None,
    random_motion: Annotated[bool, typer.Option("--random-motion", help="Move each view at random first.")] = False,
    gicp: Annotated[bool, typer.Option(help="Whether a pose is refined before it is judged.")] = True,
    gicp_share: Annotated[float | None, typer.Option(max=1, callback=positive, help=SHARE_HELP)] = None,
    timeout: Annotated[float, typer.Option(callback=positive, help="Seconds for a view or for a pair.")] = 300,
    workers: Annotated[int | None, typer.Option(min=1, help="Pairs at a time. By default, one for each core.")] = None,
    scheduler: Scheduler = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard these methods' results on these sets.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compare coarse methods on every pair of views, by Petrelli and Di Stefano's protocol."""
    from foldreg.benchmarks.pairwise import page, tables
    from foldreg.benchmarks.pairwise.lookup import DEFAULT_METHODS, find_plugin
    from foldreg.benchmarks.pairwise.runner import Settings, run_set
    from foldreg.benchmarks.pairwise.sets import load_set
    from foldreg.benchmarks.pairwise.sources import open_sources
    from foldreg.benchmarks.pairwise.summary import in_order, summarise_set
    from foldreg.benchmarks.results import FORMAT_VERSION
    from foldreg.executors import open_executor
    from foldreg.io.atomic import check_writable

    settings = Settings(random_motion, gicp_share if gicp else 0.0, timeout)
    variant = "rotated" if random_motion else "plain"
    folder = out / f"pairwise-{variant}"
    summary_file, pairs_file, page_file = outputs = [Path(f"{folder}{end}") for end in (".csv", "-pairs.csv", ".html")]
    for path in filter(Path.exists, outputs):
        check_writable(path, overwrite=force or folder.is_dir())  # beside earlier results, the tables are ours

    figures, runs = {}, []
    with resumable(), open_sources(sets) as sources, open_executor(scheduler, workers) as executor:
        plugins = [find_plugin(name) for name in dict.fromkeys(methods or DEFAULT_METHODS)]
        for source in sources:
            if source.left_out:
                note(f"{source.name}: left out, with no true pose: {', '.join(file.name for file in source.left_out)}")
            with working(f"Reading {source.name}"):
                views = load_set(source)
            rows = run_set(views, plugins, folder, settings, executor, fresh=fresh, tracker=tracker)
            figures[views.name] = summarise_set(views, settings, rows)
            runs += [rows[method] for method in in_order(rows)]
            for plugin in plugins:
                _note_crashes(rows[plugin.name])

    tables.write_summary(summary_file, figures)
    tables.write_pairs(pairs_file, runs)
    page.write_page(page_file, figures, random_motion)
    note(f"Wrote {', '.join(map(str, outputs))}")
    summary = {"format_version": FORMAT_VERSION, "benchmark": "pairwise", "variant": variant, "sets": figures}
    typer.echo(json.dumps(summary) if as_json else "\n".join(tables.terminal_tables(figures)).rstrip())


def _note_crashes(rows: "list[PairRow]") -> None:
    if crashed := [row for row in rows if row.crash]:
        first = crashed[0]
        note(f"{first.method} failed to finish {len(crashed)} pairs, first {first.pair}: {first.crash}")
