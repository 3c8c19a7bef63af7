"""Dense maps between two shapes of one kind, from a rough start.

A map is held as two embeddings in one space, where each point's match is its nearest row. Every
round fits a functional map and a bending to the matches, and matches again. As in ZoomOut (Melzi
et al. 2019) the rounds admit ever more eigenfunctions, here under a soft cut-off.

Dimension letters: P and Q points of the source and target, D channels of an embedding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.sparse import csgraph

from zoo.geometry.bending import Bender, Pairs
from zoo.geometry.descriptors import extremities, handedness, relief, signatures
from zoo.geometry.sampling import element_weights
from zoo.geometry.shape import Shape
from zoo.geometry.spectra import Spectrum
from zoo.geometry.surface import edge_graph, triangle_edges, unit

Embeddings = tuple[np.ndarray, np.ndarray]
"""[P,D] and [Q,D]."""

_POSITION, _NORMAL, _RELIEF, _HANDEDNESS = 5.0, 0.25, 0.2, 0.3
"""The weights of an embedding's channels, against 1 for its eigenfunctions or atoms."""
_TIPS, _TARGET_TIPS = 5, 6
_BENEFIT_OF_DOUBT = 0.9
"""On a symmetric shape several maps fit alike. The atoms' then wins, as it respects facing."""


@dataclass(frozen=True)
class _Schedule:
    """`rounds` on `count` points of each shape, from the first of each range to the last."""

    rounds: int
    count: int
    cutoffs: tuple[float, float]
    radii: tuple[float, float]


_TRIAL = _Schedule(5, 600, (80, 300), (0.08, 0.04))
_FINAL = _Schedule(10, 2000, (150, 600), (0.06, 0.035))


class Mapper:
    """Maps other shapes onto one source. Safe to use from many threads.

    Args:
        source: The source's spectrum.
        starts: How many ways of pairing the two shapes' extremities to try, beside the atoms.
    """

    def __init__(self, source: Spectrum, starts: int = 6) -> None:
        self.source, self.starts = source, starts
        self._bender, self._relief = Bender(source), relief(source)
        self._signatures, self._tips = signatures(source), extremities(source, _TIPS)

    def __call__(self, target: Spectrum, atoms: Embeddings | None = None) -> Embeddings:
        """The best map, refined. `atoms` are functions that roughly agree on the two shapes."""
        bumps, trials = relief(target), []
        if atoms is not None:
            misfit, found = self._tried(target, bumps, self._oriented(target, *atoms))
            trials.append((_BENEFIT_OF_DOUBT * misfit, found))
        trials += [self._tried(target, bumps, start) for start in self._tip_starts(target)]
        best = min(trials, key=lambda trial: trial[0])[1]
        return self._refined(target, bumps, best, _FINAL)

    def _tip_starts(self, target: Spectrum) -> Iterator[Embeddings]:
        """Distances from the extremities, under the pairings that best keep their layout."""
        (own, own_rows), (tips, rows) = self._tips, extremities(target, _TARGET_TIPS)
        described, layout = signatures(target), own_rows[:, own]
        ways = np.array(list(permutations(range(_TARGET_TIPS), _TIPS)))
        stretch = np.abs(rows[:, tips][ways[:, :, None], ways[:, None]] - layout) / layout.mean()
        unlike = np.abs(described[tips][ways] - self._signatures[own])
        costs = stretch.mean(axis=(1, 2)) + 0.2 * unlike.mean(axis=(1, 2))
        for way in ways[np.argsort(costs, kind="stable")[: self.starts]]:
            a, b = self._oriented(target, *(d.T / d.mean() for d in (own_rows, rows[way])))
            yield np.hstack([a, 0.1 * self._signatures]), np.hstack([b, 0.1 * described])

    def _oriented(self, target: Spectrum, here: np.ndarray, there: np.ndarray) -> Embeddings:
        """Agreeing functions with their handedness, which tells front from back."""
        mass = self.source.mass
        spread = np.sqrt((mass @ np.square(here - mass @ here)).sum()) + 1e-12
        # The pairs grow as the square of the functions, and a few hundred say enough.
        a, b = (
            np.hstack([f / spread, _HANDEDNESS * handedness(shape, f[:, :24])])
            for shape, f in ((self.source, here), (target, there))
        )
        return a, b

    def _tried(
        self, target: Spectrum, bumps: np.ndarray, start: Embeddings
    ) -> tuple[float, Embeddings]:
        """A short refinement, and its misfit: a twisted or mirrored map cannot be bent to fit."""
        pairs = self._pairs(target, start, 1500)
        bent = self._bender.untwisted(target, pairs)
        found = self._embedded(target, bumps, pairs, _TRIAL.cutoffs[0], *bent)
        a, b = found = self._refined(target, bumps, found, _TRIAL)
        pairs = self._pairs(target, found, 1000)
        misfits = np.square(a[pairs.source] - b[pairs.target]).sum(axis=1)
        return float(pairs.weights @ misfits), found

    def _refined(
        self, target: Spectrum, bumps: np.ndarray, found: Embeddings, schedule: _Schedule
    ) -> Embeddings:
        cutoffs = np.geomspace(*schedule.cutoffs, schedule.rounds).tolist()
        radii = np.geomspace(*schedule.radii, schedule.rounds).tolist()
        for cutoff, radius in zip(cutoffs, radii, strict=True):
            pairs = self._pairs(target, found, schedule.count)
            bent = self._bender.fitted(target, pairs, radius)
            found = self._embedded(target, bumps, pairs, cutoff, *bent)
        return found

    def _embedded(
        self,
        target: Spectrum,
        bumps: np.ndarray,
        pairs: Pairs,
        cutoff: float,
        points: np.ndarray,
        normals: np.ndarray,
    ) -> Embeddings:
        source = self.source
        count = min(max(4, int((source.values < 3 * cutoff).sum())), len(target.values))
        a, b = source.vectors[:, 1:count], target.vectors[:, 1:count]
        fade_a, fade_b = (np.exp(-s.values[1:count] / cutoff) for s in (source, target))
        functional = (a[pairs.source] * pairs.weights[:, None]).T @ b[pairs.target]
        u, strengths, v = np.linalg.svd(functional * fade_a[:, None] * fade_b)
        gains = unit(strengths**0.25)
        here = [a @ (u * gains), _POSITION * points, _NORMAL * normals, _RELIEF * self._relief]
        there = [b @ (v.T * gains), _POSITION * target.points, _NORMAL * target.normals]
        return np.hstack(here), np.hstack([*there, _RELIEF * bumps])

    def _pairs(self, target: Spectrum, found: Embeddings, count: int) -> Pairs:
        """Matches in both directions, which keeps either shape from collapsing onto a part."""
        a, b = found
        own, other = (np.linspace(0, len(e) - 1, min(count, len(e))).astype(int) for e in found)
        masses = self.source.mass[own], target.mass[other]
        return Pairs(
            np.concatenate([own, nearest_rows(b[other], a)[:, 0]]),
            np.concatenate([nearest_rows(a[own], b)[:, 0], other]),
            np.concatenate([mass / (2 * mass.sum()) for mass in masses]),
        )


def nearest_rows(queries: np.ndarray, rows: np.ndarray, count: int = 1) -> np.ndarray:
    """Indices [n,count] into `rows` [P,D], nearest first. At this D a product beats any tree."""
    left = np.hstack([queries, np.ones((len(queries), 1))], dtype=np.float32)
    right = np.hstack([rows, -np.square(rows).sum(axis=1, keepdims=True) / 2], dtype=np.float32)
    nearest = np.empty((len(left), count), int)
    for start in range(0, len(left), 128):  # Each block stays in the processor's cache.
        scores = left[start : start + 128] @ right.T
        for rank in range(count):
            best = nearest[start : start + 128, rank] = scores.argmax(axis=1)
            scores[np.arange(len(best)), best] = -np.inf
    return nearest


def pulled(found: Embeddings, functions: np.ndarray) -> np.ndarray:
    """The source's `functions` [P,M] at the target's points [Q,M], between the nearest matches."""
    a, b = found
    nearest = nearest_rows(b, a, 5)
    weights = 1 / (np.square(a[nearest] - b[:, None]).sum(axis=2) + 1e-9)
    return np.einsum("qk,qkm->qm", weights / weights.sum(axis=1, keepdims=True), functions[nearest])


def geodesic_errors(
    points: np.ndarray, triangles: np.ndarray, truth: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """[...,n]: how far vertices `found` [...,n] lie from `truth` [n], over the root of the area.

    Paths follow the mesh's edges, as is the custom, so the figure errs on the high side.
    """
    graph, errors = edge_graph(points, triangle_edges(triangles)), np.empty(found.shape)
    for rows in np.array_split(np.arange(len(truth)), len(truth) * len(points) // 2**24 + 1):
        distances = csgraph.dijkstra(graph, indices=truth[rows])
        errors[..., rows] = distances[np.arange(len(rows)), found[..., rows]]
    return errors / np.sqrt(element_weights(Shape(points, triangles)).sum())
