import json

from typer.testing import CliRunner

from foldreg.benchmarks.results import ResultsFile
from foldreg.cli import app


def test_3dmatch_on_a_cluster_gives_the_local_rows_though_a_worker_is_killed(made_data, cluster, tmp_path, monkeypatch):
    def rows(out, *options):
        words = ["bench", "3dmatch", made_data, "--scene", "lab", "--out", tmp_path / out, *options]
        assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
        lines = [
            line for path in sorted((tmp_path / out).glob("*.jsonl")) for line in path.read_text().splitlines()[1:]
        ]
        return sorted(json.dumps(json.loads(line) | {"seconds": 0}) for line in lines)

    def add_and_kill(results, row):
        add(results, row)
        if len(cluster.workers) == 2:
            cluster.kill_worker()

    local, add = rows("local"), ResultsFile.add
    assert (len(local), sum('"right": true' in row for row in local)) == (3 + 4, 3)
    monkeypatch.setattr(ResultsFile, "add", add_and_kill)
    assert rows("far", "--scheduler", cluster.address) == local
    assert len(cluster.workers) == 1
