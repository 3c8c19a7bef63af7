"""Annotations that lie beside a shape: a `.seg`, or Labeled-PSB's `_labels.txt`."""

import os
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.geometry.formats.checks import FormatError, check_counts, reading
from zoo.geometry.formats.fields import colour_labels, label_ids
from zoo.geometry.formats.meshes import joined, majority, polygons, with_labels
from zoo.geometry.formats.reader import read_shape
from zoo.geometry.formats.text import Words, blocks, is_missing, is_number, runs
from zoo.geometry.shape import Shape

LISTS_ENDING = "_labels.txt"
SHAPE_FOLDERS = ("shapes", "points", "meshes")
_LABEL_FOLDERS = ("gt", "points_label", "labels", "seg")


def label_file(path: Path) -> Path | None:
    """The label file with a shape file's stem: beside it, or in `gt/` beside its `shapes/`."""
    candidates = [path.with_name(path.stem + end) for end in (".seg", ".SEG", LISTS_ENDING)]
    folder = path.absolute().parent
    if folder.name.lower() in SHAPE_FOLDERS:
        candidates += [folder.with_name(name) / f"{path.stem}.seg" for name in _LABEL_FOLDERS]
    # Unlike Path.is_file, this answers for a name that is too long.
    return next(filter(os.path.isfile, candidates), None)


def read_labelled(path: str | PathLike[str], labels: Path | None = None) -> Shape:
    """A shape with its annotation, which it must have.

    That is the first of: the file `labels`, a label file beside it, a label column or property,
    the file's own pieces, and flat colours.
    """
    shape = read_shape(path)
    labels = labels or label_file(Path(path))
    if labels:
        return read_labels(labels, shape)
    if shape.labels is not None and shape.labels.max() >= 0:
        return shape
    ids = None if shape.colours is None else colour_labels(shape.colours)
    if ids is None:
        raise InputError(
            path,
            f"it has no {Path(path).stem}.seg, integer label column, groups or flat colours",
        )
    if shape.is_mesh:
        corners, sizes = polygons(shape)
        ids = majority(ids[corners], sizes)
    return replace(shape, labels=ids)


def read_labels(path: str | PathLike[str], shape: Shape) -> Shape:
    """The shape with the ids of a label file in place of any that it had.

    The file has one id for each element, or for each vertex of a mesh; or it has, for each part, a
    line with its name and then the numbers of its faces, from 1.
    """
    path = Path(path)
    parts: list[np.ndarray] = []
    headings: list[tuple[int, str]] = []
    count = 0
    with reading(path), path.open("rb") as file:
        for text, line in blocks(file):
            words = Words(text.replace(b",", b" ").replace(b";", b" "), line)
            named = _is_name(words)
            sizes = np.where(named, 0, words.counts)
            above = count + np.cumsum(sizes)
            headings += [
                (int(above[row]), words.line(row).decode(errors="backslashreplace"))
                for row in np.flatnonzero(named).tolist()
            ]
            count += int(sizes.sum())
            check_counts(points=count)
            parts.append(label_ids(words.numbers(runs(words.first, sizes))))
        ids = joined(parts, np.int64)
        if headings and not count:
            return _from_names([name for _, name in headings], shape)
        # Face numbers under a heading are nearly all distinct. Ids under a column's name are not.
        may_list = len(headings) > 1 or (headings and path.name.endswith(LISTS_ENDING))
        if may_list and not headings[0][0] and len(np.unique(ids)) > 0.8 * count:
            return _from_lists(headings, ids, shape)
        if stray := [word for start, word in headings if start]:
            raise FormatError(f"{stray[0][:40]!r} is not a number")
        return with_labels(replace(shape, label_names={}), ids)


def _is_name(words: Words) -> np.ndarray:
    """bool [L]: the lines that start with a word."""
    cells = words.cells(words.first).dictionary_encode()
    texts = [word.decode("latin-1") for word in cells.dictionary.to_pylist()]
    named = [not (is_number(text) or is_missing(text)) for text in texts]
    return np.array(named, bool)[cells.indices.to_numpy()]


def _from_names(names: list[str], shape: Shape) -> Shape:
    distinct, ids = np.unique(np.array(names, object), return_inverse=True)
    return replace(with_labels(shape, ids), label_names=dict(enumerate(distinct.tolist())))


def _from_lists(headings: list[tuple[int, str]], members: np.ndarray, shape: Shape) -> Shape:
    starts, names = zip(*headings, strict=True)
    if members.min() < 1 or members.max() > shape.element_count:
        raise FormatError(
            f"it lists faces {members.min():,} to {members.max():,}, "
            f"but {shape.source} has faces 1 to {shape.element_count:,}"
        )
    ids = {name: index for index, name in enumerate(dict.fromkeys(names))}
    labels = np.full(shape.element_count, -1)
    lengths = np.diff(starts, append=len(members))
    labels[members - 1] = np.repeat([ids[name] for name in names], lengths)
    return replace(shape, labels=labels, label_names=dict(enumerate(ids)))
