"""Folders of results, where nothing of the user's and no other input's result is overwritten.

Each folder keeps a ledger, one JSON line per change, of the files that were written there and of
what they answer. The same question again replaces its own files, unless the user has edited them.
"""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from zoo.errors import InputError
from zoo.files import replacing

FORMAT = 1
LEDGER = ".zoo-results"
_LONGEST_STEM = 200  # Bytes. It leaves room for a number and a suffix in a name of 255.


def without_results(files: Iterable[Path]) -> list[Path]:
    """The files that are not our own results, or all of them if there is nothing else."""
    listed = list(files)
    ledgers = {folder: _Ledger(folder) for folder in {file.parent for file in listed}}
    return [file for file in listed if file.name not in ledgers[file.parent].owners] or listed


class Outputs:
    """Writes results under `root`. `inputs` are never replaced, even if they were once results."""

    def __init__(self, root: Path, inputs: Iterable[Path] = ()) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(root, "is a file; --out must be a folder")
        self._root = root
        self._inputs = {os.path.realpath(path) for path in inputs}
        self._ledgers: dict[Path, _Ledger] = {}

    def write(
        self, stem: Path, owner: str, writers: Mapping[str, Callable[[Path], None]]
    ) -> list[Path]:
        """Writes one file per suffix, all with one stem, and returns them.

        Args:
            stem: Relative to the root. It gets a number if the name is taken.
            owner: Equal for two calls only if the later result supersedes the earlier.
        """
        from filelock import FileLock

        folder = self._root / stem.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            ledger = self._ledgers.get(folder) or self._ledgers.setdefault(folder, _Ledger(folder))
            with FileLock(folder / f"{LEDGER}.lock"):  # Calls may run side by side.
                ledger.read()
                names = self._free_names(ledger, stem.name, owner, list(writers))
                ledger.add(owner, dict.fromkeys(names))
            for name, writer in zip(names, writers.values(), strict=True):
                with replacing(folder / name, durable=False) as partial:
                    writer(partial)
            ledger.add(owner, {name: _stamp(folder / name) for name in names})
        except OSError as error:
            raise InputError(folder, f"cannot be written: {error.strerror or error}") from error
        return [folder / name for name in names]

    def _free_names(
        self, ledger: "_Ledger", stem: str, owner: str, suffixes: list[str]
    ) -> list[str]:
        """A whole stem is claimed, or our `chair.seg` would become the labels of their chair."""
        short = os.fsdecode(os.fsencode(stem)[:_LONGEST_STEM])
        for candidate in itertools.chain([short], (f"{short}-{n}" for n in itertools.count(2))):
            names = [candidate + suffix for suffix in suffixes]
            present = {name for name in names if os.path.lexists(ledger.folder / name)}
            taken = present | ledger.stems.get(candidate.casefold(), set())
            if all(self._may_replace(ledger, name, owner) for name in taken):
                break
        return names

    def _may_replace(self, ledger: "_Ledger", name: str, owner: str) -> bool:
        path = ledger.folder / name
        holder, stamp = ledger.owners.get(name, ("", None))
        if not os.path.lexists(path):
            return holder == owner or not holder or stamp is not None  # Else it is being written.
        unedited = stamp is None or stamp == _stamp(path)
        return holder == owner and unedited and os.path.realpath(path) not in self._inputs


class _Ledger:
    """What one folder holds.

    Attributes:
        owners: The owner of each result, and its stamp once it has been written.
        stems: The names of the folder's files and of its results, by their case-folded stem.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.owners: dict[str, tuple[str, str | None]] = {}
        self.stems: defaultdict[str, set[str]] = defaultdict(set)
        self._offset = 0
        for path in folder.iterdir():
            self.stems[path.stem.casefold()].add(path.name)
        self.read()

    def read(self) -> None:
        """Takes in the lines that have been added since the last reading."""
        if not (self.folder / LEDGER).is_file():
            return
        with (self.folder / LEDGER).open("rb") as file:
            file.seek(self._offset)
            lines = file.readlines()
            self._offset = file.tell()
        for line in lines:
            try:
                change = json.loads(line)
                for name, stamp in change["files"].items():
                    self.owners[name] = change["owner"], stamp
                    self.stems[Path(name).stem.casefold()].add(name)
            except (ValueError, KeyError, TypeError):
                continue  # A torn line. Its files then count as the user's, and stay.

    def add(self, owner: str, stamps: Mapping[str, str | None]) -> None:
        with (self.folder / LEDGER).open("a", encoding="ascii") as file:
            file.write(json.dumps({"format": FORMAT, "owner": owner, "files": stamps}) + "\n")


def _stamp(path: Path) -> str:
    status = path.lstat()
    return f"{status.st_size} {status.st_mtime_ns}"
