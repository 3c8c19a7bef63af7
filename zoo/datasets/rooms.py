"""Scans with object instances: raw S3DIS, SGPN's blocks of it, and the user's folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath

import numpy as np

from zoo.datasets.collection import SPLITS, Entry, split_folder, with_splits
from zoo.datasets.folders import all_files
from zoo.datasets.segmented import segmented_entries
from zoo.errors import InputError
from zoo.geometry.formats import read_numbers
from zoo.geometry.formats.checks import FormatError, check_counts, finished, reading
from zoo.geometry.formats.hdf5 import open_hdf5
from zoo.geometry.scans import Scan, scan_of
from zoo.geometry.shape import Shape

S3DIS_CLASSES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
_TEST_AREA = "area_5"


@dataclass(frozen=True, eq=False)
class Room:
    """A shape whose labels are its instances.

    Attributes:
        classes: The class of each instance, where the data set names them.
        published: It is in metres with z up, whatever the user says of their own files.
        channels: float32 [N,9], if it is one of SGPN's blocks and not a whole room.
    """

    shape: Shape
    classes: dict[int, str] = field(default_factory=dict)
    published: bool = False
    channels: np.ndarray | None = None

    def scan(self, up: str | None, unit: str) -> tuple[Scan, np.ndarray]:
        """The scan, and the instance of each of its points; negative if it is not annotated."""
        if self.channels is not None:
            up, unit = "z", "m"
        up = up or ("z" if self.published else None)
        scan = scan_of(self.shape, up, unit, block=self.channels is not None)
        assert self.shape.labels is not None
        instances = self.shape.labels[scan.elements]
        if instances.max() < 0:
            raise InputError(self.shape.source, "none of it is annotated")
        return scan, instances


def room_entries(root: str | PathLike[str]) -> list[Entry[Room]]:
    """A data set's rooms or blocks, with splits. In raw S3DIS, Area_5 is the test."""
    root = Path(root)
    entries = list(_sgpn(root)) or list(_s3dis(root))
    return with_splits(entries) or [
        Entry(entry.name, entry.category, entry.split, entry.files, partial(_own, entry.load))
        for entry in segmented_entries(root)
    ]


def _class_of(name: str) -> str:
    """ "chair" for "chair_3", "Chair.001" or "chair 2"."""
    return re.sub(r"[\s._-]*\d+$", "", name).lower()


def _own(load: Callable[[], Shape]) -> Room:
    shape = load()
    if shape.colours is not None and shape.labels is not None:
        # Colours that only paint the annotation would give it away in training and in scoring.
        painted = np.unique(shape.colours @ [2**16, 2**8, 1])
        if len(painted) <= len(np.unique(shape.labels)):
            shape = replace(shape, colours=None)
    classes = {label: _class_of(name) for label, name in shape.label_names.items()}
    return Room(shape, {label: name for label, name in classes.items() if name})


def _s3dis(root: Path) -> Iterator[Entry[Room]]:
    rooms = defaultdict(list)
    for path in all_files(root):
        if path.parent.name == "Annotations" and path.suffix == ".txt":
            rooms[path.parent.parent].append(path)
    for folder, files in rooms.items():
        name = folder.relative_to(root).as_posix()
        area = (root.resolve() / name).parent.name
        if not re.fullmatch(r"(?i)area_\d+", area):
            area = ""
        split = split_folder(f"{name}/room") or (area and SPLITS[2 * (area.lower() == _TEST_AREA)])
        yield Entry(name, area, split, tuple(files), partial(_s3dis_room, folder, files))


def _s3dis_room(folder: Path, files: list[Path]) -> Room:
    read = {path: read_numbers(path, skip_damaged=True) for path in files}
    tables = {path: table for path, table in read.items() if len(table)}
    for path, table in tables.items():
        if table.shape[1] not in (3, 6):
            raise InputError(path, f"has {table.shape[1]} columns, not x y z r g b")
    if not tables:
        raise InputError(folder, "its annotations hold no points")
    width = min(table.shape[1] for table in tables.values())
    whole = np.concatenate([table[:, :width] for table in tables.values()])
    shape = Shape(
        np.ascontiguousarray(whole[:, :3]),
        colours=np.nan_to_num(whole[:, 3:]).clip(0, 255).astype(np.uint8) if width > 3 else None,
        labels=np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()]),
        label_names={index: path.stem for index, path in enumerate(tables)},
    )
    with reading(str(folder)):
        shape = finished(shape, str(folder))
    # The data set has a few stairs, which its benchmark counts as clutter.
    names = {label: _class_of(name) for label, name in shape.label_names.items()}
    return Room(shape, {k: "clutter" if v == "stairs" else v for k, v in names.items()}, True)


def _sgpn(root: Path) -> Iterator[Entry[Room]]:
    for split in SPLITS:
        listing = root / f"{split}_hdf5_file_list.txt"
        if not listing.is_file():
            continue
        with reading(listing):
            lines = listing.read_text("utf-8-sig", errors="replace").splitlines()
        for line in filter(None, map(str.strip, lines)):
            # The lists hold paths from the folder that their maker ran in.
            parts = PurePosixPath(line).relative_to(PurePosixPath(line).anchor).parts
            tails = [root.joinpath(*parts[i:]) for i in range(len(parts)) if ".." not in parts[i:]]
            path = next((tail for tail in tails if tail.is_file()), root / Path(line).name)
            with open_hdf5(path, "SGPN") as file:
                count = len(file["data"])
                check_counts(points=count)
            for row in range(count):
                name = f"{path.relative_to(root).as_posix()}#{row}"
                yield Entry(name, "", split, (path,), partial(_sgpn_block, path, row))


def _sgpn_block(path: Path, row: int) -> Room:
    with reading(path):
        with open_hdf5(path, "SGPN") as file:
            check_counts(points=file["data"].shape[1])
            data = file["data"][row].astype(np.float32)
            instances, classes = (file[key][row].astype(np.int64) for key in ("pid", "seglabel"))
        if data.shape != (*instances.shape, 9) or classes.shape != instances.shape:
            raise FormatError(f"its blocks are {data.shape}, not 9 channels for each pid")
        if not np.isfinite(data).all():
            raise FormatError(f"block {row} has numbers that are not finite")
        colours = (data[:, 3:6] * 255).round().clip(0, 255).astype(np.uint8)
        shape = Shape(data[:, :3].astype(np.float64), colours=colours, labels=instances)
        shape = finished(shape, f"{path}#{row}")
    ids, first = np.unique(instances, return_index=True)
    known = dict(enumerate(S3DIS_CLASSES))
    names = [known.get(index, "clutter") for index in classes[first].tolist()]
    return Room(shape, dict(zip(ids.tolist(), names, strict=True)), True, data)
