"""Arrays derived from files, stored under a hash of the files' content."""

import hashlib
import logging
import os
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from tqdm import tqdm

from zoo.datasets.collection import Entry
from zoo.errors import InputError, ZooError
from zoo.files import replacing

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
MEMORY_BYTES = 512 * 2**20
log = logging.getLogger(__name__)


def cache_root() -> Path:
    """`$ZOO_CACHE`, or `shape-zoo` in the user's cache folder."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("ZOO_CACHE") or user / "shape-zoo")


def file_digest(path: Path) -> str:
    """SHA-256 of a file. One that holds many shapes is read once."""
    try:
        status = path.stat()
        return _digest(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error


@lru_cache(maxsize=256)
def _digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_key(entry: Entry[T]) -> str:
    """A hash of what an entry holds, whatever its files are called."""
    row = entry.name.rpartition("#")[2] if "#" in entry.name else ""
    parts = [row, *(path.suffix.lower() + file_digest(path) for path in entry.files)]
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()


def cached(recipe: str, key: str, derive: Callable[[], Arrays], compress: bool = False) -> Arrays:
    """The stored arrays, derived again if they are absent or damaged.

    Args:
        recipe: Names the derivation, its version and every setting that changes its result.
        key: A hash of the input.
        derive: Makes the arrays.
        compress: Deflate them on disk.
    """
    name = hashlib.sha256(f"{recipe}\0{key}".encode()).hexdigest()
    path = cache_root() / "arrays" / name[:2] / f"{name[2:40]}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
            # The members have checksums, but the list of them has none.
            if stored.zip.comment == _layout(arrays):
                return arrays
    except Exception as error:  # Damage surfaces as any of a dozen zip, zlib and header errors.
        log.debug("deriving %s: %r", path, error)
    arrays = {field: np.asarray(array) for field, array in derive().items()}
    try:
        _store(path, arrays, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
    except OSError as error:
        cause = f"cannot be written ({error.strerror}); set ZOO_CACHE to another folder"
        raise ZooError(f"the cache in {cache_root()} {cause}") from error
    return arrays


def _store(path: Path, arrays: Arrays, method: int) -> None:
    with (
        replacing(path, durable=False) as partial,
        zipfile.ZipFile(partial, "w", method, compresslevel=1) as archive,
    ):
        archive.comment = _layout(arrays)
        for field, array in arrays.items():
            with archive.open(f"{field}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _layout(arrays: Arrays) -> bytes:
    return repr([(field, a.shape, a.dtype.str) for field, a in arrays.items()]).encode()


class Prepared(Generic[T]):
    """A data set's derived arrays, streamed from the cache through a bounded memory.

    Entries that cannot be read are logged, listed in `skipped`, and left out. The arguments are
    those of `cached`; `derive` takes what an entry loads.

    Attributes:
        entries: The usable entries, in the order given.
        keys: The content hash of each.
        skipped: Why each of the others was left out.
    """

    def __init__(
        self,
        entries: Sequence[Entry[T]],
        recipe: str,
        derive: Callable[[T], Arrays],
        compress: bool = False,
    ) -> None:
        self._recipe, self._derive, self._compress = recipe, derive, compress
        self._memory: OrderedDict[str, Arrays] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()
        self.entries: list[Entry[T]] = []
        self.keys: list[str] = []
        self.skipped: list[InputError] = []
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            # In slices, since `map` holds a future for everything that it is given.
            slices = (entries[start : start + 1024] for start in range(0, len(entries), 1024))
            outcomes = (outcome for some in slices for outcome in pool.map(self._prepare, some))
            progress = tqdm(outcomes, "Reading", len(entries), leave=False, disable=None)
            for entry, outcome in zip(entries, progress, strict=True):
                if isinstance(outcome, InputError):
                    log.warning("skipped %s", outcome)
                    self.skipped.append(outcome)
                else:
                    self.entries.append(entry)
                    self.keys.append(outcome)
        if entries and not self.entries:
            raise ZooError(f"none of the {len(entries)} shapes can be used; {self.skipped[0]}")

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Arrays]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Arrays:
        """One entry's arrays. They are shared: do not write to them."""
        return self._fetch(self.entries[index], self.keys[index])

    def fingerprint(self) -> dict[str, str]:
        """Each entry's name and a short hash of its content."""
        return {entry.name: key[:16] for entry, key in zip(self.entries, self.keys, strict=True)}

    def _prepare(self, entry: Entry[T]) -> str | InputError:
        try:
            key = content_key(entry)
            self._fetch(entry, key)
        except InputError as error:
            return error
        return key

    def _fetch(self, entry: Entry[T], key: str) -> Arrays:
        with self._lock:
            if key in self._memory:
                return self._memory[key]
        arrays = cached(self._recipe, key, lambda: self._derive(entry.load()), self._compress)
        with self._lock:
            if key not in self._memory:
                self._memory[key] = arrays
                self._bytes += _size(arrays)
            while self._bytes > MEMORY_BYTES:
                self._bytes -= _size(self._memory.popitem(last=False)[1])
        return arrays


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())
