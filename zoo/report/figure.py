"""A scene cut down to what a screen can show. Pictures and pages both draw from this.

Dimension letters: n points and t triangles that are kept. D is t for a mesh and n for a cloud.
"""

from dataclasses import dataclass

import numpy as np

from zoo.geometry.shape import Shape
from zoo.report.blocks import Scene
from zoo.report.cutaway import Cutaway, find_cutaway
from zoo.report.decimate import decimate, grid_cells
from zoo.report.palette import label_colours
from zoo.report.summaries import plain

PRESENT = 0.5
"""A keypoint that scores less is listed as absent, and not drawn."""


@dataclass(frozen=True, eq=False)
class Figure:
    """Geometry in the unit ball, with the way back to the shape that it came from.

    Attributes:
        points: float32 [n,3], all finite.
        triangles: Integer [t,3].
        vertices: Integer [n], the shape's row for each point.
        elements: Integer [D], the shape's face or point for each one drawn.
        centre: [3]; with `size`, takes the shape's coordinates to these.
        point_radius: The size of ball that nearly closes a cloud's gaps; 0 for a mesh.
        cutaway: For a room, with a row for each of the D.
    """

    points: np.ndarray
    triangles: np.ndarray
    vertices: np.ndarray
    elements: np.ndarray
    centre: np.ndarray
    size: float
    point_radius: float = 0.0
    cutaway: Cutaway | None = None

    def pick(self, array: np.ndarray, shape: Shape) -> tuple[np.ndarray, bool]:
        """The kept rows of an array over elements or vertices, and whether they are vertices'."""
        if len(array) == shape.element_count:
            return np.asarray(array)[self.elements], False
        if len(array) != len(shape.points):
            raise ValueError(f"{len(array)} rows fit neither the faces nor the points of the shape")
        return np.asarray(array)[self.vertices], True


@dataclass(frozen=True)
class Key:
    """A line of a legend. A keypoint's has its `number`, and its `position` [3] if present."""

    text: str
    colour: tuple[int, ...]
    number: int | None = None
    position: tuple[float, ...] | None = None


def figure_of(scene: Scene, max_triangles: int, max_points: int) -> Figure:
    """At most so many triangles of a mesh, or points of a cloud, in time linear in the shape."""
    shape = scene.shape
    if shape.is_mesh:
        sources = np.arange(len(shape.triangles))
        if not shape.finite.all():
            sources = np.flatnonzero(shape.finite[shape.triangles].all(axis=1))
        vertices, triangles = _used(shape.triangles[sources], len(shape.points))
    else:
        vertices, triangles = _some_points(shape, max_points), shape.triangles
    if not len(vertices):
        return Figure(np.zeros((0, 3), np.float32), triangles, vertices, vertices, np.zeros(3), 1.0)

    points = shape.points[vertices]
    centre = np.array([(axis.min() + axis.max()) / 2 for axis in points.T])
    points = points - centre
    size = float(np.sqrt(np.einsum("nd,nd->n", points, points).max())) or 1.0
    points = (points / size).astype(np.float32)
    if shape.is_mesh:
        if len(triangles) > max_triangles:
            points, triangles, originals, kept = decimate(points, triangles, max_triangles)
            used, triangles = _used(triangles, len(points))
            points, vertices, sources = points[used], vertices[originals[used]], sources[kept]
        elements, radius = shape.faces_of(sources), 0.0
    else:
        cells = float(np.clip(np.sqrt(len(points)) / 2.5, 4, 100))
        cell = grid_cells(points, cells)
        # Neighbours side by side draw faster and compress better.
        order = np.argsort(cell, kind="stable")
        points, vertices = points[order], vertices[order]
        spacing = np.sqrt((cell.max() + 1) / len(points)) * 2 / cells
        elements, radius = vertices, float(min(spacing * (1.0 if scene.room else 0.62), 0.035))

    cutaway = None
    if scene.room and len(points):
        spots = points[triangles].mean(axis=1) if shape.is_mesh else points
        cutaway = find_cutaway(spots, "xyz".index(scene.up))
    return Figure(points, triangles, vertices, elements, centre, size, radius, cutaway)


def _used(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices [n] that triangles [t,3] use, and the triangles renumbered to match."""
    used = np.zeros(count, bool)
    used[triangles] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[triangles]


def _some_points(shape: Shape, limit: int) -> np.ndarray:
    """The rows of a fair sample of a cloud's finite points, without its far strays."""
    rng, count = np.random.default_rng(0), len(shape.points)
    rows = np.arange(count)
    if count > 4 * limit:
        # One row from each stretch of the file: a large scan is never read in full.
        rows = np.unique(((np.arange(limit) + rng.random(limit)) * count / limit).astype(np.int64))
    finite = np.isfinite(shape.points[rows]).all(axis=1)
    rows = rows[finite] if finite.mean() > 0.9 else np.flatnonzero(shape.finite)
    if len(rows) > limit:
        rows = np.sort(rng.choice(rows, limit, replace=False))
    if len(rows) < 200:
        return rows
    points = shape.points[rows]
    low, high = np.quantile(points[:: 1 + len(rows) // 5_000], [0.01, 0.99], axis=0)
    reach = (high - low).max() or np.inf
    return rows[((points > low - reach) & (points < high + reach)).all(axis=1)]


def label_keys(scene: Scene, ids: np.ndarray) -> list[Key]:
    """A key for each of the given label ids."""
    return [
        Key(plain(scene.names.get(id_, id_ if id_ >= 0 else "no label")), tuple(colour))
        for id_, colour in zip(ids.tolist(), label_colours(ids).tolist(), strict=True)
    ]


def keypoint_keys(scene: Scene, figure: Figure) -> list[Key]:
    """A key for each keypoint, numbered by its row."""
    if scene.keypoints is None:
        return []
    positions = (np.asarray(scene.keypoints).reshape(-1, 3) - figure.centre) / figure.size
    # Where there are labels too, the names are theirs.
    names = scene.names if scene.labels is None else {}
    keys = []
    for number, colour in enumerate(label_colours(np.arange(len(positions))).tolist()):
        score = None if scene.scores is None else float(scene.scores[number])
        present = np.isfinite(positions[number]).all() and (score is None or score >= PRESENT)
        words = [names.get(number, ""), "" if score is None else f"{score:.2f}"]
        text = plain(" ".join([*words, "" if present else "absent"]))
        position = tuple(positions[number].round(4).tolist()) if present else None
        keys.append(Key(text, tuple(colour), number, position))
    return keys
