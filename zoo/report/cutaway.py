"""Finds a room's ceiling and outer walls, so that a camera outside can see in."""

from dataclasses import dataclass

import numpy as np

_BINS = 40
_CEILING = 4


@dataclass(frozen=True, eq=False)
class Cutaway:
    """The five sides of a room that can be in the way.

    Attributes:
        outward: [5,3], the directions that the four walls and the ceiling face.
        sides: uint8 [M]: bit s is set where a point belongs to side s.
    """

    outward: np.ndarray
    sides: np.ndarray

    def hidden(self, towards_camera: np.ndarray) -> np.ndarray:
        """bool [M]: the points on a side that faces a camera in the given direction [3]."""
        facing = np.flatnonzero(self.outward @ towards_camera > 0.05)
        return self.sides & np.uint8((1 << facing).sum()) > 0


def find_cutaway(points: np.ndarray, up: int) -> Cutaway:
    """The sides of a room, at any turn about the axis `up`, from finite points [M,3] on it."""
    level = np.eye(3)[[axis for axis in range(3) if axis != up]]
    plan, height = points @ level.T, points[:, up]
    floor, top = np.quantile(height[:: 1 + len(height) // 20_000], [0.005, 0.995])
    span = max(top - floor, 1e-6)
    height = (height - floor) / span

    axes = _wall_axes(plan[:: 1 + len(plan) // 2_000])
    plan = plan @ axes.T
    bins = ((plan - plan.min(axis=0)) / (np.ptp(plan, axis=0) + 1e-6) * _BINS).astype(np.int32)
    bins = bins.clip(max=_BINS - 1)
    sides = np.zeros(len(points), np.uint8)

    cells = bins @ [_BINS, 1]
    roof = _highest(height, cells, _BINS**2)
    covered = roof[roof > 0.75]
    eaves = np.inf
    # Walls alone put a thin outline of high cells round the plan; a ceiling fills it.
    if len(covered) > 0.5 * np.isfinite(roof).sum():
        eaves = np.quantile(covered, 0.1) - 0.05
        sides[height > eaves] = 1 << _CEILING

    high = (height > 0.5) & (height < eaves)
    for side, (axis, sign) in enumerate([(0, 1), (0, -1), (1, 1), (1, -1)]):
        out, strip = sign * plan[:, axis], bins[:, 1 - axis]
        wall = _highest(out[high], strip[high], _BINS)[strip]
        near, far = _highest(out, strip, _BINS)[strip], -_highest(-out, strip, _BINS)[strip]
        # Where the scan lacks this wall, the nearest high point is the opposite one, which stays.
        on_wall = (wall > (near + far) / 2) & (out > wall - 0.08 * span) & (height > 0.04)
        sides[on_wall] |= 1 << side
    walls = np.stack([axes[0], -axes[0], axes[1], -axes[1]]) @ level
    return Cutaway(np.concatenate([walls, np.eye(3)[[up]]]), sides)


def _wall_axes(plan: np.ndarray) -> np.ndarray:
    """[2,2]: the axes of the smallest rectangle around points [M,2]."""
    angles = np.radians(np.arange(0, 90, 1.5))
    cos, sin = np.cos(angles), np.sin(angles)
    frames = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    return frames[np.ptp(frames @ plan.T, axis=2).prod(axis=1).argmin()]


def _highest(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    highest = np.full(count, -np.inf, values.dtype)
    np.maximum.at(highest, groups, values)
    return highest
