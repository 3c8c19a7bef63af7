"""Bending one shape onto another, as a blend of rigid motions of overlapping patches.

Spectra cannot see a limb's twist or a mirror image. Rigid motions can: they never reflect.

Dimension letters: P points of the shape that bends, H patches, n matched pairs.
"""

from dataclasses import dataclass

import numpy as np

from zoo.geometry.spectra import Spectrum
from zoo.geometry.surface import unit

_PATCHES = 150
_BLEND = 0.04
"""The radius over which motions blend. Like all lengths here, it is over the root of the area."""
_TRUNK = 0.15


@dataclass(frozen=True, eq=False)
class Pairs:
    """Matched points: indices `source` and `target` [n], and `weights` [n] that sum to 1."""

    source: np.ndarray
    target: np.ndarray
    weights: np.ndarray


class Bender:
    """A shape's patches, kept for bending it onto many others."""

    def __init__(self, source: Spectrum) -> None:
        self.source = source
        centres, self._distances = source.farthest(min(_PATCHES, len(source.points)))
        self._between = self._distances[:, centres]
        self._blend = _windows(self._distances.T, _BLEND)

    def fitted(
        self, target: Spectrum, pairs: Pairs, radius: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The source's points and normals [P,3] once each patch of `radius` fits its matches."""
        source, windows = self.source, self._over(pairs, radius)
        spread, here, there = _covariance(windows, pairs, source.points, target.points)
        facing = _moments(windows, source.normals[pairs.source], target.normals[pairs.target])
        return self._moved(_rotations(spread + radius**2 * facing), here, there)

    def untwisted(self, target: Spectrum, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """As `fitted`, but trusting the matches on a limb only for where its axis lies.

        From the trunk outward, each patch turns as little as it can from those before it.
        """
        source, windows = self.source, self._over(pairs, 0.05)
        whole, here, there = _covariance(windows, pairs, source.points, target.points)
        # Blurring shrinks a limb onto its axis.
        axes = _covariance(windows, pairs, *(s.blurred(s.points, 150) for s in (source, target)))[0]
        whole, axes = (unit(m.reshape(-1, 9)).reshape(-1, 3, 3) for m in (whole, axes))
        rotations = _rotations(whole)
        depths = self._between[np.square(self._between).sum(axis=1).argmin()]
        order = np.argsort(depths, kind="stable")
        for place in range(int((depths < _TRUNK).sum()), len(order)):
            patch, before = order[place], order[:place]
            handed = np.tensordot(
                _windows(self._between[patch, before], 0.05), rotations[before], 1
            )
            rotations[patch] = _rotations(axes[patch] + 0.05 * (whole[patch] + handed))
        return self._moved(rotations, here, there)

    def _over(self, pairs: Pairs, radius: float) -> np.ndarray:
        return _windows(self._distances[:, pairs.source], radius, pairs.weights)

    def _moved(
        self, rotations: np.ndarray, here: np.ndarray, there: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shifts = self._blend @ (there - np.einsum("hij,hj->hi", rotations, here))
        turns = np.tensordot(self._blend, rotations, 1)
        points = np.einsum("pij,pj->pi", turns, self.source.points) + shifts
        return points, unit(np.einsum("pij,pj->pi", turns, self.source.normals))


def _windows(distances: np.ndarray, radius: float, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Gaussian weights that sum to 1 along the last axis."""
    exponents = np.square(distances) / np.float32(2 * radius**2)
    exponents -= exponents.min(axis=-1, keepdims=True)
    # The limit keeps out subnormal numbers, which are many times slower to multiply.
    windows = np.exp(-np.minimum(exponents, 30)) * weights
    return windows / windows.sum(axis=-1, keepdims=True)


def _moments(windows: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[H,3,3]: the mean of y x' under each of `windows` [H,n]."""
    return np.tensordot(windows, y[:, :, None] * x[:, None], 1)


def _covariance(
    windows: np.ndarray, pairs: Pairs, source: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's cross-covariance [H,3,3], and its centres [H,3] on the source and target."""
    x, y = source[pairs.source], target[pairs.target]
    here, there = windows @ x, windows @ y
    return _moments(windows, x, y) - there[:, :, None] * here[:, None], here, there


def _rotations(matrices: np.ndarray) -> np.ndarray:
    """The nearest proper rotation to each of `matrices` [...,3,3]."""
    u, _, v = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ v)[..., None]
    return u @ v
