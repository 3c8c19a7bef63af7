"""Descriptions of each point, and the input of the functions network that is made from them.

Dimension letters as in `spectra`, and G landmarks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.geometry.spectra import Spectrum
from zoo.geometry.surface import edge_graph, unit

# On unit area eigenvalue number l is near 4 pi l on every surface (Weyl's law), so one scale of
# times and energies serves all shapes, and a channel means the same on each.
_LOWEST, _HIGHEST = 6.0, 1000.0


def heat_signature(spectrum: Spectrum, count: int = 16) -> np.ndarray:
    """HKS [P,count] (Sun et al. 2009): the heat that stays at each point, over its mean."""
    times = np.geomspace(4 / _HIGHEST, 2 / _LOWEST, count)
    return _filtered(spectrum, -spectrum.values[:, None] * times)


def wave_signature(spectrum: Spectrum, count: int = 16) -> np.ndarray:
    """WKS [P,count] (Aubry et al. 2011): each point's share of each band of energy."""
    energies = np.linspace(np.log(_LOWEST), np.log(_HIGHEST), count)
    logs = np.log(np.maximum(spectrum.values, 1e-6))
    return _filtered(spectrum, -(((logs[:, None] - energies) / 0.35) ** 2) / 2)


def _filtered(spectrum: Spectrum, log_gains: np.ndarray) -> np.ndarray:
    gains = np.exp(log_gains - log_gains.max(axis=0))
    return spectrum.vectors**2 @ (gains / gains.sum(axis=0)).astype(np.float32)


def signatures(spectrum: Spectrum, count: int = 16) -> np.ndarray:
    """[P,2*count]: the logarithms of HKS and WKS, whose plain values peak steeply at the tips."""
    both = np.hstack([heat_signature(spectrum, count), wave_signature(spectrum, count)])
    return np.log(both + 0.05)


def relief(spectrum: Spectrum) -> np.ndarray:
    """[P,1]: mean curvature less that of the surroundings. It marks a nose, a knee or a crease."""
    curvature = np.einsum("pdd->p", spectrum.gradients(spectrum.normals))[:, None]
    ring = edge_graph(spectrum.points, spectrum.edges).astype(bool)
    curvature = (ring @ curvature + 2 * curvature) / (ring.sum(axis=1)[:, None] + 2)
    return np.arcsinh((curvature - spectrum.blurred(curvature, 300)) / 10).astype(np.float32)


def extremities(spectrum: Spectrum, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points [n] that stick out most, and their geodesic distances [n,P].

    Farthest points alone would not do: a belly can be farther from the limbs than the head is.
    """
    points, distances = spectrum.farthest(2 * count + 2)
    remoteness = distances.mean(axis=0)
    rings = np.exp(-np.minimum(((distances - 0.12) / 0.03) ** 2, 30)) * spectrum.mass
    heights = remoteness[points] - rings @ remoteness / rings.sum(axis=1)
    highest = np.argsort(-heights, kind="stable")[:count]
    return points[highest], distances[highest]


def handedness(spectrum: Spectrum, functions: np.ndarray) -> np.ndarray:
    """[P,M(M-1)/2], unit rows: which way each pair of `functions` [P,M] turns about the normal.

    Points that mirror each other share every intrinsic descriptor, but have opposite rows here.
    """
    gradients = spectrum.gradients(functions)
    turned = np.cross(spectrum.normals[..., None], gradients, axis=1)
    first, second = np.triu_indices(functions.shape[1], 1)
    return unit((turned.transpose(0, 2, 1) @ gradients)[:, first, second])


@dataclass(frozen=True)
class Features:
    """The recipe for a model's input. A model's details hold its fields as "features".

    Attributes:
        bands: The channels of HKS, and of WKS.
        position: Put x, y and z first, which tell left from right on shapes that face one way.
        landmarks: G, the farthest points to measure geodesic distances from.
        reference: [G,C'], the other channels at the farthest points of one training shape. Each
            shape's landmarks take the order in which they match these best.
    """

    bands: int = 16
    position: bool = True
    landmarks: int = 4
    reference: Sequence[Sequence[float]] = ()

    @property
    def channels(self) -> int:
        return 3 * self.position + 2 * self.bands + self.landmarks + 1

    def of(self, spectrum: Spectrum) -> np.ndarray:
        """float32 [P,C]: position, HKS, WKS, geodesic distances and, last, each point's area."""
        return self.ordered(*self.unordered(spectrum))

    def unordered(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """The channels [P,C] before the landmarks are matched, and what matches them [G,C']."""
        position = [4 * spectrum.points] if self.position else []
        local = np.hstack([*position, signatures(spectrum, self.bands)])
        tips, distances = spectrum.farthest(self.landmarks)
        rows = np.hstack([local, 4 * distances.T - 2, spectrum.mass[:, None]])
        return rows.astype(np.float32), local[tips].astype(np.float32)

    def ordered(self, rows: np.ndarray, tips: np.ndarray) -> np.ndarray:
        """Any rows [n,C] from `unordered`, with the landmarks in the order of `reference`."""
        columns = np.arange(self.channels)
        columns[tips.shape[1] : -1] = tips.shape[1] + paired(np.array(self.reference), tips)[0]
        return rows[:, columns]


def paired(reference: np.ndarray, tips: np.ndarray) -> tuple[np.ndarray, float]:
    """The order [G] of `tips` [G,C'] that lies nearest to `reference`, and its squared distance."""
    from scipy.optimize import linear_sum_assignment

    costs = np.square(reference.reshape(tips.shape)[:, None] - tips).sum(axis=-1)
    rows, order = linear_sum_assignment(costs)
    return order, float(costs[rows, order].sum())
