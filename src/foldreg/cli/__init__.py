"""The `foldreg` command. This package holds the only code that prints or exits."""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from foldreg.errors import InputError

BAD_INPUT = 2
COMMANDS = ("register", "align", "apply", "fuse", "describe", "train", "plot", "bench")
_SCIPY_BLAS = "scipy.linalg.cython_blas"


class _Commands(TyperGroup):
    """Builds only the command that is asked for, and turns bad input to any into one line on stderr."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Each has a module of its name, with a function of that name or an `app` of further commands."""
        holder = typer.Typer()
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:  # all of them, to suggest one for a misspelling
            module = import_module(f"foldreg.cli.{name}")
            if hasattr(module, "app"):
                holder.add_typer(module.app, name=name)
            else:
                holder.command()(getattr(module, name))
        self.commands.update(typer.main.get_group(holder).commands)
        return self.commands.get(cmd_name)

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


def _run_briskly() -> None:
    """Most of a short run goes on loading and unloading libraries. Only a process of our own may be cut like this."""
    gc.set_threshold(200_000)  # Numba loads so many objects that collecting them as usual takes a fifth of the run
    # Aligning does no large matrix product, so neither BLAS's threads nor Numba's link to SciPy's BLAS is needed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.modules[_SCIPY_BLAS] = None  # type: ignore[assignment]
    import_module("numba.np.arraymath")  # looks for it once, and now finds nothing
    del sys.modules[_SCIPY_BLAS]
    try:
        app(prog_name="foldreg")
    except SystemExit as ending:  # every file is closed by now
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(ending.code or 0))


def main() -> None:
    """Run the command line."""
    if sys.argv[1:2] == ["register"] and "--help" not in sys.argv:
        _run_briskly()
    else:
        app(prog_name="foldreg")
