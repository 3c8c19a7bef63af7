"""Shapes with classes: one folder per class, ModelNet10 and 40, and ShapeNetCore55 (SHREC'17)."""

import csv
import logging
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from zoo.datasets.collection import SPLITS, Entry, with_splits
from zoo.datasets.folders import category_of, shape_entries
from zoo.errors import InputError
from zoo.geometry.shape import Shape

_SHREC_HEADER = "id,synsetId,subSynsetId,modelId"
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ClassSet:
    """A data set whose entries' categories are their classes.

    Attributes:
        up: The axis that points up in a published set; None for a user's folder.
        subclasses: The subclass of each entry by its name, where the set has them.
    """

    entries: list[Entry[Shape]]
    up: str | None = None
    subclasses: dict[str, str] = field(default_factory=dict)


def class_set(root: Path) -> ClassSet:
    """Lists a data set as it unzips. Every class has at least one training shape, if any has."""
    entries = shape_entries(root)
    if tables := _shrec_tables(root):
        return _shrec(root, entries, tables)
    entries = _with_classes(root, entries)
    numbered = (rf"(.*/)?{re.escape(e.category)}/(train|test)/.+_\d{{4}}\.off" for e in entries)
    is_modelnet = "modelnet" in f"{root.resolve().name}/{entries[0].name}".lower() and all(
        re.fullmatch(pattern, entry.name) for pattern, entry in zip(numbered, entries, strict=True)
    )
    return ClassSet(entries, "z" if is_modelnet else None)


def _with_classes(root: Path, entries: list[Entry[Shape]]) -> list[Entry[Shape]]:
    """Looks past a folder that wraps all the classes, as an archive leaves one."""
    rests = [entry.name for entry in entries]
    while len({category_of(rest) for rest in rests}) == 1:
        inner = [rest.partition("/")[2] for rest in rests]
        if not all(category_of(rest) for rest in inner):
            break
        rests = inner
    named = [replace(e, category=category_of(r)) for e, r in zip(entries, rests, strict=True)]
    entries = [entry for entry in named if entry.category]
    if not entries:
        raise InputError(root, "has no class folders; put each class's shapes in a sub-folder")
    if len(entries) < len(named):
        log.warning(
            "%s: %d shapes in no class folder are left out", root, len(named) - len(entries)
        )
    if any(part.lower() in SPLITS for e in entries for part in PurePosixPath(e.name).parent.parts):
        return entries
    # The hash may leave a class of a few shapes with none to train on.
    trained = {entry.category for entry in entries if entry.split == "train"}
    return [e if e.category in trained else replace(e, split="train") for e in entries]


def _shrec_tables(root: Path) -> list[Path]:
    def is_table(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(len(_SHREC_HEADER)) == _SHREC_HEADER

    paths = sorted([*root.glob("*.csv"), *root.glob("*/all.csv")])
    return [path for path in paths if path.is_file() and is_table(path)]


def _shrec(root: Path, entries: list[Entry[Shape]], tables: list[Path]) -> ClassSet:
    rows: dict[str, dict[str, str]] = {}
    for table in tables:
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows |= {row["id"].lstrip("0"): row for row in csv.DictReader(file, restval="")}
    # The contest has each shape twice: upright, and "perturbed" by a random rotation.
    upright = [entry for entry in entries if "perturbed" not in entry.name] or entries
    listed, subclasses = [], {}
    for entry in upright:
        row = rows.get(entry.files[0].stem.removeprefix("model_").lstrip("0"))
        if row and row["synsetId"]:
            split = row.get("split") or entry.name.partition("/")[0].partition("_")[0]
            split = split if split in SPLITS else ""
            listed.append(replace(entry, category=row["synsetId"], split=split))
            subclasses[entry.name] = row["subSynsetId"]
    if not listed:
        raise InputError(root, f"holds none of the shapes that {tables[0].name} lists")
    return ClassSet(with_splits(listed), "y", subclasses)
