"""Arrays in memory, and NumPy's NPY and NPZ files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    NO_GEOMETRY,
    FormatError,
    check_bytes,
    check_counts,
    finished,
    malformed,
    reading,
    whole,
)
from zoo.geometry.formats.fields import (
    XYZ,
    label_ids,
    named_cloud,
    roles,
    to_colours,
    unnamed_cloud,
)
from zoo.geometry.formats.meshes import with_faces, with_labels
from zoo.geometry.shape import Shape

_POINTS = ("points", "vertices", "xyz", "verts", "pos", "positions", "coords", "coord", "pc", "v")
_FACES = ("faces", "triangles", "f")
_COLOURS = ("colours", "colors", "colour", "color", "rgb")
_NORMALS = ("normals", "normal")


def shape_from_array(array: ArrayLike, source: str = "array") -> Shape:
    """A cloud from [N,3 or more], by the rules of a table without a header.

    A structured array is read by its field names.
    """
    with reading(source):
        try:
            table = np.asarray(array)
        except (TypeError, ValueError) as error:
            raise FormatError("it is not an array with rows of equal length") from error
        return finished(_cloud(table), source)


def read_npy(path: Path) -> Shape:
    with path.open("rb") as file:
        return _cloud(_load(file, path.stat().st_size))


def read_npz(path: Path) -> Shape:
    if not path.stat().st_size:
        raise FormatError(NO_GEOMETRY)
    with malformed("NPZ"), zipfile.ZipFile(path) as archive:
        members = {m.filename.removesuffix(".npy").lower(): m for m in archive.infolist()}

        def load(names: Iterable[str]) -> np.ndarray | None:
            member = next((members[name] for name in names if name in members), None)
            if member is None:
                return None
            with archive.open(member) as file:
                return _load(file, member.file_size)

        return _assembled(list(members), load)


def _assembled(names: list[str], load: Callable[[Iterable[str]], np.ndarray | None]) -> Shape:
    """A shape from an archive's arrays, of which only those that we use are loaded."""
    found = {role: names[position] for role, position in roles(names).items()}
    table = load([*_POINTS, *(names if len(names) == 1 else [])])
    if table is not None:
        shape = _cloud(table)
    elif found.keys() >= set(XYZ):
        columns = {name: load([name]) for role, name in found.items() if role != "label"}
        shape = named_cloud({k: _real(v).ravel() for k, v in columns.items() if v is not None})
    else:
        listed = ", ".join(map(repr, names[:12])) or "none"
        raise FormatError(f"name the array of coordinates 'points'; its arrays are {listed}")
    if (colours := _per_point(load(_COLOURS), shape)) is not None:
        shape = replace(shape, colours=to_colours(list(colours.T)))
    if (normals := _per_point(load(_NORMALS), shape)) is not None:
        shape = replace(shape, normals=normals.astype(np.float32))
    if (faces := load(_FACES)) is not None and faces.size:
        if faces.ndim != 2 or faces.shape[1] < 3:
            raise FormatError(f"faces must be [F,3 or more], not {list(faces.shape)}")
        corners = whole(_real(faces), "a vertex index").ravel()
        shape = with_faces(shape, corners, np.full(len(faces), faces.shape[1]))
    labels = load([found["label"]]) if "label" in found else None
    # One number is the class of the whole shape.
    if labels is not None and labels.size > 1:
        shape = with_labels(shape, label_ids(_real(labels).ravel()))
    return shape


def _per_point(array: np.ndarray | None, shape: Shape) -> np.ndarray | None:
    if array is None or array.shape not in ((len(shape.points), 3), (len(shape.points), 4)):
        return None
    return _real(array)[:, :3]


def _load(file: IO[bytes], size: int) -> np.ndarray:
    """One NPY array of `size` bytes. Its header is checked before anything is allocated."""
    if not size:
        raise FormatError(NO_GEOMETRY)
    npy = np.lib.format
    with malformed("NPY"):
        short = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise FormatError("it holds pickled objects, which are never loaded; save plain arrays")
        check_counts(points=max(shape, default=0))
        check_bytes(math.prod(shape) * dtype.itemsize)
        if math.prod(shape) * dtype.itemsize > size - file.tell():
            raise FormatError(ENDS_EARLY)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _real(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "fiub":
        raise FormatError(f"real numbers are needed, but it holds {array.dtype.name}")
    return array


def _cloud(table: np.ndarray) -> Shape:
    if table.dtype.names:
        check_counts(points=table.size)
        plain = [name for name in table.dtype.names if table.dtype[name].kind in "fiub"]
        return named_cloud({name: table[name].ravel() for name in plain})
    if table.ndim == 3 and len(table) == 1:
        table = table[0]
    if table.ndim != 2:
        raise FormatError(f"one shape of [N,3 or more] is needed, but it is {list(table.shape)}")
    # No cloud has three points and dozens of channels.
    if len(table) in (3, 6) and table.shape[1] > 32:
        table = table.T
    check_counts(points=len(table))
    return unnamed_cloud(list(_real(table).T[:16]))
