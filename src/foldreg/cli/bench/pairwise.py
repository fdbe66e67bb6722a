"""`foldreg bench pairwise`: Petrelli and Di Stefano's benchmark."""

from pathlib import Path
from typing import Annotated

import typer

from foldreg.benchmarks.methods import FOLDREG
from foldreg.benchmarks.pairwise import page, report
from foldreg.benchmarks.pairwise.plugins import find_loader
from foldreg.benchmarks.pairwise.protocol import PairwiseRun
from foldreg.benchmarks.scans import find_view_sets
from foldreg.cli.bench.options import DEFAULT_OUT, Json, ModelFile, Out, positive, running, show
from foldreg.cli.files import Force, note, working
from foldreg.cli.progress import Scheduler, tracker
from foldreg.io.atomic import check_writable
from foldreg.methods import METHODS

METHOD_HELP = (
    "foldreg, reloc, spin-images, 4pcs, bsl12 (these five by default), open3d, kiss-matcher, truth, "
    "or your own as package.module:function. Repeatable."
)
SHARE_HELP = "The share of each view's points that GICP gets. By default all, or 0.05 of views of over 250,000."

app = typer.Typer()


@app.command()
def pairwise(
    sets: Annotated[
        list[Path], typer.Argument(metavar="SET...", help="Folders or ZIP archives of views, or Stanford .conf files.")
    ],
    out: Out = DEFAULT_OUT,
    methods: Annotated[list[str] | None, typer.Option("--method", help=METHOD_HELP)] = None,
    model: ModelFile = None,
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
    variant = "rotated" if random_motion else "plain"
    folder = out / f"pairwise-{variant}"
    summary_file, pairs_file, page_file = outputs = [Path(f"{folder}{end}") for end in (".csv", "-pairs.csv", ".html")]
    for path in filter(Path.exists, outputs):
        check_writable(path, overwrite=force or folder.is_dir())  # beside earlier results, the tables are ours

    waiting, figures, runs = find_view_sets(sets), {}, []
    with running(scheduler, workers, model) as executor:
        loaders = [find_loader(name, model) for name in dict.fromkeys(methods or [FOLDREG, *METHODS])]
        run = PairwiseRun(folder, executor, tracker, random_motion, gicp_share if gicp else 0.0, timeout, fresh)
        while waiting:
            views = waiting.pop(0)  # so that only one set is in memory
            if views.left_out:
                note(f"{views.name}: left out, with no true pose: {', '.join(file.name for file in views.left_out)}")
            with working(f"Reading {views.name}"):
                share = run.gicp_share_for(views)
            rows = run.run(views, loaders)
            figures[views.name] = report.summarise_set(views, share, rows)
            runs += [rows[method] for method in report.in_order(rows)]
            for name in (loader.name for loader in loaders):
                if crashed := [row for row in rows[name] if row.crash]:
                    note(f"{name} failed to finish {len(crashed)} pairs, first {crashed[0].pair}: {crashed[0].crash}")

    report.write_summary(summary_file, figures)
    report.write_pairs(pairs_file, runs)
    page.write_page(page_file, figures, random_motion)
    note(f"Wrote {', '.join(map(str, outputs))}")
    show({"benchmark": "pairwise", "variant": variant, "sets": figures}, report.terminal_tables(figures), as_json)
