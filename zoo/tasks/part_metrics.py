"""Scoring unnamed atoms against annotated parts.

Everything here works on overlap tables [n,L+1,K]: for each of n shapes, how much of each of L
parts went to each of K atoms. The last row holds what is not annotated.
"""

from collections.abc import Sequence

import numpy as np

from zoo.errors import InputError
from zoo.geometry.shape import Shape

_PAIRS = 16


def numbered(shape: Shape, elements: np.ndarray | None = None) -> tuple[np.ndarray, list[str]]:
    """A shape's annotation, on all or some `elements`, from 0 or else -1; and each part's name."""
    labels = np.full(shape.element_count, -1) if shape.labels is None else shape.labels
    labels = labels if elements is None else labels[elements]
    ids = np.unique(labels[labels >= 0])
    if not len(ids):
        raise InputError(shape.source, "no part of it is annotated")
    parts = np.where(labels < 0, -1, np.searchsorted(ids, labels)).astype(np.int32)
    return parts, [shape.label_names.get(label, str(label)) for label in ids.tolist()]


def stacked(tables: Sequence[np.ndarray], names: Sequence[Sequence[str]]) -> np.ndarray:
    """[n,L+1,K] from each shape's own table and the `names` of its parts: one row for each name."""
    known = np.unique(np.concatenate(names))
    result = np.zeros((len(tables), len(known) + 1, tables[0].shape[1]))
    for rows, table, own in zip(result, tables, names, strict=True):
        np.add.at(rows, np.append(np.searchsorted(known, own), -1), table)
    return result


def overlap(
    parts: np.ndarray, labels: np.ndarray, size: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """One shape's table [L+1,K] from true `parts` [E], predicted `labels` [E] and `size` (L, K)."""
    known = labels >= 0
    cells = np.where(parts < 0, size[0], parts).astype(np.int64) * size[1] + labels
    sums = np.bincount(
        cells[known], None if weights is None else weights[known], (size[0] + 1) * size[1]
    )
    return sums.reshape(size[0] + 1, size[1]).astype(np.float64)


def _shares(tables: np.ndarray) -> np.ndarray:
    """[n,L,K]: each pair's IoU, over the number of parts that the shape has."""
    parts, atoms = tables[:, :-1].sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    union = parts + atoms - tables[:, :-1]
    ious = np.divide(tables[:, :-1], union, out=np.zeros_like(union), where=union > 0)
    return ious / np.maximum((parts > 0).sum(axis=1, keepdims=True), 1)


def _best_pairs(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(scores, maximize=True)


def annotated_only(tables: np.ndarray) -> np.ndarray:
    """The tables with what is not annotated left out, so that it counts against no atom."""
    return tables * (np.arange(tables.shape[1]) < tables.shape[1] - 1)[:, None]


def per_shape_miou(tables: np.ndarray) -> np.ndarray:
    """[n]: each shape's mean IoU over the parts that it has, under its own best matching."""
    return np.array([s[_best_pairs(s)].sum() for s in _shares(tables)])


def per_category_miou(tables: np.ndarray) -> np.ndarray:
    """[n]: each shape's mean IoU under the one matching that is best for all the shapes."""
    shares = _shares(tables)
    parts, atoms = _best_pairs(shares.sum(axis=0))
    return shares[:, parts, atoms].sum(axis=1)


def merge_atoms(tables: np.ndarray) -> np.ndarray:
    """A 0/1 matrix [K,K] that joins the atoms which the annotations do not tell apart.

    Pairs are joined greedily while that raises the per-shape mIoU, which needs no names. The
    columns come largest first. An atom that wins nothing joins the first, so rows still sum to 1.
    """
    count = tables.shape[2]
    merge = np.eye(count)[:, tables.sum(axis=(0, 1)) > 0]
    best = per_shape_miou(tables @ merge).mean()
    while True:
        current = tables @ merge
        # Only atoms that often share a segment are worth scoring.
        shares = current[:, :-1] / (current.sum(axis=(0, 1)) ** 0.5)
        together = np.triu(np.einsum("nlp,nlq->pq", shares, shares), 1)
        likeliest = np.argsort(-together, axis=None)[: min(_PAIRS, np.count_nonzero(together))]
        pairs = [divmod(int(cell), len(together)) for cell in likeliest]
        scores = [per_shape_miou(_joined(current, *pair)).mean() for pair in pairs]
        if not scores or max(scores) <= best:
            break
        best, merge = max(scores), _joined(merge, *pairs[int(np.argmax(scores))])
    merge = merge[:, np.argsort(-(tables @ merge).sum(axis=(0, 1)), kind="stable")]
    merge[~merge.any(axis=1), 0] = 1
    return np.pad(merge, [(0, 0), (0, count - merge.shape[1])])


def _joined(columns: np.ndarray, first: int, second: int) -> np.ndarray:
    result = np.delete(columns, second, axis=-1)
    result[..., first] += columns[..., second]
    return result
