"""Asking a model about a shape in the pose that the model was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from zoo.geometry.compass import HOPELESS, Compass
from zoo.geometry.poses import upright
from zoo.tasks.predictor import Details

T = TypeVar("T")
_JUDGED, _COMPASS_SHARE, _OWN_LEAD = 2048, 0.08, 3.0


@dataclass(frozen=True, eq=False)
class Posed(Generic[T]):
    """A model's answer, and the pose that it was asked in.

    Attributes:
        distance: How far the posed shape is from the training shapes.
        rotation: [3,3], from the file's axes to the model's, for row vectors.
        up: The file's up axis, as given or found.
    """

    answer: T
    distance: float
    rotation: np.ndarray
    up: str


def in_training_pose(
    cloud: np.ndarray,
    up: str | None,
    details: Details,
    ask: Callable[[np.ndarray], tuple[T, float]],
) -> Posed[T]:
    """The answer for `cloud` [N,3] as its file has it, or turned if that is clearly more usual.

    The rows of `cloud` are in random order.

    Args:
        up: The file's up axis, if the user has given it.
        details: The model's "up" and, if it finds poses, the weights of its "compass".
        ask: Gives the answer for a cloud, and the cloud's distance from the training shapes.
    """

    trained = details["up"] or up or "y"
    rotation, axis = upright(up or trained, trained), up or trained
    compass = Compass(np.array(details["compass"]), trained) if details.get("compass") else None
    if compass and (others := compass.other_poses(cloud, up)):
        poses = [(rotation, axis), *others]
        odds = compass.odds(cloud, np.stack([rotation for rotation, _ in poses]))
        odds[0] += _OWN_LEAD
        costs = {
            row: -_COMPASS_SHARE * odds[row] for row in np.flatnonzero(odds > odds.max() - HOPELESS)
        }
        if len(costs) > 1:  # The network and the compass are each sometimes wrong, and seldom both.
            for row in costs:
                costs[row] += np.log(ask(cloud[:_JUDGED] @ poses[row][0])[1])
        rotation, axis = poses[min(costs, key=costs.__getitem__)]
    return Posed(*ask(cloud @ rotation), rotation, axis)
