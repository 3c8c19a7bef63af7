"""Retrieval and detection scores, as percentages. n is shapes, and E an embedding's length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

RECALLS = np.linspace(0, 1, 21)
SHREC_CUT = 1000


@dataclass(frozen=True, eq=False)
class Ranking:
    """A mean average precision, and the interpolated precision at each of `RECALLS`."""

    average_precision: float
    precisions: np.ndarray


def _rankings(embeddings: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each shape, with all the others by falling cosine."""
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-20)
    for start in range(0, len(units), 256):
        orders = np.argsort(-units[start : start + 256] @ units.T, axis=1, kind="stable")
        for query, order in enumerate(orders, start):
            yield query, order[order != query]


def _precisions(hits: np.ndarray) -> np.ndarray:
    """The precision at each hit of a ranked list."""
    places = np.flatnonzero(hits) + 1
    return np.arange(1, len(places) + 1) / places


def _envelope(precisions: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precisions[::-1])[::-1]


def _curve(precisions: np.ndarray, relevant: int) -> np.ndarray:
    needed = np.ceil(RECALLS * relevant - 1e-9).astype(int).clip(1, len(precisions) + 1)
    return np.append(_envelope(precisions), 0)[needed - 1]


def retrieval(embeddings: np.ndarray, labels: np.ndarray) -> Ranking | None:
    """Each shape queries all the others. One that is alone in its class has nothing to find."""
    lists = (_precisions(labels[order] == labels[query]) for query, order in _rankings(embeddings))
    scores = [(found.mean(), _curve(found, len(found))) for found in lists if len(found)]
    if not scores:
        return None
    means, curves = zip(*scores, strict=True)
    return Ranking(100 * float(np.mean(means)), 100 * np.mean(curves, axis=0))


def shrec_scores(
    embeddings: np.ndarray, labels: np.ndarray, subclasses: np.ndarray, predicted: np.ndarray
) -> dict[str, dict[str, float]]:
    """Precision, recall, F1, mAP and NDCG, over the queries ("micro") and the classes ("macro").

    A query's list holds the shapes with its predicted class, by cosine, and at most 1,000. For
    NDCG, a shape of the query's class gains 3 with the same subclass, 2 if its subclass is the
    class itself, and 1 otherwise.
    """
    rows, queried = [], []
    for query, order in _rankings(embeddings):
        relevant = labels[order] == labels[query]
        if not relevant.any():
            continue
        general = subclasses[order] == labels[order]
        gains = relevant * np.where(subclasses[order] == subclasses[query], 3, 1 + general)
        listed = np.flatnonzero(predicted[order] == predicted[query])[:SHREC_CUT]
        found = _precisions(relevant[listed])
        queried.append(labels[query])
        if not len(found):
            rows.append(np.zeros(5))
            continue
        precision, recall = len(found) / len(listed), len(found) / relevant.sum()
        discounts = 1 / np.log2(np.arange(len(listed)) + 2)
        ndcg = gains[listed] @ discounts / (np.sort(gains)[::-1][: len(listed)] @ discounts)
        average = found.sum() / min(relevant.sum(), SHREC_CUT)
        f1 = 2 * precision * recall / (precision + recall)
        rows.append(np.array([precision, recall, f1, average, ndcg]))
    if not rows:
        return {}
    table, of_class = 100 * np.array(rows), np.array(queried)
    macro = np.mean([table[of_class == label].mean(axis=0) for label in set(queried)], axis=0)
    names = ("precision", "recall", "f1", "map", "ndcg")
    return {
        kind: dict(zip(names, values.round(2).tolist(), strict=True))
        for kind, values in (("micro", table.mean(axis=0)), ("macro", macro))
    }


def detection(views: Iterable[Sequence[np.ndarray]], threshold: float = 0.5) -> Ranking | None:
    """PASCAL VOC's average precision, over all points.

    Args:
        views: For each, the detected boxes [R,4], their scores [R], and the true boxes [G,4].
            Boxes with a score of 0, and empty true boxes, are padding.
        threshold: The least IoU of a hit. A true box is hit only once.
    """
    from zoo.models.parts4feature.boxes import overlaps

    scores, hits, relevant = [], [], 0
    for boxes, confidences, truth in views:
        truth = truth[truth.any(axis=1)]
        relevant += len(truth)
        order = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences)]
        overlap = np.asarray(overlaps(boxes[order], truth))
        taken: set[int] = set()
        for row in overlap:
            hits.append(row.max(initial=0) >= threshold and int(row.argmax()) not in taken)
            if hits[-1]:
                taken.add(int(row.argmax()))
        scores += confidences[order].tolist()
    if not relevant:
        return None
    found = _precisions(np.array(hits, bool)[np.argsort(np.negative(scores), kind="stable")])
    return Ranking(100 * float(_envelope(found).sum()) / relevant, 100 * _curve(found, relevant))
