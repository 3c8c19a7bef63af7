"""Standing a shape up, and turning it the way that the shapes of a collection face."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.geometry.poses import AXES, Stance, turn, upright

_POINTS, _CELLS, _STEPS = 1024, 6, 24
_TRIED, _ASTRAY = 4, 0.05
HOPELESS = 8.0
"""In log odds: a pose this far behind the best is not worth a second look."""
_SURE = 4.0
"""The log odds above which a file's own pose is taken as right."""


@dataclass(frozen=True, eq=False)
class Compass:
    """A logistic regression that tells a collection's own pose from others.

    Attributes:
        weights: One for each of `occupancy`'s columns.
        up: The collection's up axis.
    """

    weights: np.ndarray
    up: str

    @classmethod
    def fit(cls, clouds: Sequence[np.ndarray], stances: Sequence[Stance], up: str) -> "Compass":
        """From shapes [N,3] in their own pose, each with its category's stance."""
        rng, rows, right = np.random.default_rng(0), [], []
        for index in np.resize(np.arange(len(clouds)), max(len(clouds), 128)).tolist():
            stance, spins = stances[index], turn(up, rng.uniform(0, 2 * np.pi, 24))
            own = turn(up, rng.normal(0, 0.06, 6))
            turned = turn(up, rng.uniform(0.3, 2 * np.pi - 0.3, 8))
            tipped = spins[:12] @ upright(AXES[AXES.index(up) - 1], up) @ spins[12:]
            scales = np.exp(rng.uniform(-0.15, 0.15, (26, 1, 3)))
            scales[..., list(stance.mirrors)] *= rng.choice((-1, 1), (26, 1, len(stance.mirrors)))
            posed = (clouds[index][:_POINTS] * scales) @ np.concatenate([own, turned, tipped])
            rows.append(occupancy(posed))
            right.append(np.arange(26) < (14 if stance.spin else 6))
        return cls(_logistic(np.concatenate(rows), np.concatenate(right)), up)

    def to_details(self) -> list[float]:
        return list(self.weights.round(4).tolist())

    def odds(self, cloud: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """The log odds [R] that each of `rotations` [R,3,3] brings `cloud` [N,3] into pose."""
        return occupancy(cloud[:_POINTS] @ rotations) @ self.weights

    def other_poses(self, cloud: np.ndarray, up: str | None) -> list[tuple[np.ndarray, str]]:
        """The few likeliest poses of a fair sample `cloud` [N,3], unless its own is plainly right.

        Args:
            up: The file's up axis; None tries both y and z.

        Returns:
            Rotations [3,3] for row vectors, each with the file's up axis.
        """
        if self.odds(cloud, upright(up or self.up, self.up)[None])[0] > _SURE:
            return []
        ups, step = [up] if up else ["y", "z"], 2 * np.pi / _STEPS
        ring = turn(self.up, step * np.arange(_STEPS))
        rotations = np.concatenate([upright(axis, self.up) @ ring for axis in ups])
        found = self.odds(cloud, rotations).reshape(len(ups), _STEPS)
        peaks = (found >= np.roll(found, 1, axis=1)) & (found >= np.roll(found, -1, axis=1))
        peaks &= found > found.max() - HOPELESS
        ranked = np.argsort(np.where(peaks, -found, np.inf), axis=None)[: min(_TRIED, peaks.sum())]
        return [(self._squared(cloud, rotations[row]), ups[row // _STEPS]) for row in ranked]

    def _squared(self, cloud: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """A nearby rotation [3,3], under which the cloud best matches one of its mirror images."""
        from scipy.spatial import KDTree

        points = cloud[: 2 * _POINTS] @ rotation
        points -= points.mean(axis=0)
        tree, nudges = KDTree(points), turn(self.up, np.radians(np.arange(-12, 13, 2)))
        flips = [np.where(np.arange(3) == a, -1, 1) for a in range(3) if AXES[a] != self.up]
        images = [(points[:128] @ nudges * flip) @ nudges.swapaxes(1, 2) for flip in flips]
        misfits = tree.query(images, distance_upper_bound=_ASTRAY)[0].clip(max=_ASTRAY)
        return rotation @ nudges[misfits.mean(axis=2).min(axis=0).argmin()]


def occupancy(clouds: np.ndarray) -> np.ndarray:
    """[B,_CELLS**3+4]: how `clouds` [B,N,3] fill their boxes, the boxes' proportions, and a 1."""
    columns = np.ascontiguousarray(clouds[:, :_POINTS].swapaxes(1, 2))
    low = columns.min(axis=2, keepdims=True)
    sides = columns.max(axis=2, keepdims=True) - low + 1e-6
    cells = _CELLS ** np.arange(3) @ ((columns - low) * (0.9999 * _CELLS / sides)).astype(np.intp)
    filled = np.stack([np.bincount(own, minlength=_CELLS**3) for own in cells]) / cells.shape[1]
    proportions = (sides / np.linalg.norm(sides, axis=1, keepdims=True))[..., 0]
    return np.column_stack([np.sqrt(filled), proportions, np.ones(len(clouds))])


def _logistic(rows: np.ndarray, right: np.ndarray, ridge: float = 10.0) -> np.ndarray:
    """The weights [D] for `rows` [n,D], whose last column is 1, by Newton's method."""
    prior = np.diag(ridge * rows.var(axis=0) + 1e-4)
    weights = np.zeros(rows.shape[1])
    for _ in range(10):
        chances = (1 + np.tanh(rows @ weights / 2)) / 2
        curvature = (rows.T * (chances * (1 - chances))) @ rows + prior
        weights -= np.linalg.solve(curvature, rows.T @ (chances - right) + prior @ weights)
    return weights
