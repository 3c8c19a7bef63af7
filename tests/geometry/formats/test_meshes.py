"""OFF, OBJ, PLY and STL, the geometry that they share, and the PLY writer."""

from collections import Counter

import numpy as np
import pytest

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX, MIXED, QUADS, TRIANGLES, counted, rows
from zoo.geometry.formats import read_shape, write_ply
from zoo.geometry.formats.meshes import majority, polygons, weld
from zoo.geometry.sampling import element_weights
from zoo.geometry.shape import Shape

WRITERS = {
    "a.off": samples.off,
    "a.obj": samples.obj,
    "text.ply": lambda *mesh: samples.ply(*mesh, order=""),
    "little.ply": samples.ply,
    "big.ply": lambda *mesh: samples.ply(*mesh, order=">"),
}


def face_lists(shape):
    """Each face's corners, from its lowest on."""
    corners, sizes = polygons(shape)
    return [np.roll(f, -f.argmin()).tolist() for f in np.split(corners, np.cumsum(sizes)[:-1])]


def stars(rng, count):
    """Simple polygons, mostly concave, in random planes far from the origin; and their areas."""
    points, faces, areas = [], [], []
    for size in rng.integers(3, 12, count).tolist():
        angles = (np.arange(size) + rng.uniform(0, 0.4, size)) * 2 * np.pi / size
        x, y = rng.uniform(0.1, 1, size) * [np.cos(angles), np.sin(angles)]
        plane = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
        faces.append(list(range(len(points), len(points) + size)))
        points += (np.stack([x, y], axis=1) @ plane + 5e6).tolist()
        areas.append(abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)
    return np.array(points), faces, areas


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_any_polygons_keep_their_order_corners_and_area(read, tmp_path, name, seed):
    points, faces, areas = stars(np.random.default_rng(seed), 60)
    shape = read(name, WRITERS[name](points, faces))
    np.testing.assert_array_equal(shape.points, points)
    np.testing.assert_allclose(element_weights(shape), areas, rtol=1e-6)
    write_ply(tmp_path / "again.ply", shape)
    again = read_shape(tmp_path / "again.ply")
    np.testing.assert_array_equal(again.points, points)
    assert face_lists(shape) == face_lists(again) == faces


@pytest.mark.parametrize("name", WRITERS)
def test_odd_meshes_stay_as_they_are(read, name):
    points = np.concatenate([BOX, BOX[:1], [[9, 9, 9]]])
    shape = read(name, WRITERS[name](points, [[0, 1, 3], [0, 0, 0], [2, 3], [3, 1, 0], [0, 1, 3]]))
    np.testing.assert_array_equal(shape.points, points)
    assert element_weights(shape).tolist() == [1.5, 0, 0, 1.5, 1.5]
    assert not read(name, WRITERS[name](BOX, [])).is_mesh


@pytest.mark.parametrize("name", WRITERS)
def test_a_face_must_name_vertices_that_exist(refusal, name):
    for index in (8, -100):
        assert "does not exist" in refusal(name, WRITERS[name](BOX, [[0, 1, index]]))


def test_a_concave_face_with_corners_on_its_edges(read):
    ring = [[2, 1], [1, 1], [1, 2], [0, 2], [0, 1], [0, 0], [1, 0], [2, 0]]
    shape = read("l.off", samples.off([[*xy, 0] for xy in ring], [list(range(8))]))
    assert element_weights(shape).tolist() == [3]
    assert polygons(shape)[1].tolist() == [8]


@pytest.mark.parametrize("head", ["OFF8 12 0", "OFF 8 12 0", "8 12 0", "OFF # box\n\n8 12 # n"])
def test_off_headers(read, head):
    shape = read("a.off", f"{head}\n{rows(BOX)}{rows(counted(TRIANGLES))}")
    assert shape.triangles.tolist() == TRIANGLES


@pytest.mark.parametrize("colour", [[255, 51, 0, 255], [1, 0.2, 0, 1]])
def test_off_vertex_normals_and_colours(read, colour):
    vertices = rows([[*point, 0, 0, 1, *colour] for point in BOX.tolist()])
    shape = read("a.off", f"CNOFF\n8 6 0\n{vertices}{rows(counted(QUADS))}")
    assert shape.colours.tolist() == [[255, 51, 0]] * 8
    assert shape.normals.tolist() == [[0, 0, 1]] * 8


def test_off_face_colours_are_pieces(read):
    faces = [[*face, 9, 200 * (i < 2), 9] for i, face in enumerate(counted(QUADS))]
    shape = read("a.off", f"OFF\n8 6 0\n{rows(BOX)}{rows(faces)}")
    assert shape.labels.tolist() == [1, 1, 0, 0, 0, 0]


def test_a_bad_number_is_placed(refusal):
    assert refusal("a.off", "OFF\n# c\n2 0 0\n0 0 0\n\n1 o 1\n") == "line 6: 'o' is not a number"


def test_obj_corner_forms_and_relative_indices(read):
    shape = read(
        "a.obj",
        "mtllib absent.mtl\nv 0 0 0\nv 1 0 0 1.0\n\tv 0 1 0 # top\nvt 0 0\nvn 0 0 1\n"
        "f 1/1/1 2/2/1 3/3/1\nf -1//1 -2//1 -3//1\nv 0 0 1\nl 1 2\ns off\nf -1/1 \\\n 1/1 2/1\n",
    )
    assert shape.triangles.tolist() == [[0, 1, 2], [2, 1, 0], [3, 0, 1]]
    assert len(shape.points) == 4


@pytest.mark.parametrize(
    ("marks", "labels", "names"),
    [
        (["g leg", "g seat top", "g leg"], [0, 1, 0], {0: "leg", 1: "seat top"}),
        (["o a/b", "o Box #2", ""], [0, 1, 1], {0: "a/b", 1: "Box #2"}),
        (["o a\ng default", "o b\ng default", ""], [0, 1, 1], {0: "a", 1: "b"}),
        (["o all\nusemtl wood", "usemtl steel", "usemtl wood"], [0, 1, 0], {0: "wood", 1: "steel"}),
        (["g a\nusemtl x", "usemtl y", "g b"], [0, 0, 1], {0: "a", 1: "b"}),
        (["", "g a", "g b"], [-1, 0, 1], {0: "a", 1: "b"}),
        (["o all\nusemtl x", "", ""], None, {}),
    ],
)
def test_obj_pieces(read, marks, labels, names):
    shape = read("a.obj", rows(BOX, "v ") + "".join(f"{mark}\nf 1 2 4 3\n" for mark in marks))
    np.testing.assert_array_equal(shape.labels, labels)
    assert shape.label_names == names


def test_obj_cloud_with_colours_and_normals(read):
    shape = read("a.obj", "v 0 0 0 1 0 0.2\nvn 0 1 0\nv 1 2 3 0 0 1\nvn 1 0 0\n")
    assert shape.colours.tolist() == [[255, 0, 51], [0, 0, 255]]
    assert shape.normals.tolist() == [[0, 1, 0], [1, 0, 0]]


def test_obj_nurbs_are_not_taken_for_a_cloud(refusal):
    assert "NURBS" in refusal("a.obj", rows(BOX, "v ") + "cstype bspline\nsurf 0 1 0 1 1 2 3 4\n")


@pytest.mark.parametrize("order", ["", "<", ">"])
@pytest.mark.parametrize("faces", [MIXED, QUADS])
def test_ply_face_labels(read, order, faces):
    labels = np.arange(len(faces)) * 100 - 1
    assert read("a.ply", samples.ply(BOX, faces, order, labels)).labels.tolist() == labels.tolist()


def test_ply_properties_go_by_name_and_other_elements_are_passed(read):
    names = ["scalar_Label", "z", "y", "x", "diffuse_red", "diffuse_green", "diffuse_blue"]
    shape = read(
        "a.ply",
        "ply\nformat ascii 1.0\nelement camera 1\nproperty float view\nelement vertex 4\n"
        + "".join(f"property uchar {name}\n" for name in names)
        + "element tristrips 1\nproperty list int int vertex_indices\nelement edge 5\n"
        + "property int a\nend_header\n7\n4 0 0 0 1 1 1\n4 0 0 1 1 1 1\n6 0 1 0 1 1 1\n"
        + "6 3.5 1 1 0 0 1\n8 0 1 2 3 -1 3 2 0\n",
    )
    assert shape.points[3].tolist() == [1, 1, 3.5]
    assert shape.colours[3].tolist() == [0, 0, 1]
    assert shape.triangles.tolist() == [[0, 1, 2], [2, 1, 3], [3, 2, 0]]
    assert shape.labels.tolist() == [4, 6, 6]


@pytest.mark.parametrize("write", [samples.stl_binary, samples.stl_text])
def test_stl_is_welded_in_the_files_order(read, write):
    shape = read("a.stl", write())
    assert len(shape.points) == 8
    np.testing.assert_array_equal(shape.points[shape.triangles], BOX[TRIANGLES])
    assert shape.labels is None


def test_stl_pieces(read):
    solids = samples.stl_text(BOX, TRIANGLES[:2], "lid") + samples.stl_text(BOX, TRIANGLES[2:5], "")
    shape = read("a.stl", solids.replace(b"vertex", b"VERTEX") + b"\0\0")
    assert (shape.labels.tolist(), shape.label_names) == ([0, 0, 1, 1, 1], {0: "lid"})
    painted = read("b.stl", samples.stl_binary(colours=[0x801F] * 4 + [0xFC00] * 8))
    assert painted.labels.tolist() == [0] * 4 + [1] * 8


def test_stl_whose_count_was_never_filled_in(read):
    data = samples.stl_binary()
    assert read("a.stl", data[:80] + bytes(4) + data[84:]).face_count == 12


@pytest.mark.parametrize("seed", range(4))
def test_weld_agrees_with_a_dictionary(seed):
    corners = np.random.default_rng(seed).choice([0.0, -0.0, 1, -1, 2, 1e-30, 7], (900, 3))
    seen = {}
    expected = [seen.setdefault(tuple(corner), len(seen)) for corner in corners.tolist()]
    points, indices = weld(corners)
    assert indices.tolist() == expected
    np.testing.assert_array_equal(points, list(seen))


@pytest.mark.parametrize("largest", [3, 7])
def test_majority_agrees_with_counting(largest):
    rng = np.random.default_rng(0)
    faces = [rng.integers(-1, 4, size) for size in rng.integers(3, largest + 1, 400)]
    tallies = [Counter(face.tolist()) for face in faces]
    expected = [min(tally, key=lambda i, t=tally: (-t[i], i < 0, i)) for tally in tallies]
    assert majority(np.concatenate(faces), np.array([len(f) for f in faces])).tolist() == expected


def test_written_results_are_read_by_trimesh_and_by_us(tmp_path):
    import trimesh

    labels, path = np.arange(12) % 3 - 1, tmp_path / "out" / "result.ply"
    colours = (np.arange(36).reshape(12, 3) * 7).astype(np.uint8)
    names = {0: "seat\nend_header", 1: "pied é"}
    write_ply(path, Shape(BOX, np.array(TRIANGLES)), labels, colours, np.arange(8) / 2, names)
    ours = read_shape(path)
    assert ours.labels.tolist() == labels.tolist()
    assert ours.label_names == {0: "seat end_header", 1: "pied é"}
    write_ply(path, ours, labels, colours, np.arange(8) / 2)
    theirs = trimesh.load(path, process=False)
    assert theirs.faces.tolist() == TRIANGLES
    np.testing.assert_array_equal(theirs.visual.face_colors[:, :3], colours)
    values = theirs.metadata["_ply_raw"]["vertex"]["data"]["value"]
    np.testing.assert_array_equal(values, np.arange(8) / 2)


def test_a_written_cloud_keeps_missing_returns_and_map_coordinates(tmp_path):
    points = np.array([[512345.123, 5412345.257, 310.001], [np.nan] * 3])
    cloud = Shape(points, colours=np.array([[1, 2, 3], [4, 5, 6]], np.uint8))
    write_ply(tmp_path / "a.ply", cloud, np.array([2**40, -1]), values=np.ones((2, 2)))
    again = read_shape(tmp_path / "a.ply")
    np.testing.assert_array_equal(again.points, points)
    np.testing.assert_array_equal(again.colours, cloud.colours)
    assert again.labels.tolist() == [2**40, -1]
