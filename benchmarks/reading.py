"""Reading text files: ModelNet10's meshes against trimesh, and room scans against NumPy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.timing import Row, medians
from zoo.geometry.formats import read_numbers, read_shape

MESHES = 30


def rows(data: Path) -> Iterator[Row]:
    meshes = sorted((data / "ModelNet10").glob("*/test/*.off"))
    meshes = meshes[:: max(len(meshes) // MESHES, 1)][:MESHES]
    for path in meshes:
        shape, mesh = read_shape(path), trimesh.load(path, process=False)
        assert np.array_equal(shape.points[shape.triangles], mesh.triangles), path
    ours, peer = medians(
        lambda: [read_shape(path) for path in meshes],
        lambda: [trimesh.load(path, process=False) for path in meshes],
        rounds=3,
    )
    yield Row("read OFF", ours / len(meshes), peer / len(meshes), "per mesh, against trimesh")

    tables = sorted((data / "Rooms").glob("*/*/Annotations/floor_1.txt"))
    assert all(np.array_equal(read_numbers(path), np.loadtxt(path)) for path in tables)
    ours, peer = medians(
        lambda: [read_numbers(path) for path in tables],
        lambda: [np.loadtxt(path) for path in tables],
        rounds=3,
    )
    yield Row("read table", ours / len(tables), peer / len(tables), "per floor, against loadtxt")
