import numpy as np
import pytest

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX, QUADS, rows
from zoo.errors import InputError
from zoo.geometry.formats import read_labelled, read_labels


@pytest.fixture
def labelled(read, saved):
    mesh = read("box.off", samples.off(faces=QUADS))
    return lambda content, name="box.seg": read_labels(saved(name, content), mesh)


@pytest.mark.parametrize(
    "content",
    [
        "7\n7\n-1\n0\n40\n7\n",
        "\ufeff7\r\n7\r\n-1\r\n\r\n0\r\n40\r\n7",
        "7 7 -1 0 40 7",
        "7, 7, -1, 0, 40, 7\n",
        "7.000e+00\n7.0\nnan\n0.0\n40.0\n7.0\n",
        "# parts\nlabel\n7\n7\n-1\n0\n40\n7\n",
    ],
)
def test_ids_are_kept_however_they_are_written(labelled, content):
    assert labelled(content).labels.tolist() == [7, 7, -1, 0, 40, 7]


def test_ids_of_vertices_pass_to_faces(labelled):
    assert labelled("5 5 5 9 9 9 9 9").labels.tolist() == [5, 9, 5, 9, 5, 9]


def test_names_in_place_of_ids(labelled):
    shape = labelled("side\nside\nthe top\nside\nend\nend\n")
    assert [shape.label_names[i] for i in shape.labels[1:5]] == ["side", "the top", "side", "end"]


def test_lists_of_faces(labelled):
    shape = labelled("lid\n6\nside wall\n1 2\n4\nlid\n5 \n", "box_labels.txt")
    assert shape.labels.tolist() == [1, 1, -1, 1, 0, 0]
    assert shape.label_names == {0: "lid", 1: "side wall"}
    assert labelled("all\n6 5 4 3 2 1\n", "box_labels.txt").labels.tolist() == [0] * 6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1\n" * 5, "5 labels, but the shape has 6 faces"),
        ("", "0 labels, but the shape has 6 faces"),
        ("1 1 1 1 1 1.5", "whole number"),
        ("label\n1\n1\noops\n1\n2\n2\n", "'oops' is not a number"),
        ("lid\n1 2\nside\n7\n", "faces 1 to 7, but .* 1 to 6"),
    ],
)
def test_refusals(labelled, content, cause):
    with pytest.raises(InputError, match=rf"box\.seg: .*{cause}"):
        labelled(content)


def test_a_label_file_outranks_the_files_own_pieces(saved):
    path = saved("a.obj", rows(BOX, "v ") + "g a\nf 1 2 3\ng b\nf 2 3 4\n")
    assert read_labelled(path).label_names == {0: "a", 1: "b"}
    saved("a.seg", "4\n4\n")
    shape = read_labelled(path)
    assert (shape.labels.tolist(), shape.label_names) == ([4, 4], {})


def test_flat_colours_are_labels_and_a_photographs_are_not(saved):
    rng = np.random.default_rng(0)
    points, parts = rng.normal(size=(200, 3)), rng.integers(0, 3, 200)
    flat = np.array([[0, 0, 200], [0, 200, 0], [200, 0, 0]])[parts]
    assert read_labelled(saved("a.xyz", rows(np.c_[points, flat]))).labels.tolist() == list(parts)
    for colours in (rng.integers(0, 256, (200, 3)), np.full((200, 3), 90)):
        with pytest.raises(InputError, match=r"has no a\.seg"):
            read_labelled(saved("a.xyz", rows(np.c_[points, colours])))


def test_flat_vertex_colours_label_faces(saved):
    vertices = np.c_[BOX, np.repeat([[0, 0, 1], [1, 0, 0]], 4, axis=0)]
    assert read_labelled(saved("a.obj", samples.obj(vertices, QUADS[:2]))).labels.tolist() == [0, 1]
