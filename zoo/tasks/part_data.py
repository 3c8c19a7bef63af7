"""The training shapes of the parts task, and what is derived from them before training."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from zoo.datasets.cache import Arrays, Prepared, cached
from zoo.datasets.collection import Entry
from zoo.geometry.poses import Stance, guess_up, survey
from zoo.geometry.sampling import centred, sample
from zoo.geometry.shape import Shape
from zoo.tasks.part_groups import count_parts, describe, group, match_categories
from zoo.tasks.part_metrics import numbered

_STORED_POINTS = 4096
_MOST_GROUPS = 32
_DONORS = 8


class PartCollection:
    """Annotated shapes, streamed from the cache.

    Args:
        entries: The training split.
        up: Its up axis; guessed if None.
        removed: The share of each shape's segments to forget.
        aligned: Whether the shapes agree on which way is up; surveyed if None.

    Attributes:
        members: The indices of each category's shapes.
        stances: How each category stands.
        aligned: Whether the model may rely on that.
        atoms: After `group_by_geometry` or `group_by_name`, the atom [M] that each segment of each
            shape is anchored to, or -1.
    """

    def __init__(
        self, entries: Sequence[Entry[Shape]], up: str | None, removed: float, aligned: bool | None
    ) -> None:
        self.prepared, self.removed = Prepared(entries, "parts-1", _sampled), removed
        self.categories = [entry.category for entry in self.prepared.entries]
        self.members = {
            name: np.flatnonzero(np.array(self.categories) == name)
            for name in sorted(set(self.categories))
        }
        self.up = up or guess_up([shape["points"] for shape in self.some(64)])
        stances = {
            name: survey([shape["points"] for shape in self.some(24, members)], self.up)
            for name, members in self.members.items()
        }
        standing = np.mean([stances[name].aligned for name in self.categories])
        self.aligned = bool(standing >= 0.8) if aligned is None else aligned
        self.stances = {
            name: (stance if stance.aligned else Stance(True)) if self.aligned else Stance(False)
            for name, stance in stances.items()
        }
        boxes, coverage = zip(*((s["boxes"], s["coverage"]) for s in self.some()), strict=True)
        self._boxes, self._coverage = boxes, np.array([shares.sum() for shares in coverage])
        self.segment_counts = np.array([len(shape) for shape in boxes])
        self.atoms = [np.full(count, -1) for count in self.segment_counts]
        self._donors: dict[tuple[str, int], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.prepared)

    def __getitem__(self, index: int) -> Arrays:
        """What `_sampled` returned, less the removed segments."""
        shape = self.prepared[index]
        if not self.removed:
            return shape
        rng = np.random.default_rng(zlib.crc32(self.prepared.keys[index].encode()))
        count = len(shape["names"])
        # Rounded up or down at random, so that the share holds on average. One segment stays.
        kept = rng.permutation(count)[: max(1, int(count * (1 - self.removed) + rng.random()))]
        renumber = np.full(count + 1, -1, np.int32)
        renumber[kept] = np.arange(len(kept))
        each = {name: shape[name][kept] for name in ("names", "boxes", "coverage")}
        return {"points": shape["points"], "segments": renumber[shape["segments"]], **each}

    def spread(self, count: int | None = None, among: np.ndarray | None = None) -> np.ndarray:
        """At most `count` indices, spread evenly over those `among`, or over all."""
        among = np.arange(len(self)) if among is None else among
        places = np.linspace(0, len(among) - 1, min(len(among), count or len(among)))
        return among[places.round().astype(int)]

    def some(self, count: int | None = None, among: np.ndarray | None = None) -> Iterator[Arrays]:
        """The shapes that `spread` picks."""
        return (self[index] for index in self.spread(count, among))

    def count_parts(self, category: str, limit: int | None = None) -> tuple[int, int]:
        """The fewest and most parts that a category may have, within a limit."""
        members, limit = self.members[category], limit or _MOST_GROUPS
        fewest, most = count_parts(self.segment_counts[members], self._coverage[members])
        return min(fewest, limit), min(most, limit)

    def group_by_geometry(self, limit: int | None = None) -> int:
        """Anchors segments that look alike to one atom. Returns K, which is within the limit."""
        groups, centres = {}, []
        for name, members in self.members.items():
            descriptions = [self._describe(index) for index in members.tolist()]
            groups[name] = group(descriptions, *self.count_parts(name, limit))
            count = np.concatenate(groups[name]).max() + 1 or self.count_parts(name, limit)[0]
            weights = np.eye(count + 1, count)[np.concatenate(groups[name])]
            centre = weights.T @ np.concatenate(descriptions) / (weights.sum(0)[:, None] + 1e-9)
            centres.append(centre)
            # Where left and right are separate parts, a mirror would swap their atoms.
            stance, sided = self.stances[name], np.abs(centre[:, :3]).max(axis=0) > 0.12
            mirrors = tuple(axis for axis in stance.mirrors if not sided[axis])
            self.stances[name] = replace(stance, mirrors=mirrors)
        for (name, members), shared in zip(
            self.members.items(), match_categories(centres), strict=True
        ):
            self._anchor(members, [np.append(shared, -1)[own] for own in groups[name]])
        return max(map(len, centres))

    def group_by_name(self) -> int:
        """Anchors segments by their names or ids, as supervised learning does. Returns K."""
        counts = []
        for members in self.members.values():
            names = [self[index]["names"] for index in members.tolist()]
            known = np.unique(np.concatenate(names))
            self._anchor(members, [np.searchsorted(known, own) for own in names])
            counts.append(len(known))
        return max(counts)

    def graft(
        self, index: int, segment: int, count: int, rng: np.random.Generator
    ) -> np.ndarray | None:
        """`count` points [count,3] of a like segment of some shape, stretched into this one's box.

        That makes a new shape out of known parts. None if the segment has no group.
        """
        donors = self._donors.get((self.categories[index], self.atoms[index][segment]))
        if donors is None:
            return None
        box, offered = self._boxes[index][segment], donors[rng.integers(len(donors), size=_DONORS)]
        boxes = np.stack([self._boxes[shape][part] for shape, part in offered])
        best = np.abs(boxes - box).sum(axis=(1, 2)).argmin()
        (shape, part), (low, high) = offered[best], boxes[best]
        donor = self[shape]
        rows = np.resize(rng.permutation(np.flatnonzero(donor["segments"] == part)), count)
        return box[0] + (donor["points"][rows] - low) * (box[1] - box[0]) / (high - low + 1e-4)

    def _anchor(self, members: np.ndarray, atoms: Sequence[np.ndarray]) -> None:
        for index, own in zip(members, atoms, strict=True):
            self.atoms[index] = own
        table = np.array([(i, s, a) for i in members for s, a in enumerate(self.atoms[i])])
        for atom in set(table[:, 2].tolist()) - {-1}:
            self._donors[self.categories[members[0]], atom] = table[table[:, 2] == atom, :2]

    def _describe(self, index: int) -> np.ndarray:
        stance = self.stances[self.categories[index]]

        def derive() -> Arrays:
            shape = self[index]
            return {"rows": describe(shape["points"], shape["segments"], stance, self.up)}

        recipe = f"part-descriptions-1 {stance.aligned} {stance.spin} {self.up} {self.removed}"
        return cached(recipe, self.prepared.keys[index], derive)["rows"]


def _sampled(shape: Shape) -> Arrays:
    """What the cache keeps of an annotated shape.

    Returns:
        "points" float32 [N,3], centred and in random order, and their "segments" int32 [N], from 0
        to M-1 or else -1. For each segment, its name or id in "names" [M], its corners in "boxes"
        [M,2,3], and in "coverage" [M] the share of the shape that lies on or just beside it.
    """
    from scipy.spatial import KDTree

    samples = sample(shape, _STORED_POINTS)
    points, (segments, names) = centred(samples.points)[0], numbered(shape, samples.elements)
    parts = [points[segments == segment] for segment in range(len(names))]
    beside = segments
    if (segments < 0).any():  # Scattered gaps in an annotation do not mean that parts are missing.
        gaps, nearest = KDTree(points[segments >= 0]).query(points)
        beside = np.where(gaps < 1.5 / len(points) ** 0.5, segments[segments >= 0][nearest], -1)
    return {
        "points": points,
        "segments": segments,
        "names": np.array(names),
        "boxes": np.array([[part.min(axis=0), part.max(axis=0)] for part in parts]),
        "coverage": np.bincount(beside + 1, minlength=len(names) + 1)[1:] / len(points),
    }
