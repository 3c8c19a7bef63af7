"""Shapes with landmarks: the user's `.keypoints` files, KeypointNet and the SyncSpecCNN chairs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from zoo.datasets.collection import SPLITS, Entry, with_splits
from zoo.datasets.folders import shape_entries
from zoo.errors import InputError
from zoo.geometry.formats import read_numbers, read_shape, shape_from_array
from zoo.geometry.formats.checks import FormatError, check_counts, malformed, reading
from zoo.geometry.formats.hdf5 import open_hdf5
from zoo.geometry.shape import Shape

MOST_KEYPOINTS = 128
_ASTRAY = 0.15
"""In bounding-box diagonals: how far outside its shape's box a keypoint may lie."""


@dataclass(frozen=True, eq=False)
class Marked:
    """A shape with its annotated keypoints.

    Attributes:
        keypoints: float64 [k,3], in the shape's coordinates; a row of NaN for one that it lacks.
        ordered: The data set states that a row means the same on every shape of a category.
    """

    shape: Shape
    keypoints: np.ndarray
    ordered: bool = False


def keypoint_entries(root: str | PathLike[str]) -> list[Entry[Marked]]:
    """A data set's shapes, with categories and splits, whichever of the layouts it has."""
    root = Path(root)
    if (root / "pcds").is_dir() and (root / "annotations").is_dir():
        return with_splits(_keypointnet(root))
    if published := list(_syncspeccnn(root)):
        return with_splits(published)
    entries = shape_entries(root)
    sides = [_side_file(entry.files[0]) for entry in entries]
    if not any(side.is_file() for side in sides):
        raise InputError(root, f"has no keypoints: {entries[0].name} needs a {sides[0].name}")
    return [
        Entry(e.name, e.category, e.split, (*e.files, side), partial(_user_shape, e.files[0], side))
        for e, side in zip(entries, sides, strict=True)
    ]


def read_keypoints(path: Path) -> np.ndarray:
    """float64 [k,3] from rows of x, y, z. A row that is not finite becomes all NaN."""
    table = read_numbers(path)
    if len(table) and table.shape[1] != 3:
        raise InputError(path, f"has {table.shape[1]} columns, not x, y and z")
    table = table.reshape(-1, 3)
    return np.where(np.isfinite(table).all(axis=1, keepdims=True), table, np.nan)


def _side_file(path: Path) -> Path:
    upper = path.with_suffix(".KEYPOINTS")
    return upper if upper.is_file() else path.with_suffix(".keypoints")


def _user_shape(path: Path, side: Path) -> Marked:
    return _checked(read_shape(path), read_keypoints(side), side)


def _checked(shape: Shape, keypoints: np.ndarray, source: str | Path) -> Marked:
    marks = keypoints[np.isfinite(keypoints[:, 0])]
    if not len(marks):
        raise InputError(source, "marks no keypoint")
    if len(keypoints) > MOST_KEYPOINTS:
        raise InputError(source, f"has {len(keypoints):,} keypoints; the limit is {MOST_KEYPOINTS}")
    low, high = shape.bounds
    outside = np.linalg.norm(marks - marks.clip(low, high), axis=1)
    if outside.max() > _ASTRAY * np.linalg.norm(high - low):
        where = " ".join(f"{value:g}" for value in marks[outside.argmax()])
        raise InputError(source, f"{where} lies far from its shape; are both in the same unit?")
    return Marked(shape, keypoints)


def _keypointnet(root: Path) -> Iterator[Entry[Marked]]:
    splits: dict[str, str] = {}
    for split in SPLITS:
        listing = root / "splits" / f"{split}.txt"
        if listing.is_file():
            with reading(listing):
                splits |= dict.fromkeys(listing.read_text("utf-8", "replace").split(), split)
    files = sorted((root / "annotations").glob("[!.]*.json"))
    # The release has all.json beside one file per category, with the same records.
    for path in [path for path in files if path.stem != "all"] or files:
        with reading(path), malformed("KeypointNet JSON"):
            for record in json.loads(path.read_bytes()):
                synset, model = record["class_id"], record["model_id"]
                marks = {int(mark["semantic_id"]): mark["xyz"] for mark in record["keypoints"]}
                if not all(0 <= index < MOST_KEYPOINTS for index in marks):
                    raise FormatError(f"{model} has a semantic_id outside 0 to {MOST_KEYPOINTS}")
                keypoints = np.full((max(marks, default=0) + 1, 3), np.nan)
                keypoints[list(marks)] = np.reshape(list(marks.values()), (-1, 3))
                name = f"pcds/{synset}/{model}.pcd"
                yield Entry(
                    name,
                    synset if path.stem == "all" else path.stem,
                    splits.get(f"{synset}-{model}", ""),
                    (root / name, path),
                    partial(_keypointnet_shape, root / name, keypoints),
                )


def _keypointnet_shape(path: Path, keypoints: np.ndarray) -> Marked:
    return replace(_checked(read_shape(path), keypoints, path), ordered=True)


def _syncspeccnn(root: Path) -> Iterator[Entry[Marked]]:
    for split in SPLITS:
        for path in sorted(root.glob(f"[!.]*_{split}.h5")):
            with open_hdf5(path, "SyncSpecCNN") as file:
                count = len(file["keypoints"])
                check_counts(points=count)
            for row in range(count):
                load = partial(_syncspeccnn_shape, path, row)
                yield Entry(
                    f"{path.name}#{row}", path.stem.rpartition("_")[0], split, (path,), load
                )


def _syncspeccnn_shape(path: Path, row: int) -> Marked:
    source = f"{path}#{row}"
    with open_hdf5(path, "SyncSpecCNN") as file:
        check_counts(points=file["point_clouds"].shape[1])
        points, indices = file["point_clouds"][row], file["keypoints"][row].astype(np.int64)
    shape = shape_from_array(points, source)
    if indices.max(initial=0) >= len(points):
        raise InputError(source, f"marks point {indices.max()}, but has {len(points)} points")
    keypoints = np.where(indices[:, None] < 0, np.nan, shape.points[indices.clip(0)])
    return replace(_checked(shape, keypoints, source), ordered=True)
