"""Carrying one shape's labels or values to others, with any model that has atoms.

A predictor takes part by having `atoms`, and results that are `Atomic`. A result that knows a
better way to match two shapes than by their atoms is also `Matching`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from zoo.errors import InputError, ZooError
from zoo.files import replacing
from zoo.geometry.formats import write_ply
from zoo.geometry.poses import upright
from zoo.geometry.sampling import Samples
from zoo.geometry.shape import Shape
from zoo.report.blocks import Scene
from zoo.report.palette import value_colours
from zoo.tasks.label_files import label_writers
from zoo.tasks.painting import (
    Painting,
    Spots,
    covering_spots,
    element_centres,
    listed,
    read_painting,
    spread_spots,
)
from zoo.tasks.predictor import Options, Predictor, Result

__all__ = ["Locator", "Painting", "Transfer", "TransferResult", "read_painting"]

METHODS = ("map", "projection")
Field = Callable[[Samples], np.ndarray]
"""Gives rows [n,D] for places on a shape. Places on two shapes match where their rows are near."""
_CHUNK = 2**18


class Atomic(Protocol):
    """A result with atoms [E,K], whose columns mean the same on every shape."""

    shape: Shape
    unfamiliar: bool
    up: str

    @property
    def atoms(self) -> np.ndarray: ...


@runtime_checkable
class Matching(Protocol):
    """A source's result that supplies the fields for itself and for a target's result."""

    def field(self) -> Field: ...

    def field_of(self, target: Any) -> Field: ...


class _ByParts:
    """Matches places in the same part, at the same relative position within that part."""

    def __init__(self, source: Atomic) -> None:
        self._source = source

    def field(self) -> Field:
        return self.field_of(self._source)

    def field_of(self, target: Atomic) -> Field:
        atoms, drawn = target.atoms, spread_spots(target.shape, 20_000)
        origin = drawn.points.mean(axis=0)
        turn = upright(target.up, self._source.up)
        points = (drawn.points - origin) @ turn
        size = np.linalg.norm(points.std(axis=0)) or 1.0
        # Squaring keeps an atom's faint share of the other parts out of its own extent.
        shares = np.square(np.nan_to_num(atoms[drawn.elements]), dtype=np.float64) + 1e-9
        shares /= shares.sum(axis=0)
        means = shares.T @ points
        spreads = np.sqrt(np.maximum(shares.T @ points**2 - means**2, 0) + (0.05 * size) ** 2)

        def at(sites: Samples) -> np.ndarray:
            rows = atoms[sites.elements]
            within = ((sites.points - origin) @ turn - rows @ means) / (rows @ spreads)
            return np.hstack([rows, 0.25 * within])

        return at


class Locator:
    """Finds the places on one source that match places on other shapes."""

    def __init__(self, source: Atomic) -> None:
        self._matching = source if isinstance(source, Matching) else _ByParts(source)
        spots = covering_spots(source.shape)
        rows = self._matching.field()(spots)
        known = _known(rows)
        self._spots, self._tree = spots[known], KDTree(rows[known], balanced_tree=False)

    def field_of(self, target: Atomic) -> Field:
        return self._matching.field_of(target)

    def read(
        self, of: Field, sites: Samples, what: Callable[[Spots], np.ndarray], missing: float
    ) -> np.ndarray:
        """`what` the source has at the match of each site; `missing` for one with no position."""

        def answer(chunk: Samples) -> tuple[np.ndarray, np.ndarray]:
            rows = of(chunk)
            known = _known(rows)
            return known, what(self._spots[self._tree.query(rows[known], workers=-1)[1]])

        return _gathered(answer, sites, missing)

    def dense_map(self, target: Atomic, of: Field | None = None) -> np.ndarray:
        """Integer [N]: the source's vertex or point for each of the target's, or -1."""
        sites = _sites(target.shape, by_vertex=True)
        return self.read(of or self.field_of(target), sites, lambda spots: spots.vertices, -1)


@dataclass(kw_only=True, eq=False)
class TransferResult(Result):
    """A painting on another shape.

    Attributes:
        painting: `painting.data` is labels [E], or values per face or vertex as on the source.
        map: Integer [N], the source's vertex or point for each of this shape's, if asked for.
    """

    painting: Painting = field(repr=False)
    map: np.ndarray | None = field(default=None, repr=False)
    up: str = "y"

    @property
    def data(self) -> np.ndarray:
        """The labels or the values."""
        return self.painting.data

    @property
    def labels(self) -> np.ndarray | None:
        return self.data if self.painting.is_labels else None

    @property
    def per(self) -> str:
        """What each row of `data` belongs to: "face", "vertex" or "point"."""
        if not self.shape.is_mesh:
            return "point"
        return "vertex" if self.painting.by_vertex else "face"

    def values(self) -> dict[str, Any]:
        keys: dict[str, Any] = {"values" if self.labels is None else "labels": listed(self.data)}
        if self.painting.names:
            keys["names"] = {str(label): name for label, name in self.painting.names.items()}
        return {**keys, "per": self.per, **({} if self.map is None else {"map": self.map.tolist()})}

    def summary(self) -> str:
        if self.labels is not None:
            count = len(np.unique(self.labels[self.labels >= 0]))
            return f"{count} label{'s' * (count != 1)}, one per {self.per}"
        known = self.data[np.isfinite(self.data)]
        span = f"from {known.min():.4g} to {known.max():.4g}" if known.size else "all missing"
        return f"values {span}, one per {self.per}"

    def block(self) -> Scene:
        return Scene(
            self.shape.source,
            self.shape,
            labels=self.labels,
            names=self.painting.names,
            values=self._drawn if self.labels is None else None,
            up=self.up,
            unfamiliar=self.unfamiliar,
        )

    def writers(self) -> dict[str, Callable[[Path], None]]:
        maps = {} if self.map is None else {".map": partial(_write_rows, self.map, "%d")}
        if self.labels is not None:
            return {**label_writers(self.shape, self.labels, self.painting.names), **maps}
        colours = value_colours(self._drawn)
        ply = partial(write_ply, shape=self.shape, colours=colours, values=self.data)
        return {".values": partial(_write_rows, self.data, "%#.10g"), ".ply": ply, **maps}

    @property
    def _drawn(self) -> np.ndarray:
        return self.data if self.data.ndim == 1 else self.data[:, 0]


class Transfer:
    """Carries one painting to any number of targets. Safe to call from many threads.

    Args:
        predictor: That of a functions or parts model, local or served.
        source: The painted shape.
        painting: What is carried.
        options: What the user says about all the files.
        dense_map: Also give each target's vertices their matches on the source.
        method: "map" reads the painting at each place's match. "projection" fits it with the
            source's atoms, by area, and mixes the target's alike. None takes the model's default.
    """

    def __init__(
        self,
        predictor: Predictor,
        source: Shape,
        painting: Painting,
        options: Options,
        dense_map: bool = False,
        method: str | None = None,
    ) -> None:
        if not hasattr(predictor, "atoms"):
            raise ZooError("this model has no atoms to transfer with; use functions or parts")
        method = method or getattr(predictor, "transfer_method", "map")
        if method not in METHODS:
            raise ZooError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        self._predictor, self._painting, self._options = predictor, painting, options
        self._dense_map, self._source = dense_map, self._predict(source)
        self._projection = _Projection(self._source, painting) if method == "projection" else None

    def scene(self) -> Scene:
        """The painted source."""
        source = self._source
        return self._result(source, self._painting, None, source.unfamiliar).block()

    def __call__(self, target: Shape) -> TransferResult:
        painting, result = self._painting, self._predict(target)
        sites, missing = _sites(target, painting.by_vertex), -1 if painting.is_labels else np.nan
        matched = None
        if self._projection is None:
            matched = self._locator.field_of(result)
            data = self._locator.read(matched, sites, painting.at, missing)
        else:
            data = _gathered(partial(self._projection.at, result.atoms), sites, missing)
        found = self._locator.dense_map(result, matched) if self._dense_map else None
        carried = Painting(data, painting.by_vertex, painting.names)
        return self._result(result, carried, found, result.unfamiliar or self._source.unfamiliar)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._source)

    def _predict(self, shape: Shape) -> Atomic:
        return cast(Atomic, self._predictor.predict(shape, self._options))

    @staticmethod
    def _result(
        on: Atomic, painting: Painting, found: np.ndarray | None, unfamiliar: bool
    ) -> TransferResult:
        return TransferResult(
            shape=on.shape, painting=painting, map=found, up=on.up, unfamiliar=unfamiliar
        )


class _Projection:
    """The paper's transfer: least squares on the source's atoms and a constant, unbounded."""

    def __init__(self, source: Atomic, painting: Painting) -> None:
        spots = spread_spots(source.shape, 50_000)
        atoms, painted = _with_constant(source.atoms[spots.elements]), painting.at(spots)
        known = _known(atoms, painted)
        if not known.any():
            raise InputError(source.shape.source, "has no finite value to project")
        atoms, painted = atoms[known], painted[known]
        self._ids = None
        if painting.is_labels:
            self._ids, columns = np.unique(painted, return_inverse=True)
            painted = sparse.csr_array((np.ones(len(atoms)), (np.arange(len(atoms)), columns)))
        # An atom that the source lacks has no say, however large it is on a target.
        gram = atoms.T @ atoms + np.diag([*[1e-6 * len(atoms)] * (atoms.shape[1] - 1), 0])
        self._coefficients = np.linalg.solve(gram, atoms.T @ painted)

    def at(self, atoms: np.ndarray, sites: Samples) -> tuple[np.ndarray, np.ndarray]:
        known = _known(atoms[sites.elements], sites.points)
        rows = _with_constant(atoms[sites.elements[known]])
        if self._ids is None:
            return known, rows @ self._coefficients
        blocks = np.array_split(rows, len(rows) * len(self._ids) // 2**24 + 1)
        best = np.concatenate([(block @ self._coefficients).argmax(axis=1) for block in blocks])
        return known, self._ids[best]


def _known(*tables: np.ndarray) -> np.ndarray:
    """bool [n]: the rows that are finite in every table."""
    return np.asarray(np.isfinite(np.column_stack(tables)).all(axis=1))


def _with_constant(atoms: np.ndarray) -> np.ndarray:
    return np.hstack([atoms, np.ones((len(atoms), 1))], dtype=np.float64)


def _sites(shape: Shape, by_vertex: bool) -> Samples:
    """Every element's centre, or every vertex with a face that it lies on or nearest to."""
    if not (by_vertex and shape.is_mesh):
        return Samples(element_centres(shape), np.arange(shape.element_count))
    # Backwards, so that a vertex ends with its first face, as it does among a source's spots.
    whole = np.flatnonzero(shape.finite[shape.triangles].all(axis=1))[::-1]
    faces = np.full(len(shape.points), -1)
    faces[shape.triangles[whole]] = shape.faces_of(whole)[:, None]
    used, loose = np.flatnonzero(faces >= 0), (faces < 0) & shape.finite
    if loose.any():
        faces[loose] = faces[used[KDTree(shape.points[used]).query(shape.points[loose])[1]]]
    return Samples(shape.points, faces)


def _gathered(
    answer: Callable[[Samples], tuple[np.ndarray, np.ndarray]], sites: Samples, missing: float
) -> np.ndarray:
    """Joins the answers for chunks of sites. Each says which sites it knows, and their rows."""
    parts = []
    for start in range(0, len(sites.points), _CHUNK):
        rows = slice(start, start + _CHUNK)
        known, found = answer(Samples(sites.points[rows], sites.elements[rows]))
        parts.append(np.full((len(known), *found.shape[1:]), missing))
        parts[-1][known] = found
    return np.concatenate(parts)


def _write_rows(rows: np.ndarray, form: str, path: Path) -> None:
    with replacing(path, durable=False) as target:
        np.savetxt(target, rows, form)
