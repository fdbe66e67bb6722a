import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import foldreg

# Test files run side by side, and OpenMP's idle threads would spin against each other.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Real scans, which are not ours to ship, in `shared/data` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real scans in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def example():
    """The two example scans, and the true pose of the source in the target."""
    folder = Path(__file__).resolve().parents[1] / "examples"
    return SimpleNamespace(
        folder=folder,
        source=foldreg.read(folder / "source.ply").points,
        target=foldreg.read(folder / "target.ply").points,
        truth=np.loadtxt(folder / "true-pose.txt"),
    )


# Like `dask worker`, except that it refuses to open the tests' data, as a worker on another machine could not.
WORKER = """
import asyncio, sys
from distributed import Worker

address, hidden, own, *others = sys.argv[1:]

def refuse_data(event, arguments):
    if event == "open" and str(arguments[0]).startswith((hidden, *others)) and not str(arguments[0]).startswith(own):
        raise FileNotFoundError(arguments[0])

async def work():
    options = dict(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0", local_directory=own)
    async with Worker(address, nthreads=1, **options) as worker:
        await worker.finished()

sys.addaudithook(refuse_data)
asyncio.run(work())
"""


class Cluster:
    """A real Dask scheduler at `address`, and worker processes, all on loopback."""

    def __init__(self, distributed, folders):
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        self.scheduler = distributed.LocalCluster(n_workers=0, scheduler_port=0, protocol="tcp://", **options)
        self.address = self.scheduler.scheduler_address
        self.folder = folders.mktemp("workers")
        root = Path(__file__).resolve().parents[1]
        self.paths = [folders.getbasetemp(), self.folder, root / "examples", root.parent / "shared"]
        self.workers = []

    def fill(self):
        while len(self.workers) < 2:
            command = [sys.executable, "-c", WORKER, self.address, *self.paths]
            self.workers.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        self.scheduler.wait_for_workers(2, timeout=120)

    def kill_worker(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()


@pytest.fixture(scope="session")
def _running_cluster(tmp_path_factory):
    running = Cluster(pytest.importorskip("distributed"), tmp_path_factory)
    yield running
    while running.workers:
        running.kill_worker()
    running.scheduler.close()


@pytest.fixture
def cluster(_running_cluster):
    """Two workers that cannot open the tests' files. One that a test kills is replaced for the next test."""
    _running_cluster.fill()
    return _running_cluster
