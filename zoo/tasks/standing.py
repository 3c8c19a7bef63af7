"""Standing a shape up and turning it the way that a model's training shapes faced."""

from collections.abc import Callable

import numpy as np

from zoo.geometry.poses import turn, upright
from zoo.tasks.familiarity import Familiarity

_POINTS = 1024
_STEPS = 16


def best_pose(
    cloud: np.ndarray,
    distance: float,
    summarise: Callable[[np.ndarray], np.ndarray],
    familiarity: Familiarity,
    model_up: str,
    file_up: str | None,
) -> tuple[np.ndarray, str] | None:
    """A pose in which the model finds the shape clearly more familiar than it does now.

    Args:
        cloud: [N,3], a fair sample of the shape, as its file has it.
        distance: The `familiarity.distance` of the shape in the pose that was tried.
        summarise: Gives the model's summaries [B,G] of clouds [B,N,3].
        model_up: The up axis of the training shapes.
        file_up: That of the shape; None tries both y and z.

    Returns:
        A rotation [3,3] for row vectors and the file's up axis, or None to keep the pose.
    """
    if distance <= familiarity.limit * 0.8:
        return None

    def distances(rotations: np.ndarray) -> np.ndarray:
        return familiarity.distance(summarise((cloud[:_POINTS] @ rotations).astype(np.float32)))

    ups = [file_up] if file_up else ["y", "z"]
    ring = turn(model_up, np.arange(_STEPS) * 2 * np.pi / _STEPS)
    rotations = np.concatenate([upright(up, model_up) @ ring for up in ups])
    best = int(distances(rotations).argmin())
    nearby = rotations[best] @ turn(model_up, np.arange(-2, 3) * 2 * np.pi / _STEPS / 5)
    found = distances(nearby)
    if found.min() > 0.75 * distance:
        return None
    return nearby[found.argmin()], ups[best // _STEPS]
