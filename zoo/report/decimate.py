"""Fewer triangles for display, for any mesh: soups, open sheets and either winding."""

import numpy as np


def decimate(
    points: np.ndarray, triangles: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Merges nearby vertices until at most `limit` triangles remain.

    Args:
        points: Finite [N,3], within the unit ball.
        triangles: Integer [T,3].
        limit: The most triangles to keep.

    Returns:
        The new points [n,3] and triangles [t,3], then an original vertex for each new one [n], and
        an original triangle for each new one [t].
    """
    cells = min(np.sqrt(limit) * 0.6, 120.0)
    while True:
        clusters = _clusters(points, cells)
        merged = clusters[triangles]
        a, b, c = merged.T
        kept = np.flatnonzero((a != b) & (b != c) & (a != c))
        count = int(clusters.max()) + 1
        low, middle, high = np.sort(merged[kept], axis=1).astype(np.int64).T
        kept = kept[np.unique((low * count + middle) * count + high, return_index=True)[1]]
        if len(kept) <= limit:
            break
        cells *= 0.95 * np.sqrt(limit / len(kept))
    originals = np.empty(count, np.int64)
    originals[clusters] = np.arange(len(points))
    return _means(points, clusters), merged[kept], originals, kept


def _clusters(points: np.ndarray, cells: float) -> np.ndarray:
    """int32 [N], without gaps: a grid whose cells are each cut in eight at their points' mean.

    A plain grid would flatten a leg or a plate thinner than a cell. Cutting at the mean passes
    through its middle, so it keeps its thickness.
    """
    coarse = grid_cells(points, cells)
    beyond = points > _means(points, coarse)[coarse]
    return _compact(coarse * 8 + beyond @ np.array([1, 2, 4], np.int32))


def grid_cells(points: np.ndarray, cells: float) -> np.ndarray:
    """int32 [N]: numbers the occupied cells of a grid with `cells` across the unit ball."""
    side = int(cells) + 2
    steps = ((points + 1) * (cells / 2)).astype(np.int32).clip(0, side - 1)
    return _compact(steps @ np.array([side * side, side, 1], np.int32))


def _compact(keys: np.ndarray) -> np.ndarray:
    used = np.zeros(keys.max() + 1, bool)
    used[keys] = True
    return (np.cumsum(used, dtype=np.int32) - 1)[keys]


def _means(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.stack([np.bincount(groups, axis) for axis in points.T], axis=1)
    return (sums / np.bincount(groups)[:, None]).astype(np.float32)
