"""Timings beside the peers: of a pair from arrays to a pose, of whole commands, and of reading and writing files."""

import shutil
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from types import ModuleType
from typing import Any

import numpy as np

import foldreg
from foldreg import io
from foldreg.benchmarks.methods import FOLDREG, KISS_MATCHER, method_named, peer_version
from foldreg.benchmarks.pairs import Pair, evenly_spaced, with_draws
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.runner import PoseRow, run
from foldreg.benchmarks.scans import LIDAR, OBJECTS, sets_under
from foldreg.benchmarks.summary import Table, split
from foldreg.benchmarks.threedmatch import find_scenes, registration_pairs, unrelated_pairs
from foldreg.errors import InputError, ResourceError, require_extra
from foldreg.executors import Track

_FOLDREG = [sys.executable, "-m", "foldreg"]
_OPEN3D = [sys.executable, "-P", Path(__file__).with_name("open3d_job.py")]
_CHUNK = 250_000
_COMMAND_COLUMNS = ["s", "GiB"]
_UNREFINED = "foldreg, unrefined"
# Of four voxel sizes tried, those at which KISS-Matcher registered the most pairs. In metres.
_BEST_VOXEL_SIZES = {"Stanford objects": 0.0026, "Kinect objects": 0.0043}


@dataclass(frozen=True)
class Timings:
    """Each public method gives the tables of one part. `scratch` is an empty folder, which may grow to 4 GB."""

    data: Path
    scratch: Path
    peers: Sequence[str]
    pair_count: int
    model: Path | None
    tracker: Callable[[str], Track]

    def rooms(self) -> Iterator[Table]:
        scenes = find_scenes(self.data)
        pairs = [*registration_pairs(scenes), *unrelated_pairs(scenes, self.pair_count * (len(scenes) > 2))]
        for suite in dict.fromkeys(pair.suite for pair in pairs):
            yield self._beside_peers(suite, [pair for pair in pairs if pair.suite == suite])

    def objects(self) -> Iterator[Table]:
        pairs = [pair for views in sets_under(self.data, OBJECTS) for pair in views.pairs()]
        for title, voxel_size in _BEST_VOXEL_SIZES.items():
            chosen = [pair for pair in pairs if pair.group.startswith("kinect") == title.startswith("Kinect")]
            yield self._beside_peers(title, [replace(pair, peer_voxel_size=voxel_size) for pair in chosen])

    def lidar(self) -> Iterator[Table]:
        streets = [views for views in sets_under(self.data, LIDAR) if views.name.startswith("kitti")]
        yield self._beside_peers("KITTI", with_draws([pair for views in streets for pair in views.pairs()], 4))

    def guess(self) -> Iterator[Table]:
        return _jobs().from_a_guess(self.data)

    def refine(self) -> Iterator[Table]:
        return _jobs().refining()

    def maps(self) -> Iterator[Table]:
        peer_version(KISS_MATCHER)
        return _jobs().large_maps()

    def tenfold(self) -> Iterator[Table]:
        return _jobs().tenfold()

    def commands(self) -> Iterator[Table]:
        files = [self.data / "objects/bunny" / name for name in ("bun045.ply", "bun000.ply")]
        source, target = (foldreg.read(file).points for file in files)
        empty_cache = ["env", f"NUMBA_CACHE_DIR={self.scratch / 'kernels'}"]
        rows = [
            ["the first register", *_time_command(*empty_cache, *_FOLDREG, "register", *files, runs=1)],
            ["register", *_time_command(*_FOLDREG, "register", *files, runs=7)],
            ["Open3D", *_time_command(*_OPEN3D, *files, 0.0036, runs=7)],
            ["--help", *_time_command(*_FOLDREG, "--help")],
        ]
        yield Table("Commands on the bunny pair", ["command", *_COMMAND_COLUMNS], rows, 2)
        described = foldreg.describe(target)
        both = foldreg.describe(source, voxel_size=described.voxel_size), described
        calls: dict[str, Callable[[], object]] = {
            "describe": partial(foldreg.describe, target),
            "register": partial(foldreg.register, source, target),
            "register, one thread": partial(foldreg.register, source, target, threads=1),
            "register, both described": partial(foldreg.register, *both),
            "register, identical clouds": partial(foldreg.register, target, target),
        }
        yield Table(
            "Calls on the bunny pair", ["call", "ms"], [[name, time_call(call)] for name, call in calls.items()]
        )

    def scaling(self) -> Iterator[Table]:
        rows = []
        for count in self.tracker("Sizes")([10**3, 10**4, 10**5, 10**6, 10**7]):
            files = [self._resampled(number, count) for number in (0, 1)]
            from_arrays = time_call(partial(foldreg.register, *(io.read(file).points for file in files)))
            commands = *_time_command(*_FOLDREG, "register", *files), *_time_command(*_OPEN3D, *files, 0.05)
            rows.append([f"{count:,}", *commands, from_arrays])
        yield Table("Two PLY files", ["points", *_COMMAND_COLUMNS, "Open3D, s", "GiB", "from arrays, ms"], rows, 2)

    def huge(self) -> Iterator[Table]:
        huge, pose, outputs = self._resampled(0, 10**8), self.scratch / "pose.txt", ["-o", self.scratch / "moved.ply"]
        commands = {"register": [huge, self._kitchen(1), "--matrix", pose], "apply": [pose, huge, "--force"]}
        rows = [[name, *_time_command(*_FOLDREG, name, *words, *outputs, runs=1)] for name, words in commands.items()]
        yield Table("Moving a PLY file of 100 million points", ["command", *_COMMAND_COLUMNS], rows, 2)

    def files(self) -> Iterator[Table]:
        open3d, rows = require_extra("open3d", "peers"), []
        for suffix in self.tracker("Formats")([".ply", ".pcd", ".bin", ".npy", ".las", ".laz", ".e57", ".csv", ".obj"]):
            file = self._resampled(0, 10**6, suffix)
            theirs = time_call(partial(open3d.io.read_point_cloud, str(file))) if suffix in (".ply", ".pcd") else None
            write = partial(foldreg.write, file, foldreg.read(file), overwrite=True)
            rows.append([suffix, time_call(partial(foldreg.read, file), runs=3), time_call(write, runs=1), theirs])
        yield Table("A million points, ms", ["format", "read", "write", "Open3D's read"], rows)

    def _beside_peers(self, title: str, pairs: Sequence[Pair]) -> Table:
        if not pairs:
            raise InputError(f"{self.data}: holds no {title} pairs; choose other parts with --part")
        unrefined = replace(method_named(FOLDREG, refine=False, model=self.model), name=_UNREFINED)
        methods = [method_named(FOLDREG, model=self.model), unrefined, *map(method_named, self.peers)]
        pairs, results = evenly_spaced(pairs, self.pair_count), ResultsFile(self.scratch / title, PoseRow, {}, True)
        by_method, rows = split(run(pairs, methods, results, track=self.tracker(title)), "method"), []
        times = {name: 1000 * np.array([row.seconds for row in own]) for name, own in by_method.items()}
        for name, own in by_method.items():
            ratios = (np.median(times[name]) / np.median(times[ours]) for ours in (FOLDREG, _UNREFINED))
            rows.append([name, sum(row.right for row in own), np.median(times[name]), times[name].mean(), *ratios])
        header = ["method", "right", "median ms", "mean ms", "times foldreg's median", "times the unrefined"]
        return Table(
            f"{title}: {len(pairs)} pairs, with voxels of {pairs[0].peer_voxel_size:g} m for peers", header, rows
        )

    def _kitchen(self, number: int) -> Path:
        return self.data / f"3dmatch/full-resolution/cloud_bin_{number}.ply"

    def _resampled(self, number: int, count: int, suffix: str = ".ply") -> Path:
        """A file of `count` points from a kitchen fragment, each moved by up to 3 mm so that none repeats."""
        points, path = foldreg.read(self._kitchen(number)).points, self.scratch / f"{number}{suffix}"

        def chunks(_: bool) -> Iterator[foldreg.Cloud]:
            rng = np.random.default_rng(0)
            for start in range(0, count, _CHUNK):
                chosen = points[np.arange(start, min(start + _CHUNK, count)) * len(points) // count]
                yield foldreg.Cloud((chosen + rng.uniform(-0.003, 0.003, chosen.shape)).astype("f4").astype("f8"))

        io.write(path, io.Stream.start(count, chunks), overwrite=True)
        return path


def _jobs() -> ModuleType:
    """Loaded only when wanted, as it needs an extra."""
    require_extra("embreex", "train")
    return import_module("foldreg.benchmarks.job_speed")


def _time_command(*command: Any, runs: int = 3) -> tuple[float, float]:
    """The median seconds and peak GiB. GNU time reads the memory without counting this process's own."""
    if not shutil.which("time"):
        raise InputError("timing whole commands needs GNU time; on Debian, install the package `time`")
    rows = []
    for _ in range(runs):
        done = subprocess.run(["time", "-f", "%e %M", *map(str, command)], capture_output=True, text=True)
        if done.returncode:
            raise ResourceError(f"{' '.join(map(str, command))}: failed: {done.stderr[-300:]}")
        rows.append([float(word) for word in done.stderr.splitlines()[-1].split()])
    seconds, kibibytes = np.median(rows, axis=0)
    return seconds, kibibytes / 2**20


def time_call(call: Callable[[], object], runs: int = 5) -> float:
    """The median milliseconds, after one call to warm up."""
    return 1000 * median(timeit.repeat(call, number=1, repeat=runs + 1)[1:])
