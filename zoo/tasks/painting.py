"""What a user has painted or measured on a shape, and its value anywhere on the surface."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import InputError, ZooError
from zoo.geometry.formats import read_labels, read_numbers
from zoo.geometry.formats.checks import reading
from zoo.geometry.formats.labels import LISTS_ENDING
from zoo.geometry.formats.meshes import with_labels
from zoo.geometry.sampling import Samples, sample, triangle_vectors
from zoo.geometry.shape import Shape

KINDS = ("labels", "values")


@dataclass(frozen=True, eq=False)
class Spots(Samples):
    """Places on a shape, with the vertices around each.

    Attributes:
        corners: Integer [n,3], a triangle's vertices; for a cloud, one point three times.
        shares: [n,3], barycentric coordinates.
    """

    corners: np.ndarray
    shares: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Spots":
        return Spots(self.points[rows], self.elements[rows], self.corners[rows], self.shares[rows])

    @property
    def vertices(self) -> np.ndarray:
        """Integer [n], the nearest corner of each."""
        return self.corners[np.arange(len(self.corners)), self.shares.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Painting:
    """Labels or real values on a shape.

    Attributes:
        data: Integer [E] for labels. float64 [n] or [n,M] for values, where n is E or N.
        by_vertex: The values lie on vertices or points, not on faces.
        names: The names of the labels, where the file has them.
    """

    data: np.ndarray
    by_vertex: bool = False
    names: dict[int, str] = field(default_factory=dict)

    @property
    def is_labels(self) -> bool:
        return self.data.dtype.kind == "i"

    @classmethod
    def of(
        cls, array: np.ndarray, shape: Shape, kind: str | None = None, source: str | Path = "array"
    ) -> "Painting":
        """From one row for each face or vertex. One column of integers is labels by default."""
        _check_kind(kind)
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
            raise InputError(source, "is not a list of numbers, one for each face or vertex")
        if kind == "labels" or (kind is None and array.dtype.kind != "f" and array.ndim == 1):
            if array.ndim != 1 or not _whole(array):
                raise InputError(source, "holds other than one whole number a row, so not labels")
            with reading(str(source)):
                return cls._labelling(with_labels(shape, array.astype(np.int64)))
        if len(array) not in (shape.element_count, len(shape.points)):
            held = f"{shape.face_count} faces and " * shape.is_mesh + f"{len(shape.points)} points"
            raise InputError(source, f"it has {len(array)} values, but the shape has {held}")
        values = np.where(np.isfinite(array), array, np.nan).astype(np.float64)
        return cls(values, by_vertex=not shape.is_mesh or len(array) != shape.face_count)

    @classmethod
    def _labelling(cls, shape: Shape) -> "Painting":
        return cls(np.asarray(shape.labels, np.int64), names=shape.label_names)

    def at(self, spots: Spots) -> np.ndarray:
        """The labels or values at places on the painted shape."""
        if not self.by_vertex:
            return self.data[spots.elements]
        corners = self.data[spots.corners]
        shares = spots.shares.reshape(spots.shares.shape + (1,) * (self.data.ndim - 1))
        # A missing value spoils only the places that it has a share in.
        return np.where(shares > 0, corners * shares, 0).sum(axis=1)


def read_painting(path: Path, shape: Shape, kind: str | None = None) -> Painting:
    """From a text or `.npy` file with a row for each face or vertex, or any label file.

    One column of whole numbers is labels, unless it has decimal points and is not a `.seg`.
    """
    _check_kind(kind)
    if path.suffix.lower() == ".npy":
        with reading(path):
            try:
                array = np.load(path, allow_pickle=False)
            except (ValueError, EOFError) as error:
                raise InputError(path, "is not an array of numbers in NumPy's format") from error
        return Painting.of(np.asarray(array), shape, kind, path)
    if kind is None and not _holds_values(path):
        kind = "labels"
    if kind == "labels":
        return Painting._labelling(read_labels(path, shape))
    return Painting.of(read_numbers(path), shape, "values", path)


def _holds_values(path: Path) -> bool:
    try:
        numbers = read_numbers(path)
    except InputError:  # Names, or ragged lists of faces. The reader of labels has the last word.
        return False
    if not _whole(numbers[np.isfinite(numbers)]):
        return True
    named = path.suffix.lower() == ".seg" or path.name.endswith(LISTS_ENDING)
    if named or len(numbers) == 1:
        return False
    return numbers.shape[1] > 1 or path.suffix.lower() == ".values" or b"." in _start(path)


def _start(path: Path) -> bytes:
    """The first rows, past any heading."""
    with reading(path), path.open("rb") as file:
        return file.read(2**16).partition(b"\n")[2]


def _whole(numbers: np.ndarray) -> bool:
    real = numbers.astype(np.float64)
    return bool(((real == np.round(real)) & (np.abs(real) < 2**53)).all())


def _check_kind(kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise ZooError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")


def element_centres(shape: Shape) -> np.ndarray:
    """float64 [E,3]: each point of a cloud, or the mean of the centres of each face's triangles."""
    if not shape.is_mesh:
        return shape.points
    centres, faces = triangle_vectors(shape)[0], shape.triangle_faces
    if faces is None:
        return centres
    sums = np.stack([np.bincount(faces, column) for column in centres.T], axis=1)
    return sums / np.maximum(np.bincount(faces), 1)[:, None]


def spread_spots(shape: Shape, count: int) -> Spots:
    """About `count` places, even by area on a mesh."""
    drawn = sample(replace(shape, triangle_faces=None), count)
    if not shape.is_mesh:
        corners = drawn.elements[:, None].repeat(3, axis=1)
        return Spots(drawn.points, drawn.elements, corners, np.eye(3)[np.zeros(len(corners), int)])
    corners = shape.triangles[drawn.elements]
    offsets = shape.points[corners] - drawn.points[:, None]
    areas = np.linalg.norm(np.cross(offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]), axis=2) + 1e-300
    shares = areas / areas.sum(axis=1, keepdims=True)
    return Spots(drawn.points, shape.faces_of(drawn.elements), corners, shares)


def covering_spots(shape: Shape, limit: int = 1_000_000) -> Spots:
    """Every vertex and triangle's centre, and places between; past `limit`, an even sample."""
    if not shape.is_mesh or len(shape.triangles) > limit // 2:
        return spread_spots(shape, limit)
    whole = np.flatnonzero(shape.finite[shape.triangles].all(axis=1))
    slots = np.unique(shape.triangles[whole], return_index=True)[1]
    triangles = np.concatenate([whole[slots // 3], whole])
    shares = np.concatenate([np.eye(3)[slots % 3], np.full((len(whole), 3), 1 / 3)])
    corners, between = shape.triangles[triangles], spread_spots(shape, 30_000)
    return Spots(
        np.concatenate([np.einsum("nc,ncd->nd", shares, shape.points[corners]), between.points]),
        np.concatenate([shape.faces_of(triangles), between.elements]),
        np.concatenate([corners, between.corners]),
        np.concatenate([shares, between.shares]),
    )


def listed(values: np.ndarray) -> list[Any]:
    """Real values for JSON, which has null where they are not finite."""
    finite = np.isfinite(values)
    return (values if finite.all() else np.where(finite, values, np.array(None))).tolist()
