"""What a file's columns mean: by their names, or by their values where they have none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from zoo.geometry.formats.checks import FormatError, whole
from zoo.geometry.shape import Shape

XYZ, RGB, NORMAL = ("x", "y", "z"), ("red", "green", "blue"), ("nx", "ny", "nz")
MOST_FLAT_COLOURS = 256
UNITS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]")
# In order of preference: the finer annotation comes first.
_LABELS = (
    "part parts partid partlabel partlabels partname instance instanceid instancelabel "
    "instancelabels seg segid seglabel segment segmentid segmentation label labels labelid pid "
    "objectid semantic semanticlabel class classid classification category categoryid"
)
_SURVEY = {"x": "easting east", "y": "northing north", "z": "elevation elev height altitude"}
_SPELLINGS = {
    **{
        a: f"{a} pos{a} position{a} point{a} p{a} {a}coord {a}coordinate coord{a} {a}pos "
        f"{a}m {a}mm {a}cm points{i} {_SURVEY[a]}"
        for i, a in enumerate(XYZ)
    },
    **{f"n{a}": f"n{a} normal{a} norm{a} {a}normal normals{i}" for i, a in enumerate(XYZ)},
    **{c: f"{c} {c[0]} diffuse{c} {c[0]}f color{c[0]} colour{c[0]}" for c in RGB},
    "packed": "rgb rgba",
    "label": _LABELS,
}


def roles(names: Iterable[str]) -> dict[str, int]:
    """The position of the column for each of x, y, z, nx, ny, nz, red, green, blue, packed, label.

    Case, punctuation, units in brackets and CloudCompare's `scalar_` do not count.
    """
    found: dict[str, int] = {}
    for position, name in enumerate(names):
        plain = re.sub(r"[^a-z0-9]", "", UNITS.sub("", name).lower())
        found.setdefault(plain.removeprefix("scalar"), position)
    chosen = {
        role: next((found[word] for word in spellings.split() if word in found), None)
        for role, spellings in _SPELLINGS.items()
    }
    return {role: position for role, position in chosen.items() if position is not None}


def by_role(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The columns that mean something to us, under their roles."""
    names = list(columns)
    return {role: columns[names[position]] for role, position in roles(names).items()}


def no_coordinates(names: Iterable[str]) -> FormatError:
    listed = ", ".join(repr(name[:20]) for name in list(names)[:12]) or "none"
    return FormatError(f"three coordinates are needed, named x, y and z; the columns are {listed}")


def named_cloud(columns: Mapping[str, np.ndarray]) -> Shape:
    """A cloud from named columns, each [N]."""
    known = by_role(columns)
    if not known.keys() >= set(XYZ):
        raise no_coordinates(columns)
    if len({len(column) for column in known.values()}) > 1:
        raise FormatError("its columns differ in length")
    has_normals = known.keys() >= set(NORMAL)
    return Shape(
        stacked([known[axis] for axis in XYZ], np.float64),
        colours=colours_of(known),
        normals=stacked([known[axis] for axis in NORMAL], np.float32) if has_normals else None,
        labels=labels_of(known),
    )


def unnamed_cloud(columns: Sequence[np.ndarray], intensity_first: bool = False) -> Shape:
    """A cloud from columns [N] that start with x, y, z.

    Three more are normals if they have unit length, and colour if they are integers from 0 to
    255. `intensity_first` settles seven columns that fit either way, as x, y, z, i, r, g, b.
    """
    if len(columns) < 3:
        raise FormatError(f"three coordinates are needed, but each row has {len(columns)}")
    points = stacked(columns[:3], np.float64)
    colours = normals = None
    start = 4 if intensity_first and len(columns) in (7, 10) else 3
    while start + 3 <= len(columns):
        three = columns[start : start + 3]
        if normals is None and _unit_length(three):
            normals, start = stacked(three, np.float32), start + 3
        elif colours is None and all(_is_bytes(column) for column in three):
            colours, start = to_colours(three, 255), start + 3
        else:
            start += 1
    return Shape(points, colours=colours, normals=normals)


def stacked(columns: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    return np.stack(columns, axis=1, dtype=dtype, casting="unsafe")


def colours_of(known: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """uint8 [n,3] from columns by role, if they hold a colour."""
    if known.keys() >= set(RGB):
        return to_colours([known[channel] for channel in RGB])
    if "packed" not in known:
        return None
    packed = known["packed"]
    # The Point Cloud Library keeps the three bytes in the bits of a float32. As text, they are
    # written either as that float or as an integer.
    if packed.dtype == np.float32 or not (packed == packed.astype(np.uint32)).all():
        packed = packed.astype(np.float32).view(np.uint32)
    bits = packed.astype(np.uint32)
    return stacked([bits >> shift & 255 for shift in (16, 8, 0)], np.uint8)


def labels_of(known: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """int64 [n] from columns by role. Fractions under a label's name are scores, not labels."""
    with suppress(FormatError):
        return label_ids(known["label"]) if "label" in known else None
    return None


def to_colours(channels: Sequence[np.ndarray], full: float | None = None) -> np.ndarray:
    """uint8 [n,3] from three channels [n] that run to `full`: by default 1, 255 or 65,535."""
    if full is None:
        top = max(np.fmax.reduce(channel, initial=0) for channel in channels)
        full = 65535 if top > 255 else 1 if top <= 1 and channels[0].dtype.kind == "f" else 255
    colours = np.empty((len(channels[0]), 3), np.uint8)
    for index, channel in enumerate(channels):
        if channel.dtype != np.uint8 or full != 255:
            channel = np.nan_to_num(channel * np.float32(255 / full), copy=False)
            channel = channel.clip(0, 255, out=channel).round(out=channel)
        colours[:, index] = channel
    return colours


def label_ids(values: np.ndarray) -> np.ndarray:
    """int64 [n]. A missing value is "not annotated"."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), -1, values)
    return whole(values, "a label")


def colour_labels(colours: np.ndarray) -> np.ndarray | None:
    """An id [n] for each of a few flat colours [n,3]; None for one colour or a photograph's."""
    packed = colours.astype(np.int32) @ np.array([65536, 256, 1], np.int32)
    most = min(MOST_FLAT_COLOURS, max(len(packed) // 4, 8))
    if len(np.unique(packed[:: len(packed) // 4096 + 1])) > most:
        return None
    distinct = np.unique(packed)
    return np.searchsorted(distinct, packed) if 1 < len(distinct) <= most else None


def _is_bytes(column: np.ndarray) -> bool:
    return bool(((column == column.astype(np.uint8)) | np.isnan(column)).all())


def _unit_length(three: Sequence[np.ndarray]) -> bool:
    step = len(three[0]) // 65536 + 1
    lengths = np.linalg.norm(stacked([column[::step] for column in three], np.float64), axis=1)
    # Estimators leave a zero or NaN where they found no normal.
    unit, known = np.abs(lengths - 1) < 0.02, lengths > 0
    return bool(unit.any() and unit.sum() >= 0.99 * known.sum())
