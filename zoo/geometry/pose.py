"""Which way a shape stands and faces, from its geometry alone. N is points or triangles."""

import numpy as np

from zoo.geometry.poses import turn
from zoo.geometry.render import UP_FRAMES
from zoo.geometry.sampling import centred, sample
from zoo.geometry.shape import Shape


def turn_about_z(angle: float) -> np.ndarray:
    """The rotation [3,3] by an angle in radians, anticlockwise from above."""
    return turn("z", np.array([angle]))[0].T


def facing_turn(normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The rotation [3,3] about z that sets a Z-up shape square to the axes, up to quarter turns.

    Raised to the fourth power as complex numbers, the unit `normals` [N,3] of walls at right angles
    agree, however they are wound. Their mean by `areas` [N] is exact for any mirror-symmetric
    shape, and moves smoothly as a shape changes, where a bounding rectangle would jump.
    """
    walls = np.square(np.square(normals[:, 0] + 1j * normals[:, 1].astype(np.float64))) * areas
    return turn_about_z(-float(np.angle(np.nansum(walls))) / 4)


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
