"""Drawing points from a shape, the same on every run and in any order of its elements."""

from dataclasses import dataclass

import numpy as np

from zoo.errors import InputError
from zoo.geometry.shape import Shape

_CHUNK = 2**20


@dataclass(frozen=True, eq=False)
class Samples:
    """Points on a shape.

    Attributes:
        points: float64 [S,3], in the shape's coordinates.
        elements: Integer [S], the face or point that each was drawn from.
    """

    points: np.ndarray
    elements: np.ndarray


def triangle_vectors(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's centre [T,3] and its normal times its area [T,3].

    A triangle with a corner that is not finite has no area.
    """
    centres = np.empty((len(shape.triangles), 3))
    vectors = np.empty_like(centres)
    for start in range(0, len(centres), _CHUNK):
        rows = slice(start, start + _CHUNK)
        a, b, c = shape.points[shape.triangles[rows].T]
        centres[rows], vectors[rows] = (a + b + c) / 3, np.cross(b - a, c - a) / 2
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    return centres, vectors


def element_weights(shape: Shape) -> np.ndarray:
    """float64 [E]: each face's area, or 1 for each finite point of a cloud."""
    if not shape.is_mesh:
        return shape.finite.astype(np.float64)
    areas = np.linalg.norm(triangle_vectors(shape)[1], axis=1)
    return np.bincount(shape.faces_of(np.arange(len(areas))), areas)


def sample(shape: Shape, count: int, seed: int = 0) -> Samples:
    """Points spread over a shape, in random order, so that any prefix is a fair sample too.

    A mesh gives `count` points, evenly by area. A cloud gives `count` of its finite points, or all
    of them if it has fewer. The choice ignores the shape's unit, origin and order.
    """
    rng = np.random.default_rng(seed)
    if not shape.is_mesh:
        rows = np.flatnonzero(shape.finite)
        rank = _scatter(shape.points[rows], shape.bounds, rng)
        best = np.argpartition(rank, count)[:count] if len(rows) > count else np.arange(len(rows))
        rows = rows[best[np.argsort(rank[best], kind="stable")]]
        return Samples(shape.points[rows], rows)

    centres, vectors = triangle_vectors(shape)
    areas = np.linalg.norm(vectors, axis=1)
    if not areas.any():
        raise InputError(shape.source, "no face has any area")
    # Equal steps along a sweep through space leave fewer gaps than independent draws.
    direction = np.array([0.0173, 1.0, 0.1319])
    order = np.argsort(np.nan_to_num(centres - shape.bounds[0]) @ direction, kind="stable")
    swept = np.cumsum(areas[order])
    marks = (np.arange(count) + rng.random()) / count * swept[-1]
    chosen = rng.permutation(order[np.searchsorted(swept, marks).clip(max=len(order) - 1)])
    corners = shape.points[shape.triangles[chosen]]
    turn = np.argsort((corners - shape.bounds[0]) @ direction, axis=1, kind="stable")
    corners = np.take_along_axis(corners, turn[..., None], axis=1)
    points = np.einsum("sc,scd->sd", rng.dirichlet(np.ones(3), count), corners)
    return Samples(points, shape.faces_of(chosen))


def _scatter(points: np.ndarray, bounds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A rank [N] that looks random, but is a continuous function of position in the bounds."""
    size = float(np.linalg.norm(bounds[1] - bounds[0])) or 1.0
    phase = (points - bounds[0]) @ (rng.uniform(100, 300, 3) / size) + rng.random()
    return np.abs(phase - np.round(phase))


def centred(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Moves finite points [N,3] to the origin and a bounding-box diagonal of 1, in float64.

    Returns:
        The float32 points [N,3], and the centre [3] and size that give the originals back.
    """
    low, high = points.min(axis=0), points.max(axis=0)
    centre, size = (low + high) / 2, float(np.linalg.norm(high - low)) or 1.0
    return ((points - centre) / size).astype(np.float32), centre, size
