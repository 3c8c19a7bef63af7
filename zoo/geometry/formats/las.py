"""LAS and LAZ surveys, through laspy."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    NO_GEOMETRY,
    FormatError,
    check_counts,
    malformed,
)
from zoo.geometry.formats.fields import XYZ, named_cloud, roles
from zoo.geometry.shape import Shape

_CHUNK = 2**19
_RECORD_HEADER_BYTES = 54


def read(path: Path) -> Shape:
    import laspy

    size = path.stat().st_size
    _check_header(path, size)
    # The parallel decompressor ends the process on some damaged files.
    backend = laspy.LazBackend.Lazrs
    with malformed("LAS"), laspy.open(path, read_evlrs=False, laz_backend=backend) as file:
        header, count = file.header, file.header.point_count
        check_counts(points=count)
        if not count:
            raise FormatError(NO_GEOMETRY)
        if header.are_points_compressed:
            _check_chunk_table(path, size, header.offset_to_point_data, count)
        elif size < header.offset_to_point_data + count * header.point_format.size:
            raise FormatError(f"{ENDS_EARLY}, within its {count:,} points")
        # The dimensions X, Y and Z are integers; x, y and z have the scale and offset applied.
        names = [*XYZ, *header.point_format.dimension_names]
        columns: dict[str, np.ndarray] = {}
        for start in range(0, count, _CHUNK):
            chunk = file.read_points(_CHUNK)
            for position in roles(names).values():
                values = np.asarray(chunk[names[position]])
                if not start:
                    columns[names[position]] = np.empty(count, values.dtype)
                columns[names[position]][start : start + _CHUNK] = values
    cloud = named_cloud(columns)
    # Every point format has a class, and many have a colour, whether or not they were filled in.
    if cloud.colours is not None and not cloud.colours.any():
        cloud = replace(cloud, colours=None)
    if "classification" in columns and not np.ptp(columns["classification"]):
        cloud = replace(cloud, labels=None)
    return cloud


def _check_header(path: Path, size: int) -> None:
    """laspy trusts the count of variable-length records, and would loop over billions."""
    with path.open("rb") as file:
        start = file.read(104)
    if len(start) < 104:
        raise FormatError(ENDS_EARLY if start else NO_GEOMETRY)
    if not start.startswith(b"LASF"):
        raise FormatError("not a LAS file: it does not start with 'LASF'")
    points_at, records = struct.unpack_from("<II", start, 96)
    if not records * _RECORD_HEADER_BYTES <= points_at <= size:
        raise FormatError(f"{ENDS_EARLY}, within its header")


def _check_chunk_table(path: Path, size: int, points_at: int, count: int) -> None:
    """lazrs allocates by the table's length, and ends the process if that fails."""
    with path.open("rb") as file:
        file.seek(points_at)
        table = int.from_bytes(file.read(8), "little", signed=True)
        if table == -1:
            file.seek(size - 8)
            table = int.from_bytes(file.read(8), "little", signed=True)
        if not points_at <= table <= size - 8:
            raise FormatError(f"{ENDS_EARLY}, within its {count:,} points")
        file.seek(table + 4)
        if int.from_bytes(file.read(4), "little") > count + 1:
            raise FormatError("its table of compressed chunks is damaged")
