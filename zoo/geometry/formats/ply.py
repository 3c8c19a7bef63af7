"""PLY, as text or binary of either byte order, with faces of any mix of sizes."""

import array
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    MAX_POINTS,
    NO_GEOMETRY,
    FormatError,
    check_counts,
    whole,
)
from zoo.geometry.formats.fields import by_role, colour_labels, colours_of, labels_of, named_cloud
from zoo.geometry.formats.meshes import joined, unstrip, with_faces
from zoo.geometry.formats.text import Lines, blocks, quoted, runs
from zoo.geometry.shape import Shape

_LONGEST_HEADER = 2**20
_END = re.compile(rb"(?:^|[\r\n])[ \t]*end_header[ \t]*(\r\n|\n|\r|$)")
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"},
    **{"int64": "q", "uint64": "Q", "float": "f", "float32": "f", "double": "d", "float64": "d"},
}
_CORNERS = ("vertex_indices", "vertex_index")


@dataclass
class _Element:
    """`properties` holds each one's name, type code and, for a list, its length's type code."""

    name: str
    count: int
    properties: list[tuple[str, str, str]] = field(default_factory=list)
    scalars: dict[str, np.ndarray] = field(default_factory=dict)
    lists: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def ends_early(self) -> FormatError:
        return FormatError(f"{ENDS_EARLY}, within its {self.count:,} rows of {self.name!r}")


def read(path: Path) -> Shape:
    with path.open("rb") as file:
        order, elements, names, line = _header(file)
        wanted = [e for e in elements if e.name in ("vertex", "face", "tristrips") and e.count]
        if not any(element.name == "vertex" for element in wanted):
            raise FormatError(NO_GEOMETRY)
        elements = [e for e in elements[: elements.index(wanted[-1]) + 1] if e.count]
        if order:
            data, offset = file.read(), 0
            for element in elements:
                offset = _binary(element, data, offset, order)
        else:
            lines = Lines(blocks(file, line))
            for element in elements:
                _text(element, lines)
    found = {element.name: element for element in wanted}
    shape = named_cloud(found["vertex"].scalars)
    if "face" in found:
        own = by_role(found["face"].scalars)
        labels = labels_of(own)
        if labels is None and shape.labels is None and (colours := colours_of(own)) is not None:
            labels = colour_labels(colours)
        shape = with_faces(shape, *_corners(found["face"]), labels)
    elif "tristrips" in found:
        triangles = unstrip(*_corners(found["tristrips"]))
        shape = with_faces(shape, triangles.ravel(), np.full(len(triangles), 3))
    return shape if shape.labels is None else replace(shape, label_names=names)


def _header(file: BinaryIO) -> tuple[str, list[_Element], dict[int, str], int]:
    """The byte order (empty for text), the elements, label names and the body's first line."""
    start = file.read(_LONGEST_HEADER)
    if b"ply" not in start[:16].lower():
        raise FormatError("not a PLY file: it does not start with 'ply'" if start else NO_GEOMETRY)
    end = _END.search(start)
    if not end:
        raise FormatError(f"{ENDS_EARLY}, with no end_header")
    file.seek(end.end())
    order, elements, names = None, list[_Element](), {}
    lines = start[: end.end()].splitlines()
    for number, line in enumerate(lines[1:-1], 2):
        try:
            match line.decode(errors="replace").split():
                case ["format", encoding, *_]:
                    order = _ORDERS[encoding]
                case ["element", name, count]:
                    elements.append(_Element(name, int(count)))
                case ["property", "list", length, kind, name] if _TYPES[length] not in "fd":
                    elements[-1].properties.append((name, _TYPES[kind], _TYPES[length]))
                case ["property", kind, *name_words] if name_words:
                    elements[-1].properties.append((" ".join(name_words), _TYPES[kind], ""))
                case ["comment", "label", label, *words] if words and label[:9].isdecimal():
                    names[int(label)] = " ".join(words)
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise FormatError(f"line {number}: {quoted(line)} is not valid in a header") from None
    if order is None:
        raise FormatError("its header has no format line")
    for element in elements:
        check_counts(**{"faces" if element.name == "face" else "points": element.count})
        if element.count and not element.properties:
            raise FormatError(f"its element {element.name!r} has no properties")
    return order, elements, names, len(lines) + 1


def _text(element: _Element, lines: Lines) -> None:
    values: list[list[np.ndarray]] = [[] for _ in element.properties]
    sizes: list[list[np.ndarray]] = [[] for _ in element.properties]
    problem = f"a row of {element.name!r} ends early"
    for words in lines.take(element.count, f"rows of {element.name!r}"):
        used = np.zeros(len(words), np.int64)
        for index, (name, kind, length) in enumerate(element.properties):
            words.require(used + 1, problem)
            column = words.numbers(words.first + used)
            used += 1
            if length:
                size = whole(column, "a list's length")
                words.require(np.where(size < 0, np.inf, used + size), problem)
                column = words.numbers(runs(words.first + used, size))
                used += size
                sizes[index].append(size)
            if kind not in "fd":
                column = _narrowed(column, kind)
            if not length or name in _CORNERS:
                values[index].append(column)
    for (name, _, length), parts, size_parts in zip(element.properties, values, sizes, strict=True):
        if not length:
            element.scalars[name] = np.concatenate(parts)
        elif parts:
            element.lists[name] = np.concatenate(parts), joined(size_parts, np.int32)
        parts.clear()


def _narrowed(column: np.ndarray, kind: str) -> np.ndarray:
    """The column in its declared type, unless that would change a value."""
    narrow = column.astype(kind)
    return narrow if (narrow == column).all() else column


def _binary(element: _Element, data: bytes, offset: int, order: str) -> int:
    """Fills in an element that starts at `offset`, and returns where it ends."""
    sizes = list(_walk(element, data, offset, order, 1))[1:-1]
    fields: list[tuple] = []
    lengths = iter(sizes)
    for index, (_, kind, length) in enumerate(element.properties):
        if length:
            fields.append((f"n{index}", order + length))
        fields.append((f"v{index}", order + kind, (next(lengths),) if length else ()))
    row = np.dtype(fields)
    end = offset + row.itemsize * element.count
    if end <= len(data):
        rows = np.frombuffer(data, row, element.count, offset)
        counts = [rows[name] for name, *_ in fields if name[0] == "n"]
        if all((count == size).all() for count, size in zip(counts, sizes, strict=True)):
            for index, (name, _, length) in enumerate(element.properties):
                if not length:
                    element.scalars[name] = rows[f"v{index}"]
                elif name in _CORNERS:
                    element.lists[name] = rows[f"v{index}"].flatten(), rows[f"n{index}"]
            return end
    if not sizes:
        raise element.ends_early()
    return _ragged(element, data, offset, order)


def _ragged(element: _Element, data: bytes, offset: int, order: str) -> int:
    """`_binary` for lists whose lengths vary."""

    def gather(kind: str, places: np.ndarray) -> np.ndarray:
        count = len(data) - struct.calcsize(order + kind) + 1
        return np.ndarray((max(count, 0),), order + kind, data, strides=(1,))[places]

    walked = np.frombuffer(array.array("q", _walk(element, data, offset, order)), np.int64)
    places = walked[:-1].reshape(element.count, -1)[:, 0].copy()
    for name, kind, length in element.properties:
        width = struct.calcsize(order + kind)
        if not length:
            element.scalars[name] = gather(kind, places)
            places += width
            continue
        sizes = gather(length, places).astype(np.int64)
        places += struct.calcsize(order + length)
        if name in _CORNERS:
            element.lists[name] = gather(kind, runs(places, sizes, width)), sizes
        places += sizes * width
    return int(walked[-1])


def _walk(element: _Element, data: bytes, at: int, order: str, rows: int = 0) -> Iterator[int]:
    """For each row its offset and then its lists' lengths; last, the offset of the end."""
    steps, fixed = [], 0
    for _, kind, length in element.properties:
        width = struct.calcsize(order + kind)
        if length:
            prefix = struct.Struct(order + length)
            steps.append((fixed, prefix.unpack_from, fixed + prefix.size, width))
        fixed = 0 if length else fixed + width
    try:
        for _ in range(rows or element.count):
            yield at
            for before, unpack, skip, width in steps:
                (size,) = unpack(data, at + before)
                if not 0 <= size <= 4 * MAX_POINTS:
                    raise FormatError(f"a row of {element.name!r} claims {size} entries")
                yield size
                at += skip + size * width
            at += fixed
    except struct.error:
        raise element.ends_early() from None
    if at > len(data):
        raise element.ends_early()
    yield at


def _corners(element: _Element) -> tuple[np.ndarray, np.ndarray]:
    if not element.lists:
        raise FormatError(f"its element {element.name!r} has no list of vertex_indices")
    corners, sizes = next(iter(element.lists.values()))
    return (whole(corners, "a vertex index") if corners.dtype.kind == "f" else corners), sizes
