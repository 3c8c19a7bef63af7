"""Telling a shape unlike the training data, by the distance of its summary vector from theirs."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from zoo.tasks.predictor import Details

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A Gaussian with a few principal directions, and one variance for all the others.

    Attributes:
        mean: [G].
        axes: [R,G], orthonormal.
        variances: [R+1]: along each axis, then across the rest.
        limit: The distance past which a shape is unfamiliar.
    """

    FEWEST: ClassVar[int] = 3
    """With fewer shapes, nothing can be called unusual."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    limit: float = 1.0

    @classmethod
    def fit(cls, summaries: np.ndarray, margin: float = 1.25) -> "Familiarity":
        """From the training shapes' `summaries` [n,G].

        The limit is `margin` times what all but the oddest of them reach when left out of the fit.
        """
        whole = cls.gaussian(summaries)
        if len(summaries) < cls.FEWEST:
            return replace(whole, limit=1e30)
        usual = np.clip(1 - 2 / len(summaries), 0.9, 0.98)  # One odd shape must not decide.
        limit = margin * float(np.quantile(cls.held_out(summaries), usual))
        return replace(whole, limit=max(limit, 1.0))

    @classmethod
    def held_out(cls, summaries: np.ndarray) -> np.ndarray:
        """The distance [n] of each of `summaries` [n,G] from a fit that left it out."""
        # Neighbours, such as one class's files, go to different folds. The order is random, since
        # file names often run through poses in a cycle.
        rng, count = np.random.default_rng(0), len(summaries)
        folds = rng.random((-(-count // _FOLDS), _FOLDS)).argsort(axis=1).ravel()[:count]
        distances = np.empty(len(summaries))
        for left in folds == np.unique(folds)[:, None]:
            distances[left] = cls.gaussian(summaries[~left]).distance(summaries[left])
        return distances

    @classmethod
    def gaussian(cls, summaries: np.ndarray) -> "Familiarity":
        """The Gaussian of `summaries` [n,G] alone, with no limit worked out."""
        summaries = summaries.astype(np.float64)
        count, size = summaries.shape
        mean = summaries.mean(axis=0)
        _, singular, axes = np.linalg.svd(summaries - mean, full_matrices=False)
        rank, variances = min(24, count // 4, size - 1), singular**2 / count
        rest = variances[rank:].sum() / (size - rank) + 1e-6 * np.mean(mean**2) + 1e-12
        return cls(mean, axes[:rank], np.append(variances[:rank] + rest, rest))

    def distance(self, summaries: np.ndarray) -> np.ndarray:
        """The Mahalanobis distance [...] of `summaries` [...,G], as a root mean square."""
        offsets = summaries - self.mean
        along = (offsets @ self.axes.T) ** 2
        across = np.maximum((offsets**2).sum(axis=-1) - along.sum(axis=-1), 0)
        total = (along / self.variances[:-1]).sum(axis=-1) + across / self.variances[-1]
        return np.sqrt(total / len(self.mean))

    def is_unfamiliar(self, summary: np.ndarray) -> bool:
        """Whether one shape's `summary` [G] is past the limit."""
        return bool(self.distance(summary) > self.limit)

    def to_details(self) -> Details:
        return {
            "mean": self.mean.round(6).tolist(),
            "axes": self.axes.round(6).tolist(),
            "variances": self.variances.tolist(),
            "limit": self.limit,
        }

    @classmethod
    def from_details(cls, details: Details) -> "Familiarity":
        mean = np.array(details["mean"])
        axes = np.array(details["axes"]).reshape(-1, len(mean))
        return cls(mean, axes, np.array(details["variances"]), details["limit"])
