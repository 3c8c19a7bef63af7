"""The one solid that every generated shape is built from, and the joining of several."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from zoo.geometry.shape import Shape

ROUND, SOFT, SQUARE = 2.0, 4.0, np.inf
# A frame's rows are the two directions across a solid, then the one along it.
ALONG_X = np.array([[0.0, 0, 1], [0, 1, 0], [1, 0, 0]])
ALONG_Y = np.array([[1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
ALONG_Z = np.eye(3)
SIDES = {"left": 1, "right": -1}


@dataclass(frozen=True, eq=False)
class Generated:
    """A generated mesh, Y up and facing +Z. Its own left is +X.

    Attributes:
        shape: Has `labels` and `label_names`. An id means the same on every shape of a kind.
        keypoints: float64 [k,3], in one order for the kind; NaN where the shape lacks one.
    """

    shape: Shape
    keypoints: np.ndarray
    keypoint_names: tuple[str, ...]


class Loft:
    """A closed solid through R parallel cross-sections.

    Args:
        part: The name of the part that it belongs to.
        frame: [3,3], orthonormal rows. The sections are normal to the last.
        centres: [R,3], in order along that last row, either way.
        radii: The sections' half-sizes along the first two rows; broadcasts to [R,2].
        power: The norm whose unit circle is the section, from `ROUND` to `SQUARE`.
        sides: Corners per section: 4, or a multiple of 8.
    """

    def __init__(
        self,
        part: str,
        frame: np.ndarray,
        centres: ArrayLike,
        radii: ArrayLike,
        power: float = ROUND,
        sides: int = 8,
    ) -> None:
        self.part, self.frame, self.power, self.sides = part, frame, power, sides
        self.centres = np.asarray(centres, np.float64)
        self.radii = np.broadcast_to(np.asarray(radii, np.float64), (len(self.centres), 2))

    def rim(self, section: int, u: float, v: float) -> np.ndarray:
        """The point [3] on a section's outline in the direction (u, v)."""
        direction = np.array([u, v]) / np.linalg.norm([u, v], self.power)
        return self.centres[section] + (direction * self.radii[section]) @ self.frame[:2]

    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Points [N,3], and triangles [T,3] that face outwards."""
        # A wide end gets an inner ring, so that its faces are no larger than the others.
        first, last = (self.radii[[0, -1]].min(axis=1) > 0.08).tolist()
        rows = [0] * first + list(range(len(self.centres))) + [-1] * last
        scale = np.array([0.6] * first + [1.0] * len(self.centres) + [0.6] * last)
        offsets = _outline(self.sides, self.power) * (self.radii[rows] * scale[:, None])[:, None]
        rings = self.centres[rows, None] + offsets @ self.frame[:2]
        points = np.concatenate([rings.reshape(-1, 3), self.centres[[0, -1]]])
        triangles = _tube(len(rows), self.sides)
        travel = (self.centres[-1] - self.centres[0]) @ self.frame[2]
        return points, triangles if travel * np.linalg.det(self.frame) > 0 else triangles[:, ::-1]

    def contains(self, points: np.ndarray) -> np.ndarray:
        """bool [N]: the points [N,3] in the solid or on it."""
        local, centres = points @ self.frame.T, self.centres @ self.frame.T
        order = np.argsort(centres[:, 2])
        stations, along = centres[order, 2], local[:, 2]
        u, v, a, b = (np.interp(along, stations, c[order]) for c in (*centres.T[:2], *self.radii.T))
        reach = np.linalg.norm([(local[:, 0] - u) / a, (local[:, 1] - v) / b], self.power, axis=0)
        return (reach < 1 + 1e-9) & (along > stations[0] - 1e-9) & (along < stations[-1] + 1e-9)


@cache
def _outline(sides: int, power: float) -> np.ndarray:
    angles = np.pi / 4 + np.arange(sides) * 2 * np.pi / sides
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return circle / np.linalg.norm(circle, power, axis=1, keepdims=True)


@cache
def _tube(rings: int, sides: int) -> np.ndarray:
    """Triangles [T,3] over `rings` rings of points, followed by the centres of the two ends."""
    here = np.arange(rings * sides).reshape(rings, sides)
    after = np.roll(here, -1, axis=1)
    end = np.full(sides, here.size)
    strips = [
        (here[:-1], after[:-1], after[1:]),
        (here[:-1], after[1:], here[1:]),
        (end, after[0], here[0]),
        (end + 1, here[-1], after[-1]),
    ]
    return np.concatenate([np.stack(strip, axis=-1).reshape(-1, 3) for strip in strips])


def bar(
    part: str,
    frame: np.ndarray,
    start: ArrayLike,
    end: ArrayLike,
    radii: ArrayLike,
    power: float = SQUARE,
    *,
    taper: ArrayLike = 1.0,
    bow: ArrayLike = 0.0,
    sections: int = 4,
    sides: int | None = None,
) -> Loft:
    """A loft between two centres [3], scaled by `taper` at its end, its middle moved by `bow`."""
    t = np.linspace(0, 1, sections)[:, None]
    centres = (1 - t) * np.asarray(start) + t * np.asarray(end) + 4 * t * (1 - t) * np.asarray(bow)
    sizes = np.asarray(radii) * (1 - t + t * np.asarray(taper))
    return Loft(part, frame, centres, sizes, power, sides or (4 if power == SQUARE else 8))


def slab(part: str, top: ArrayLike, radii: ArrayLike, thickness: float, power: float) -> Loft:
    """A level plate under the point `top` [3]. Its section 0 is its upper face."""
    bottom = np.asarray(top) - [0, thickness, 0]
    return bar(part, ALONG_Y, top, bottom, radii, power, sections=2, sides=16)


def rod(part: str, start: ArrayLike, end: ArrayLike, radius: float, power: float = ROUND) -> Loft:
    """A straight rod in any direction."""
    return bar(part, facing(np.subtract(end, start)), start, end, radius, power)


def facing(direction: np.ndarray) -> np.ndarray:
    """A frame [3,3] along a direction [3], whose first row is as near to +X as it can be."""
    along = direction / np.linalg.norm(direction)
    across = np.eye(3)[0 if abs(along[0]) < 0.99 else 2]
    across = across - across @ along * along
    across /= np.linalg.norm(across)
    return np.stack([across, np.cross(along, across), along])


def assemble(
    lofts: list[Loft],
    parts: tuple[str, ...],
    keypoints: dict[str, np.ndarray],
    keypoint_names: tuple[str, ...],
) -> Generated:
    """Joins solids into one labelled mesh, without the faces that lie inside other solids."""
    meshes = [loft.mesh() for loft in lofts]
    starts = np.cumsum([0] + [len(points) for points, _ in meshes])
    points = np.concatenate([points for points, _ in meshes])
    triangles = np.concatenate([t + at for (_, t), at in zip(meshes, starts[:-1], strict=True)])
    labels = np.repeat([parts.index(loft.part) for loft in lofts], [len(t) for _, t in meshes])

    buried = np.zeros(len(triangles), bool)
    for loft, start, stop in zip(lofts, starts[:-1], starts[1:], strict=True):
        inside = loft.contains(points)
        inside[start:stop] = False
        buried |= inside[triangles].all(axis=1)
    used, kept = np.unique(triangles[~buried], return_inverse=True)
    shape = Shape(
        points[used],
        kept.reshape(-1, 3).astype(np.int32),
        labels=labels[~buried],
        label_names=dict(enumerate(parts)),
        source="generated",
    )
    rows = [keypoints.get(name, np.full(3, np.nan)) for name in keypoint_names]
    return Generated(shape, np.array(rows), keypoint_names)
