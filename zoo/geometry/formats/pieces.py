"""A file's own pieces as labels: its groups, objects, solids, nodes or materials."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from zoo.geometry.shape import Shape

Division = tuple[np.ndarray, dict[int, str]]


def with_pieces(shape: Shape, divisions: Iterable[Division]) -> Shape:
    """Labels a shape by the first division, ids [E] and their names, that cuts it at all."""
    for ids, names in divisions:
        if len(ids) and ids.min() != ids.max():
            used = np.flatnonzero(np.bincount(ids[ids >= 0])).tolist()
            return replace(shape, labels=ids, label_names={i: names[i] for i in used if names[i]})
    return shape


class Runs:
    """Collects a division that is stated as "from this element on, that piece"."""

    def __init__(self) -> None:
        self._ids: dict[object, int] = {}
        self._names: dict[int, str] = {}
        self._starts, self._pieces = [0], [-1]

    def begin(self, element: int, name: str, key: object = None) -> None:
        """Starts a piece, or returns to the one with that key, which by default is the name."""
        piece = self._ids.setdefault(name if key is None else key, len(self._ids))
        self._names[piece] = name
        self._starts.append(element)
        self._pieces.append(piece)

    def division(self, count: int) -> Division:
        """Of `count` elements; those before the first piece are not annotated."""
        lengths = np.diff(self._starts, append=count)
        return np.repeat(np.array(self._pieces, np.int32), lengths), self._names
