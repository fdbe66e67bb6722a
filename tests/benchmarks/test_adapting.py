import shutil
from types import SimpleNamespace

from foldreg.benchmarks import adapting
from foldreg.benchmarks.scans import read_view_set
from foldreg.descriptors.ppf_pyramid import WEIGHTS


def test_training_sees_only_the_views_that_are_not_measured(made_data, tmp_path, monkeypatch):
    """The training is replaced by a copy of the shipped weights, which must then score as they do."""
    commands = []

    def train(command, **_):
        commands.append(command)
        return SimpleNamespace(returncode=0, stdout=f"{shutil.copy(WEIGHTS, tmp_path)}\n")

    monkeypatch.setattr(adapting, "subprocess", SimpleNamespace(run=train, PIPE=None))
    table = adapting.measure_adapting(read_view_set(made_data / "objects" / "bunny"), tmp_path, ["ppf-pyramid"])
    assert [word[-5:] for word in commands[0] if word.endswith(".ply")] == ["0.ply", "2.ply"]
    shipped, adapted = table.rows
    assert shipped[1:] == adapted[1:]
    assert shipped[2:] == [1, 1]
