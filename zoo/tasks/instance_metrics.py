"""Proposal recall, and the confusion of classes."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

THRESHOLDS = np.arange(50, 101, 5) / 100
SMALLEST = 20
"""An instance with fewer points than this in a block is not asked for there."""


def best_ious(
    instances: np.ndarray, labels: np.ndarray, smallest: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The ids of the true `instances` [N], and the best IoU of each with any of the `labels` [N].

    Points whose instance is negative are not annotated, and count against no label.
    """
    known = instances >= 0
    ids, instances, sizes = np.unique(instances[known], return_inverse=True, return_counts=True)
    labels = labels[known]
    keys, shared = np.unique(instances << 32 | labels, return_counts=True)
    rows, columns = keys >> 32, keys & (2**32 - 1)
    best = np.zeros(len(ids))
    np.maximum.at(best, rows, shared / (sizes[rows] + np.bincount(labels)[columns] - shared))
    return ids[sizes >= smallest], best[sizes >= smallest]


@dataclass
class Recall:
    """The best IoU of every instance so far, by class; "" is no class."""

    ious: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(
        self, instances: np.ndarray, labels: np.ndarray, classes: dict[int, str], smallest: int = 1
    ) -> None:
        for instance, iou in zip(*best_ious(instances, labels, smallest), strict=True):
            self.ious[classes.get(int(instance), "")].append(iou)

    def __len__(self) -> int:
        return sum(map(len, self.ious.values()))

    def curve(self) -> np.ndarray:
        """The percentage of all instances that are covered, at each of `THRESHOLDS`."""
        return 100 * (np.concatenate([*self.ious.values()])[:, None] >= THRESHOLDS).mean(axis=0)

    def by_class(self) -> dict[str, float]:
        """Each class's percentage at an IoU of 0.5."""
        named = sorted(self.ious.keys() - {""})
        return {n: round(100 * float(np.mean(np.array(self.ious[n]) >= 0.5)), 2) for n in named}


def confusion(histograms: np.ndarray) -> np.ndarray:
    """[C,C]: the dot products of the classes' counts of each atom [C,K], scaled to unit length."""
    units = histograms / np.maximum(np.linalg.norm(histograms, axis=1, keepdims=True), 1e-12)
    return units @ units.T
