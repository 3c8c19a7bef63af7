"""A first guess at which annotated segments, across a collection, are the same part.

The dictionary loss does not mind if one atom is a handle on some vases and a rim on others, and
gradient descent often ends so. Starting from groups of segments that look alike avoids that.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from zoo.geometry.poses import AXES, Stance

_POINTS = 1024
_FITTED_SHAPES = 400
_STARTS = 6


def describe(points: np.ndarray, segments: np.ndarray, stance: Stance, up: str) -> np.ndarray:
    """Each segment's place, size and form [M,D], in terms that the stance leaves unchanged.

    The first three columns are its mean position, as a share of the bounding box.

    Args:
        points: [N,3], centred and in random order.
        segments: [N], from 0 to M-1 with none unused; negative where not annotated.
    """
    count, vertical = segments.max() + 1, AXES.index(up)
    # A few points of each segment are added, so that the smallest are seen too.
    extra = [np.flatnonzero(segments == segment)[:8] for segment in range(count)]
    rows = np.union1d(np.arange(min(len(points), _POINTS)), np.concatenate(extra))
    points, segments = points[rows].astype(np.float64), segments[rows]

    scaled = points / (np.ptp(points, axis=0) + 1e-9) * stance.aligned
    plan = np.abs(np.delete(scaled, vertical, axis=1))
    if stance.spin:
        plan[:] = np.linalg.norm(np.delete(points, vertical, axis=1), axis=1, keepdims=True)
        plan, scaled = plan / (plan.max() + 1e-9), scaled * (np.arange(3) == vertical)
    places = np.column_stack([scaled, plan, np.linalg.norm(points - points.mean(axis=0), axis=1)])

    forms = []
    near = KDTree(points).query(points, list(range(1, min(48, len(points)) + 1)))[1]
    for size in (12, 48):
        lengths, axes = _principal(points[near[:, :size]])
        slopes = np.abs(axes[:, vertical, ::2]) * stance.aligned
        forms += [lengths[:, :2] / lengths[:, 2:], np.log(lengths[:, 2:]), slopes]
    local = np.hstack(forms)

    def one(inside: np.ndarray) -> np.ndarray:
        lengths = _principal(points[inside])[0]
        ends = np.quantile(places[inside], (0.05, 0.95), axis=0).ravel()
        whole = [np.sqrt(inside.mean()), *lengths, lengths[1] / lengths[2]]
        return np.concatenate(
            [places[inside].mean(axis=0), ends, local[inside].mean(axis=0), whole]
        )

    return np.stack([one(segments == segment) for segment in range(count)])


def _principal(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spreads [...,3], ascending, and directions [...,3,3] of `points` [...,P,3]."""
    offsets = points - points.mean(axis=-2, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.swapaxes(-1, -2) @ offsets / points.shape[-2])
    return np.sqrt(np.maximum(variances, 1e-12)), axes


def count_parts(segment_counts: np.ndarray, coverage: np.ndarray) -> tuple[int, int]:
    """The fewest and most parts that a kind of shape may have.

    Args:
        segment_counts: [n], each shape's annotated segments.
        coverage: [n], the share of each shape that they cover.
    """
    fewest = int(np.quantile(segment_counts, 0.97, method="higher"))
    if coverage.mean() > 0.9:
        return fewest, fewest
    likely = segment_counts.mean() / coverage.mean()
    # Spare groups can be joined only where shapes show which segments go together.
    most = 2 * round(likely) if fewest > 1 else np.ceil(likely)
    return fewest, int(np.clip(most, fewest, 4 * fewest + 4))


def group(descriptions: Sequence[np.ndarray], fewest: int, most: int) -> list[np.ndarray]:
    """Each segment's group [M], numbered from 0, from each shape's `describe` [M,D].

    This is k-means under a learned metric, in which no two segments of one shape share a group.
    It makes `most` groups, and then joins those that are styles of one part. The segments of a
    shape that has more than `most` get -1.
    """
    everything = np.concatenate(descriptions)
    mean, scale = everything.mean(axis=0), everything.std(axis=0) + 1e-9
    shapes = [(description - mean) / scale for description in descriptions]
    groups = [np.full(len(shape), -1) for shape in shapes]
    usable = [index for index, shape in enumerate(shapes) if len(shape) <= most]
    if not usable:
        return groups
    fitted = [shapes[index] for index in usable[:: -(-len(usable) // _FITTED_SHAPES)]]
    rng = np.random.default_rng(0)
    _, centres, whiten = min((_fit(fitted, most, rng) for _ in range(_STARTS)), key=lambda f: f[0])
    styles = [_assign(shapes[index] @ whiten, centres @ whiten) for index in usable]
    parts = _join_styles(styles, centres @ whiten, fewest)
    for index, own in zip(usable, styles, strict=True):
        groups[index] = parts[own]
    return groups


def _join_styles(styles: Sequence[np.ndarray], centres: np.ndarray, fewest: int) -> np.ndarray:
    """The part [C] of each of the groups `centres` [C,D], given each shape's `styles` [M].

    Two styles of one part are never on one shape. Such pairs are joined, most alike first.
    """
    present = np.stack([np.bincount(own, minlength=len(centres)) for own in styles])
    gaps = np.linalg.norm(centres[:, None] - centres, axis=-1)
    used = present.sum(axis=0) > 0
    parts = np.maximum(np.cumsum(used) - 1, 0)
    while (count := parts.max() + 1) > fewest:
        members = np.eye(count)[parts] * used[:, None]
        has = np.minimum(present @ members, 1)
        together, sizes = has.T @ has, has.sum(axis=0)
        # How often the two would meet if they were unrelated parts, annotated as these are.
        pairs = together.sum() - together.trace()
        chance = np.outer(sizes, sizes) * pairs / (sizes.sum() ** 2 - (sizes**2).sum())
        weights = members * present.sum(axis=0)[:, None]
        weights /= weights.sum(axis=0)
        apart = np.where(np.triu(together < 0.25 * chance, 1), weights.T @ gaps @ weights, np.inf)
        if not np.isfinite(apart).any():
            break
        kept, dropped = divmod(int(apart.argmin()), count)
        parts = np.where(parts == dropped, kept, parts - (parts > dropped))
    return parts


def _assign(segments: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return linear_sum_assignment(((segments[:, None] - centres) ** 2).sum(axis=-1))[1]


def _fit(
    shapes: Sequence[np.ndarray], groups: int, rng: np.random.Generator
) -> tuple[float, np.ndarray, np.ndarray]:
    """From one random start: the misfit, the centres [C,D] and the metric's whitening [D,D]."""
    segments, sizes = np.concatenate(shapes), np.array([len(shape) for shape in shapes])
    centres = shapes[rng.choice(np.flatnonzero(sizes == sizes.max()))]
    while len(centres) < groups:
        gaps = ((segments[:, None] - centres) ** 2).sum(axis=-1).min(axis=1) + 1e-12
        centres = np.vstack([centres, segments[rng.choice(len(gaps), p=gaps / gaps.sum())]])
    whiten = identity = np.eye(segments.shape[1])
    members = np.zeros(0, int)
    for turn in range(20):
        before, targets = members, centres @ whiten
        members = np.concatenate([_assign(shape @ whiten, targets) for shape in shapes])
        weights = np.eye(groups)[members]
        centres = (weights.T @ segments + 1e-6 * centres) / (weights.sum(axis=0) + 1e-6)[:, None]
        residuals = segments - centres[members]
        spread = residuals.T @ residuals / len(segments) + 0.1 * identity
        if turn >= 2:  # A metric learned from the first, rough groups would lock them in.
            whiten = np.linalg.cholesky(np.linalg.inv(spread))
        if turn > 3 and np.array_equal(members, before):
            break
    misfit = np.mean(((residuals @ whiten) ** 2).sum(axis=1)) + np.linalg.slogdet(spread)[1]
    return float(misfit), centres, whiten


def match_categories(centres: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An atom [C] for each group of each category, from the groups' mean descriptions [C,D].

    Groups that look alike share an atom, so two folders of chairs are cut the same way.
    """
    scale = np.concatenate(centres).std(axis=0) + 1e-2
    return [_assign(own / scale, max(centres, key=len) / scale) for own in centres]
