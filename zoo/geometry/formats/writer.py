"""Results as binary PLY, in the order and coordinates of the shape that they belong to."""

from os import PathLike
from pathlib import Path

import numpy as np

from zoo.files import replacing
from zoo.geometry.formats.fields import NORMAL, RGB, XYZ
from zoo.geometry.formats.meshes import polygons
from zoo.geometry.shape import Shape

_TYPES = {"u1": "uchar", "<i4": "int", "<f4": "float", "<f8": "double"}
_CHUNK = 2**20
_Column = tuple[str, str, np.ndarray]


def write_ply(
    path: str | PathLike[str],
    shape: Shape,
    labels: np.ndarray | None = None,
    colours: np.ndarray | None = None,
    values: np.ndarray | None = None,
    names: dict[int, str] | None = None,
) -> None:
    """Writes a shape with a result on each face of a mesh or point of a cloud.

    Args:
        path: The file to create or replace.
        shape: Its polygons stay polygons. Its own colours are written unless others are given.
        labels: Integer [E], the property `label`.
        colours: uint8 [E,3].
        values: Real [E] or [E,M], the properties `value`, or `value_0` and so on.
        names: The names of the labels' ids, kept in comments that `read_shape` understands.

    On a mesh, a result with one row per vertex goes on the vertices.
    """
    with np.errstate(over="ignore"):
        exact = np.array_equal(shape.points.astype(np.float32), shape.points, equal_nan=True)
    vertex = _columns(XYZ, "<f4" if exact else "<f8", shape.points)
    face: list[_Column] = []
    if shape.normals is not None:
        vertex += _columns(NORMAL, "<f4", shape.normals)
    if colours is None and shape.colours is not None:
        vertex += _columns(RGB, "u1", shape.colours)
    for column in _results(labels, colours, values):
        if len(column[2]) not in (shape.element_count, len(shape.points)):
            raise ValueError(f"{len(column[2])} rows for {shape.element_count} elements")
        (face if len(column[2]) == shape.face_count else vertex).append(column)

    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment label {i} {' '.join(name.split())}" for i, name in (names or {}).items()]
    header += [f"element vertex {len(shape.points)}", *_declared(vertex)]
    corners, sizes = polygons(shape)
    size_type = "u1" if sizes.max(initial=0) < 256 else "<i4"
    if shape.is_mesh:
        header += [f"element face {len(sizes)}"]
        header += [f"property list {_TYPES[size_type]} int vertex_indices", *_declared(face)]
    ends = np.concatenate([[0], np.cumsum(sizes)])
    with replacing(Path(path), durable=False) as partial, partial.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode(errors="replace"))
        for start in range(0, len(shape.points), _CHUNK):
            file.write(_records(vertex, slice(start, start + _CHUNK)).data)
        for start in range(0, len(sizes), _CHUNK):
            rows = slice(start, start + _CHUNK)
            fixed = _records([("", size_type, sizes), *face], rows)
            lists = corners[ends[start] : ends[start + len(fixed)]].astype("<i4")
            file.write(_interleaved(fixed, np.dtype(size_type).itemsize, lists, sizes[rows]).data)


def _results(
    labels: np.ndarray | None, colours: np.ndarray | None, values: np.ndarray | None
) -> list[_Column]:
    columns = [] if colours is None else _columns(RGB, "u1", colours)
    if labels is not None:
        fits = np.abs(labels).max(initial=0) < 2**31
        columns.append(("label", "<i4" if fits else "<f8", labels))
    if values is not None:
        table = values.reshape(len(values), -1)
        numbered = tuple(f"value_{index}" for index in range(table.shape[1]))
        columns += _columns(numbered if len(numbered) > 1 else ("value",), "<f4", table)
    return columns


def _columns(names: tuple[str, ...], kind: str, table: np.ndarray) -> list[_Column]:
    return [(name, kind, column) for name, column in zip(names, table.T, strict=True)]


def _declared(columns: list[_Column]) -> list[str]:
    return [f"property {_TYPES[kind]} {name}" for name, kind, _ in columns]


def _records(columns: list[_Column], rows: slice) -> np.ndarray:
    """uint8 [rows, bytes of a row]."""
    cells = [np.ascontiguousarray(column[rows], kind) for _, kind, column in columns]
    return np.hstack([cell.view(np.uint8).reshape(len(cell), -1) for cell in cells])


def _interleaved(fixed: np.ndarray, at: int, lists: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The bytes of rows [F,B], each with its `sizes` [F] entries of `lists` put in at byte `at`."""
    lengths = np.empty((len(sizes), 3), np.int64)
    lengths[:, 0], lengths[:, 1], lengths[:, 2] = at, sizes * lists.itemsize, fixed.shape[1] - at
    listed = np.repeat(np.tile([False, True, False], len(sizes)), lengths.ravel())
    result = np.empty(len(listed), np.uint8)
    result[listed], result[~listed] = lists.view(np.uint8), fixed.ravel()
    return result
