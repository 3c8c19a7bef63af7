"""Wavefront OBJ. Vertices are never split by texture or normal, and no .mtl is opened."""

from pathlib import Path

import numpy as np

from zoo.geometry.formats.checks import FormatError, check_counts
from zoo.geometry.formats.fields import to_colours
from zoo.geometry.formats.meshes import joined, vertex_indices, with_faces
from zoo.geometry.formats.pieces import Runs, with_pieces
from zoo.geometry.formats.text import Words, blocks, runs
from zoo.geometry.shape import Shape

_DIVISIONS = (b"g", b"o", b"usemtl")


def read(path: Path) -> Shape:
    points, colours, normals, corners, sizes = [], [], [], [], []
    marks: list[tuple[int, int, bytes, str]] = []
    vertex_count = face_count = 0
    curved, pending = False, b""
    with path.open("rb") as file:
        for block, line in blocks(file):
            # A backslash continues a line, but a comment may well end in a Windows folder.
            text, pending = pending + block, b""
            if text.endswith(b" \\\n"):
                pending = text
                continue
            words = Words(text.replace(b" \\\n", b" "), line, cut=b"/")
            vertices, faces = words.starting(b"v"), words.starting(b"f")
            check_counts(vertex_count + len(vertices), face_count + len(faces))
            points.append(vertices.columns(1, 3, "three coordinates are needed"))
            if (vertices.counts >= 7).all():
                colours.append(vertices.columns(4, 3, "a colour is needed").astype(np.float32))
            corners.append(_corners(faces, vertices, vertex_count))
            sizes.append(faces.counts - 1)
            if not face_count + len(faces):
                normals.append(words.starting(b"vn").columns(1, 3, "a normal is needed"))
            marks += _marks(words, faces, face_count)
            curved = curved or bool(words.starting(b"surf"))
            vertex_count, face_count = vertex_count + len(vertices), face_count + len(faces)
    if pending:
        raise FormatError("the file ends early, inside a continued line")
    if curved and not face_count:
        raise FormatError("it holds NURBS surfaces; export it again as a polygon mesh")
    coloured = vertex_count and sum(map(len, colours)) == vertex_count
    oriented = not face_count and sum(map(len, normals)) == vertex_count
    cloud = Shape(
        joined(points, np.float64, 3),
        colours=to_colours(list(np.concatenate(colours).T)) if coloured else None,
        normals=joined(normals, np.float32, 3) if oriented else None,
    )
    indices = vertex_indices(joined(corners, np.int64), vertex_count, base=1)
    mesh = with_faces(cloud, indices, joined(sizes, np.int32))
    return with_pieces(mesh, (pieces.division(face_count) for pieces in _pieces(marks)))


def _corners(faces: Words, vertices: Words, earlier: int) -> np.ndarray:
    """Indices [C] from 0. A negative one counts back from the vertices above its line."""
    indices = faces.integers(runs(faces.first + 1, faces.counts - 1), "a vertex index")
    if (indices >= 0).all():
        return indices - 1
    above = np.repeat(earlier + np.searchsorted(vertices.lines, faces.lines), faces.counts - 1)
    return np.where((indices < 0) & (indices + above >= 0), indices + above, indices - 1)


def _marks(words: Words, faces: Words, earlier: int) -> list[tuple[int, int, bytes, str]]:
    """For each line that names a piece: the next face, the line, the keyword and the name."""
    marks = []
    for keyword in _DIVISIONS:
        named = words.starting(keyword)
        for row, face in enumerate(np.searchsorted(faces.lines, named.lines).tolist()):
            name = named.line(row)[len(keyword) :].strip().decode(errors="backslashreplace")
            marks.append((earlier + face, int(named.lines[row]), keyword, name))
    return marks


def _pieces(marks: list[tuple[int, int, bytes, str]]) -> tuple[Runs, Runs]:
    """The division by object and group together, and the one by material."""
    groups, materials = Runs(), Runs()
    owner = ""
    for face, _, keyword, name in sorted(marks):
        if keyword == b"usemtl":
            materials.begin(face, name)
        elif keyword == b"o":
            owner = name
            groups.begin(face, name, (owner, ""))
        else:
            name = "" if name in ("default", "(null)") else name
            groups.begin(face, name or owner, (owner, name))
    return groups, materials
