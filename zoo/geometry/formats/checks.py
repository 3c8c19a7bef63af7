"""The limits and the refusals that all readers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.geometry.shape import Shape

MAX_POINTS = 50_000_000
MAX_FACES = 25_000_000
MAX_BYTES = 8 * 2**30
NO_GEOMETRY = "the file holds no geometry"
ENDS_EARLY = "the file ends early"


class FormatError(Exception):
    """A cause, raised where the file's name is not at hand. `reading` adds the name."""


@contextmanager
def reading(source: Path | str) -> Iterator[None]:
    """Turns whatever is wrong with a file, or an array called `source`, into an `InputError`."""
    try:
        if isinstance(source, Path):
            check_file(source)
        # Missing returns are NaN, and arithmetic on them is expected.
        with np.errstate(all="ignore"):
            yield
    except FormatError as error:
        raise InputError(source, str(error)) from error
    except OSError as error:
        raise InputError(source, error.strerror or str(error)) from error
    except MemoryError as error:
        raise InputError(source, "there is not enough memory to read it") from error


@contextmanager
def malformed(kind: str) -> Iterator[None]:
    """Wraps a library's reader, which reports damage as any exception at all."""
    try:
        yield
    except (FormatError, InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        detail = "".join(c if c.isprintable() else " " for c in detail[:160])
        raise FormatError(f"not a valid {kind} file: {detail or 'it is damaged'}") from error


def check_file(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise FormatError("it is a folder" if path.is_dir() else "it is not an ordinary file")
    check_bytes(size)


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"{size:,} bytes is over the size limit of {MAX_BYTES:,}")


def check_counts(points: int = 0, faces: int = 0) -> None:
    """Refuses counts past the limits. Call it before allocating by them."""
    for count, limit, word in ((points, MAX_POINTS, "points"), (faces, MAX_FACES, "faces")):
        if count < 0:
            raise FormatError(f"it claims to hold {count} {word}")
        if count > limit:
            raise FormatError(f"{count:,} {word} is over the size limit of {limit:,}")


def finished(shape: Shape, source: str) -> Shape:
    """The shape under its name, once it is known to hold something."""
    shape = replace(shape, source=source)
    if not len(shape.points):
        raise FormatError(NO_GEOMETRY)
    if not shape.finite.any():
        raise FormatError("no point has three finite coordinates")
    return shape


def whole(values: np.ndarray, what: str) -> np.ndarray:
    """int64 of the same shape, from numbers that may be written as floats."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    wrong = (values != np.rint(values)) | (np.abs(values) > 2**53)
    if wrong.any():
        raise FormatError(f"{what} must be a whole number, but one is {values[wrong][0]:g}")
    return values.astype(np.int64)
