"""Telling a cloud unlike the training shapes of a parts or keypoints model.

A network's summary of something that it has never seen can be quite ordinary. So the cloud's own
outline counts too, and so does doubt about its parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.geometry.compass import occupancy
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.predictor import Details

_DOUBT_POWER, _MARGIN, _USUAL = 0.2, 1.15, 0.95


def doubt_of(dictionary: np.ndarray) -> float:
    """How much of the points' shares [N,K] lies outside their largest atoms, and a floor."""
    return float(1.01 - dictionary.max(axis=1).mean())


@dataclass(frozen=True, eq=False)
class CloudFamiliarity:
    """The geometric mean of two distances, times a power of the doubt.

    Attributes:
        summary: Of the network's summaries. Its limit is that of the whole.
        outline: Of how the clouds fill their boxes; None if they do not face one way.
    """

    summary: Familiarity
    outline: Familiarity | None
    doubt_power: float

    @classmethod
    def fit(
        cls, summaries: np.ndarray, clouds: Sequence[np.ndarray], doubts: Sequence[float] = ()
    ) -> "CloudFamiliarity":
        """From `summaries` [n,G] and, unless they are empty, each shape's cloud [N,3] and doubt."""
        rows, outline = [summaries], None
        if len(clouds):
            rows.append(np.stack([_outline(cloud) for cloud in clouds]))
            outline = Familiarity.gaussian(rows[1])
        power = _DOUBT_POWER if len(doubts) else 0.0
        if len(summaries) < Familiarity.FEWEST:
            return cls(Familiarity.fit(summaries), outline, power)
        whole = cls(Familiarity.gaussian(summaries), outline, power)
        distances = whole._joined([Familiarity.held_out(own) for own in rows], doubts or 1.0)
        limit = _MARGIN * float(np.quantile(distances, _USUAL))
        return replace(whole, summary=replace(whole.summary, limit=max(limit, 1e-3)))

    def distance(self, summaries: np.ndarray, cloud: np.ndarray, doubt: float = 1.0) -> float:
        """Of a posed `cloud` [N,3] in random order, with its sheets' `summaries` [...,G]."""
        distances = [self.summary.distance(summaries).mean()]
        if self.outline is not None:
            distances.append(self.outline.distance(_outline(cloud)))
        return float(self._joined(distances, doubt))

    def _joined(
        self, distances: Sequence[np.ndarray], doubt: Sequence[float] | float
    ) -> np.ndarray:
        mean = np.prod(distances, axis=0) ** (1 / len(distances))
        return mean * np.power(doubt, self.doubt_power)

    @property
    def limit(self) -> float:
        return self.summary.limit

    def to_details(self) -> Details:
        outline = self.outline and self.outline.to_details()
        return {**self.summary.to_details(), "outline": outline, "doubt_power": self.doubt_power}

    @classmethod
    def from_details(cls, details: Details) -> "CloudFamiliarity":
        outline = Familiarity.from_details(details["outline"]) if details.get("outline") else None
        return cls(Familiarity.from_details(details), outline, details.get("doubt_power", 0.0))


def _outline(cloud: np.ndarray) -> np.ndarray:
    return occupancy(cloud[None])[0, :-1]
