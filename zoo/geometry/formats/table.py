"""Text tables: XYZ, PTS, TXT and CSV clouds, and the plain numbers of keypoints and values."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    NO_GEOMETRY,
    FormatError,
    check_bytes,
    check_counts,
    check_file,
    reading,
)
from zoo.geometry.formats.fields import XYZ, named_cloud, no_coordinates, roles, unnamed_cloud
from zoo.geometry.formats.layout import COMMENTS, Layout, find_layout
from zoo.geometry.formats.text import (
    NOT_TEXT,
    Words,
    blocks,
    count_lines,
    is_missing,
    quoted,
    to_numbers,
)
from zoo.geometry.shape import Shape

if TYPE_CHECKING:
    import pyarrow as pa

MOST_DAMAGED_ROWS = 20
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f]")
_NO_ROW = re.compile(rb"(?m)^ *(?:(?:#|//|%).*)?$")
_CELL_ERROR = re.compile(rb"#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)")
log = logging.getLogger(__name__)
# A block's wanted columns, and the line number of each of its rows.
_Cells = tuple[list["pa.Array"], Callable[[int], int]]


def read(path: Path) -> Shape:
    layout = _layout(path)
    if layout is None:
        raise FormatError(f"{NO_GEOMETRY}: it has no rows of numbers")
    found = roles(layout.names)
    if not found.keys() >= set(XYZ):
        if layout.names and (len(layout.numeric) > 3 or found.keys() & set(XYZ)):
            raise no_coordinates(layout.names)
        columns = _Table(path, layout).read(layout.numeric)
        return unnamed_cloud(columns, layout.counted or path.suffix.lower() == ".pts")
    table = _Table(path, layout)
    worded = found.get("label") if found.get("label") not in layout.numeric else None
    columns = table.read(list(found.values()), worded)
    cloud = named_cloud({layout.names[c]: v for c, v in zip(found.values(), columns, strict=True)})
    return replace(cloud, label_names=dict(table.words.values()))


def read_numbers(path: str | PathLike[str], skip_damaged: bool = False) -> np.ndarray:
    """float64 [rows, columns]: the numeric columns of a text table; [0,0] for an empty file.

    Columns headed x, y and z come first, in that order.

    Args:
        path: The file.
        skip_damaged: Leave out, and log, a few rows that hold control bytes, as published S3DIS
            has. Otherwise they stay as rows of NaN, and are logged too.
    """
    path = Path(path)
    with reading(path):
        layout = _layout(path)
        if layout is None:
            if any(Words(text, line) for text, line in blocks(path.open("rb"))):
                raise FormatError("it has no rows of numbers")
            return np.zeros((0, 0))
        found = roles(layout.names)
        front = [found[axis] for axis in XYZ] if found.keys() >= set(XYZ) else []
        table = _Table(path, layout)
        columns = table.read([*front, *(c for c in layout.numeric if c not in front)])
        if not columns:
            raise FormatError("it has no column of numbers")
        numbers = np.stack(columns, axis=1)
        return np.delete(numbers, table.damaged, axis=0) if skip_damaged else numbers


def has_rows(path: Path) -> bool:
    """Whether a text file may be a cloud, by its start. One that cannot be read may be."""
    try:
        check_file(path)
        layout = _layout(path, 512) or _layout(path)
    except (FormatError, OSError):
        return True
    return layout is not None and (len(layout.numeric) >= 3 or layout.numeric == (0, 1))


def _layout(path: Path, size: int = 2**16) -> Layout | None:
    with path.open("rb") as file:
        block, _ = next(blocks(file, size=size), (b"", 1))
    return find_layout(_CELL_ERROR.sub(b"nan", block))


class _Table:
    """One pass over a table's rows.

    Attributes:
        damaged: The rows that held control bytes, and now hold NaN.
        words: The id and first spelling of each word in a column of names, whatever its case.
    """

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout = path, layout
        self.damaged: list[int] = []
        self.words: dict[str, tuple[int, str]] = {}
        self._damaged_lines: list[int] = []
        self._stated = 0
        self._decimal_marks: dict[str, str] = {}

    def read(self, wanted: Sequence[int], worded: int | None = None) -> list[np.ndarray]:
        """float64 [rows] for each wanted column; the one that is `worded` as ids of its words."""
        # Counting first refuses a huge file at once, and spares a copy of every column.
        most = sum(count_lines(text) for text, _ in self._blocks())
        check_counts(points=most)
        check_bytes(most * len(wanted) * 8)
        columns, count = [np.empty(most) for _ in wanted], 0
        split = self._spaced if self._layout.delimiter == " " else self._delimited
        for text, line in self._blocks() if wanted else ():
            text = self._mended(text, line)
            cells, line_of = split(text, line, wanted)
            rows = len(cells[0])
            for index, column, part in zip(wanted, columns, cells, strict=True):
                if index == worded:
                    column[count : count + rows] = self._ids(part)
                else:
                    part = self._with_decimal_points(part, text, line_of)
                    column[count : count + rows] = to_numbers(part, line_of)
            if self._damaged_lines and self._damaged_lines[-1] >= line:
                missing = np.flatnonzero(np.isnan(columns[0][count : count + rows])).tolist()
                self.damaged += [count + r for r in missing if line_of(r) in self._damaged_lines]
            count += rows
        if count < self._stated:
            raise FormatError(f"{ENDS_EARLY}, after {count:,} of {self._stated:,} points")
        return [column[:count] for column in columns]

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        """The blocks of data, without the empty rows that spreadsheets leave at the end."""
        start, filler = self._layout.start, b" \t\n\x1a" + self._layout.delimiter.encode()
        held = b"", start
        with self._path.open("rb") as file:
            for text, line in blocks(file):
                if held[0]:
                    yield held
                held = text.split(b"\n", max(start - line, 0))[-1], max(start, line)
        end = held[0].find(b"\n", len(held[0].rstrip(filler)))
        if held[0].strip(filler):
            yield held[0][: end + 1], held[1]

    def _mended(self, text: bytes, line: int) -> bytes:
        """The block with NaN for a spreadsheet's errors, and for rows that hold a control byte."""
        if b"#" in text:
            text = _CELL_ERROR.sub(b"nan", text)
        data = np.frombuffer(text, np.uint8)
        if not ((data < 32) & (data != 10) & (data != 9)).any():
            return text
        rows = text.split(b"\n")
        for index, row in enumerate(rows):
            if _CONTROL.search(row) and not _NO_ROW.match(row):
                if len(self._damaged_lines) == MOST_DAMAGED_ROWS:
                    raise FormatError(NOT_TEXT)
                self._damaged_lines.append(line + index)
                log.warning("%s: line %d holds a control byte; left out", self._path, line + index)
                rows[index] = self._layout.delimiter.join(["nan"] * self._layout.width).encode()
        return b"\n".join(rows)

    def _spaced(self, text: bytes, line: int, wanted: Sequence[int]) -> _Cells:
        words = Words(text, line, COMMENTS.encode())
        if self._layout.counted:
            # A PTS file states a count before each of its scans.
            counts = words.first[words.counts == 1]
            self._stated += int(words.integers(counts, "a count of points").sum())
            words = words[words.counts != 1]
        wrong = np.flatnonzero(words.counts != self._layout.width)
        if len(wrong):
            raise self._ragged(words.lines[wrong[0]], words.counts[wrong[0]])
        return [words.cells(words.first + c) for c in wanted], lambda row: int(words.lines[row])

    def _delimited(self, text: bytes, line: int, wanted: Sequence[int]) -> _Cells:
        import pyarrow as pa
        import pyarrow.compute as pc
        from pyarrow import csv

        if any(mark in text for mark in b"#/%") or (b" " in text and b" \n" in text):
            text = _NO_ROW.sub(b"", text)

        def lines() -> np.ndarray:
            breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == 10)
            return line + np.flatnonzero(np.diff(breaks, prepend=-1) > 1)

        def line_of(row: int) -> int:
            return int(lines()[row])

        unpaired = FormatError(f"a quote is not closed on its line, at line {line} or later")
        names = [str(column) for column in range(self._layout.width)]
        kept = [names[column] for column in wanted]
        try:
            table = csv.read_csv(
                pa.py_buffer(text),
                csv.ReadOptions(use_threads=False, column_names=names, block_size=len(text) + 1),
                csv.ParseOptions(delimiter=self._layout.delimiter),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(kept, pa.string()),
                    include_columns=kept,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            ragged = re.search(r"Row #(\d+): Expected \d+ columns, got (\d+)", str(error))
            if ragged:
                raise self._ragged(line_of(int(ragged[1]) - 1), int(ragged[2])) from error
            raise unpaired from error
        if b'"' in text and len(table) != len(lines()):
            raise unpaired
        cells = [column.combine_chunks() for column in table.columns]
        if b" " in text or b"\t" in text:
            cells = [pc.ascii_trim_whitespace(column) for column in cells]
        return [column.view(pa.binary()) for column in cells], line_of

    def _ragged(self, line: int, width: int) -> FormatError:
        return FormatError(f"line {line} has {width} columns, but others have {self._layout.width}")

    def _with_decimal_points(
        self, cells: "pa.Array", text: bytes, line_of: Callable[[int], int]
    ) -> "pa.Array":
        """Turns decimal commas into points. With both, one marks thousands, and we cannot tell."""
        import pyarrow.compute as pc

        if self._layout.delimiter == "," and b'"' not in text:
            return cells
        for mark in ".,":
            if mark not in self._decimal_marks and mark.encode() in text:
                marked = pc.match_substring(cells, mark)
                if marked.true_count:
                    row = int(marked.to_numpy(zero_copy_only=False).argmax())
                    example = f"{quoted(cells[row].as_py())} on line {line_of(row)}"
                    self._decimal_marks[mark] = example
        if len(self._decimal_marks) == 2:
            raise FormatError(
                f"it has both {' and '.join(self._decimal_marks.values())}; "
                "save it with one decimal mark and no thousands separators"
            )
        return pc.replace_substring(cells, ",", ".") if "," in self._decimal_marks else cells

    def _ids(self, cells: "pa.Array") -> np.ndarray:
        encoded = cells.dictionary_encode()
        names = [word.decode(errors="backslashreplace") for word in encoded.dictionary.to_pylist()]
        ids = [
            -1 if is_missing(name) or name in ("nan", "-1") else self._id(name) for name in names
        ]
        return np.array(ids, np.float64)[encoded.indices.to_numpy()]

    def _id(self, name: str) -> int:
        key = unicodedata.normalize("NFKC", name).casefold()
        return self.words.setdefault(key, (len(self.words), name))[0]
