"""`foldreg bench`: measure foldreg and its peers on real scans."""

import os
from typing import Any

import typer
from typer.core import TyperGroup

from foldreg.cli import _hide_flag_types


class _BenchCommands(TyperGroup):
    """Builds its commands on first use, so that `foldreg --help` does not wait for the libraries that they import."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] == ["paper"] and args[1:2] != ["time"]:  # each core works on a pair of its own
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        from foldreg.cli.bench import align, pairwise, paper, speed, suites

        holder = typer.Typer()
        for commands in (suites.app, pairwise.app, align.app, speed.app):
            holder.add_typer(commands)
        holder.add_typer(paper.app, name="paper")
        _hide_flag_types(built := typer.main.get_group(holder), ctx)
        self.commands.update(built.commands)
        return super().parse_args(ctx, args)


app = typer.Typer(cls=_BenchCommands, no_args_is_help=True, help="Measure foldreg and its peers on real scans.")
