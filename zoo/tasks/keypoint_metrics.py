"""Scoring unnamed atoms against annotated keypoints.

Distances are [n,k,K], from each of k true keypoints on n shapes to the peak of each of K atoms, in
bounding-box diagonals, and NaN where a shape has no such keypoint.
"""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

THRESHOLDS = np.arange(11) / 100
HEADLINE = 5
"""The place of 0.05 among the thresholds."""
_CAP = 0.1


def _match(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keypoints and atoms of the one matching that puts most within 0.05 on these shapes."""
    hits = (distances <= THRESHOLDS[HEADLINE]).sum(axis=0)
    nearness = np.nansum(_CAP - np.minimum(distances, _CAP), axis=0)
    # Nearness only settles ties: over a whole matching it adds up to less than one hit.
    return linear_sum_assignment(hits + nearness / distances[..., 0].size, maximize=True)


def category_matching(distances: np.ndarray) -> np.ndarray:
    """Integer [k]: the atom of each keypoint, the same on all shapes; -1 if none is left."""
    atoms = np.full(distances.shape[1], -1)
    keypoints, matched = _match(distances)
    atoms[keypoints] = matched
    return atoms


def per_category_errors(distances: np.ndarray) -> np.ndarray:
    """[n,k]: each keypoint's distance to its atom; infinite if it has none, NaN if it is absent."""
    atoms = category_matching(distances)
    errors = np.where(atoms < 0, np.inf, distances[:, np.arange(len(atoms)), atoms])
    return np.where(np.isnan(distances[..., 0]), np.nan, errors)


def per_shape_errors(distances: np.ndarray) -> np.ndarray:
    """As `per_category_errors`, with a matching for each shape."""
    return np.concatenate([per_category_errors(shape[None]) for shape in distances])


def pck(errors: np.ndarray) -> np.ndarray:
    """The percentage of the keypoints that are present, within each of `THRESHOLDS`."""
    return 100 * (errors[~np.isnan(errors)][:, None] <= THRESHOLDS).mean(axis=0)


def auc(scores: np.ndarray, present: np.ndarray) -> float | None:
    """How often a keypoint that is present outscores one that is absent; ties count half."""
    absent, there = np.sort(scores[~present]), scores[present]
    if not len(absent) or not len(there):
        return None
    below = np.searchsorted(absent, there, "left") + np.searchsorted(absent, there, "right")
    return float(below.mean() / 2 / len(absent))


def in_one_order(keypoints: np.ndarray) -> bool:
    """Whether the rows of `keypoints` [n,k,3], on centred shapes, mean the same on every shape.

    They do if matching each shape with the next by position mostly pairs equal rows.
    """
    same = pairs = 0
    for first, second in itertools.pairwise(keypoints):
        rows, columns = (np.flatnonzero(np.isfinite(marks[:, 0])) for marks in (first, second))
        a, b = linear_sum_assignment(np.linalg.norm(first[rows, None] - second[columns], axis=2))
        same, pairs = same + (rows[a] == columns[b]).sum(), pairs + len(a)
    return bool(same >= 0.6 * pairs)
