"""A crash never looks like a verdict, and leaves nothing behind."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from foldreg import io
from foldreg.cli import app
from foldreg.errors import ResourceError
from foldreg.io.atomic import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, locks and limits")
APPLY = ["apply", "m.txt", "a.ply", "-o"]
# Stops in the middle of a write, and says so.
STALLING = """
import time
from foldreg import cli
from foldreg.io import ply

def stall(*_):
    print(flush=True)
    for _ in range(600):  # a signal that comes just before a sleep waits for its end
        time.sleep(0.1)

ply.write_element = stall
cli.main()
"""
SMALL_DISK = """
import resource
from foldreg import cli

resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
cli.main()
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_matrix("m.txt", np.eye(4))
    io.write("a.ply", np.random.default_rng(0).random((60_000, 3)))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ResourceError("the connection was lost"), "the connection was lost"),
        (BrokenPipeError(32, "Broken pipe"), "Broken pipe"),
        (MemoryError(), "out of memory"),
        (EOFError("short"), "unexpected EOFError: short"),
    ],
)
def test_what_is_not_bad_input_exits_with_3(monkeypatch, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(io, "move", fail)
    result = CliRunner().invoke(app, [*APPLY, "b.ply"])
    assert result.exit_code == 3
    assert message in result.stderr.splitlines()[-1]
    assert ("Traceback" in result.stderr) == isinstance(error, EOFError)


@posix
@pytest.mark.parametrize("output", ["b.laz", "b.e57", "b.npy"])
def test_a_full_disk_is_named_in_one_line(tmp_path, output):
    result = subprocess.run([sys.executable, "-B", "-c", SMALL_DISK, *APPLY, output], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (3, f"foldreg: {output}: file too large\n")
    assert names(tmp_path) == ["a.ply", "m.txt"]


@posix
def test_a_terminated_write_leaves_nothing(tmp_path):
    with subprocess.Popen([sys.executable, "-c", STALLING, *APPLY, "b.ply"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert (process.returncode, names(tmp_path)) == (128 + signal.SIGTERM, ["a.ply", "m.txt"])


@posix
def test_the_next_write_clears_up_after_a_killed_one_but_not_a_live_one(tmp_path):
    with subprocess.Popen([sys.executable, "-c", STALLING, *APPLY, "b.ply"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        io.write_matrix("m.txt", np.eye(4), overwrite=True)
        partial = list(tmp_path.glob(".*/b.ply"))
        process.kill()
    assert len(partial) == 1
    with atomic_write("outer.txt") as temporary:
        temporary.write_text("kept")
        io.write_matrix("m.txt", np.eye(4), overwrite=True)
    assert names(tmp_path) == ["a.ply", "m.txt", "outer.txt"]


@pytest.mark.parametrize("command", ["", "align", "plot", "plot matches"])
def test_flags_show_no_type(command):
    result = CliRunner().invoke(app, [*command.split(), "--help"])
    assert (result.exit_code, "<bool>" in result.stdout) == (0, False)


def test_research_commands_are_listed_apart():
    everyday, research = CliRunner().invoke(app, ["--help"]).stdout.split("Research commands")
    assert " register " in everyday
    assert " register " not in research
    assert " bench " in research
