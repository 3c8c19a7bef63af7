"""Shape files, read in their own order and coordinates. `docs/formats.md` states the rules."""

from zoo.geometry.formats.arrays import shape_from_array
from zoo.geometry.formats.labels import label_file, read_labelled, read_labels
from zoo.geometry.formats.reader import SUFFIXES, read_shape, referenced_files
from zoo.geometry.formats.table import read_numbers
from zoo.geometry.formats.writer import write_ply

__all__ = [
    "SUFFIXES",
    "label_file",
    "read_labelled",
    "read_labels",
    "read_numbers",
    "read_shape",
    "referenced_files",
    "shape_from_array",
    "write_ply",
]
