"""A mirror-symmetric creature with a head, four limbs and a belly, in any pose and meshing."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from zoo.geometry.shape import Shape
from zoo.geometry.surface import unit

# The head, the left and right arm, the left and right leg, the belly: direction, length, width.
_LUMPS = unit(
    np.array([[0, 1, 0.15], [1, 0.35, 0], [-1, 0.35, 0], [0.5, -1, 0], [-0.5, -1, 0], [0, -0.2, 1]])
)
_LENGTHS = np.array([1.0, 1.7, 1.7, 2.4, 2.4, 0.6])
_WIDTHS = np.array([0.4, 0.25, 0.25, 0.27, 0.27, 0.35])


def directions(count, seed=0):
    """Even unit vectors, turned and shuffled by the seed. They name the places on a creature."""
    rng = np.random.default_rng(seed)
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * 2.399963
    ring = np.sqrt(1 - height**2)
    even = np.stack([ring * np.cos(angle), ring * np.sin(angle), height], axis=1)
    return rng.permutation(Rotation.random(rng=rng).apply(even))


def sphere(count=1500, seed=0):
    """Its faces are wound at random, as Qhull gives them."""
    points = directions(count, seed)
    return Shape(points, ConvexHull(points).simplices)


def placed(places, pose):
    """Where the places [n,3] lie in a pose."""
    rng = np.random.default_rng(pose)
    angles = np.arccos(np.clip(places @ _LUMPS.T, -1, 1))
    heights = np.exp(-((angles / _WIDTHS) ** 2)) * _LENGTHS * rng.uniform(0.95, 1.05, 6)
    points = places * (1 + heights.sum(axis=1, keepdims=True))
    return Rotation.from_rotvec(heights @ rng.normal(0, 0.08, (6, 3))).apply(points)


def creature(pose, meshing=0, count=2500):
    """The shape, and the place [N,3] of each vertex."""
    ball = sphere(count, meshing)
    return Shape(placed(ball.points, pose), ball.triangles), ball.points


def regions(places):
    """Which of the head and limbs each place is nearest to."""
    return (places @ _LUMPS[:5].T).argmax(axis=1)
