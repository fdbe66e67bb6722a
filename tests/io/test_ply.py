import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldreg import io
from foldreg.cloud import Cloud
from foldreg.errors import InputError

POINTS = [[0, 0, 1.5], [2, 0, 1.5], [2, 1, 1.5], [0, 1, 1.5], [-1, 0.5, 3]]
XYZ = "element vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
VERTEX_ROWS = [("fff", point) for point in POINTS]


def ply(encoding, elements, rows, newline="\n"):
    """A file from its element lines and its rows, each a struct layout with values."""
    header = f"ply\nformat {encoding} 1.0\ncomment Müller\n{elements}end_header\n".replace("\n", newline).encode()
    if encoding == "ascii":
        return header + "".join(" ".join(map(str, values)) + newline for _, values in rows).encode()
    order = "<" if "little" in encoding else ">"
    return header + b"".join(struct.pack(order + layout, *values) for layout, values in rows)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_doubles_and_extra_properties_in_any_order(saved, encoding, newline):
    elements = "element vertex 2\nproperty uint16 label\nproperty double z\nproperty double x\nproperty double y\n"
    elements += "property uchar diffuse_red\n"
    rows = [("HdddB", [300, 12.5, 500000.001, 5400000.002, 7]), ("HdddB", [2, -1, 500001.003, 5400001.004, 9])]
    cloud = io.read(saved("a.ply", ply(encoding, elements, rows, newline)))
    assert cloud.points.tolist() == [[500000.001, 5400000.002, 12.5], [500001.003, 5400001.004, -1]]
    assert {name: column.tolist() for name, column in cloud.attributes.items()} == {"label": [300, 2], "red": [7, 9]}
    assert cloud.attributes["label"].dtype == np.uint16


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mixed_polygons_and_their_properties_survive(saved, tmp_path, encoding):
    elements = XYZ + "element face 2\nproperty list ushort int vertex_index\nproperty short part\n"
    rows = [*VERTEX_ROWS, ("H4ih", [4, 0, 1, 2, 3, 7]), ("H3ih", [3, 0, 3, 4, -8])]
    first = io.read(saved("a.ply", ply(encoding, elements, rows)))
    assert io.write(tmp_path / "b.ply", first) == []
    for cloud in (first, io.read(tmp_path / "b.ply")):
        assert cloud.points.tolist() == POINTS
        assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 3, 4]]
        assert cloud.polygon_sizes.tolist() == [4, 3]
        assert cloud.face_attributes["part"].tolist() == [7, -8]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_range_grid_is_kept_in_ply_and_reported_lost_elsewhere(saved, tmp_path, encoding):
    grid = "element range_grid 3\nproperty list uchar int vertex_indices\n"
    rows = [("B", [0]), ("Bi", [1, 4]), ("B", [0]), *VERTEX_ROWS]
    cloud = io.read(saved("a.ply", ply(encoding, grid + XYZ, rows)))
    assert cloud.points.tolist() == POINTS
    assert cloud.faces is None
    assert io.write(tmp_path / "b.ply", cloud) == []
    assert (tmp_path / "b.ply").read_bytes() == ply("binary_little_endian", XYZ + grid, VERTEX_ROWS + rows[:3])
    assert io.write(tmp_path / "b.pcd", cloud) == ["the range_grid element"]


def test_ascii_keeps_digits_beyond_the_declared_float(saved):
    content = ply("ascii", XYZ, [("", [500000.001, 5400000.002, 3])] * 5)
    assert io.read(saved("a.ply", content)).points[0].tolist() == [500000.001, 5400000.002, 3]


def test_an_empty_face_element_is_no_mesh(saved):
    assert io.read(saved("a.ply", ply("ascii", XYZ + FACES.replace("2", "0"), VERTEX_ROWS))).faces is None


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("elements", "more_rows", "cause"),
    [
        (XYZ.replace("5", "9000000000000"), [], "claims 9,000,000,000,000 points, but it holds only 5"),
        (XYZ.replace("5", "4"), [], "more data than its header describes"),
        (XYZ.replace("5", "-5"), [], "not valid PLY"),
        (XYZ.replace("float z", "float w"), [], "no x, y and z"),
        (XYZ.replace("float z", "float y"), [], "twice"),
        (XYZ + FACES, [("B3i", [3, 0, 1, 2])], "claims 2 faces"),
        (XYZ + FACES, [("B3i", [3, 0, 1, 5])] * 2, "a face uses a vertex"),
    ],
)
def test_refusals(saved, encoding, elements, more_rows, cause):
    with pytest.raises(InputError, match=rf"a\.ply: .*{cause}"):
        io.read(saved("a.ply", ply(encoding, elements, VERTEX_ROWS + more_rows)))


def test_a_word_among_the_numbers_is_named(saved):
    with pytest.raises(InputError, match="'0,5' in place of a number"):
        io.read(saved("a.ply", ply("ascii", XYZ, VERTEX_ROWS).replace(b"0.5", b"0,5")))


def test_wide_types_are_fitted_or_reported(tmp_path):
    attributes = {"small": np.arange(5), "huge": np.arange(5) + 2**60, "word": np.array(list("abcde"))}
    lost = io.write(tmp_path / "a.ply", Cloud(np.array(POINTS), attributes))
    assert lost == ["word", "the last digits of huge"]
    assert_array_equal(io.read(tmp_path / "a.ply").attributes["small"], np.arange(5))


def test_real_range_scans(shared_data):
    bunny = io.read(shared_data / "objects/bunny/bun000.ply")
    assert (len(bunny), bunny.points[0].tolist()) == (40256, [-0.06325, 0.0359793, 0.0420873])
    assert len(io.read(shared_data / "objects/armadillo/ArmadilloBack_60.ply")) == 20832
