"""The generated chairs' twelve keypoints, placed by rule on real chairs whose parts are known."""

from collections.abc import Mapping

import numpy as np

from zoo.datasets.generated.furniture import CHAIR_KEYPOINTS, CORNERS
from zoo.datasets.generated.solids import SIDES
from zoo.geometry.poses import turn

_FEWEST = 0.01
"""The share of a chair's points under which a part counts as absent."""


def marked_chair(points: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A Y-up chair's `points` [N,3] turned to face +z, and its keypoints [12,3].

    `names` [N] gives each point's part. A keypoint that the chair lacks is NaN, and a chair with
    no seat or no back gives None.
    """
    inside = {name: names == name for name in ("seat", "back", "leg", "arm")}
    inside = {name: rows for name, rows in inside.items() if rows.mean() > _FEWEST}
    if not {"seat", "back"} <= inside.keys():
        return None
    ahead = points[inside["seat"]].mean(axis=0) - points[inside["back"]].mean(axis=0)
    turns = turn("y", np.arange(4) * np.pi / 2).round()
    points = points @ turns[(ahead @ turns)[:, 2].argmax()]
    marks = _marks({name: points[rows] for name, rows in inside.items()})
    return points, np.array([marks.get(name, np.full(3, np.nan)) for name in CHAIR_KEYPOINTS])


def _marks(parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    def farthest(points: np.ndarray, *direction: float) -> np.ndarray:
        # The mean of a few, so that one wrongly labelled point does not decide.
        return np.median(points[np.argsort(points @ direction)[-3:]], axis=0)

    seat = parts["seat"]
    middle = (seat.min(axis=0) + seat.max(axis=0)) / 2
    marks = {f"back_{side}": farthest(parts["back"], x, 1.2, 0) for side, x in SIDES.items()}
    marks |= {f"seat_{name}": farthest(seat, x, 0.7, z) for name, (x, z) in CORNERS.items()}
    if "leg" in parts:
        legs, width = parts["leg"] - middle, np.ptp(seat[:, 0])
        upper = legs[legs[:, 1] > legs[:, 1].min() + 0.4 * np.ptp(legs[:, 1])]
        # A chair on one column has a disc or five castors, and no corner feet.
        if len(upper) and np.median(np.abs(upper[:, 0])) > 0.25 * width:
            for name, (x, z) in CORNERS.items():
                marks[f"foot_{name}"] = farthest(parts["leg"], x, -2, z)
    if "arm" in parts:
        for side, x in SIDES.items():
            arm = parts["arm"][x * (parts["arm"][:, 0] - middle[0]) > 0]
            # A true arm rises well above the seat.
            if np.sum(arm[:, 1] > np.median(seat[:, 1]) + 0.2 * np.ptp(seat[:, 0])) > len(arm) / 4:
                marks[f"arm_{side}"] = farthest(arm, 0, 1.2, 1)
    return marks
