import csv
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from foldreg import Cloud
from foldreg.benchmarks.methods import METHOD_NAMES, PEERS
from foldreg.benchmarks.pairwise.hosts import VIEWS_KEPT, HostPool
from foldreg.benchmarks.pairwise.page import write_page
from foldreg.benchmarks.pairwise.plugins import MethodLoader, find_loader
from foldreg.benchmarks.pairwise.protocol import scoring_steps
from foldreg.benchmarks.results import ResultsFile
from foldreg.benchmarks.views import SensorView
from foldreg.cli import app
from foldreg.geometry.transforms import invert, random_motion, rigid

METHODS = '''
import ctypes, os, sys, time
import numpy as np

def by_order(source, target):
    """Right where the source begins 6 columns after the target: for the first pair and the fourth."""
    print("chatter")
    ours, theirs = source.reshape(30, 30, 3)[:, :24].reshape(-1, 3), target.reshape(30, 30, 3)[:, 6:].reshape(-1, 3)
    our_centre, their_centre = ours.mean(axis=0), theirs.mean(axis=0)
    left, _, right = np.linalg.svd((theirs - their_centre).T @ (ours - our_centre))
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = left @ right, their_centre - left @ right @ our_centre
    misfit = np.abs(ours @ pose[:3, :3].T + pose[:3, 3] - theirs).max()
    source[:] = target[:] = 0
    return pose if misfit < 0.01 else None

def unruly(source, target):
    pair = target[0], source[0]
    if pair == ("view1", "view10"): os._exit(0)
    if pair == ("view1", "view11"): ctypes.string_at(0)
    if pair == ("view2", "view11"): time.sleep(600)
    if pair == ("view10", "view11"): return 2 * np.eye(4)
    return by_order(source[1].copy(), target[1].copy())

unruly.prepare = lambda view: (os.path.basename(view.cloud.name)[:-4], view.points)

def stalling(source, target):
    pose = by_order(source, target)
    if pose is None and os.path.exists("stall"):
        open("stalled", "w").close()
        time.sleep(600)
    return pose

class Counting:
    prepared = 0
    def prepare(self, view):
        self.prepared += 1
    def __call__(self, source, target):
        sys.exit(str(self.prepared))

counting = Counting()
'''


@pytest.fixture
def bench(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(METHODS)
    return lambda *words: CliRunner().invoke(app, ["bench", "pairwise", *map(str, words)], catch_exceptions=False)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_runs_add_up_to_one_table_and_an_edited_method_is_not_resumed(bench, folder):
    folder = folder.rename("=<b>hills")
    assert "| truth " in bench(folder, "--method", "truth", "--workers", 1).stdout
    result = bench(folder, "--method", "mine:by_order", "--workers", 1, "--json")
    methods = json.loads(result.stdout)["sets"][folder.name]["methods"]
    assert {name: own["registered"] for name, own in methods.items()} == {"mine:by_order": 2, "truth": 6}
    assert methods["mine:by_order"]["by_overlap"]["50-100"] == {"pairs": 3, "registered": 2}
    summary = read_csv("runs/bench/pairwise-plain.csv")
    assert [(row["set"], row["registered"]) for row in summary] == [("'=<b>hills", "2"), ("'=<b>hills", "6")]
    assert len(read_csv("runs/bench/pairwise-plain-pairs.csv")) == 12
    assert "=&lt;b&gt;hills" in Path("runs/bench/pairwise-plain.html").read_text()
    Path("mine.py").write_text(METHODS + "# edited")
    assert "differs in code" in bench(folder, "--method", "mine:by_order").stderr


def test_crash_or_time_out_fails_one_pair(bench, folder):
    result = bench(folder, "--method", "mine:unruly", "--timeout", 2, "--workers", 2, "--no-gicp")
    assert (result.exit_code, "failed to finish 4 pairs" in result.stderr) == (0, True)
    assert [(row["registered"], row["crash"][:21]) for row in read_csv("runs/bench/pairwise-plain-pairs.csv")] == [
        ("True", ""),
        ("False", "crashed: exit status "),
        ("False", "crashed: Segmentation"),
        ("True", ""),
        ("False", "timed out after 2 s"),
        ("False", "ValueError: the answe"),
    ]


def test_cluster_gives_the_local_results_though_a_worker_is_killed(bench, folder, cluster, monkeypatch):
    def results(out, *options):
        bench(folder, "--method", "mine:by_order", "--random-motion", "--out", out, *options)
        rows = read_csv(f"{out}/pairwise-rotated-pairs.csv")
        return [{name: cell for name, cell in row.items() if "seconds" not in name} for row in rows]

    def add_and_kill(results, row):
        add(results, row)
        if len(results.rows) == 1:
            cluster.kill_worker()

    local, add = results("local", "--workers", 1), ResultsFile.add
    assert [row["registered"] for row in local] == ["True", "False", "False", "True", "False", "False"]
    monkeypatch.setattr(ResultsFile, "add", add_and_kill)
    assert results("far", "--scheduler", cluster.address) == local
    assert len(cluster.workers) == 1


def test_ctrl_c_ends_every_process_and_the_run_resumes(bench, folder):
    words = [folder, "--method", "mine:stalling", "--workers", "1", "--no-gicp"]
    Path("stall").touch()
    start = "import signal, foldreg.cli; signal.signal(signal.SIGINT, signal.default_int_handler); foldreg.cli.main()"
    with subprocess.Popen([sys.executable, "-c", start, "bench", "pairwise", *words], stderr=subprocess.PIPE) as run:
        while not Path("stalled").exists() and run.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(run.pid).children()
        run.send_signal(signal.SIGINT)
        assert b"to resume" in run.communicate()[1]
    assert (run.returncode, [child.is_running() for child in children]) == (130, [False, False])
    Path("stall").unlink()
    resumed = bench(*words, "--json")
    assert "5 of 5" in resumed.stderr
    figures = json.loads(resumed.stdout)["sets"]["hills"]["methods"]["mine:stalling"]
    assert (figures["registered"], figures["crashes"]) == (2, 0)


def test_each_view_is_prepared_once_while_it_is_kept(folder, load):
    view = load(folder).views["view1.ply"]
    hosts = HostPool("counting", MethodLoader("mine:counting", file="mine.py", text=METHODS.encode()).steps)
    sources = [*range(1, VIEWS_KEPT + 1), VIEWS_KEPT, 1]
    counts = [hosts.run((str(source), view), ("0", view)).failure for source in sources]
    hosts.close()
    assert counts[-3:] == [f"SystemExit: {VIEWS_KEPT + more}" for more in (1, 1, 2)]


@pytest.mark.parametrize("name", [name for name in METHOD_NAMES if "+" not in name])
def test_built_in_method_registers_a_moved_view(name, ball):
    if name in PEERS:
        pytest.importorskip(name.replace("-", "_"), exc_type=ImportError)
    points = ball(0, 20_000)
    points = points[points[:, 2] > 0]
    target = SensorView.of(Cloud(points), np.array([0, 0, 30.0]))
    motion = random_motion(np.random.default_rng(0), reach=3.0)
    (prepare, find_pose), views = find_loader(name).steps(), (target.moved(motion), target)
    prepare_to_score, score = scoring_steps(0.2)
    assert score(*map(prepare_to_score, views), find_pose(*map(prepare, views)), invert(motion))[1] <= 5


def test_example_is_a_method(folder, load, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[3])
    view, (prepare, find_pose) = load(folder).views["view1.ply"], find_loader("examples.my_method:register").steps()
    shift = rigid(np.eye(3), np.array([1.0, 2, 3]))
    np.testing.assert_allclose(find_pose(prepare(view), prepare(view.moved(shift))), shift)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent"], "absent: no such file"),
        (["mine.py"], "cannot be unpacked"),
        (["empty"], "neither a groundTruth.txt"),
        (["hills", "--method", "guess"], "package.module:function"),
        (["hills", "--method", "mine:absent"], "no attribute 'absent'"),
        (["hills", "--method", "math:sqrt"], "must take (source, target)"),
        (["hills", "--timeout", 0], "positive"),
        (["hills", "--out", "empty"], "already exists"),
    ],
)
def test_bad_input_is_one_line(bench, words, cause):
    Path("empty").mkdir()
    Path("empty/pairwise-plain.csv").write_text("a user's own")
    result = bench(*words)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_better_is_darker(tmp_path):
    bands = {band: {"pairs": 1, "registered": 0} for band in ("0-10", "10-30", "30-50", "50-100")}
    methods = {name: {"registered": k, "cpu_seconds": k, "by_overlap": bands} for k, name in enumerate("ab", start=1)}
    figures = {"views": 3, "pairs": 3, "mesh_resolution": 1, "mesh_resolution_from": "faces", "gicp_share": 1}
    write_page(tmp_path / "page.html", {"set": figures | {"methods": methods}}, random_motion=False)
    cells = re.findall(r"hsl\(\d+ \d+% (\d+)%\)[^>]*>([12][.0]*)<", (tmp_path / "page.html").read_text())
    assert cells == [("95", "1"), ("30", "2"), ("30", "1.000"), ("95", "2.000")]
