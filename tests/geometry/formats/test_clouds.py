"""Text tables, PCD, LAS and NumPy's files."""

import numpy as np
import pytest

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX, QUADS, rows
from zoo.errors import InputError
from zoo.geometry.formats import read_numbers, shape_from_array, text

PLAIN, COMMAS = rows(BOX), rows(BOX, delimiter=",")
INDEXED = rows([[i, *point] for i, point in enumerate(BOX.tolist())], delimiter=",")
TABLES = {
    "tabs": PLAIN.replace(" ", "\t"),
    "aligned": rows(BOX, "   ", " \t  "),
    "comma and space": rows(BOX, delimiter=", "),
    "trailing comma": COMMAS.replace("\n", ",\n"),
    "empty first column": rows(BOX, ";", ";"),
    "decimal commas": PLAIN.replace(".", ","),
    "quoted decimal commas": '"'
    + rows(BOX, "", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "exponents": rows([[f"{value:+.3E}" for value in point] for point in BOX]),
    "title": "Scan 12 of 30 by Zoë\n\n" + PLAIN,
    "header in a comment": "//Z Y X\n" + rows(BOX[:, ::-1]),
    "header with units": "Y (m) X (m) Z (m)\n" + rows(BOX[:, [1, 0, 2]]),
    "units below": "sep=,\nid,X [mm],Y [mm],Z [mm]\n-,mm,mm,mm\n" + INDEXED,
    "survey": "Point,Northing,Easting,Elevation\n" + rows(np.c_[:8, BOX[:, [1, 0, 2]]], "", ","),
    "paraview": '"id","Points:0","Points:1","Points:2"\n' + INDEXED,
    "unknown names": "a,b,c\n" + COMMAS,
    "pandas": "0,1,2\n" + COMMAS,
    "pandas with index": ",0,1,2\n" + INDEXED,
    "named rows": rows(BOX, "P1 "),
    "empty rows at the end": "x,y,z\n" + COMMAS + ",,\n,,\n\x1a",
    "several scans": f"5\n{rows(BOX[:5])}3\n{rows(BOX[5:])}",
    "comments between": rows(BOX[:5], "", ",") + "# more, of them\n" + rows(BOX[5:], "", ","),
}


@pytest.mark.parametrize("form", TABLES)
def test_forms_of_table(read, form):
    np.testing.assert_array_equal(read("a.txt", TABLES[form]).points, BOX)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (rows(BOX[:, :2]), "three coordinates are needed"),
        ("id,x,y\n" + COMMAS, "three coordinates are needed"),
        ("id,a,b,c\n" + INDEXED, "the columns are 'id', 'a', 'b', 'c'"),
        ("1 2\n" + PLAIN, "line 1 has 2 columns"),
        ("1 two 3\n" + PLAIN, "line 1: 'two' is not a number"),
        (f"x,y,z\n\n{COMMAS}1,2\n", "line 11 has 2 columns"),
        (f"x,y,z\n\n{COMMAS}1,2,3m\n", "line 11: '3m' is not a number"),
        ("x;y;z\n1.200;0,5;3\n", "one decimal mark"),
        ("512.345,1;2;3;4;5;6\n" * 3, "one decimal mark"),
        ('x,y,z,note\n0,0,0,"a\n1,1,1,b\n2,2,2,c"\n', "quote is not closed"),
        ("9\n" + PLAIN, "ends early, after 8 of 9 points"),
        ("nan nan nan\n", "no point has three finite"),
        ("Only some words.\n", "no geometry"),
    ],
)
def test_tables_that_cannot_be_read(refusal, table, cause):
    assert cause in refusal("a.csv", table)


@pytest.mark.parametrize("missing", ["nan", "NaN", "", "NA", "#N/A", "#DIV/0!", "-1.#IND00", "inf"])
def test_a_missing_value_keeps_its_row(read, missing):
    row = f"{missing},1,2\n"
    assert read("a.csv", row + COMMAS + row).finite.tolist() == [False, *[True] * 8, False]


@pytest.mark.parametrize("seed", range(12))
def test_any_table_reads_back_exactly(read, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text, "BLOCK_BYTES", int(rng.integers(50, 3000)))
    points = rng.normal(size=(150, 3)) * 10.0 ** rng.integers(-9, 9, 3)
    columns = dict(zip("xyz", points.T.tolist(), strict=True))
    columns |= {"Label": rng.integers(-1, 5, 150).tolist(), "note": ["a"] * 150}
    names, delimiter = rng.permutation(list(columns)), " \t,;"[seed % 4]
    table = rows([names, *zip(*(columns[name] for name in names), strict=True)], "", delimiter)
    shape = read("a.csv", table.replace(".", ",") if seed > 7 and delimiter != "," else table)
    np.testing.assert_array_equal(shape.points, points)
    assert shape.labels.tolist() == columns["Label"]


@pytest.mark.parametrize(
    ("extra", "colour", "normal"),
    [
        ([10, 20, 255], [10, 20, 255], None),
        ([0.6, 0, -0.8], None, [0.6, 0, -0.8]),
        ([0, 0, 1], None, [0, 0, 1]),
        ([0.5, 0.25, 0.5], None, None),
        ([10, 20, 300], None, None),
        ([-1200, 10, 20, 30], [10, 20, 30], None),
        ([10, 20, 30, 4], [10, 20, 30], None),
        ([10, 20, 30, 0, 1, 0], [10, 20, 30], [0, 1, 0]),
        ([0, 1, 0, 10, 20, 30], [10, 20, 30], [0, 1, 0]),
    ],
)
def test_columns_without_names(read, extra, colour, normal):
    table = np.hstack([BOX, [extra] * 8])
    for shape in (read("a.xyz", rows(table)), shape_from_array(table)):
        np.testing.assert_array_equal(shape.colours, colour and [colour] * 8)
        np.testing.assert_array_equal(shape.normals, normal and np.float32([normal] * 8))
        assert shape.labels is None


def test_pts_has_intensity_before_colour(read):
    assert read("a.pts", "1\n0 0 0 7 10 20 30\n").colours.tolist() == [[10, 20, 30]]


def test_a_column_of_part_names(read):
    shape = read("a.csv", 'x,y,z,Part\n0,0,0,Seat\n1,0,0,"leg, left"\n2,0,0,\n3,0,0,seat\n')
    assert shape.labels.tolist() == [0, 1, -1, 0]
    assert shape.label_names == {0: "Seat", 1: "leg, left"}


def test_scores_are_not_labels(read):
    assert read("a.csv", "x,y,z,label\n0,0,0,0.5\n").labels is None


def test_rows_with_control_bytes_are_reported(saved, read, refusal, caplog):
    table = "103.0\x100000 2 3\n" + PLAIN + "1 185\x00187 3\nnan nan nan\n"
    numbers = read_numbers(saved("room.txt", table), skip_damaged=True)
    np.testing.assert_array_equal(numbers, [*BOX, [np.nan] * 3])
    assert ["room.txt: line 1 " in caplog.text, "room.txt: line 10 " in caplog.text] == [True] * 2
    assert read("room.txt", table).finite.tolist() == [False, *[True] * 8, False, False]
    assert "not plain text" in refusal("room.txt", table * 30)


def test_read_numbers(saved):
    assert read_numbers(saved("a.keypoints", "# none\n")).shape == (0, 0)
    assert read_numbers(saved("a.keypoints", "name,z,y,x\ntip,3,2,1\n")).tolist() == [[1, 2, 3]]
    assert read_numbers(saved("a.values", "heat\n3\n0.5\n")).tolist() == [[3], [0.5]]
    assert read_numbers(saved("a.values", "3\n1\n2\n4\n")).tolist() == [[3], [1], [2], [4]]
    with pytest.raises(InputError, match="no rows of numbers"):
        read_numbers(saved("a.values", "hot\ncold\n"))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_as_pypcd4_writes_it(read, encoding):
    points = np.tile([*BOX, [np.nan] * 3], (20, 1)).astype(np.float32)
    packed = np.full(180, 0xFFA07850, np.uint32)
    columns = {"label": np.arange(180, dtype=np.uint16), **dict(zip("xyz", points.T, strict=True))}
    columns["rgb"] = packed if encoding == "ascii" else packed.view(np.float32)
    data = samples.pcd(columns, encoding)
    assert f"DATA {encoding}\n".encode() in data
    shape = read("a.pcd", data)
    np.testing.assert_array_equal(shape.points, points)
    assert shape.colours.tolist() == [[0xA0, 0x78, 0x50]] * 180
    assert shape.labels.tolist() == list(range(180))


def test_pcd_with_padding_and_long_fields(read):
    head = "FIELDS _ x y z _ rgb\nSIZE 1 4 4 4 4 4\nTYPE U F F F F F\nCOUNT 4 1 1 1 2 1\n"
    head += "WIDTH 1\nHEIGHT 1\nDATA "
    colour = np.uint32(0x0A141E).view(np.float32)
    binary = f"{head}binary\n".encode() + np.float32([0, 1, 2, 3, 9, 9, colour]).tobytes()
    for data in (binary, f"{head}ascii\n0 0 0 0 1 2 3 9 9 {colour:.9g}\n"):
        shape = read("a.pcd", data)
        assert (shape.points.tolist(), shape.colours.tolist()) == ([[1, 2, 3]], [[10, 20, 30]])


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 3), ("a.laz", 3), ("a.laz", 7)])
def test_las_keeps_its_millimetres(read, name, point_format):
    points = BOX + np.array([512345.123, 5412345.257, 310.001])
    options = {"compress": name == "a.laz", "point_format": point_format}
    plain = read(name, samples.las(points, **options))
    np.testing.assert_allclose(plain.points, points, rtol=0, atol=1e-6)
    assert plain.colours is None and plain.labels is None
    options |= {"red": np.full(8, 65535), "blue": np.full(8, 257), "classification": np.arange(8)}
    full = read(name, samples.las(points, **options))
    assert (full.colours[0].tolist(), full.labels.tolist()) == ([255, 0, 1], list(range(8)))
    assert read(name, samples.las(points, part=np.arange(8) + 70, **options)).labels[0] == 70


def test_arrays(read):
    structured = np.rec.fromarrays([np.arange(8), *BOX.T[::-1]], names="label,z,y,x")
    for array in (BOX[None], np.asfortranarray(BOX), BOX.astype(">f2"), structured):
        np.testing.assert_array_equal(read("a.npy", samples.npy(array)).points, BOX)
    assert shape_from_array(structured).labels.tolist() == list(range(8))
    assert shape_from_array(np.ones((3, 50))).points.shape == (50, 3)
    assert shape_from_array([[1, 2, 3]]).points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    "array",
    [
        None,
        [1, 2, 3],
        [[1, 2, 3], [1]],
        np.ones((2, 9, 3)),
        np.ones((0, 3)),
        [["a"] * 3],
        [[1j] * 3],
    ],
)
def test_arrays_that_are_no_cloud(array):
    with pytest.raises(InputError, match=r"^array: "):
        shape_from_array(array)


def test_npz_members(read, refusal):
    notes = np.array([{"never": "loaded"}])
    mesh = samples.npz(vertices=BOX, faces=QUADS, labels=range(6), colors=BOX / 3, notes=notes)
    shape = read("a.npz", mesh)
    assert (shape.face_count, shape.labels[5], shape.colours[1, 2]) == (6, 5, 255)
    for arrays in (
        {"arr_0": BOX},
        {"points": BOX, "label": 4},
        dict(zip("xyz", BOX.T, strict=True)),
    ):
        np.testing.assert_array_equal(read("a.npz", samples.npz(**arrays)).points, BOX)
    assert "'first', 'second'" in refusal("a.npz", samples.npz(first=BOX, second=BOX))
    uneven = samples.npz(x=[1, 2], y=[1, 2], z=[1])
    assert "differ in length" in refusal("a.npz", uneven)


def test_nothing_is_unpickled(refusal):
    objects = np.array([{"points": 1}])
    assert "pickled" in refusal("a.npy", samples.npy(objects))
    assert "pickled" in refusal("a.npz", samples.npz(points=objects))
