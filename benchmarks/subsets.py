"""Small data sets cut from the published ones."""

import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from zoo.datasets.collection import Entry
from zoo.geometry.shape import Shape


def write_subset(entries: Iterable[Entry[Shape]], trained: int, out: Path) -> Path:
    """Copies the first `trained` training shapes of each category, and all the test shapes."""
    seen: Counter[str] = Counter()
    for entry in entries:
        seen[entry.category] += entry.split == "train"
        if entry.split == "test" or (entry.split == "train" and seen[entry.category] <= trained):
            folder = out / entry.category / entry.split
            folder.mkdir(parents=True, exist_ok=True)
            for file in entry.files:
                shutil.copy(file, folder)
    return out
