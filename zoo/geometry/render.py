"""A z-buffer renderer for meshes and clouds that needs no GPU, display or compiler.

Dimension letters: V views, H and W pixels, N points, T triangles. Cameras look at the origin, so
centre a shape first (`in_unit_ball`). No face is culled: real meshes are wound either way.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

UP_FRAMES = {
    "x": np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}
"""For each axis, the rotation that takes it to +z: `points @ UP_FRAMES[up].T` is Z-up."""


@dataclass(frozen=True, eq=False)
class Cameras:
    """Cameras that look at the origin.

    Attributes:
        rotations: [V,3,3]. The rows are the image's right, its up, and the way to the camera.
        distance: From the origin, beyond every point; infinite for parallel projection.
        half_width: Half the extent of the image's shorter side, in the plane of the origin.
    """

    rotations: np.ndarray
    distance: float = math.inf
    half_width: float = 1.0

    def project(self, points: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
        """[V,N,3]: each point's column, row and depth. Pixel centres lie at halves."""
        height, width = _height_width(size)
        seen = points @ self.rotations.transpose(0, 2, 1)
        scale = min(height, width) / (2 * self.half_width) / (1 - seen[..., 2] / self.distance)
        columns, rows = width / 2 + seen[..., 0] * scale, height / 2 - seen[..., 1] * scale
        return np.stack([columns, rows, -seen[..., 2]], axis=-1)


@dataclass(frozen=True, eq=False)
class Buffers:
    """What each pixel sees.

    Attributes:
        index: int32 [V,H,W], the triangle of a mesh or point of a cloud; -1 for the background.
        depth: float32 [V,H,W], how far behind the plane of the origin; infinite for the background.
    """

    index: np.ndarray
    depth: np.ndarray


def orbit(
    azimuths: ArrayLike,
    elevations: ArrayLike,
    up: str = "z",
    distance: float = math.inf,
    half_width: float = 1.0,
) -> Cameras:
    """Upright cameras at angles in degrees, which broadcast against each other.

    Azimuth 0 is the customary front (-y for Z-up, +z for Y-up), and it grows anticlockwise as seen
    from above.
    """
    turn, tilt = np.radians(np.broadcast_arrays(azimuths, elevations)).reshape(2, -1)
    right = np.stack([np.cos(turn), np.sin(turn), np.zeros_like(turn)], axis=1)
    back = np.stack([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)], 1)
    rotations = np.stack([right, np.cross(back, right), back], axis=1)
    return Cameras(rotations @ UP_FRAMES[up], distance, half_width)


def in_unit_ball(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """float32 [N,3]: the points, moved and scaled so that what is drawn just fits the unit ball."""
    drawn = np.isfinite(points).all(axis=1)
    if len(triangles):
        used = np.zeros(len(points), bool)
        used[triangles] = True
        drawn &= used
    if not drawn.any():
        return np.full(points.shape, np.nan, np.float32)
    kept = points if drawn.all() else points[drawn]
    centre = (kept.min(axis=0) + kept.max(axis=0)) / 2
    offsets = kept - centre
    radius = math.sqrt(np.einsum("nd,nd->n", offsets, offsets).max()) or 1.0
    with np.errstate(over="ignore"):
        return ((points - centre) / radius).astype(np.float32)


def render(
    points: np.ndarray,
    triangles: np.ndarray,
    cameras: Cameras,
    size: int | tuple[int, int],
    point_radius: float = 0.02,
) -> Buffers:
    """Draws a mesh, or a cloud if there are no triangles. Whatever is not finite is left out.

    Args:
        points: [N,3], around the origin.
        triangles: Integer [T,3].
        cameras: The V cameras.
        size: The side of a square image, or its height and width.
        point_radius: A cloud's points are balls of this radius, and cover a pixel at least.
    """
    height, width = _height_width(size)
    if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(points):
        raise ValueError("a triangle names a point that does not exist")
    index = np.empty((len(cameras.rotations), height, width), np.int32)
    depth = np.empty(index.shape, np.float32)
    _draw(
        np.ascontiguousarray(points, np.float32),
        np.ascontiguousarray(triangles, np.int32),
        np.ascontiguousarray(cameras.rotations, np.float64),
        1 / cameras.distance,
        min(height, width) / (2 * cameras.half_width),
        float(point_radius),
        index,
        depth,
    )
    return Buffers(index, depth)


def _height_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def _draw(
    points: np.ndarray,
    triangles: np.ndarray,
    rotations: np.ndarray,
    convergence: float,
    zoom: float,
    radius: float,
    index: np.ndarray,
    depth: np.ndarray,
) -> None:
    """Fills both buffers. Depth is held as d / (1 + d / distance), which is linear on screen."""
    views, height, width = index.shape
    screen = np.empty((len(points), 3))
    for view in range(views):
        r = rotations[view]
        for n in range(len(points)):
            x, y, z = points[n, 0], points[n, 1], points[n, 2]
            behind = -(r[2, 0] * x + r[2, 1] * y + r[2, 2] * z)
            shrink = 1 / (1 + behind * convergence)
            # Pixel centres lie at whole numbers here.
            u = (width - 1) / 2 + (r[0, 0] * x + r[0, 1] * y + r[0, 2] * z) * shrink * zoom
            v = (height - 1) / 2 - (r[1, 0] * x + r[1, 1] * y + r[1, 2] * z) * shrink * zoom
            seen = shrink > 0 and abs(u) + abs(v) < 1e9
            screen[n, 0], screen[n, 1], screen[n, 2] = u, v if seen else np.nan, behind * shrink
        ids, depths = index[view].reshape(-1), depth[view].reshape(-1)
        for pixel in range(len(ids)):
            ids[pixel], depths[pixel] = -1, np.inf
        if len(triangles):
            _fill_triangles(screen, triangles, ids, depths, height, width)
        else:
            _fill_balls(screen, radius, zoom, ids, depths, height, width)
        if convergence:
            for pixel in range(len(ids)):
                held = depths[pixel]
                true = held / (np.float32(1) - held * np.float32(convergence))
                depths[pixel] = true if ids[pixel] >= 0 else held


@_compiled
def _fill_triangles(
    screen: np.ndarray,
    triangles: np.ndarray,
    ids: np.ndarray,
    depths: np.ndarray,
    height: int,
    width: int,
) -> None:
    for t in range(len(triangles)):
        # Unsigned indices spare Numba its test for negative ones.
        a, b, c = np.uint32(triangles[t, 0]), np.uint32(triangles[t, 1]), np.uint32(triangles[t, 2])
        ay, by, cy = screen[a, 1], screen[b, 1], screen[c, 1]
        top = max(np.ceil(min(ay, by, cy)), 0.0)
        bottom = min(np.ceil(max(ay, by, cy)), height)
        ax, bx, cx = screen[a, 0], screen[b, 0], screen[c, 0]
        first = max(np.ceil(min(ax, bx, cx)), 0.0)
        last = min(np.ceil(max(ax, bx, cx)), width)
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if not ((top < bottom) & (first < last) & (abs(area) > 0)):
            continue
        az, bz, cz = screen[a, 2], screen[b, 2], screen[c, 2]
        per_column = ((bz - az) * (cy - ay) - (cz - az) * (by - ay)) / area
        per_row = ((cz - az) * (bx - ax) - (bz - az) * (cx - ax)) / area
        corner = az - per_column * ax - per_row * ay
        # With the corners sorted, both triangles of an edge compute it alike, and leave no crack.
        if ay > by:
            ax, ay, bx, by = bx, by, ax, ay
        if by > cy:
            bx, by, cx, cy = cx, cy, bx, by
        if ay > by:
            ax, ay, bx, by = bx, by, ax, ay
        long, upper, lower = (cx - ax) / (cy - ay), (bx - ax) / (by - ay), (cx - bx) / (cy - by)
        for row in range(int(top), int(bottom)):
            one = ax + (row - ay) * long
            other = ax + (row - ay) * upper if row < by else bx + (row - by) * lower
            start = max(np.ceil(min(one, other)), first)
            stop = min(np.ceil(max(one, other)), last)
            z = corner + per_row * row + per_column * start
            for pixel in range(row * width + int(start), row * width + int(stop)):
                at = np.uint64(pixel)
                if np.float32(z) < depths[at]:
                    depths[at], ids[at] = z, t
                z += per_column


@_compiled
def _fill_balls(
    screen: np.ndarray,
    radius: float,
    zoom: float,
    ids: np.ndarray,
    depths: np.ndarray,
    height: int,
    width: int,
) -> None:
    reach = max(radius * zoom, 0.7072)
    for n in range(len(screen)):
        x, y, z = screen[n, 0], screen[n, 1], screen[n, 2]
        if np.isnan(y):
            continue
        for row in range(max(math.ceil(y - reach), 0), min(math.ceil(y + reach), height)):
            for column in range(max(math.ceil(x - reach), 0), min(math.ceil(x + reach), width)):
                rise = 1 - ((column - x) ** 2 + (row - y) ** 2) / reach**2
                at = row * width + column
                if rise >= 0 and z - radius * math.sqrt(rise) < depths[at]:
                    depths[at], ids[at] = z - radius * math.sqrt(rise), n
