import os
import subprocess
import sys

import pytest

USER = """
from foldreg.geometry.compiled import kernel
from constants import FACTOR, offset

@kernel
def scaled(value):
    return FACTOR * value + offset()
"""
CONSTANTS = """
from foldreg.geometry.compiled import inlined
FACTOR = {}

@inlined
def offset():
    return {}
"""


@pytest.mark.parametrize(("factor", "offset"), [(3, 0), (2, 5)])
def test_a_kernel_is_compiled_again_when_what_it_takes_from_another_file_changes(tmp_path, factor, offset):
    def run(*values):
        (tmp_path / "constants.py").write_text(CONSTANTS.format(*values))
        command = [sys.executable, "-B", "-c", "import user; print(user.scaled(10))"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    (tmp_path / "user.py").write_text(USER)
    assert run(2, 0) == 20
    assert list((tmp_path / "cache").rglob("*.nbc"))
    assert run(factor, offset) == 10 * factor + offset
