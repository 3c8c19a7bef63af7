"""The shape files in a user's folder, and the categories and splits that its sub-folders name."""

import logging
import os
import re
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath

from zoo.datasets.collection import SPLITS, Entry, split_folder, with_splits
from zoo.errors import InputError
from zoo.geometry.formats import SUFFIXES, read_shape, referenced_files
from zoo.geometry.formats.labels import LISTS_ENDING, SHAPE_FOLDERS
from zoo.geometry.formats.reader import ADVICE
from zoo.geometry.formats.table import has_rows
from zoo.geometry.shape import Shape
from zoo.outputs import without_results

_JUNK_FOLDERS = ("__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information")
_NOTES = re.compile(r"(?i)(read_?me|licen[cs]e|copying|changelog|citation)\.txt")
log = logging.getLogger(__name__)


def all_files(root: Path) -> list[Path]:
    """Every file under a folder, sorted, but for hidden ones and what archivers leave behind.

    Our own results are left out too, unless the folder holds nothing else.
    """
    return without_results(_walk(root))


def _walk(root: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        if Path(error.filename) == root:
            raise InputError(root, error.strerror or str(error)) from error
        log.warning("skipped %s: %s", error.filename, error.strerror)

    files = []
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name not in _JUNK_FOLDERS and not _loops(here / name)
        ]
        files += [here / name for name in names if not name.startswith((".", "~$"))]
    return sorted(files)


def shape_files(root: str | PathLike[str]) -> list[Path]:
    """The shape files under a folder, sorted; for a file, that file.

    Label files, notes and lists are left out. Damaged shapes, and formats that need converting,
    stay, so that whoever reads them reports them.
    """
    root = Path(root)
    if root.is_file():
        return [root]
    files = _walk(root)
    lists = {path.with_name(path.stem + LISTS_ENDING) for path in files}
    return without_results(path for path in files if path not in lists and _is_shape(path))


def shape_entries(root: str | PathLike[str]) -> list[Entry[Shape]]:
    """A folder's shapes, with categories and splits. Label files are not read."""
    root = Path(root)
    return with_splits(
        Entry(
            name,
            category_of(name),
            split_folder(name),
            (path, *referenced_files(path)),
            partial(read_shape, path),
        )
        for name, path in named_shape_files(root).items()
    )


def named_shape_files(root: Path) -> dict[str, Path]:
    """The shape files by their relative POSIX paths. There is at least one."""
    files = shape_files(root)
    if not files:
        raise InputError(root, f"holds no shape files ({' '.join(SUFFIXES)})")
    folder = root.parent if root.is_file() else root
    return {path.relative_to(folder).as_posix(): path for path in files}


def category_of(name: str) -> str:
    """The outermost folder of a relative path that is not a split or `shapes`, if there is one."""
    folders = PurePosixPath(name).parent.parts
    return next((f for f in folders if f.lower() not in (*SPLITS, *SHAPE_FOLDERS)), "")


def _loops(folder: Path) -> bool:
    """Whether a folder is a link back to one that the walk is already inside."""
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in folder.parents)


def _is_shape(path: Path) -> bool:
    suffix = path.suffix.lower()
    if _NOTES.fullmatch(path.name):
        return False
    # These two suffixes are as often notes, lists and metadata as they are points.
    return has_rows(path) if suffix in (".txt", ".csv") else suffix in SUFFIXES or suffix in ADVICE
