"""Shapes with part annotations: the user's folder, COSEG, Labeled-PSB and ShapeNetPart."""

from functools import partial
from os import PathLike
from pathlib import Path

from zoo.datasets.collection import Entry, split_folder, with_splits
from zoo.datasets.folders import category_of, named_shape_files
from zoo.datasets.shapenet_part import shapenet_part_entries
from zoo.geometry.formats import label_file, read_labelled, referenced_files
from zoo.geometry.shape import Shape


def segmented_entries(root: str | PathLike[str]) -> list[Entry[Shape]]:
    """A data set's shapes, each of which loads with labels, with categories and splits.

    Args:
        root: The set's root or one category's folder. COSEG and Labeled-PSB are ordinary folders.
            Shapes that lie in no category's sub-folder take the name of `root` as their category.
    """
    root = Path(root)
    entries = shapenet_part_entries(root)
    if not entries:
        own = category_of("/".join([*reversed(root.resolve().parts[1:]), "file"]))
        entries = [_entry(name, path, own) for name, path in named_shape_files(root).items()]
    return with_splits(entries)


def _entry(name: str, path: Path, category: str) -> Entry[Shape]:
    labels = label_file(path)
    files = (path, *referenced_files(path), *([labels] if labels else []))
    load = partial(read_labelled, path, labels)
    return Entry(name, category_of(name) or category, split_folder(name), files, load)
