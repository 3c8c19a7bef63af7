"""STL, binary and text. Equal corners become one vertex, so that the faces are connected."""

from pathlib import Path

import numpy as np

from zoo.geometry.formats.checks import ENDS_EARLY, NO_GEOMETRY, FormatError, check_counts
from zoo.geometry.formats.fields import colour_labels
from zoo.geometry.formats.meshes import joined, weld
from zoo.geometry.formats.pieces import Runs, with_pieces
from zoo.geometry.formats.text import Words, blocks
from zoo.geometry.shape import Shape

_HEADER = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])


def read(path: Path) -> Shape:
    with path.open("rb") as file:
        start = file.read(_HEADER)
    # A binary file may start with "solid" too, but no count within our limit looks like text.
    is_binary = len(start) == _HEADER and start[-1] < 9
    if not is_binary and b"solid" in start.lower():
        return _text(path)
    if len(start) < _HEADER:
        raise FormatError(ENDS_EARLY if start.strip() else NO_GEOMETRY)
    stated = int.from_bytes(start[-4:], "little")
    held = (path.stat().st_size - _HEADER) // _FACET.itemsize
    if held < stated:
        raise FormatError(f"{ENDS_EARLY}, after {held:,} of {stated:,} faces")
    # Writers that stream leave the count at zero.
    count = stated or held
    check_counts(faces=count)
    facets = np.fromfile(path, _FACET, count, offset=_HEADER)
    corners, paint = facets["corners"].reshape(-1, 3), facets["colour"].copy()
    del facets
    labels = colour_labels(np.stack([paint >> 8, paint & 255, paint & 0], axis=1))
    return _welded(corners, labels)


def _text(path: Path) -> Shape:
    corners, solids, count, facets, closed = [], Runs(), 0, 0, False
    with path.open("rb") as file:
        for text, line in blocks(file):
            words = Words(text, line)
            vertices, named = words.starting(b"vertex"), words.starting(b"solid")
            for row, above in enumerate(np.searchsorted(vertices.lines, named.lines).tolist()):
                name = named.line(row)[5:].strip().decode(errors="backslashreplace")
                solids.begin((count + above) // 3, name, key=int(named.lines[row]))
            count, facets = count + len(vertices), facets + len(words.starting(b"facet"))
            check_counts(faces=facets)
            corners.append(vertices.columns(1, 3, "three coordinates are needed"))
            # Some writers spell it "end solid".
            ends = [*words.starting(b"endsolid").lines, *words.starting(b"end").lines]
            if ends or vertices:
                closed = max(ends, default=0) > vertices.lines.max(initial=0)
    if not closed:
        raise FormatError(f"{ENDS_EARLY}, with no endsolid")
    if count != 3 * facets:
        raise FormatError(f"its {facets:,} facets have {count:,} vertices, not three each")
    return with_pieces(_welded(joined(corners, np.float64, 3)), [solids.division(facets)])


def _welded(corners: np.ndarray, labels: np.ndarray | None = None) -> Shape:
    if not len(corners):
        raise FormatError(NO_GEOMETRY)
    points, indices = weld(corners)
    return Shape(points, indices.reshape(-1, 3), labels=labels)
