"""A room scan in the frame that blocks are cut in: metres, z up, and the floor at 0."""

import logging
from dataclasses import dataclass

import numpy as np

from zoo.errors import InputError
from zoo.geometry.poses import AXES, upright
from zoo.geometry.sampling import Samples, element_weights, sample, triangle_vectors
from zoo.geometry.shape import Shape

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
SMALLEST, TALLEST, WIDEST = 1.2, 15.0, 2000.0
"""In metres: the least diagonal, the greatest height and the greatest width of a scan."""
_STOREY = (1.8, 4.5)
_MESH_DENSITY, _MESH_SAMPLES = 1500, 5_000_000
_CHUNK = 2**20
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Scan:
    """The finite points of a cloud, or points spread over a mesh.

    Attributes:
        points: float32 [N,3], in metres, from the floor's lowest corner.
        colours: uint8 [N,3], or None.
        elements: Integer [N], the point or face of the shape that each came from.
        up: The shape's own up axis.
    """

    points: np.ndarray
    colours: np.ndarray | None
    elements: np.ndarray
    up: str = "z"

    def part(self, rows: np.ndarray) -> "Scan":
        colours = None if self.colours is None else self.colours[rows]
        return Scan(self.points[rows], colours, self.elements[rows], self.up)


def scan_of(shape: Shape, up: str | None = None, unit: str = "m", block: bool = False) -> Scan:
    """Raises `InputError` if the shape is not of a room's size in that unit.

    Args:
        shape: A cloud or a mesh.
        up: "x", "y" or "z". None takes z, unless the scan plainly stands on y.
        unit: A key of `METRES`.
        block: The shape is one block of a room, of any size, with the floor at z = 0.
    """
    overview = sample(shape, 20_000).points
    # Percentiles, since a scanner's stray returns can lie far outside the room.
    low, high = np.percentile(overview, [0.5, 99.5], axis=0)
    floors = np.array([_floor(column, METRES[unit]) for column in overview.T])
    if up is None:
        up = "y" if _stands_on_y((overview - floors) * METRES[unit]) else "z"
        if up == "y":
            log.warning("%s: y seems to be up; say --up z if it is not", shape.source)
    low[AXES.index(up)] = floors[AXES.index(up)]
    if not block:
        _check_size(shape.source, high - low, up, unit)

    if shape.is_mesh:
        count = element_weights(shape).sum() * METRES[unit] ** 2 * _MESH_DENSITY
        drawn = sample(shape, int(np.clip(count, 1000, _MESH_SAMPLES)))
        source, elements, colours = drawn.points, drawn.elements, _colours_at(shape, drawn)
    else:
        elements = np.flatnonzero(shape.finite).astype(np.int32)
        source, colours = shape.points, shape.colours
        if len(elements) < len(source):
            source, colours = source[elements], None if colours is None else colours[elements]
    turn = upright(up, "z")
    corner = np.minimum(low @ turn, high @ turn) * [1, 1, not block]
    points = np.empty((len(source), 3), np.float32)
    for start in range(0, len(source), _CHUNK):
        moved = (source[start : start + _CHUNK] @ turn - corner) * METRES[unit]
        points[start : start + _CHUNK] = moved.clip(-2 * WIDEST, 2 * WIDEST)
    # Exporters fill the colour columns of a scan that has none with one value.
    plain = colours is None or (colours == colours[0]).all()
    return Scan(points, None if plain else colours, elements, up)


def element_labels(shape: Shape, scan: Scan, labels: np.ndarray) -> np.ndarray:
    """int32 [E] from the labels [N] of a scan's points; -1 for an element with no position."""
    result = np.full(shape.element_count, -1, np.int32)
    if not shape.is_mesh:
        result[scan.elements] = labels
        return result
    from scipy.spatial import KDTree

    # A face takes the commonest label of its samples, or that of the nearest face that has any.
    keys, votes = np.unique(scan.elements.astype(np.int64) << 32 | labels, return_counts=True)
    keys = keys[np.lexsort((-votes, keys >> 32))]
    faces, best = np.unique(keys >> 32, return_index=True)
    result[faces] = keys[best] & (2**32 - 1)
    centres = np.empty((len(result), 3))
    centres[shape.faces_of(np.arange(len(shape.triangles)))] = triangle_vectors(shape)[0]
    placed = np.isfinite(centres).all(axis=1)
    known, missed = placed & (result >= 0), placed & (result < 0)
    result[missed] = result[known][KDTree(centres[known]).query(centres[missed])[1]]
    return result


def _colours_at(shape: Shape, drawn: Samples) -> np.ndarray | None:
    """uint8 [S,3]: the colour of the nearest corner of each sample's face."""
    if shape.colours is None:
        return None
    first = drawn.elements
    if shape.triangle_faces is not None:
        first = np.searchsorted(shape.triangle_faces, first)
    corners = shape.triangles[first]
    gaps = [((shape.points[corner] - drawn.points) ** 2).sum(axis=1) for corner in corners.T]
    return shape.colours[corners[np.arange(len(corners)), np.argmin(gaps, axis=0)]]


def _floor(heights: np.ndarray, metres: float) -> float:
    """The lowest of `heights` [n], past the few that a shiny floor mirrors below itself."""
    heights = np.sort(heights)
    lowest, count = float(np.percentile(heights, 0.5)), len(heights)
    slabs = np.searchsorted(heights, heights[: count // 20 + 1] + 0.1 / metres)
    slabs -= np.arange(len(slabs))
    if slabs.max() < 0.06 * count or heights[slabs.argmax()] < lowest + 0.2 / metres:
        return lowest
    return float(heights[slabs.argmax()])


def _stands_on_y(points: np.ndarray) -> bool:
    """Whether y has a floor and a storey's height while z lacks one or the other."""
    _, y_height, z_height = np.percentile(points, 99.5, axis=0)
    _, y_floor, z_floor = (np.abs(points) < 0.1).mean(axis=0)
    doubtful = z_height > _STOREY[1] or z_floor < 0.04
    return bool(doubtful and _STOREY[0] < y_height < _STOREY[1] and y_floor > max(z_floor, 0.06))


def _check_size(source: str, extent: np.ndarray, up: str, unit: str) -> None:
    def fits(name: str) -> bool:
        size = extent * METRES[name]
        tall, wide = size[AXES.index(up)], size.max()
        return bool(np.linalg.norm(size) >= SMALLEST and tall <= TALLEST and wide <= WIDEST)

    height = extent[AXES.index(up)]
    storeys = [name for name in METRES if _STOREY[0] <= height * METRES[name] <= _STOREY[1]]
    if not fits(unit):
        size = " x ".join(f"{side * METRES[unit]:.3g}" for side in extent)
        likely = [name for name in storeys or METRES if fits(name)]
        advice = f"try --unit {' or '.join(likely)}" if likely else "check --unit and --up"
        raise InputError(source, f"in unit {unit} it is {size} m, implausible for a room; {advice}")
    if unit == "m" and "ft" in storeys:
        log.warning("%s: it is %.1f m high; if it is in feet, say --unit ft", source, height)
