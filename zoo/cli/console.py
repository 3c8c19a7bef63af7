"""What the command line prints: answers on standard output, and one line per failure."""

import io
import json
import math
import os
import sys
import traceback
from collections.abc import Sequence
from os import PathLike
from typing import Any, TextIO

from zoo.errors import InputError, ZooError
from zoo.quiet import DEBUG


class Console:
    """Prints either the JSON or the text of each answer, and remembers whether anything failed."""

    def __init__(self, stream: TextIO, as_json: bool) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # File names need not be valid text.
        self._stream, self.json, self.failed = stream, as_json, False

    def text(self, line: str) -> None:
        """A line for people. With --json it goes to standard error."""
        print(line, file=sys.stderr if self.json else self._stream, flush=True)

    def value(self, value: object) -> None:
        """One line of strict JSON, in which a number that is not finite is null."""
        try:
            line = json.dumps(value, allow_nan=False, default=_plain)
        except ValueError:
            line = json.dumps(_finite(value), default=_plain)
        print(line, file=self._stream, flush=True)

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            self.text("  ".join(cells).rstrip())

    def fail(self, error: Exception, source: str | PathLike[str] | None = None) -> None:
        """Prints an error as one line, which names `source` if the error names no file."""
        self.failed = True
        if os.environ.get(DEBUG):
            traceback.print_exception(error)
        if isinstance(error, ZooError):
            message = str(error)
        elif isinstance(error, OSError):
            message, source = error.strerror or str(error), error.filename or source
        elif isinstance(error, MemoryError):
            message = "there is not enough memory"
        else:
            first = str(error).strip().partition("\n")[0]
            message = f"{type(error).__name__}: {first} (set {DEBUG}=1 for the traceback)"
        if source is not None and not isinstance(error, InputError):
            message = f"{source}: {message}"
        message = message.partition("\n  In call to configurable")[0]  # gin appends its call sites.
        print("zoo:", " ".join(message.splitlines()), file=sys.stderr, flush=True)


def _plain(value: Any) -> Any:
    return _finite(value.tolist()) if hasattr(value, "tolist") else os.fspath(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
