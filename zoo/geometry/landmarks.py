"""Matching unnamed, unordered marks across a collection, from geometry alone.

Position tells landmarks apart on rigid shapes, but a raised hand is where a head should be.
Distances along the surface survive bending, but cannot tell left from right. Both are used, each
as far as the collection shows it to be steady. M counts one shape's marks and K the landmarks.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from zoo.geometry.poses import turn

Arrays = dict[str, np.ndarray]
_REACHES = (0.1, 0.3, 0.6)
_QUANTILES = (0.1, 0.3, 0.6, 0.9)
_MOST_MARKS = 1500
_ALIKE = 0.8
"""The most that the weighted traits of two clusters may differ if they are one landmark."""
_CHEAP, _DEAR = 8.0, 13.0
"""In nats for each mark: the cost of losing a spare cluster, and of losing a true landmark."""
_RARE = 0.08
"""A cluster with fewer marks than this share of the largest one's is stray clicks."""
_STEADINESS = np.array([0.4] * 3 + [0.3] * 3 + [0.7] * 3 + [1.5] * 3 + [1.0] * 4)
"""The weight of each trait before anything is known of the collection."""


def describe_marks(points: np.ndarray, marks: np.ndarray) -> Arrays:
    """What `match_marks` needs of marks [M,3] on a centred cloud [N,3] in random order.

    Returns:
        "traits" [M,16]: each mark's position; how it stands out from the surface around it; the
        mean position of the surface within two longer reaches, measured along the surface; and
        quantiles of its distance to all the surface.
        "paths" [M,M]: distances along the surface, in units of their mean over the cloud.
    """
    tree, count = KDTree(points), len(points)
    lengths, others = tree.query(points, range(1, min(9, count) + 1))
    starts = np.arange(count + 1) * others.shape[1]
    graph = csr_array((lengths.ravel() + 1e-9, others.ravel(), starts), (count, count))
    sources = np.concatenate([tree.query(marks)[1], np.arange(min(24, count))])
    paths = dijkstra(graph, False, sources)
    straight = np.linalg.norm(points[sources, None] - points, axis=2)
    paths = np.where(np.isfinite(paths), paths, 1.3 * straight)
    areas = lengths[:, -1] ** 2 + 1e-12
    unit = np.average(paths[len(marks) :].mean(axis=0), weights=areas) or 1.0
    paths = paths[: len(marks)] / unit
    centre = np.average(points, axis=0, weights=areas)
    traits = [marks - centre]
    for reach in _REACHES:
        weights = areas * np.exp(-((paths / reach) ** 2))
        traits.append(weights @ (points - centre) / weights.sum(axis=1, keepdims=True))
    traits[1] = 4 * (traits[0] - traits[1])
    traits.append(np.quantile(paths, _QUANTILES, 1, method="inverted_cdf", weights=areas).T / 2)
    return {"traits": np.hstack(traits), "paths": paths[:, sources[: len(marks)]]}


def match_marks(
    shapes: Sequence[Arrays], up: str = "y", count: int | None = None, any_facing: bool = False
) -> list[np.ndarray]:
    """The landmark of each mark, integer [M] for each shape. No shape has a landmark twice.

    The marks start in too many clusters. Two are then joined if they are alike and no shape needs
    both: true landmarks that lie close together are marked together, and so stay apart.

    Args:
        shapes: What `describe_marks` gave for each.
        up: The axis about which a shape may be turned from the others: "x", "y" or "z".
        count: The number of landmarks, or None to find it.
        any_facing: Such turns are the rule, and not the exception.
    """
    sizes = [len(shape["traits"]) for shape in shapes]
    enough = max(_MOST_MARKS * len(shapes) // sum(sizes), 24)
    some = [shapes[i] for i in np.sort(np.random.default_rng(0).permutation(len(shapes))[:enough])]
    traits = np.concatenate([shape["traits"] for shape in some]) * _STEADINESS
    least = max(*sizes, count or 0)
    first = np.arange(len(traits))
    if len(traits) > 3 * least + 6:
        first = cut_tree(ward(traits), 3 * least + 6)[:, 0]
    labels = np.split(first, np.cumsum([len(shape["traits"]) for shape in some])[:-1])
    turns = turn(up, np.linspace(0, 2 * np.pi, 16 if any_facing else 8, endpoint=False))
    match = partial(_Pattern.match, turns=turns, turn_cost=0.0 if any_facing else 0.9)

    def refitted(pattern: _Pattern, rounds: int) -> tuple[_Pattern, float]:
        for _ in range(rounds):
            labels, turned, costs = zip(*(match(pattern, shape) for shape in some), strict=True)
            cost, pattern = sum(costs) + pattern.fixed_cost(labels), _Pattern(turned, labels)
        return pattern, cost

    pattern, before = _Pattern(some, labels), 0
    while len(pattern.marks) != before:
        before = len(pattern.marks)
        while len(pattern.marks) >= max(least + 1, 0.85 * before):
            if (pair := pattern.superfluous(forced=count is not None)) is None:
                break
            pattern = pattern.without(*pair)
        pattern, cost = refitted(pattern, 2)

    # The marks of unusual poses can gather in a cluster of their own. Losing it costs little and
    # losing a true landmark much. Where no loss costs much, geometry cannot tell, and all stay.
    fewer = pattern
    for _ in range(min(3, len(pattern.marks) - least)):
        trial, trial_cost = refitted(fewer.without(int(fewer.marks.argmin()), -1), 4)
        price = (trial_cost - cost) / fewer.marks.min()
        if price > _CHEAP:
            pattern = fewer if price > _DEAR else pattern
            break
        fewer, cost = trial, trial_cost
    return [match(pattern, shape)[0] for shape in shapes]


def _cost(errors: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Student's t, whose long tails forgive a path that is cut short where two limbs touch."""
    return 2 * np.log1p((errors / spread) ** 2 / 3)


class _Pattern:
    """What the landmarks look like under one labelling, in which -1 is no landmark.

    Attributes:
        marks: [K], how often each is marked.
        together: [K,K], on how many shapes two are both marked.
        traits: [K,16], their usual traits, with `trait_spread`.
        paths: [K,K], the usual path between two, with `path_spread`; NaN where it is unknown.
    """

    def __init__(self, shapes: Sequence[Arrays], labels: Sequence[np.ndarray]) -> None:
        used = np.setdiff1d(np.concatenate(labels), -1)
        labels = [np.where(own < 0, -1, np.searchsorted(used, own)) for own in labels]
        self._shapes, self._labels, flat = shapes, labels, np.concatenate(labels)
        count = flat.max() + 1
        traits = np.concatenate([shape["traits"] for shape in shapes])
        self.traits, self.trait_spread = _usual(flat, traits, count)
        self.marks = np.bincount(flat[flat >= 0])
        seen = np.zeros((len(shapes), count + 1))
        pairs = []
        for row, own in zip(seen, labels, strict=True):
            row[own] = 1
            valid = (np.minimum.outer(own, own) >= 0) & (own[:, None] != own)
            pairs.append(np.where(valid, own[:, None] * count + own, -1).ravel())
        self.together = seen[:, :count].T @ seen[:, :count]
        paths = np.concatenate([shape["paths"].reshape(-1, 1) for shape in shapes])
        usual, spread = _usual(np.concatenate(pairs), paths, count**2)
        self.paths, self.path_spread = usual.reshape(count, count), spread.reshape(count, count)

    def match(
        self, shape: Arrays, turns: np.ndarray, turn_cost: float
    ) -> tuple[np.ndarray, Arrays, float]:
        """The likeliest landmarks [M] of a shape's marks, the shape turned to fit, and the cost.

        Args:
            shape: From `describe_marks`.
            turns: The rotations [T,3,3] to try. The first is the identity.
            turn_cost: What any other costs, for each mark.
        """
        count, best = len(shape["traits"]), (np.zeros(0), shape, np.inf)
        vectors = shape["traits"][:, :12].reshape(count, 4, 3)
        for index, rotation in enumerate(turns):
            traits = np.hstack([(vectors @ rotation).reshape(count, 12), shape["traits"][:, 12:]])
            own = _cost(traits[:, None] - self.traits, self.trait_spread)
            own = (own + np.log(self.trait_spread / self.trait_spread.min(axis=0))).sum(axis=2) / 2
            own += np.log(self.marks.max() / self.marks)
            marks, chosen = linear_sum_assignment(own)
            for _ in range(4):
                total = own[marks, chosen].sum() + bool(index) * turn_cost * count
                if total > best[2] + 2 * count:
                    break
                errors = shape["paths"][:, marks, None] - self.paths[chosen]
                costs = np.nan_to_num(_cost(errors, self.path_spread[chosen]).clip(max=4), nan=1.5)
                costs[marks, np.arange(len(marks))] = 0
                costs = costs.sum(axis=1) * min(1, 8 / count)
                total += costs[marks, chosen].sum() / 2
                if total < best[2]:
                    labels = np.full(count, -1)
                    labels[marks] = chosen
                    best = labels, {**shape, "traits": traits}, total
                last = chosen
                marks, chosen = linear_sum_assignment(own + costs)
                if np.array_equal(last, chosen):
                    break
        return best

    def fixed_cost(self, labels: Sequence[np.ndarray]) -> float:
        """What `match` leaves out of the negative log likelihood, to compare patterns by."""
        shares = (self.marks / len(labels)).clip(1e-3, 1 - 1e-3)
        cost = -len(labels) * (shares @ np.log(shares) + (1 - shares) @ np.log1p(-shares))
        for own in (own[own >= 0] for own in labels):
            spreads = np.log(self.path_spread[np.ix_(own, own)])
            cost += np.triu(spreads, 1).sum() * min(1, 8 / len(own))
            cost += len(own) * np.log(self.trait_spread.min(axis=0)).sum() / 2
            cost -= np.log(self.marks.max() / self.marks[own]).sum()
        return float(cost)

    def superfluous(self, forced: bool) -> tuple[int, int] | None:
        """A landmark that is not needed, and the one to take its marks, or -1; else None."""
        traits = self.traits * _STEADINESS
        gaps = np.linalg.norm(traits[:, None] - traits, axis=2)
        shared = self.together / np.minimum.outer(self.marks, self.marks)
        # Two true landmarks are marked together about as often as any one is marked. Where that is
        # seldom, never meeting proves little, and two clusters must be more alike to be joined.
        diligence = min(np.sort(self.marks)[-3:].mean() / len(self._shapes) / 0.65, 1)
        apart = shared > 0.3 * diligence
        gaps = np.where(apart | np.eye(len(gaps), dtype=bool), np.inf, gaps + 0.3 * shared)
        gone, kept = divmod(int(gaps.argmin()), len(gaps))
        if gaps[gone, kept] > _ALIKE * max(diligence**2, 0.3):
            gone, kept = int(self.marks.argmin()), -1
            if not forced and self.marks[gone] >= _RARE * self.marks.max():
                return None
        return gone, kept

    def without(self, gone: int, kept: int) -> "_Pattern":
        return _Pattern(self._shapes, [np.where(own == gone, kept, own) for own in self._labels])


def _usual(groups: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The median and spread [count,C] of values [n,C] in each group; NaN for an empty one.

    A group's own spread is blended with everyone's, since a few marks can agree by chance.
    """
    values, groups = values[groups >= 0], groups[groups >= 0]
    sizes = np.bincount(groups, minlength=count)
    if not len(groups):
        return np.full((count, values.shape[1]), np.nan), np.ones((count, values.shape[1]))
    starts = np.cumsum(sizes) - sizes
    middles = (starts + np.stack([sizes - 1, sizes]) // 2).clip(0, len(groups) - 1)
    usual = np.stack([c[np.lexsort((c, groups))][middles].mean(axis=0) for c in values.T], axis=1)
    errors = np.abs(values - usual[groups])
    spread = np.stack([np.bincount(groups, column, count) for column in errors.T], axis=1)
    spread = (spread + 8 * errors.mean(axis=0)) / (sizes[:, None] + 8) + 0.005
    return np.where(sizes[:, None] > 0, usual, np.nan), spread
