"""`foldreg bench`: measure foldreg and its peers on real scans."""

import typer

from foldreg.cli.bench import align, pairwise, paper, suites

app = typer.Typer(no_args_is_help=True, help="Measure foldreg and its peers on real scans.")
app.command("3dmatch")(suites.threedmatch)
app.command()(suites.scans)
app.command()(suites.unlike)
app.command()(suites.score_logs)
app.command()(pairwise.pairwise)
app.command()(align.align)
app.add_typer(paper.app, name="paper")
