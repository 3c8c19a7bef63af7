"""A data set's split as users might have it: half Y-up, half Z-up, and facing any way."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.classes import class_set
from zoo.datasets.collection import Entry, of_category, of_split
from zoo.datasets.keypoints import Marked, keypoint_entries
from zoo.datasets.rooms import Room, room_entries
from zoo.datasets.segmented import segmented_entries
from zoo.geometry.formats import write_ply
from zoo.geometry.poses import turn, upright

_LISTERS: dict[str, Any] = {
    "parts": segmented_entries,
    "keypoints": keypoint_entries,
    "instances": room_entries,
    "classify": lambda root: class_set(root).entries,
}


def _poses(up: str) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    while True:
        for wanted in "yz":
            yield turn(up, rng.uniform(0, 2 * np.pi, 1))[0] @ upright(up, wanted)


def write_turned(
    task: str, data: Path, split: str, category: str | None, up: str, out: Path
) -> None:
    """Writes the split, whose shapes stand on `up`, as a user's folder with its annotations."""
    entries: list[Entry[Any]] = of_category(_LISTERS[task](data), category, data)
    posed = zip(of_split(entries, split, data), _poses(up), strict=False)
    for number, (entry, pose) in enumerate(posed):
        item, path = entry.load(), out / entry.category / split / f"{number}.ply"
        shape = item.shape if isinstance(item, Marked | Room) else item
        turned = replace(shape, points=shape.points @ pose, normals=None)
        write_ply(path, turned, shape.labels, names=shape.label_names)
        if isinstance(item, Marked):
            np.savetxt(path.with_suffix(".keypoints"), item.keypoints @ pose)
