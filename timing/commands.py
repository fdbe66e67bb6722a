"""Time whole commands and readers, for docs/speed.md: python timing/commands.py DATA [PART...].

It needs Linux, the `peers` and `e57` extras, and 4 GB of temporary space. The parts are the functions in `PARTS`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import foldreg
from foldreg import io

OPEN3D = [sys.executable, Path(__file__).with_name("open3d_job.py").resolve()]
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
CHUNK = 250_000


def show(label: str, figures: str) -> None:
    sys.stdout.write(f"{label:<42}{figures}\n")
    sys.stdout.flush()


def time_command(label: str, *command: object, runs: int = 3) -> None:
    """The median time and the peak memory, which GNU time reads without counting this process's own."""
    rows = []
    for _ in range(runs):
        done = subprocess.run(["time", "-f", "%e %M", *map(str, command)], capture_output=True, text=True, check=True)
        rows.append([float(word) for word in done.stderr.splitlines()[-1].split()])
    seconds, kibibytes = np.median(rows, axis=0)
    show(label, f"{seconds:7.2f} s {kibibytes / 2**20:5.2f} GiB")


def time_call(label: str, call: Callable[[], object], runs: int = 5) -> None:
    call()
    spans = []
    for _ in range(runs):
        started = time.perf_counter()
        call()
        spans.append(time.perf_counter() - started)
    show(label, f"{1000 * statistics.median(spans):7.0f} ms")


def write_resampled(path: str, scan: Path, count: int) -> None:
    """`count` points from a scan, each moved by up to 3 mm so that none repeats."""
    points = foldreg.read(scan).points

    def chunks(_: bool) -> Iterator[foldreg.Cloud]:
        rng = np.random.default_rng(0)
        for start in range(0, count, CHUNK):
            chosen = points[np.arange(start, min(start + CHUNK, count)) * len(points) // count]
            yield foldreg.Cloud((chosen + rng.uniform(-0.003, 0.003, chosen.shape)).astype("f4").astype("f8"))

    io.write(path, io.Stream.start(count, chunks), overwrite=True)


def kitchen(data: Path, number: int) -> Path:
    return data / f"3dmatch/full-resolution/cloud_bin_{number}.ply"


def small(data: Path) -> None:
    views = [data / "objects/bunny/bun045.ply", data / "objects/bunny/bun000.ply"]
    time_command("first run", "env", "NUMBA_CACHE_DIR=empty", "foldreg", "register", *views, runs=1)
    time_command("register, bunny", "foldreg", "register", *views, runs=7)
    time_command("Open3D, bunny", *OPEN3D, *views, 0.0036, runs=7)
    time_command("--help", "foldreg", "--help")
    source, target = (foldreg.read(EXAMPLES / name).points for name in ("source.ply", "target.ply"))
    described = [foldreg.describe(points, voxel_size=0.07) for points in (source, target)]
    time_call("describe, example", partial(foldreg.describe, target))
    time_call("register, examples", partial(foldreg.register, source, target))
    time_call("register, examples, one thread", partial(foldreg.register, source, target, threads=1))
    time_call("register, examples, both described", partial(foldreg.register, *described))
    time_call("register, identical clouds", partial(foldreg.register, target, target))


def scaling(data: Path) -> None:
    for count in (10**3, 10**4, 10**5, 10**6, 10**7):
        for number, path in enumerate(["a.ply", "b.ply"]):
            write_resampled(path, kitchen(data, number), count)
        time_command(f"register, {count:,} points", "foldreg", "register", "a.ply", "b.ply")
        time_command(f"Open3D, {count:,} points", *OPEN3D, "a.ply", "b.ply", 0.05)
        time_call("register, arrays", partial(foldreg.register, *(io.read(path).points for path in ["a.ply", "b.ply"])))


def huge(data: Path) -> None:
    write_resampled("a.ply", kitchen(data, 0), 10**8)
    outputs = ["-o", "moved.ply", "--force"]
    time_command(
        "register -o, 100 M", "foldreg", "register", "a.ply", kitchen(data, 1), "--matrix", "pose.txt", *outputs, runs=1
    )
    time_command("apply, 100 M", "foldreg", "apply", "pose.txt", "a.ply", *outputs, runs=1)


def readers(data: Path) -> None:
    import open3d

    for suffix in (".ply", ".pcd", ".bin", ".npy", ".las", ".laz", ".e57", ".csv", ".obj"):
        path = f"cloud{suffix}"
        write_resampled(path, kitchen(data, 0), 10**6)
        time_call(f"read 1 M, {suffix}", partial(foldreg.read, path), runs=3)
        time_call(f"write 1 M, {suffix}", partial(foldreg.write, path, foldreg.read(path), overwrite=True), runs=1)
        if suffix in (".ply", ".pcd"):
            time_call(f"Open3D reads 1 M, {suffix}", partial(open3d.io.read_point_cloud, path))


PARTS = {part.__name__: part for part in (small, scaling, huge, readers)}

if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or PARTS:
            PARTS[name](data)
