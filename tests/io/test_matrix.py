import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldreg import io
from foldreg.errors import InputError
from foldreg.geometry.transforms import random_motion

MATRIX = [[0, -1, 0, 10.5], [1, 0, 0, -2], [0, 0, 1, 0.25], [0, 0, 0, 1]]
TEXT = "0 -1 0 10.5\n1 0 0 -2\n0 0 1 0.25\n0 0 0 1\n"


def test_every_digit_is_kept(tmp_path):
    motion = random_motion(np.random.default_rng(0), 5e6)
    io.write_matrix(tmp_path / "m.txt", motion)
    assert_array_equal(np.loadtxt(tmp_path / "m.txt"), motion)
    assert_array_equal(io.read_matrix(tmp_path / "m.txt"), motion)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "# from 2 to 1\nScan 2 into scan 1:\n" + TEXT,
        TEXT.replace(" ", ","),
        TEXT.replace(" ", ";").replace(".", ","),
        TEXT.removesuffix("0 0 0 1\n"),
        str(np.array(MATRIX)),
        repr(np.array(MATRIX, np.float32)),
        "T = [" + TEXT.replace("\n", ";\n") + "];",
        TEXT.replace("-", "\u2212"),
        json.dumps({"verdict": "aligned", "transform": MATRIX}),
    ],
)
def test_forms(saved, text):
    assert io.read_matrix(saved("m.txt", text)).tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:-3], "15 values"),
        ("#N/A" + TEXT[1:], "a row is missing"),
        (TEXT.replace("-2", "(2)"), r"'\(2\)' in place of a number"),
        ("1 2 3\n4 5 7\n1 0 9\n3 3 3\n", "rows are not of four"),
        (str(np.array(MATRIX).T), "transposed"),
        (TEXT.replace("-1", "1"), "mirrors"),
        (TEXT.replace("-2", "nan"), "NaN"),
    ],
)
def test_refusals(saved, text, cause):
    with pytest.raises(InputError, match=rf"m\.txt: .*{cause}"):
        io.read_matrix(saved("m.txt", text))
