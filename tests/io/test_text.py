import tracemalloc

import numpy as np
import pytest

from foldreg import io
from foldreg.cloud import COLOUR, Cloud
from foldreg.errors import InputError

POINTS = [[1.5, -2.25, 3], [0.5, 5.5, 6.125], [7.75, 8, -9.5]]


def table(template, decimal="."):
    """The points, one to a line."""
    cells = [[str(value).replace(".", decimal) for value in point] for point in POINTS]
    return "".join(template.format(x=x, y=y, z=z, i=i + 1) + "\n" for i, (x, y, z) in enumerate(cells))


PLAIN = table("{x} {y} {z}")
FORMS = {
    "plain": PLAIN,
    "no last newline": PLAIN.strip(),
    "padded": table("  {x}   {y}\t{z} "),
    "commas": table("{x},{y},{z}"),
    "padded commas": table("{x} , {y} , {z}"),
    "trailing commas": "x,y,z\n" + table("{x},{y},{z},"),
    "tabs": table("{x}\t{y}\t{z}"),
    "semicolons": table("{x};{y};{z}"),
    "decimal commas": "X;Y;Z\n" + table("{x};{y};{z}", ","),
    "decimal commas and spaces": table("{x} {y} {z}", ","),
    "quoted decimal commas": table('"{x}","{y}","{z}"', ","),
    "byte order mark": "\ufeffx,y,z\n" + table("{x},{y},{z}"),
    "windows": PLAIN.replace("\n", "\r\n"),
    "blank lines": "\n\n" + table("{x};{y};{z}\n\n;;"),
    "comments": "# made 2024 01 05\n" + table("{x} {y} {z}\n// checked"),
    "title": "Scan 1 of 3 on 12 May\n" + PLAIN,
    "title of numbers": "Scan 12 05 2024\nOrigin: 10.5 20.5 30.5\n" + PLAIN,
    "empty column": table("{x},,{y},{z}"),
    "cloudcompare, quoted": '"//X","Z","Y"\n' + table("{x},{z},{y}"),
    "ros": "%time,field.z,field.x,field.y\n" + table("0.5,{z},{x},{y}"),
    "prefixed names": "t py px pz\n" + table("0.5 {y} {x} {z}"),
    "german survey": "Hochwert;Rechtswert;Höhe\n" + table("{y};{x};{z}", ","),
    "title of four words": "The north wall scan\n" + PLAIN,
    "title of three words": "North wall scan\n" + table("{x},{y},{z}"),
    "comment on the axes": "# columns are x y z in metres\n" + PLAIN,
    "one unit": "x_mm,y_mm,z [MM]\n" + table("{x},{y},{z}"),
    "title, header and units": "Site 7,,\n\nZ,Y,X\nm,m,m\n" + table("{z},{y},{x}"),
    "count line": "3\n" + PLAIN,
    "two counted scans": "2\n" + PLAIN.replace("7.75", "1\n7.75"),
    "cloudcompare": "//X Y Z\n3\n" + PLAIN,
    "names with spaces": "//X Y Z Scalar field\n" + table("{x} {y} {z} 0.5"),
    "any order and case": "z,Label,X,y\n" + table('{z},"wall, north",{x},{y}'),
    "units": "Y (m) X (m) Z (m)\n" + table("{y} {x} {z}"),
    "survey": "Point,Northing,Easting,Elevation,Code\n" + table("{i},{y},{x},{z},TREE"),
    "paraview": '"Points:0","Points:1","Points:2"\n' + table("{x},{y},{z}"),
    "pandas": ",x,y,z\n" + table("{i},{x},{y},{z}"),
    "pandas unnamed": "0,1,2\n" + table("{x},{y},{z}"),
    "typeset minus": PLAIN.replace("-", "\u2212"),
    "after an id": table("{i} {x} {y} {z}"),
    "after a name": table("P{i},{x},{y},{z}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(saved, form):
    assert io.read(saved("a.txt", FORMS[form])).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("name", "rest", "attributes"),
    [
        ("a.pts", "17 10 20 30", {"intensity": 17, "red": 10, "green": 20, "blue": 30}),
        ("a.xyz", "17 10 20 30", {"column_4": 17, "column_5": 10, "column_6": 20, "column_7": 30}),
        ("a.xyz", "10 20 30 0.6 0 0.8", {"red": 10, "green": 20, "blue": 30, "nx": 0.6, "ny": 0, "nz": 0.8}),
        ("a.xyzrgb", "0.6 0 0.8", {"red": 0.6, "green": 0, "blue": 0.8}),
        ("a.asc", "0.25", {"intensity": 0.25}),
    ],
)
def test_unnamed_attributes(saved, name, rest, attributes):
    cloud = io.read(saved(name, table("{x} {y} {z} " + rest)))
    assert cloud.points.tolist() == POINTS
    assert {name: column[0] for name, column in cloud.attributes.items()} == attributes


@pytest.mark.parametrize("names", ["Nx,Ny,Nz", "Normal X,Normal Y,Normal Z", "Normals:0,Normals:1,Normals:2"])
def test_normals_are_known_however_they_are_spelt(saved, names):
    cloud = io.read(saved("a.csv", f"{names},x,y,z\n" + table("0.6,0,0.8,{x},{y},{z}")))
    assert cloud.normals.tolist() == [[0.6, 0, 0.8]] * 3


def test_missing_values_are_invalid_points(saved):
    points = io.read(saved("a.csv", table("{x},{y},{z}") + "1,,NA\n#DIV/0!,2,3\n")).points
    np.testing.assert_array_equal(points, [*POINTS, [1, np.nan, np.nan], [np.nan, 2, 3]])


def test_a_code_may_first_appear_far_down(saved):
    cloud = io.read(saved("a.csv", "x,y,z,code\n" + table("{x},{y},{z},") * 200 + "1,2,3,TREE\n"))
    assert cloud.points[-2:].tolist() == [POINTS[2], [1, 2, 3]]
    assert cloud.attributes["code"][-2:].tolist() == ["", "TREE"]


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".tsv", ".npz"])
def test_words_and_long_codes_come_back_as_they_were(saved, tmp_path, suffix):
    content = "x;y;z;note;stamp\n" + table('{x};{y};{z};"Tür 1,5 ""alt""";170000000012345678{i}', ",")
    assert io.write(tmp_path / f"b{suffix}", io.read(saved("a.csv", content))) == []
    cloud = io.read(tmp_path / f"b{suffix}")
    assert (cloud.attributes["note"][2], cloud.attributes["stamp"][2]) == ('Tür 1,5 "alt"', "1700000000123456783")


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (table("{i}0 {x} {y} {z}"), "id,x,y,z"),
        (table("9 {i} 200 {x} {y} {z}"), "r g b x y z"),
        ("a,b,c,d\n" + table("0.5,{z},{x},{y}"), ["_", "Z", "X", "Y"]),
        ("x,y,z,x\n" + table("{x},{y},{z},4"), "x,y,z"),
        ("t x1 y1 z1\n" + table("0.5 {x} {y} {z}"), "t,x,y,z"),
        ("Z1,Y1,X1\n" + table("{z},{y},{x}"), "z,y,x"),
        (table("1700000000.5 {x} {y} {z}"), "time,x,y,z"),
        ("y,x,depth\n" + table("{y},{x},{z}"), "y,x,z"),
        ("x,y,intensity,alt\n" + table("{x},{y},0.5,{z}"), "x,y,intensity,z"),
        ("Nord;Ost;Hoehe\n" + table("{y};{x};{z}"), "y,x,z"),
        ("# Nord (m) Ost (m) Hoehe (m)\n" + table("{y} {x} {z}"), "y,x,z"),
        ("Nord,Ost,Hoehe\n" + table("{y} {x} {z}"), "y,x,z"),
        ("Valeur nord  Valeur est  Cote\n" + table("{y} {x} {z}"), "y,x,z"),
        ("Site 7\n北,東,高\nm,m,m\n3\n" + table("{y},{x},{z}"), "y,x,z"),
        ("time east_m north_m up_m\n" + table("0.5 {x} {y} {z}"), "time,x,y,z"),
        ("x (m),y (m),z (mm)\n" + table("{x},{y},{z}"), "x,y,z"),
        ("E [ft] N [ft] H [m]\n" + table("{x} {y} {z}"), "x,y,z"),
        ("x_m,y_m,z_mm\n" + table("{x},{y},{z}"), "x,y,z"),
        ("x,y,z\nm,m,mm\n" + table("{x},{y},{z}"), "x,y,z"),
    ],
)
def test_ambiguous_columns_must_be_named(saved, content, columns):
    with pytest.raises(InputError, match="--columns"):
        io.read(saved("a.txt", content))
    assert io.read(saved("a.txt", content), columns).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN + "1.5 2.5", "line 4 has 2 values where the others have 3"),
        ("1.5 2.5\n" + PLAIN, "line 1 has 2 values"),
        (PLAIN + "1.5 oops 2\n", "line 4 has 'oops' in place of a number"),
        (table("{x};{y};{z}", ",") + "1.234;2,5;3,5\n", "line 4 has '1.234' .* no thousands separators"),
        (table('"1,234.5",{x},{y},{z}'), "line 1 has '1,234.5' .* no thousands separators"),
        ("id,x,y,z\n" + table("{i},{x},{y},{z}") + "Total,9.75,11.25,-0.375\n", "line 5 is a total"),
        ("4\n" + PLAIN, "claims 4 points, but it holds only 3"),
        ("x,y,z\n", "holds no points"),
        (table("{x} {y}"), "no line near its start has three numbers"),
        ("x,y,z\n" + "1,5,2,5,3,5\n" * 3, "among 6 columns"),
        ("range,azimuth,elevation\n" + table("{x},{y},{z}"), "convert them"),
        (table("500,001.5\t5,400,002.5\t{z}"), "remove the thousands separators"),
        ("lon,lat,alt\n" + table("{x},{y},{z}"), "project them"),
        (PLAIN.encode("utf-16"), "UTF-16"),
    ],
)
def test_refusals(saved, content, cause):
    with pytest.raises(InputError, match=rf"a\.csv: .*{cause}"):
        io.read(saved("a.csv", content))


@pytest.mark.parametrize(("columns", "cause"), [("x,y", "once each"), ("id,x,y,z", "3 columns, but 4 are named")])
def test_bad_column_names(saved, columns, cause):
    with pytest.raises(InputError, match=cause):
        io.read(saved("a.xyz", PLAIN), columns)


def test_one_long_remark_does_not_widen_the_others(saved, tmp_path):
    path = saved("a.csv", "x,y,z,note\n1,1,1," + "remark " * 400 + "\n" + "1.23456,2.34567,3.45678,ok\n" * 30_000)
    tracemalloc.start()
    io.write(tmp_path / "b.csv", path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * path.stat().st_size
    assert io.read(tmp_path / "b.csv").attributes["note"][:2].tolist() == [("remark " * 400).strip(), "ok"]


def test_pts_with_colours_has_the_seven_columns_that_readers_expect(tmp_path):
    io.write(tmp_path / "a.pts", Cloud(np.array(POINTS), {name: np.uint8([10, 20, 30]) for name in COLOUR}))
    assert (tmp_path / "a.pts").read_text().splitlines()[:2] == ["3", "1.5 -2.25 3.0 0 10 10 10"]


@pytest.mark.parametrize("text", ["1.5 2\n3 4.5\n5 7\n", "x,y\n1.5,2\n3,4.5\n5,7\n"])
def test_a_2d_scan_is_read_once_its_two_columns_are_named(tmp_path, text):
    (path := tmp_path / "scan.csv").write_text(text)
    with pytest.raises(InputError, match="--columns x,y"):
        io.read(path)
    assert io.read(path, "x,y").points.tolist() == [[1.5, 2, 0], [3, 4.5, 0], [5, 7, 0]]
