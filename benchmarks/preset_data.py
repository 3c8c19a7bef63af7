"""Writes the folder that `parts-any` is trained on: `python -m benchmarks.preset_data DIR`.

DIR holds ShapeNetPart, COSEG and LabeledPSB. It gains `AnyParts`.
"""

import argparse
import shutil
from pathlib import Path

from zoo.datasets.generated import KINDS, write_collection
from zoo.datasets.segmented import segmented_entries

_MOST = 48
"""Training shapes of one category, so that the large ones do not drown Labeled-PSB's."""


def any_parts(data: Path) -> None:
    """Every segmented set as one folder, with a sub-folder per category and its own splits."""
    for source in ("ShapeNetPart", "COSEG", "LabeledPSB"):
        for entry in segmented_entries(data / source):
            folder = data / "AnyParts" / f"{source} {entry.category}" / entry.split
            folder.mkdir(parents=True, exist_ok=True)
            if entry.split != "train" or len(list(folder.iterdir())) < 2 * _MOST:
                for file in entry.files:
                    shutil.copy(file, folder)
    write_collection(data / "AnyParts", list(KINDS), 40)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.preset_data", description=__doc__)
    parser.add_argument("data", type=Path)
    any_parts(parser.parse_args().data)


if __name__ == "__main__":
    main()
