"""Writes the folders that three presets train on: `python -m benchmarks.preset_data DIR`.

DIR holds ShapeNetPart, COSEG, LabeledPSB and ModelNet10. It gains `AnyParts`, `ChairKeypoints` and
`GeneratedRooms`.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zoo
from benchmarks.chair_marks import marked_chair
from zoo.datasets.classes import class_set
from zoo.datasets.collection import Entry, of_category, of_split
from zoo.datasets.generated import KINDS, generate_room, write_collection
from zoo.datasets.generated.scanning import scanned
from zoo.datasets.segmented import segmented_entries
from zoo.geometry.formats import write_ply
from zoo.geometry.poses import upright
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.tasks.part_predictor import Segmentation

_MOST = 48
"""Training shapes of one category, so that the large ones do not drown Labeled-PSB's."""
_SHAPENET_CHAIR = np.array(["", "back", "seat", "leg", "arm"])
_MODELNET_CHAIRS, _GENERATED_CHAIRS, _ROOMS = 300, 150, 80


def any_parts(data: Path, out: Path) -> None:
    """Every segmented set as one folder, with a sub-folder per category and its own splits."""
    for source in ("ShapeNetPart", "COSEG", "LabeledPSB"):
        for entry in segmented_entries(data / source):
            folder = out / f"{source} {entry.category}" / entry.split
            folder.mkdir(parents=True, exist_ok=True)
            if entry.split != "train" or len(list(folder.iterdir())) < 2 * _MOST:
                for file in entry.files:
                    shutil.copy(file, folder)
    write_collection(out, list(KINDS), 40)


def chair_keypoints(data: Path, out: Path) -> None:
    """Generated and real chairs to train on. Only ShapeNetPart's are held out."""
    write_collection(out, "chair", _GENERATED_CHAIRS, val=0, test=0)
    for entry, points, names in _chairs_in_parts(data):
        if marked := marked_chair(points, names):
            path = out / entry.split / f"real_{entry.files[0].stem}.ply"
            write_ply(path, Shape(marked[0]))
            np.savetxt(path.with_suffix(".keypoints"), marked[1], "%.6g")


def _chairs_in_parts(data: Path) -> Iterator[tuple[Entry[Shape], np.ndarray, np.ndarray]]:
    """Y-up points [N,3] and their parts' names [N]. ModelNet's are labelled by `parts-chair`."""
    for entry in of_category(segmented_entries(data / "ShapeNetPart"), "chair", data):
        shape = entry.load()
        yield entry, shape.points, _SHAPENET_CHAIR[shape.labels]
    model, listed = zoo.load("parts-chair"), class_set(data / "ModelNet10").entries
    for entry in of_split(of_category(listed, "chair", data), "train", data)[:_MODELNET_CHAIRS]:
        points = sample(entry.load(), 4096).points @ upright("z", "y")
        result = model.predict(points, up="y")
        assert isinstance(result, Segmentation)
        yield entry, points, np.array(result.names)[result.labels]


def generated_rooms(_data: Path, out: Path) -> None:
    for seed in range(_ROOMS):
        # Half stay clean, as from a laser scanner.
        room = scanned(generate_room(seed, density=1200), seed) if seed % 2 else generate_room(seed)
        write_ply(out / "train" / f"room_{seed:03d}.ply", room, room.labels, names=room.label_names)


WRITERS = {
    "AnyParts": any_parts,
    "ChairKeypoints": chair_keypoints,
    "GeneratedRooms": generated_rooms,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.preset_data", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=WRITERS, action="append", help="write just this folder")
    arguments = parser.parse_args()
    for name in arguments.only or WRITERS:
        WRITERS[name](arguments.data, arguments.data / name)


if __name__ == "__main__":
    main()
