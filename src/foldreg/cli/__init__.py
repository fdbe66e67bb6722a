"""The `foldreg` command. This package holds the only code that prints or exits."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from foldreg.errors import InputError, ResourceError, raise_if_interrupted

BAD_INPUT = 2
WENT_WRONG = 3
COMMANDS = (
    "register",
    "refine",
    "find",
    "align",
    "compare",
    "apply",
    "fuse",
)
RESEARCH_COMMANDS = ("describe", "train", "plot", "bench")


class _Commands(TyperGroup):
    """Builds only the command that is asked for, and gives whatever goes wrong in any its exit status."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*COMMANDS, *RESEARCH_COMMANDS]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Each has a module of its name, with a function of that name or an `app` of further commands."""
        holder, names = typer.Typer(), self.list_commands(ctx)
        for name in [cmd_name] if cmd_name in names else names:  # all of them, to suggest one for a misspelling
            module = import_module(f"foldreg.cli.{name}")
            panel = "Research commands" if name in RESEARCH_COMMANDS else None
            if hasattr(module, "app"):
                holder.add_typer(module.app, name=name, rich_help_panel=panel)
            else:
                holder.command(rich_help_panel=panel)(getattr(module, name))
        _hide_flag_types(built := typer.main.get_group(holder), ctx)
        self.commands.update(built.commands)
        return self.commands.get(cmd_name)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_flag_types(self, ctx)
        super().format_help(ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        with _exit_statuses():
            return super().invoke(ctx)


def _hide_flag_types(command: Any, ctx: Any) -> None:
    """Typer would print `<bool>` after each flag, as though it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_flag_types(inner, ctx)


@contextmanager
def _exit_statuses() -> Iterator[None]:
    """Python exits with 1 on an error, which scripts would take for the verdict "not aligned"."""
    try:
        yield
        return
    except typer.Exit, SystemExit, KeyboardInterrupt:
        raise
    except InputError as error:
        status, message = BAD_INPUT, str(error)
    except typer.TyperException as error:
        status, message = BAD_INPUT, error.format_message()
    except MemoryError:
        status, message = WENT_WRONG, "ran out of memory"
    except (ResourceError, OSError) as error:
        status, message = WENT_WRONG, str(error)
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        raise_if_interrupted(error)
        status, message = WENT_WRONG, f"stopped on an unexpected {type(error).__name__}: {error}"
        with suppress(OSError):
            traceback.print_exc()
    if message:  # It is empty where a group of commands has printed its help instead.
        with suppress(OSError):  # stderr may be on the disk that is full
            typer.echo(f"foldreg: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)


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
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # aligning does no large matrix product
    try:
        app(prog_name="foldreg")
    except SystemExit as ending:  # every file is closed by now
        with suppress(OSError):  # `echo` has flushed, and reported any failure
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(ending.code or 0))


def _unwind_on_termination() -> None:
    """End as on Ctrl-C when told to stop, so that half-written files are removed."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # nohup ignores one
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def main() -> None:
    """Run the command line."""
    _unwind_on_termination()
    with _exit_statuses():
        if sys.argv[1:2] in (["register"], ["refine"]) and "--help" not in sys.argv:
            _run_briskly()
        else:
            app(prog_name="foldreg")
