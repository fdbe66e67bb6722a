import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from foldreg.benchmarks.domains import crossed_pairs, domain_pairs
from foldreg.benchmarks.threedmatch import find_scenes
from foldreg.cli import app
from foldreg.errors import InputError


@pytest.fixture
def domains(made_data, tmp_path):
    """Two sets of two pairs. The second pair of each is listed with a wrong pose."""
    for scene in find_scenes(made_data, ["lab", "study"]):
        folder = shutil.copytree(scene.folder, tmp_path / "domains" / scene.name)
        pair = {"source": "cloud_bin_1.ply", "target": "cloud_bin_0.ply", "tolerance": 0.1}
        pairs = [pair | {"transform": pose.tolist()} for pose in (scene.links[0].truth, np.eye(4))]
        (folder / "pairs.json").write_text(json.dumps(pairs), encoding="utf-8-sig")
    return tmp_path / "domains"


@pytest.mark.usefixtures("fit_by_order")
def test_outcomes_are_counted_for_each_set(domains, tmp_path):
    result = CliRunner().invoke(app, ["bench", "domains", str(domains), "--out", str(tmp_path), "--json"])
    counts = json.loads(result.stdout)["registration"]["foldreg"]
    assert {name: list(own.values())[:-1] for name, own in counts.items()} == {
        "lab": [2, 1, 1, 1, 2, 0],
        "study": [2, 1, 1, 1, 2, 0],
        "all": [4, 2, 2, 2, 4, 0],
    }


def test_a_crossed_pair_takes_its_target_from_another_set(domains):
    pairs = domain_pairs([domains])
    assert [pair.load_target() for pair in crossed_pairs(pairs)] == [pair.load_target() for pair in reversed(pairs)]
    assert crossed_pairs(domain_pairs([domains / "lab"])) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"tolerance": 0}, "positive"), ({"transform": [[1, 0], [0, 1]]}, "not a rigid"), ({"source": None}, "expected")],
)
def test_a_faulty_entry_is_named(domains, change, cause):
    path = domains / "lab" / "pairs.json"
    path.write_text(json.dumps([json.loads(path.read_text("utf-8-sig"))[0] | change]))
    with pytest.raises(InputError, match=rf"pairs\.json: .*{cause}"):
        domain_pairs([domains])
