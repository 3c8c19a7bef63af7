"""What every data set looks like, whatever its layout on disk."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

from zoo.errors import InputError

T = TypeVar("T")
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Entry(Generic[T]):
    """One item of a data set, listed but not yet read.

    Attributes:
        name: Unique in its data set and free of the root: a relative POSIX path, with `#row`
            after it for a file that holds many shapes.
        category: The class or category; empty when the data set has none.
        split: One of `SPLITS`, or empty until `with_splits` has chosen.
        files: Every file whose content decides what `load` returns.
        load: Reads the item, or raises `InputError`.
    """

    name: str
    category: str
    split: str
    files: tuple[Path, ...]
    load: Callable[[], T]


def split_folder(name: str) -> str:
    """The split that a relative path's folders name, or an empty string."""
    folders = (part.lower() for part in PurePosixPath(name).parent.parts)
    return next((folder for folder in folders if folder in SPLITS), "")


def hash_fraction(name: str) -> float:
    """A number in [0,1) that depends on the file's own name alone."""
    digest = hashlib.sha256(PurePosixPath(name).name.encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def with_splits(entries: Iterable[Entry[T]]) -> list[Entry[T]]:
    """Gives each entry a split, and sorts by name.

    Splits that the layout states are kept, and whatever lies beside them trains. A data set that
    states none is split 80/10/10 by a hash of each file name, so adding files moves none.
    """
    ordered = sorted(entries, key=lambda entry: entry.name)
    if any(entry.split for entry in ordered):
        return [entry if entry.split else replace(entry, split="train") for entry in ordered]
    fractions = [hash_fraction(entry.name) for entry in ordered]
    return [
        replace(entry, split=SPLITS[(fraction >= 0.8) + (fraction >= 0.9)])
        for entry, fraction in zip(ordered, fractions, strict=True)
    ]


def of_category(entries: list[Entry[T]], category: str | None, root: Path) -> list[Entry[T]]:
    """The entries of one category, whatever its case, or all of them for None."""
    if category is None:
        return entries
    chosen = [entry for entry in entries if entry.category.casefold() == category.casefold()]
    if not chosen:
        known = ", ".join(sorted({entry.category for entry in entries} - {""})) or "none"
        raise InputError(root, f"has no category {category!r}; its categories are: {known}")
    return chosen


def of_split(entries: list[Entry[T]], split: str, root: Path) -> list[Entry[T]]:
    """The entries of one split, or of every split for "all". There is at least one."""
    chosen = [entry for entry in entries if split in ("all", entry.split)]
    if not chosen:
        known = ", ".join(name for name in SPLITS if any(e.split == name for e in entries))
        raise InputError(root, f"has no shapes in the {split} split; it has: {known or 'none'}")
    return chosen
