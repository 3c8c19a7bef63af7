"""Moving the borders between parts of a mesh onto its creases."""

import numpy as np

from zoo.geometry.sampling import triangle_vectors
from zoo.geometry.shape import Shape


def smoothed(
    shape: Shape, shares: np.ndarray, strength: float = 0.1, crease: float = 0.8
) -> np.ndarray:
    """Trades the network's belief against the length of the borders, by mean-field steps.

    Args:
        shape: A mesh. Its faces may be wound either way, and need not share their vertices.
        shares: [F,K], rows that sum to 1; NaN for a face with no position.
        strength: The cost of a border across a flat surface, per unit of length, against a cost
            of -log(share) per unit of area. The bounding box's diagonal is 1.
        crease: The angle, in radians, at which that cost has fallen to 1/e.

    Returns:
        float32 [F,K], rows that sum to 1.
    """
    from scipy.sparse import coo_array

    size = float(np.linalg.norm(shape.bounds[1] - shape.bounds[0]))
    vectors = triangle_vectors(shape)[1] / size**2
    areas = np.linalg.norm(vectors, axis=1)
    first, second, lengths, alike = _shared_edges(shape, areas > 0)
    normals = vectors / np.maximum(areas, 1e-300)[:, None]
    cosines = np.einsum("ed,ed->e", normals[first], normals[second]) * np.where(alike, 1, -1)
    costs = strength * lengths / size * np.exp(-np.arccos(cosines.clip(-1, 1)) / crease)

    count = len(shares)
    bonds = coo_array((costs, (shape.faces_of(first), shape.faces_of(second))), (count, count))
    bonds = (bonds + bonds.T).tocsr()
    mass = np.bincount(shape.faces_of(np.arange(len(areas))), areas) + 1e-12
    evidence = np.log(np.nan_to_num(shares) + 1e-4)
    belief = np.nan_to_num(shares)
    for _ in range(12):
        scores = evidence + (bonds @ belief) / mass[:, None]
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        # Half steps, or neighbours would swap their labels for ever.
        belief = (belief + scores / scores.sum(axis=1, keepdims=True)) / 2
    return np.where(np.isnan(shares), np.nan, belief).astype(np.float32)


def _shared_edges(
    shape: Shape, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each edge between exactly two `usable` [T] triangles: both, its length, and whether
    they are wound alike."""
    points, welded = np.unique(np.nan_to_num(shape.points), axis=0, return_inverse=True)
    triangles = np.flatnonzero(usable)
    corners = welded.reshape(-1)[shape.triangles[triangles]]
    start, end = corners.ravel(), np.roll(corners, -1, axis=1).ravel()
    keys = np.minimum(start, end).astype(np.int64) * len(points) + np.maximum(start, end)
    order = np.argsort(keys, kind="stable")
    _, at, counts = np.unique(keys[order], return_index=True, return_counts=True)
    one, other = order[at[counts == 2]], order[at[counts == 2] + 1]
    lengths = np.linalg.norm(points[start[one]] - points[end[one]], axis=1)
    return triangles[one // 3], triangles[other // 3], lengths, start[one] != start[other]
