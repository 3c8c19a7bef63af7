"""Which way a shape stands and faces, from its geometry alone. N is points and T triangles."""

import numpy as np

from zoo.geometry.render import UP_FRAMES
from zoo.geometry.sampling import centred, sample
from zoo.geometry.shape import Shape


def turn_about_z(angle: float) -> np.ndarray:
    """The rotation [3,3] by an angle in radians, anticlockwise from above."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def facing_turn(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The rotation [3,3] about z that sets a Z-up shape square to the axes, up to quarter turns.

    It gives the footprint its smallest bounding rectangle, by perimeter: by area, an L-shaped
    desk ties between its walls and its diagonal.
    """
    from scipy.spatial import ConvexHull

    used = np.full(len(points), not len(triangles))
    used[triangles] = True
    flat = points[used & np.isfinite(points).all(axis=1), :2].astype(np.float64)
    # Three specks at the centre give even a straight footprint a hull.
    flat = np.concatenate([flat, flat.mean(axis=0) + 1e-6 * np.array([[1, 0], [0, 1], [-1, -1]])])
    hull = flat[ConvexHull(flat).vertices]
    hull = hull[:: 1 + len(hull) // 1024]
    sides = np.roll(hull, -1, axis=0) - hull
    angles = np.arctan2(sides[:, 1], sides[:, 0])
    cos, sin = np.cos(angles), np.sin(angles)
    extents = np.ptp(hull @ [cos, sin], axis=0) + np.ptp(hull @ [-sin, cos], axis=0)
    return turn_about_z(-((angles[np.argmin(extents)] + np.pi / 4) % (np.pi / 2) - np.pi / 4))


def z_up_evidence(shape: Shape) -> float:
    """From -1 (Y-up) to 1 (Z-up). It is a hint about one shape, and reliable over a collection.

    Made things are mirror-symmetric across an upright plane, seldom from top to bottom, and rest
    on a base that is level and wide.
    """
    from scipy.spatial import KDTree

    points = centred(sample(shape, 1024).points)[0]
    tree = KDTree(points)

    def standing(up: str) -> float:
        axis = UP_FRAMES[up][2]
        heights = points @ axis
        lopsided = tree.query(points - 2 * heights[:, None] * axis)[0].mean()
        flat = points @ UP_FRAMES[up][:2].T
        base = flat[heights <= heights.min() + 0.03 * np.ptp(heights)]
        spread = np.sqrt(max(np.linalg.det(np.cov(base.T, bias=True)), 0))
        whole = np.sqrt(max(np.linalg.det(np.cov(flat.T, bias=True)), 1e-12))
        return float(min(spread / whole, 1) + 5 * lopsided)

    return float(np.clip(standing("z") - standing("y"), -1, 1))
