import sys

import numpy as np
import pye57
import pytest
from numpy.testing import assert_allclose

from foldreg import io
from foldreg.errors import InputError
from foldreg.geometry.transforms import apply_transform, random_motion

CHANNELS = ("colorRed", "colorGreen", "colorBlue")
LOCAL = np.array([[1.0, 0, 0], [0, 2, 0], [0, 0, 3], [9, 9, 9]])
# The second scanner is turned a quarter about z.
PLACED = np.array(
    [[1, 0, 0], [0, 2, 0], [0, 0, 3], [9, 9, 9], [100, 201, 5], [98, 200, 5], [100, 200, 8], [np.nan] * 3]
)


@pytest.fixture
def two_scans(tmp_path):
    fields = {f"cartesian{axis}": column.copy() for axis, column in zip("XYZ", LOCAL.T, strict=True)}
    with pye57.E57(str(tmp_path / "café.e57"), "w") as file:
        file.write_scan_raw(fields, name="hall")
        fields |= {"intensity": np.float32([0.25, 0.5, 1, 0]), "cartesianInvalidState": np.int8([0, 0, 0, 2])}
        turn = np.sqrt([0.5, 0, 0, 0.5])
        file.write_scan_raw(fields, name="stairs", rotation=turn, translation=np.array([100.0, 200, 5]))
    return tmp_path / "café.e57"


def test_scans_are_placed_by_their_poses(two_scans):
    cloud = io.read(two_scans)
    assert_allclose(cloud.points, PLACED, atol=1e-12)
    assert cloud.attributes["scan"].tolist() == [0] * 4 + [1] * 4
    assert cloud.attributes["intensity"].tolist() == [0, 0, 0, 0, 0.25, 0.5, 1, 0]


def test_moved_scans_stay_apart_with_new_poses(two_scans, tmp_path):
    motion = random_motion(np.random.default_rng(0), 5e6)
    assert io.write(tmp_path / "b.e57", io.move(io.read(two_scans), motion)) == []
    expected = apply_transform(motion, PLACED)
    assert_allclose(io.read(tmp_path / "b.e57").points, expected, rtol=0, atol=1e-6)
    with pye57.E57(str(tmp_path / "b.e57")) as file:
        assert file.get_header(1)["name"].value() == "stairs"
        assert file.get_header(1)["cartesianBounds"]["zMaximum"].value() == pytest.approx(3)
        assert_allclose(file.scan_position(1), apply_transform(motion, np.array([[100, 200, 5]])), rtol=0, atol=1e-6)
        assert_allclose(file.read_scan(1)["cartesianY"], expected[4:7, 1], rtol=0, atol=1e-6)


def save_two_points(path, fields, colour_field=None, colour_limit=None):
    """Colours are integers up to `colour_field`, or else floats like all other fields."""
    library = pye57.libe57
    with pye57.E57(str(path), "w") as file:
        scan, prototype = library.StructureNode(file.image_file), library.StructureNode(file.image_file)
        for name in fields:
            is_integer = colour_field and name.startswith("color")
            node = library.IntegerNode(file.image_file, 0, 0, colour_field) if is_integer else None
            prototype.set(name, node or library.FloatNode(file.image_file))
        if colour_limit:
            scan.set("colorLimits", limits := library.StructureNode(file.image_file))
            for name in CHANNELS:
                limits.set(f"{name}Minimum", library.FloatNode(file.image_file, 0.0))
                limits.set(f"{name}Maximum", library.FloatNode(file.image_file, float(colour_limit)))
        codecs = library.VectorNode(file.image_file, True)
        scan.set("points", library.CompressedVectorNode(file.image_file, prototype, codecs))
        file.data3d.append(scan)
        arrays, buffers = (
            {name: np.array(values, float) for name, values in fields.items()},
            library.VectorSourceDestBuffer(),
        )
        for name, array in arrays.items():
            buffers.append(library.SourceDestBuffer(file.image_file, name, array, 2, True, True))
        writer = scan["points"].writer(buffers)
        writer.write(2)
        writer.close()


@pytest.mark.parametrize(
    ("full", "field", "limit"),
    [(255, 255, 255), (1, None, 1), (4095, 65535, 4095), (1020, 1020, None), (100, 255, 100), (255, 255, 1)],
)
def test_colours_are_scaled_by_their_limits(tmp_path, full, field, limit):
    fields = {f"cartesian{axis}": [1, 2] for axis in "XYZ"} | {name: [full, 0.2 * full] for name in CHANNELS}
    save_two_points(tmp_path / "a.e57", fields, field, limit)
    io.write(tmp_path / "b.e57", tmp_path / "a.e57")
    io.write(tmp_path / "b.ply", tmp_path / "b.e57")
    assert io.read(tmp_path / "b.ply").colours.tolist() == [[255] * 3, [51] * 3]
    with pye57.E57(str(tmp_path / "b.e57")) as file:
        assert file.get_header(0)["colorLimits"]["colorRedMaximum"].value() == io.read(tmp_path / "b.e57").colours.max()


def test_spherical_coordinates(tmp_path):
    fields = {"sphericalRange": [2.0, 3], "sphericalAzimuth": [np.pi / 2, 0], "sphericalElevation": [0, np.pi / 2]}
    save_two_points(tmp_path / "a.e57", fields)
    assert_allclose(io.read(tmp_path / "a.e57").points, [[0, 2, 0], [0, 0, 3]], atol=1e-12)


def test_a_missing_extra_names_its_install_command(two_scans, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    monkeypatch.delitem(sys.modules, "foldreg.io.e57", raising=False)
    with pytest.raises(InputError, match=r'café\.e57: pye57 is not installed.*pip install "\.\[e57\]"'):
        io.read(two_scans)
