"""A damaged file gives a sound shape or a one-line `InputError`, and nothing else.

`ZOO_FUZZ_ROUNDS` sets how many damaged copies of each file are tried.
"""

import json
import os
import random
import re

import numpy as np
import pytest

from tests.geometry.formats import samples
from zoo.errors import InputError
from zoo.geometry.formats import read_labels, read_numbers, read_shape, write_ply
from zoo.geometry.formats.table import has_rows

ROUNDS = int(os.environ.get("ZOO_FUZZ_ROUNDS", "80"))
FILES = samples.every_format()
WORDS = (
    b"|\n| |\t|\r|-1|0|1|2|300|4294967296|99999999999999999999999|1e308|1e999|0.5|nan|inf|-|.|/|//|"
    b'#|\\|,|;|"|%|x|list|float|face|vertex|f|g|solid|\0|\xff\xff\xff\xff|\xff\xff\xff\x7f|\xc2\xb2'
).split(b"|")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, word = rng.randrange(len(data) + 1), rng.choice(WORDS)
        start, end = rng.choice([m.span() for m in re.finditer(rb"[\w.]+|$", data)])
        lines = data.splitlines(keepends=True) or [b""]
        row = rng.randrange(len(lines))
        data = rng.choice(
            [
                data[:at],
                data[:at] + word + data[at:],
                data[:at] + word + data[at + len(word) :],
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:start] + word + data[end:],
                data[:start] + word + data[end:],
                b"".join(lines[:row] + lines[row + 1 :]),
                b"".join(lines[: row + 1] + lines[row:]),
            ]
        )
    return data


def attempt(reader, path, *arguments):
    try:
        return reader(path, *arguments)
    except InputError as error:
        assert error.source == str(path)
        assert error.cause.isprintable() and len(error.cause) < 400
    except Exception as error:
        error.add_note(repr(path.read_bytes()))
        raise
    return None


def check(shape, folder):
    if shape is None:
        return
    count = len(shape.points)
    assert shape.points.shape == (count, 3) and shape.points.dtype == np.float64
    assert np.isfinite(shape.bounds).all()
    assert shape.triangles.shape[1:] == (3,)
    assert ((shape.triangles >= 0) & (shape.triangles < count)).all()
    assert shape.labels is None or shape.labels.shape == (shape.element_count,)
    assert all(a is None or a.shape == (count, 3) for a in (shape.colours, shape.normals))
    if shape.triangle_faces is not None:
        write_ply(folder / "again.ply", shape)
        assert read_shape(folder / "again.ply").face_count == shape.face_count


@pytest.mark.parametrize("name", FILES)
def test_damaged_shapes(saved, tmp_path, name):
    rng, refused = random.Random(name), 0
    for _ in range(ROUNDS):
        path = saved(name, damaged(FILES[name], rng))
        shape = attempt(read_shape, path)
        check(shape, tmp_path)
        refused += shape is None
        if path.suffix in (".txt", ".csv"):
            has_rows(path)
            numbers = attempt(read_numbers, path, True)
            assert numbers is None or numbers.ndim == 2
    assert 0 < refused < ROUNDS


def test_damaged_3mf_xml(saved, tmp_path):
    rng = random.Random(0)
    xml = samples.model(build='<item objectid="1" transform="1 0 0 0 1 0 0 0 1 0 0 0"/>').encode()
    for _ in range(ROUNDS):
        data = samples.threemf(damaged(xml, rng) or b" ")
        check(attempt(read_shape, saved("a.3mf", data)), tmp_path)


def test_gltf_with_values_of_any_type(saved, tmp_path):
    def places(item):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield item, key
            if isinstance(item[key], dict | list):
                yield from places(item[key])

    rng = random.Random(0)
    nodes = [{"children": [1], "rotation": [0, 0, 0, 1]}, {"mesh": 0, "name": "a"}]
    values = [None, -1, 0, 1, 5, 6, 0.5, 10**10, 10**30, "a", "SCALAR", "VEC2", 5121, [], {}, [0]]
    for _ in range(3 * ROUNDS):
        document = json.loads(samples.gltf(samples.gltf_document(nodes)))
        document["meshes"][0]["primitives"][0]["mode"] = rng.choice([0, 4, 5, 6])
        item, key = rng.choice(list(places(document)))
        item[key] = rng.choice(values)
        check(attempt(read_shape, saved("a.gltf", samples.gltf(document))), tmp_path)


@pytest.mark.parametrize("labels", [b"1\n1\n2\n2\n3\n-1\n", b"lid\n1 2\nside\n3 4 5 6\n"])
def test_damaged_labels(read, saved, tmp_path, labels):
    mesh, rng = read("box.off", samples.off(faces=samples.QUADS)), random.Random(0)
    for _ in range(ROUNDS):
        check(attempt(read_labels, saved("box_labels.txt", damaged(labels, rng)), mesh), tmp_path)
