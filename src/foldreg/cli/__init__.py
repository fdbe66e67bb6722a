"""The `foldreg` command. This package holds the only code that prints or exits."""

import atexit
import gc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from foldreg.cli import apply, bench, register, train
from foldreg.errors import InputError

BAD_INPUT = 2


class _Commands(TyperGroup):
    """Turns bad input to any command into one line on stderr."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = str(error)
        except typer.TyperException as error:
            message = error.format_message()
        if message:  # It is empty where a group of commands has printed its help instead.
            typer.echo(f"foldreg: {' '.join(message.splitlines())}", err=True)
        raise typer.Exit(BAD_INPUT)


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(register.register)
app.command()(apply.apply)
app.command()(train.train)
app.add_typer(bench.app, name="bench")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"foldreg {version('foldreg')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Align 3D scans with no initial guess."""


def main() -> None:
    """Run the command line."""
    # Numba loads so many objects that collecting them at the usual rate, and at exit, takes a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    app(prog_name="foldreg")
