"""Text files of numbers, a block at a time, with no Python step per line.

NumPy finds the words and Arrow converts them; both let other threads run meanwhile.
"""

import codecs
import copy
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from zoo.geometry.formats.checks import ENDS_EARLY, FormatError, whole

if TYPE_CHECKING:
    import pyarrow as pa

BLOCK_BYTES = 2**20
LONGEST_LINE = 2**27
NOT_TEXT = "it is not plain text; save it as ASCII or UTF-8"
# As spreadsheets, R and Microsoft's printf write a missing number.
_MISSING = r"(?i)^(|na|n/a|null|none|[-+]?1\.#(qnan|snan|ind|inf)\d*)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan(\(\w*\))?|inf(inity)?)$"
is_number = re.compile(_NUMBER, re.ASCII).match
is_missing = re.compile(_MISSING, re.ASCII).match


def blocks(file: BinaryIO, line: int = 1, size: int = 0) -> Iterator[tuple[bytes, int]]:
    """The rest of a file in blocks of whole lines, each with the number of its first line.

    Every line ends in a line feed. The file is closed afterwards.
    """
    # Latin-1 passes bytes through, so a comment's encoding never matters.
    with io.TextIOWrapper(file, "latin-1") as text:
        while start := text.read(size or BLOCK_BYTES):
            rest = text.readline(LONGEST_LINE)
            if len(rest) == LONGEST_LINE:
                raise FormatError(f"a line is over the size limit of {LONGEST_LINE:,} bytes")
            block = (start + rest).encode("latin-1").removeprefix(codecs.BOM_UTF8)
            if block[:256].count(0) > len(block[:256]) / 3:
                raise FormatError(NOT_TEXT)
            yield (block if block.endswith(b"\n") else block + b"\n"), line
            line += count_lines(block)


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == 10))


def runs(starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """The ranges of the given starts [R] and lengths [R], one after another."""
    if len(lengths) and (lengths == lengths[0]).all():
        return (starts[:, None] + np.arange(lengths[0]) * step).ravel()
    before = np.cumsum(lengths) - lengths
    return np.repeat(starts - before * step, lengths) + np.arange(lengths.sum()) * step


def to_numbers(cells: "pa.Array", line_of: Callable[[int], int]) -> np.ndarray:
    """float64 [n] from Arrow's binary cells; `line_of` places a cell that is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        valid = pc.match_substring_regex(cells, _NUMBER)
    usable = pc.or_(valid, pc.match_substring_regex(cells, _MISSING))
    if usable.false_count:
        index = int(np.argmin(usable.to_numpy(zero_copy_only=False)))
        raise FormatError(f"line {line_of(index)}: {quoted(cells[index].as_py())} is not a number")
    cells = pc.replace_substring_regex(cells, r"^\+", "")
    return pc.if_else(valid, cells, b"nan").cast(pa.float64()).to_numpy()


def quoted(word: bytes) -> str:
    """A piece of a file, short and safe to print."""
    return repr(word[:40].decode(errors="replace"))


class Words:
    """The words of a block, by line. Comments and blank lines are left out.

    Attributes:
        first: Integer [L], the index of each line's first word.
        counts: Integer [L], how many words each line has.
        lines: Integer [L], each line's number in the file.
    """

    def __init__(self, text: bytes, line: int, comments: bytes = b"#", cut: bytes = b"") -> None:
        """`comments` holds the bytes that start one; a word ends at the byte `cut`."""
        self._text = text
        self._bytes = data = np.frombuffer(text, np.uint8)
        breaks = data == 10
        blank = np.ones(len(data) + 1, bool)
        blank[1:] = breaks | (data == 32) | (data == 9)
        cutting = bool(cut) and cut in text
        if cutting:
            blank[1:] |= data == cut[0]
        edges = np.flatnonzero(blank[1:] != blank[:-1]).reshape(-1, 2)
        if cutting:
            edges = edges.compress(data[edges[:, 0] - 1] != cut[0], axis=0)
        self._edges = edges
        self._breaks = np.flatnonzero(breaks)
        self._line = line
        ends = np.searchsorted(edges[:, 0], self._breaks)
        first = np.concatenate([[0], ends[:-1]])
        for mark in comments:
            if mark in text:
                marked = np.append(np.flatnonzero(data[edges[:, 0]] == mark), len(edges))
                ends = np.minimum(ends, marked[np.searchsorted(marked, first)])
        kept = np.flatnonzero(ends > first)
        self.first, self.counts, self.lines = first[kept], (ends - first)[kept], kept + line

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: slice | np.ndarray) -> "Words":
        part = copy.copy(self)
        part.first, part.counts, part.lines = self.first[rows], self.counts[rows], self.lines[rows]
        return part

    def line(self, row: int) -> bytes:
        """One whole line, with its comment."""
        start = self._edges[self.first[row], 0]
        return self._text[start : self._breaks[self.lines[row] - self._line]].strip()

    def starting(self, keyword: bytes) -> "Words":
        """The lines whose first word is `keyword`, in either case."""
        start, end = self._edges[self.first].T
        rows = np.flatnonzero(end - start == len(keyword))
        for offset, letter in enumerate(keyword):
            rows = rows[(self._bytes[start[rows] + offset] | 32) == letter]
        return self[rows]

    def cells(self, words: np.ndarray) -> "pa.Array":
        """The words with the given indices [n], as Arrow's binary cells."""
        import pyarrow as pa

        # The edges are Arrow's offsets as they stand: even cells are words, odd ones the gaps.
        offsets = self._edges.ravel() if len(self._edges) else np.zeros(1, np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._text)]
        everything = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        even = pa.py_buffer(words.astype(np.int64, copy=False) * 2)
        return everything.take(pa.Array.from_buffers(pa.int64(), len(words), [None, even]))

    def numbers(self, words: np.ndarray) -> np.ndarray:
        """float64, of the same shape as the word indices."""
        flat = words.ravel()
        values = to_numbers(self.cells(flat), lambda cell: self._line_of(flat[cell]))
        return values.reshape(words.shape)

    def integers(self, words: np.ndarray, what: str) -> np.ndarray:
        return whole(self.numbers(words), what)

    def columns(self, start: int, count: int, problem: str) -> np.ndarray:
        """float64 [L,count]: each line's words from `start` on."""
        self.require(start + count, problem)
        return self.numbers(self.first[:, None] + np.arange(start, start + count))

    def require(self, counts: int | np.ndarray, problem: str) -> None:
        """Refuses the first line that has fewer words than `counts`."""
        short = self.counts < counts
        if short.any():
            raise FormatError(f"line {self.lines[short.argmax()]}: {problem}")

    def _line_of(self, word: int) -> int:
        return self._line + int(np.searchsorted(self._breaks, self._edges[word, 0]))


class Lines:
    """Hands out a file's lines by count, for formats whose header says how many follow."""

    def __init__(self, source: Iterable[tuple[bytes, int]]) -> None:
        self._blocks = (Words(text, line) for text, line in source)
        self._rest: Words | None = None

    def take(self, count: int, what: str) -> Iterator[Words]:
        """The next `count` lines, in one or more parts."""
        left = count
        while left:
            if not self.more():
                raise FormatError(f"{ENDS_EARLY}, after {count - left:,} of {count:,} {what}")
            assert self._rest is not None
            part, self._rest = self._rest[:left], self._rest[left:]
            left -= len(part)
            yield part

    def more(self) -> bool:
        if not self._rest:
            self._rest = next((words for words in self._blocks if words), None)
        return self._rest is not None
