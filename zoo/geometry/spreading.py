"""From values on a sample of a shape to values on all its points or faces."""

from dataclasses import dataclass

import numpy as np

from zoo.geometry.sampling import Samples, triangle_vectors
from zoo.geometry.shape import Shape

_CHUNK = 2**20


@dataclass(frozen=True, eq=False)
class Spread:
    """Values on every element, held as a table and an index, since large shapes repeat rows.

    Attributes:
        table: float32 [R,K].
        rows: Integer [E], each element's row of the table; -1 where it has no position.
    """

    table: np.ndarray
    rows: np.ndarray

    def values(self) -> np.ndarray:
        """float32 [E,K]; NaN for an element with no position."""
        return np.vstack([self.table, np.full_like(self.table[:1], np.nan)])[self.rows]

    def largest(self) -> np.ndarray:
        """int32 [E]: each element's largest column, or -1."""
        return np.append(self.table.argmax(axis=1), -1).astype(np.int32)[self.rows]


def spread(shape: Shape, samples: Samples, values: np.ndarray) -> Spread:
    """Gives each element the mean of its samples' `values` [S,K], or else its nearest sample's."""
    sampled, slots, counts = np.unique(samples.elements, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(slots, column) / counts for column in values.T], axis=1)
    rows = np.full(shape.element_count, -1, np.int32)
    rows[sampled] = np.arange(len(sampled))
    if len(sampled) < len(rows):
        from scipy.spatial import KDTree

        origin = shape.bounds[0]
        tree, places = KDTree(samples.points - origin), _places(shape)
        for start in range(0, len(rows), _CHUNK):
            block, chunk = rows[start : start + _CHUNK], places[start : start + _CHUNK]
            wanted = (block < 0) & np.isfinite(chunk).all(axis=1)
            workers = -1 if len(chunk) > 50_000 else 1
            block[wanted] = len(sampled) + tree.query(chunk[wanted] - origin, workers=workers)[1]
    return Spread(np.vstack([means, values]).astype(np.float32), rows)


def _places(shape: Shape) -> np.ndarray:
    """[E,3]: the points of a cloud, or a point inside each face."""
    if not shape.is_mesh:
        return shape.points
    centres = triangle_vectors(shape)[0]
    if shape.triangle_faces is None:
        return centres
    return centres[np.searchsorted(shape.triangle_faces, np.arange(shape.face_count))]
