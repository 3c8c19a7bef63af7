"""How a text table is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zoo.geometry.formats.checks import FormatError
from zoo.geometry.formats.fields import UNITS, XYZ, roles
from zoo.geometry.formats.text import is_missing, is_number

COMMENTS = "#/%"
_SAMPLE_LINES = 120
_LONGEST_ROW = 2**16
_NUMBER_LIKE = re.compile(r"\W?\d[\d\W]*")
_DELIMITERS = ("\t", ";", "|", ",", " ")


@dataclass(frozen=True)
class Layout:
    """The form of a table.

    Attributes:
        start: The number of the first line of data.
        delimiter: A space stands for any run of spaces and tabs.
        width: The cells in a row.
        numeric: The columns that hold numbers.
        names: One for each column, or none.
        counted: A line with the number of rows comes before them, as in PTS.
    """

    start: int
    delimiter: str
    width: int
    numeric: tuple[int, ...]
    names: tuple[str, ...]
    counted: bool


def find_layout(block: bytes) -> Layout | None:
    """The layout of the table that starts with this block; None if it has no row of numbers."""
    lines = block.split(b"\n", 8 * _SAMPLE_LINES)[:-1]
    if any(len(line) > _LONGEST_ROW for line in lines):
        raise FormatError(f"a row is over the size limit of {_LONGEST_ROW:,} bytes")
    texts = {n: line.decode(errors="replace") for n, line in enumerate(lines, 1) if line.strip()}
    body = [n for n, text in texts.items() if text.lstrip()[:1] not in COMMENTS][:_SAMPLE_LINES]
    delimiter = _delimiter([texts[n] for n in body[-20:]])
    rows = {n: _cells(texts[n], delimiter) for n in body}
    numbers = {n: [_is_number(cell) for cell in cells] for n, cells in rows.items()}
    forms = Counter((len(rows[n]), sum(numbers[n])) for n in body if any(numbers[n]))
    if not forms:
        return None
    width, usual = max(forms, key=lambda form: (forms[form], form[1]))
    counts = [n for n in body if usual > 1 and re.fullmatch(r"\s*\d+\s*", texts[n])]
    data = [n for n in body if n not in counts and not _is_heading(rows[n], width, usual)]
    if not data:
        return None
    columns = list(zip(*(rows[n] for n in data if len(rows[n]) == width), strict=True))
    numeric = [c for c, cells in enumerate(columns) if _mostly(_is_number, cells)]
    if len(data) > 1 and _is_numbered_header(rows[data[0]], [rows[n] for n in data[1:]]):
        numeric = [c for c in numeric if rows[data[0]][c]]
        return Layout(data[1], delimiter, width, tuple(numeric), (), False)
    above = [text for n, text in texts.items() if n < data[0] and n not in counts]
    counted = bool(counts) and counts[0] < data[0]
    start = counts[0] if counted and delimiter == " " else data[0]
    names = _names(above, delimiter, width)
    if not names:
        # A coordinate in a spelling that we do not read must be refused, not passed over.
        digits = [c for c, cells in enumerate(columns) if _mostly(_NUMBER_LIKE.fullmatch, cells)]
        numeric = sorted({*numeric, *digits[:3]})
    return Layout(start, delimiter, width, tuple(numeric), names, counted)


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(bool(test(cell)) for cell in present) >= max(len(present), 1)


def _is_number(cell: str) -> bool:
    return bool(is_number(cell.replace(",", ".")))


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.partition(" #")[0].split()
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _delimiter(lines: list[str]) -> str:
    """The one that yields the most numbers. Tabs that only align the columns count as spaces."""
    aligned = len({line.count("\t") for line in lines if "\t" in line}) > 1
    text = "".join(lines)
    present = [d for d in _DELIMITERS if d == " " or (d in text and not (d == "\t" and aligned))]
    if len(present) == 1:
        return " "

    def score(delimiter: str) -> tuple[int, int]:
        cells = [cell for line in lines for cell in _cells(line, delimiter) if cell]
        return sum(map(_is_number, cells)), -len(cells)

    return max(present, key=score)


def _is_heading(cells: list[str], width: int, usual: int) -> bool:
    """A title or a header. A damaged first row is neither, and is refused later."""
    if all(_is_number(cell) or is_missing(cell) for cell in cells):
        return not any(cells)
    count = sum(map(_is_number, cells))
    unlike = count < usual if len(cells) != width else count < max(usual - 1, 1)
    return unlike and not _NUMBER_LIKE.fullmatch(cells[0])


def _is_numbered_header(first: list[str], others: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, after an empty cell for its index."""
    indexed = not first[0]
    if len(first) < 3 or first[indexed:] != [str(i) for i in range(len(first) - indexed)]:
        return False
    return all(row[0].isdecimal() if indexed else "." in row[0] for row in others)


def _names(above: list[str], delimiter: str, width: int) -> tuple[str, ...]:
    """The column names among the lines above the data, which may be in a comment."""
    fallback: list[str] = []
    for line in reversed(above):
        plain = re.sub(r"(?i)^\s*(columns|fields|format)\s*:", "", line.lstrip(COMMENTS + " "))
        for separator in (delimiter, ",", " "):
            names = _cells(UNITS.sub("", plain), separator)
            found = roles(names)
            if found.keys() >= set(XYZ) and len(names) <= width:
                if len(names) == width or [found[axis] for axis in XYZ] == [0, 1, 2]:
                    return (*names, *[""] * (width - len(names)))
                raise FormatError(f"its header names {len(names)} columns, but rows have {width}")
        names = _cells(plain, delimiter)
        if not fallback and len(names) == width and line.lstrip()[:1] not in COMMENTS:
            fallback = names if all(names[1:3]) else []
    return tuple(fallback)
