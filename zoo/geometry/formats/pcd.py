"""The Point Cloud Library's PCD: text, binary and compressed."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    NO_GEOMETRY,
    FormatError,
    check_bytes,
    check_counts,
    malformed,
)
from zoo.geometry.formats.fields import named_cloud, roles
from zoo.geometry.formats.text import Lines, blocks
from zoo.geometry.shape import Shape

_LONGEST_HEADER = 2**16


def read(path: Path) -> Shape:
    with path.open("rb") as file:
        header, line = _header(file)
        with malformed("PCD"):
            names = header.get("COLUMNS") or header["FIELDS"]
            repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
            described = zip(header["TYPE"], header["SIZE"], repeats, names, strict=True)
            row = np.dtype([("", f"<{t.lower()}{int(s)}", (n,)) for t, s, n, _ in described])
            stated = header.get("POINTS")
            count = int(stated[0]) if stated else int(header["WIDTH"][0]) * int(header["HEIGHT"][0])
            encoding = header["DATA"][0].lower()
        if min(repeats, default=0) < 1 or any(
            row[i].base.kind not in "fiu" for i in range(len(names))
        ):
            raise FormatError("its header has a TYPE or COUNT that PCD does not allow")
        check_counts(points=count)
        check_bytes(count * row.itemsize)
        if not count:
            raise FormatError(NO_GEOMETRY)
        wanted = sorted(roles(names).values()) or range(len(names))
        if encoding == "ascii":
            starts = np.cumsum([0, *repeats])
            columns = _text(Lines(blocks(file, line)), count, starts[wanted], int(starts[-1]))
        elif encoding == "binary":
            rows = np.frombuffer(_exactly(file, count * row.itemsize), row)
            columns = [rows[f"f{field}"][:, 0] for field in wanted]
        elif encoding == "binary_compressed":
            data = _inflated(file, count * row.itemsize)
            starts = np.cumsum([0, *(row[field].itemsize for field in range(len(names)))]) * count
            columns = [np.frombuffer(data, row[f], count, starts[f])[:, 0] for f in wanted]
        else:
            raise FormatError(f"its DATA is {encoding[:40]!r}, which PCD does not define")
    return named_cloud(dict(zip([names[field] for field in wanted], columns, strict=True)))


def _header(file: BinaryIO) -> tuple[dict[str, list[str]], int]:
    """Each keyword's words, and the number of the line after them. The file is left there."""
    header, offset = {}, 0
    for number, line in enumerate(file.read(_LONGEST_HEADER).splitlines(keepends=True), 1):
        offset += len(line)
        keyword, *words = line.decode("utf-8-sig", errors="replace").split() or [""]
        header[keyword.upper()] = words
        if "DATA" in header:
            file.seek(offset)
            return header, number + 1
    raise FormatError("not a whole PCD file: it has no DATA line" if offset else NO_GEOMETRY)


def _text(lines: Lines, count: int, columns: np.ndarray, width: int) -> list[np.ndarray]:
    parts: list[list[np.ndarray]] = [[] for _ in columns]
    for words in lines.take(count, "points"):
        words.require(width, f"{width} numbers are needed")
        for part, column in zip(parts, columns, strict=True):
            part.append(words.numbers(words.first + column))
    return [np.concatenate(parts.pop(0)) for _ in columns]


def _exactly(file: BinaryIO, size: int) -> bytes:
    start = file.tell()
    if file.seek(0, 2) - start < size:
        raise FormatError(ENDS_EARLY)
    file.seek(start)
    return file.read(size)


def _inflated(file: BinaryIO, size: int) -> bytes:
    """The compressed body, which holds one field of all points after another."""
    import lzf

    packed, stated = struct.unpack("<II", _exactly(file, 8))
    with malformed("PCD"):
        data = lzf.decompress(_exactly(file, packed), size) if stated == size else None
    if data is None or len(data) != size:
        raise FormatError("its compressed data does not hold the points that its header states")
    return data
