"""The pictures that Parts4Feature sees, and the boxes of the parts in them.

Dimension letters: V views, H and W pixels, N points, T triangles, G boxes. A box is left, top,
right and bottom, from 0 to 1. Projection is parallel, and each shape just fits its widest view.
"""

from dataclasses import dataclass

import numba
import numpy as np

from zoo.errors import InputError
from zoo.geometry.poses import facing_turn
from zoo.geometry.render import UP_FRAMES, Cameras, in_unit_ball, orbit, render
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape

CHANNELS = 3
CLOUD_POINTS = 8192
_FILL = 0.96


@dataclass(frozen=True)
class Rig:
    """How shapes are photographed.

    Attributes:
        cameras: The azimuth and elevation of each view, in degrees.
        size: The side of a view, in pixels.
        supersample: Samples along each side of a pixel.
        aligned: Every shape faces the same way. Otherwise each is first turned square to the axes,
            which leaves only quarter turns for the model to ignore.
    """

    cameras: tuple[tuple[float, float], ...]
    size: int
    supersample: int = 2
    aligned: bool = False

    def __post_init__(self) -> None:
        if not len(self.cameras) or min(self.size, self.supersample) < 1:
            raise ValueError("a rig needs a camera, and a size and a supersample of 1 or more")
        pairs = tuple((float(turn) % 360, float(tilt)) for turn, tilt in self.cameras)
        object.__setattr__(self, "cameras", pairs)

    def codes(self) -> list[int]:
        """A number for each camera. Unless aligned, those a quarter turn apart share one."""
        period = 360 if self.aligned else 90
        kinds = [(turn % period, tilt) for turn, tilt in self.cameras]
        return [sorted(set(kinds)).index(kind) for kind in kinds]


@dataclass(frozen=True, eq=False)
class Photographs:
    """One shape's views.

    Attributes:
        views: uint8 [V,H,W,3]: how squarely the surface faces the camera, how near it is, and how
            far it faces up. The background is 0.
        elements: Integer [V,H*s,W*s], the face or point at each sample; -1 for the background.
    """

    views: np.ndarray
    elements: np.ndarray


def photograph(shape: Shape, rig: Rig, up: str = "z") -> Photographs:
    """Renders a mesh or a cloud whose axis `up` points up, in any unit and at any origin."""
    if shape.is_mesh:
        points, elements = shape.points, shape.faces_of(np.arange(len(shape.triangles)))
    else:
        chosen = sample(shape, CLOUD_POINTS)
        points, elements = chosen.points, chosen.elements
    points = in_unit_ball(points, shape.triangles)
    points[~np.isfinite(points)] = np.nan  # Infinities would make the arithmetic warn.
    points = points @ UP_FRAMES[up].T.astype(np.float32)
    used = np.full(len(points), not shape.is_mesh)
    used[shape.triangles] = True
    used &= np.isfinite(points).all(axis=1)
    if not used.any() or not points[used].any():
        raise InputError(shape.source, "has no extent, so there is nothing to see")
    if shape.is_mesh:
        (normals, areas), radius = _triangle_normals(points, shape.triangles), 0.0
    else:
        (normals, radius), areas = _cloud_normals(points), np.ones(len(points))
    if not rig.aligned:
        turn = facing_turn(normals, areas).astype(np.float32)
        points, normals = points @ turn, normals @ turn
        points -= (points[used].min(axis=0) + points[used].max(axis=0)) / 2

    rotations = orbit(*np.transpose(rig.cameras)).rotations
    drawn = points[used]
    reach = max(float(np.abs(axes @ drawn.T).max()) for axes in rotations[:, :2].astype(np.float32))
    cameras = Cameras(rotations, half_width=max(reach + radius, 1e-3) / _FILL)
    buffers = render(points, shape.triangles, cameras, rig.size * rig.supersample, radius)
    if buffers.index.max() < 0:
        raise InputError(shape.source, "has no surface wide enough to see")
    views = np.zeros((len(rotations), rig.size, rig.size, CHANNELS), np.uint8)
    _shade(buffers.index, buffers.depth, normals.astype(np.float32), rotations, views)
    if shape.is_mesh and shape.triangle_faces is None:
        return Photographs(views, buffers.index)
    return Photographs(views, np.append(elements, -1)[buffers.index])


def part_boxes(elements: np.ndarray, labels: np.ndarray, smallest: float = 0.45) -> np.ndarray:
    """The paper's ground truth in one view: a box around each region of each part category.

    Args:
        elements: Integer [H,W], as in `Photographs`.
        labels: Integer [E]; negative where an element is not annotated.
        smallest: A box is dropped if its area is under this share of its category's largest.

    Returns:
        float32 [G,4], largest first.
    """
    from scipy import ndimage

    seen = np.where(elements >= 0, labels[elements], -1)
    boxes = np.zeros((0, 4))
    for label in np.unique(seen[seen >= 0]):
        regions = ndimage.find_objects(ndimage.label(seen == label, np.ones((3, 3)))[0])
        found = np.array([(x.start, y.start, x.stop, y.stop) for y, x in regions])
        boxes = np.concatenate([boxes, found[_areas(found) >= smallest * _areas(found).max()]])
    boxes = boxes[np.argsort(-_areas(boxes), kind="stable")]
    return (boxes / np.tile(elements.shape[::-1], 2)).astype(np.float32)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)


def _triangle_normals(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals [T,3] and doubled areas [T], in float32."""
    a, b, c = (points.take(corner, axis=0) for corner in triangles.T)
    normals = np.cross(b - a, c - a)
    areas = np.sqrt(np.einsum("td,td->t", normals, normals))
    return normals / areas.clip(min=1e-20)[:, None], areas


def _cloud_normals(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Normals [N,3] of planes fitted to neighbours, and a radius that closes the gaps."""
    from scipy.spatial import KDTree

    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    distances, near = KDTree(distinct).query(distinct, min(12, len(distinct)))
    offsets = distinct[near] - distinct[near].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][..., 0]
    spacing = float(np.median(distances[:, min(4, len(distinct) - 1)]))
    return normals[inverse.ravel()], min(spacing, 0.2)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _shade(
    index: np.ndarray,
    depth: np.ndarray,
    normals: np.ndarray,
    rotations: np.ndarray,
    views: np.ndarray,
) -> None:
    """Fills `views` with the mean of each pixel's samples."""
    count, size = views.shape[:2]
    samples = index.shape[1] // size
    for view in range(count):
        x, y, z = rotations[view, 2, 0], rotations[view, 2, 1], rotations[view, 2, 2]
        for row in range(size):
            for column in range(size):
                square, near, level = 0.0, 0.0, 0.0
                for i in range(row * samples, (row + 1) * samples):
                    for j in range(column * samples, (column + 1) * samples):
                        n = index[view, i, j]
                        if n >= 0:
                            facing = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
                            square += 0.25 + 0.75 * abs(facing)
                            near += min(max(0.6 - 0.45 * depth[view, i, j], 0.1), 1.0)
                            level += 0.6 + (0.4 if facing > 0 else -0.4) * normals[n, 2]
                for channel, total in enumerate((square, near, level)):
                    views[view, row, column, channel] = int(total * (255 / samples**2) + 0.5)
