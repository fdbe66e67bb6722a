import struct

import lzf
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldreg import io
from foldreg.cloud import Cloud
from foldreg.errors import InputError

ENCODINGS = ["ascii", "binary", "binary_compressed"]
ROWS = np.zeros(40, [("x", "<f8"), ("y", "<f8"), ("z", "<f8"), ("stamp", "<u8"), ("rgba", "<u4"), ("bins", "<f4", 2)])
ROWS["x"], ROWS["y"], ROWS["z"] = 500000.001 + np.arange(40), 5400000.002, [np.nan, 2.5] * 20
ROWS["stamp"], ROWS["rgba"], ROWS["bins"] = 2**60 + np.arange(40), 0xFF102030, [0.5, 4]


def pcd(encoding, points=40):
    header = (
        "# .PCD v0.7\nVERSION .7\nFIELDS x y z stamp rgba bins\nSIZE 8 8 8 8 4 4\nTYPE F F F U U F\nCOUNT 1 1 1 1 1 2\n"
        f"WIDTH 10\nHEIGHT 4\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS {points}\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        return header + "".join(" ".join(map(str, [*row[:5], *row[5]])) + "\n" for row in ROWS.tolist()).encode()
    if encoding == "binary":
        return header + ROWS.tobytes()
    packed = lzf.compress(b"".join(ROWS[name].tobytes() for name in ROWS.dtype.names))
    return header + struct.pack("<II", len(packed), ROWS.nbytes) + packed


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_organised_with_nans_and_eight_byte_fields(saved, tmp_path, encoding):
    first = io.read(saved("a.pcd", pcd(encoding)))
    assert io.write(tmp_path / "b.pcd", first) == []
    assert b"WIDTH 10\nHEIGHT 4\nVIEWPOINT 1 2 3 1 0 0 0\n" in (tmp_path / "b.pcd").read_bytes()
    for cloud in (first, io.read(tmp_path / "b.pcd")):
        assert_array_equal(cloud.points, np.column_stack([ROWS["x"], ROWS["y"], ROWS["z"]]))
        assert_array_equal(cloud.attributes["stamp"], ROWS["stamp"])
        assert_array_equal(cloud.attributes["bins"], ROWS["bins"])
        assert [*cloud.colours[0], cloud.attributes["alpha"][0]] == [0x10, 0x20, 0x30, 0xFF]


def test_pcl_padding_is_skipped(saved):
    header = (
        b"FIELDS x y z _ intensity _\nSIZE 4 4 4 1 4 1\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 12\nWIDTH 1\nDATA binary\n"
    )
    cloud = io.read(saved("a.pcd", header + struct.pack("<3f4xf12x", 1, 2, 3, 0.5) + bytes(4000)))
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {name: column.tolist() for name, column in cloud.attributes.items()} == {"intensity": [0.5]}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("points", "cause"), [(10**12, "claims 1,000,000,000,000 points"), (30, "is damaged")])
def test_a_wrong_count_is_refused(saved, encoding, points, cause):
    with pytest.raises(InputError, match=cause):
        io.read(saved("a.pcd", pcd(encoding, points)))


@pytest.mark.parametrize(("offset", "sizes"), [(0, b"SIZE 4 4 4\n"), (5e6, b"SIZE 8 8 8\n")])
def test_coordinates_are_four_bytes_for_pcl_unless_that_loses_detail(tmp_path, scan, offset, sizes):
    io.write(tmp_path / "a.pcd", Cloud(scan.points + offset))
    assert sizes in (tmp_path / "a.pcd").read_bytes()


def test_text_keeps_its_digits_whatever_the_case_and_declared_size(saved):
    header = "FIELDS X Y Z Time Range RGB\nSIZE 4 4 4 4 4 4\nTYPE F F F F F U\nPOINTS 1\nDATA ascii\n"
    cloud = io.read(saved("a.pcd", header + "301234.15 4412345.61 70.76 1700000000.25 0.5 66051\n"))
    assert cloud.points.tolist() == [[301234.15, 4412345.61, 70.76]]
    assert (cloud.attributes["Time"][0], cloud.attributes["Range"].dtype) == (1700000000.25, np.float32)
    assert cloud.colours.tolist() == [[1, 2, 3]]
