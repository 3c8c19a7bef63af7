"""The cached views of class sets and part sets, and the training examples drawn from them.

Dimension letters: V cameras, v of which go into an example, S pixels, G boxes.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.collection import Entry
from zoo.errors import InputError
from zoo.geometry.poses import guess_up, turn
from zoo.geometry.render import UP_FRAMES
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.geometry.views import Rig, part_boxes, photograph

T = TypeVar("T")
TRAINED_BOXES = 12
"""Training sees a view's largest boxes only. Scoring sees up to `_STORED_BOXES`."""
_STORED_BOXES = 64
_RECIPE = "views 1"
log = logging.getLogger(__name__)


def spread(entries: Sequence[Entry[Shape]], count: int) -> list[Entry[Shape]]:
    """At most `count` entries, taken from each category in turn."""
    seen: dict[str, int] = {}
    ranks = []
    for entry in entries:
        ranks.append(seen.get(entry.category, 0))
        seen[entry.category] = ranks[-1] + 1
    return [entries[row] for row in np.sort(np.argsort(ranks, kind="stable")[:count])]


def loadable(entries: Iterable[Entry[Shape]], derive: Callable[[Shape], T]) -> Iterator[T]:
    """What `derive` makes of each usable shape. Whoever prepares the entries reports the others."""
    for entry in entries:
        try:
            yield derive(entry.load())
        except InputError as error:
            log.debug("passing over %s", error)


def common_up(entries: Sequence[Entry[Shape]]) -> str:
    """Whether a collection is Y-up or Z-up, by some of its shapes."""
    return guess_up(list(loadable(spread(entries, 60), lambda shape: sample(shape, 1024).points)))


def class_views(
    entries: Sequence[Entry[Shape]], rig: Rig, up: str, pose: str = "upright"
) -> Prepared[Shape]:
    """Each entry's "views" [V,S,S,3].

    Args:
        pose: "upright"; "tipped", as when a file's up axis is mistaken; or "scanned", as a cloud.
    """

    def derive(shape: Shape) -> Arrays:
        rng = np.random.default_rng(len(shape.points))
        if pose == "tipped":
            quarters = rng.integers(4) + (rng.random() if rng.random() < 0.5 else 0)
            points = shape.points @ UP_FRAMES[up].T @ turn("z", np.array([quarters * np.pi / 2]))[0]
            return {"views": photograph(replace(shape, points=points), rig, "y").views}
        if pose == "scanned":
            points = sample(shape, int(2 ** rng.uniform(10, 13))).points
            shape = Shape(points, source=shape.source)
        return {"views": photograph(shape, rig, up).views}

    return Prepared(entries, f"{_RECIPE} {rig} {up} {pose}", derive, compress=True)


def part_views(
    entries: Sequence[Entry[Shape]], rig: Rig, up: str, smallest: float = 0.45, labels: str = ""
) -> Prepared[Shape]:
    """Each entry's "views" [V,S,S,3] and true "boxes" [V,G,4], which are padded with zeros.

    Args:
        smallest: As in `part_boxes`.
        labels: Names the source of the labels, if that is not the entry's files.
    """

    def derive(shape: Shape) -> Arrays:
        taken = photograph(shape, rig, up)
        boxes = np.zeros((len(rig.cameras), _STORED_BOXES, 4), np.float32)
        if shape.labels is not None:
            for view, elements in enumerate(taken.elements):
                found = part_boxes(elements, shape.labels, smallest)[:_STORED_BOXES]
                boxes[view, : len(found)] = found
        return {"views": taken.views, "boxes": boxes}

    recipe = f"{_RECIPE} {rig} {up} boxes {smallest} {labels}"
    return Prepared(entries, recipe, derive, compress=True)


def generated_entries(count: int, split: str) -> list[Entry[Shape]]:
    """Y-up shapes with known parts. No two splits share one."""
    from zoo.datasets.generated import KINDS, generate

    first = {"train": 0, "val": 1, "test": 2}[split] * 10**6 + 10**9
    entries: list[Entry[Shape]] = []
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        shape = generate(kind, first + number).shape
        # They have no files, so the cache knows them by the hash in their names.
        content = hashlib.sha256(shape.points.tobytes() + np.asarray(shape.labels).tobytes())
        name = f"generated/{kind}#{content.hexdigest()[:24]}"
        entries.append(Entry(name, kind, split, (), partial(replace, shape)))
    return entries


def with_own_labels(entries: Sequence[Entry[Shape]], root: Path) -> list[Entry[Shape]]:
    """A class set's entries, which load with their part labels wherever they have any."""
    from zoo.datasets.segmented import segmented_entries

    segmented = {entry.name: entry for entry in segmented_entries(root)}

    def load(plain: Entry[Shape]) -> Shape:
        try:
            return segmented.get(plain.name, plain).load()
        except InputError:
            return plain.load()

    return [
        replace(e, files=segmented.get(e.name, e).files, load=partial(load, e)) for e in entries
    ]


def draw_views(
    stored: Arrays, codes: Sequence[int], count: int | None, zoom: float, rng: np.random.Generator
) -> Arrays:
    """Some of a shape's views, each with a window to cut from it, which may mirror it.

    Args:
        zoom: How far the windows' sides may be from the view's, as a logarithm.

    Returns:
        "views" [v,S,S,3], "windows" [v,4] as boxes, "codes" [v] and, if `stored` has boxes,
        "boxes" [v,G,4] within the windows.
    """
    chosen = rng.permutation(len(codes))[:count]
    count = len(chosen)
    sides = np.exp(rng.uniform(-zoom / 2, zoom, (count, 1)) + rng.normal(0, zoom / 4, (count, 2)))
    low = (1 - sides) / 2 + rng.uniform(-zoom / 3, zoom / 3, (count, 2))
    mirrored = rng.random(count) < 0.5
    low[mirrored, 0] += sides[mirrored, 0]
    sides[mirrored, 0] *= -1
    drawn = {
        "views": stored["views"][chosen],
        "windows": np.concatenate([low, low + sides], axis=1).astype(np.float32),
        "codes": (np.take(codes, chosen) + mirrored * (max(codes) + 1)).astype(np.int32),
    }
    if "boxes" in stored:
        true = stored["boxes"][chosen, :TRAINED_BOXES].reshape(count, -1, 2, 2)
        moved = np.sort(((true - low[:, None, None]) / sides[:, None, None]).clip(0, 1), axis=2)
        visible = (moved[:, :, 1] - moved[:, :, 0]).min(axis=-1) > 0
        drawn["boxes"] = (moved.reshape(count, -1, 4) * visible[..., None]).astype(np.float32)
    return drawn
