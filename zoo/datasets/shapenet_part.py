"""ShapeNetPart (Yi et al. 2016) in its three layouts: points and labels, with normals, and HDF5."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from zoo.datasets.collection import SPLITS, Entry
from zoo.datasets.folders import all_files
from zoo.errors import InputError
from zoo.geometry.formats import read_labelled, read_numbers, shape_from_array
from zoo.geometry.formats.checks import FormatError, check_counts, malformed, reading
from zoo.geometry.formats.fields import label_ids
from zoo.geometry.formats.hdf5 import open_hdf5
from zoo.geometry.formats.meshes import with_labels
from zoo.geometry.shape import Shape

_SYNSETS = "synsetoffset2category.txt"
_HDF5_CATEGORIES = "all_object_categories.txt"


def shapenet_part_entries(root: Path) -> list[Entry[Shape]]:
    """The entries of the set's root or of one synset's folder; none if `root` is neither."""
    # The archives unzip into one folder, which may be all that `root` holds.
    inside = [path for path in root.glob("*") if not path.name.startswith((".", "__MACOSX"))]
    for folder in [root, *inside] if len(inside) == 1 else [root]:
        if (folder / _HDF5_CATEGORIES).is_file():
            return list(_hdf5_entries(folder))
        if (folder / _SYNSETS).is_file():
            return list(_text_entries(folder))
    folder = root.resolve()
    if (folder.parent / _SYNSETS).is_file():
        return list(_text_entries(folder.parent, folder.name))
    return []


def _rows(path: Path) -> list[list[str]]:
    with reading(path):
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    return [line.split() for line in lines if line.strip()]


def _text_entries(root: Path, only: str | None = None) -> Iterator[Entry[Shape]]:
    splits = _stated_splits(root)
    for *category, synset in _rows(root / _SYNSETS):
        folder = root / synset
        if only not in (None, synset) or not folder.is_dir():
            continue
        for path in all_files(folder):
            files: tuple[Path, ...]
            if path.parent == folder / "points" and path.suffix == ".pts":
                files = (path, folder / "points_label" / f"{path.stem}.seg")
                load = partial(read_labelled, *files)
            elif path.parent == folder and path.suffix == ".txt":
                files, load = (path,), partial(_with_normals, path)
            else:
                continue
            split = splits.get((synset, path.stem), "")
            yield Entry(path.relative_to(root).as_posix(), " ".join(category), split, files, load)


def _stated_splits(root: Path) -> dict[tuple[str, ...], str]:
    """The split of each (synset, id)."""
    splits: dict[tuple[str, ...], str] = {}
    for split in SPLITS:
        path = root / "train_test_split" / f"shuffled_{split}_file_list.json"
        if path.is_file():
            with reading(path), malformed("JSON"):
                names = json.loads(path.read_bytes())
                splits |= {PurePosixPath(name).parts[-2:]: split for name in names}
    return splits


def _with_normals(path: Path) -> Shape:
    table = read_numbers(path)
    with reading(path):
        if table.shape[1] != 7:
            raise FormatError(f"it has {table.shape[1]} columns, not x y z nx ny nz label")
        return replace(shape_from_array(table[:, :6], str(path)), labels=label_ids(table[:, 6]))


def _hdf5_entries(root: Path) -> Iterator[Entry[Shape]]:
    categories = [row[0] for row in _rows(root / _HDF5_CATEGORIES)]
    listings = {split: root / f"{split}_hdf5_file_list.txt" for split in SPLITS}
    if not any(listing.is_file() for listing in listings.values()):
        raise InputError(root, f"has {_HDF5_CATEGORIES} but no train_hdf5_file_list.txt")
    for split, listing in listings.items():
        for row in _rows(listing) if listing.is_file() else []:
            path = root / PurePosixPath(" ".join(row)).name
            with open_hdf5(path, "ShapeNetPart") as file:
                check_counts(points=file["label"].size)
                names = [categories[index] for index in np.ravel(file["label"])]
            for index, name in enumerate(names):
                load = partial(_hdf5_shape, path, index)
                yield Entry(f"{path.name}#{index}", name, split, (path,), load)


def _hdf5_shape(path: Path, row: int) -> Shape:
    with open_hdf5(path, "ShapeNetPart") as file:
        points, labels = file["data"][row], label_ids(file["pid"][row])
    with reading(f"{path}#{row}"):
        return with_labels(shape_from_array(points, f"{path}#{row}"), labels)
