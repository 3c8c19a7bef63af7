"""OFF, with the colour and normal variants, and ModelNet's counts glued to the keyword."""

import re
from pathlib import Path

import numpy as np

from zoo.geometry.formats.checks import NO_GEOMETRY, FormatError, check_counts
from zoo.geometry.formats.fields import colour_labels, to_colours
from zoo.geometry.formats.meshes import joined, vertex_indices, with_faces
from zoo.geometry.formats.text import Lines, Words, blocks, quoted, runs
from zoo.geometry.shape import Shape

_KEYWORD = re.compile(rb"(?i)(?:([STCN]*)OFF)?\s*")
_COUNTS = re.compile(rb"(\d{1,18})\s+(\d{1,18})(\s+\d+)?\s*(#.*)?")


def read(path: Path) -> Shape:
    with path.open("rb") as file:
        lines = Lines(blocks(file))
        variant, vertex_count, face_count = _header(lines)
        check_counts(vertex_count, face_count)
        cloud = _vertices(lines, vertex_count, variant)
        corners, sizes, paint = [], [], []
        for words in lines.take(face_count, "faces"):
            size = words.integers(words.first, "a face's number of corners")
            words.require(np.where(size < 0, np.inf, size + 1), "a face ends early")
            indices = words.integers(runs(words.first + 1, size), "a vertex index")
            corners.append(vertex_indices(indices, vertex_count))
            sizes.append(size)
            paint.append(_face_colours(words, size))
        if not face_count and lines.more():
            raise FormatError(f"it has more lines than the {vertex_count:,} vertices it states")
    labels = None
    if any(part.size for part in paint):
        filled = [p if p.size else np.zeros((len(s), 3)) for p, s in zip(paint, sizes, strict=True)]
        labels = colour_labels(to_colours(list(np.concatenate(filled).T)))
    return with_faces(cloud, joined(corners, np.int32), joined(sizes, np.int32), labels)


def _header(lines: Lines) -> tuple[bytes, int, int]:
    """The letters before the keyword, and the numbers of vertices and faces."""
    if not lines.more():
        raise FormatError(NO_GEOMETRY)
    line = next(lines.take(1, "header lines")).line(0)
    keyword = _KEYWORD.match(line)
    assert keyword
    line = line[keyword.end() :]
    if line[:1] in (b"", b"#"):
        line = next(lines.take(1, "header lines")).line(0)
    counts = _COUNTS.fullmatch(line)
    if not counts:
        raise FormatError(f"not a text OFF file: {quoted(line)} stands where the counts should")
    return (keyword[1] or b"").upper(), int(counts[1]), int(counts[2])


def _vertices(lines: Lines, count: int, variant: bytes) -> Shape:
    points, normals, colours = [], [], []
    colour_start = 6 if b"N" in variant else 3
    for words in lines.take(count, "vertices"):
        points.append(words.columns(0, 3, "three coordinates are needed"))
        if b"N" in variant:
            normals.append(words.columns(3, 3, "a normal is needed"))
        if b"C" in variant and words.counts.min() >= colour_start + 3:
            colours.append(words.columns(colour_start, 3, "a colour is needed"))
    coloured = colours and len(colours) == len(points)
    return Shape(
        joined(points, np.float64, 3),
        colours=to_colours(list(np.concatenate(colours).T)) if coloured else None,
        normals=joined(normals, np.float32, 3) if normals else None,
    )


def _face_colours(words: Words, sizes: np.ndarray) -> np.ndarray:
    """float32 [F,3], or [0,3] if no face has a colour. An index into a colour map is a grey."""
    extra = words.counts - sizes - 1
    if not extra.any():
        return np.zeros((0, 3), np.float32)
    colours = np.zeros((len(sizes), 3), np.float32)
    channels = (words.first + sizes + 1)[:, None] + np.outer(extra >= 3, np.arange(3))
    colours[extra > 0] = words.numbers(channels[extra > 0])
    return colours
