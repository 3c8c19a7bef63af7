"""What a hand-held depth camera makes of a room: gaps, waves, soft edges and uneven colour."""

from dataclasses import replace

import numpy as np

from zoo.geometry.shape import Shape

_CELL = np.radians(1.5)


def scanned(room: Shape, seed: int, count: int = 50_000) -> Shape:
    """At most `count` of a labelled, coloured, Z-up cloud's points, as a scan would hold them."""
    from scipy.spatial import KDTree

    assert room.colours is not None and room.labels is not None
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(_seen(room.points, room.bounds, rng)))[:count]
    points, labels = room.points[rows], room.labels[rows]
    colours = _patterned(points, labels, room.colours[rows], rng)
    near = KDTree(points).query(points, int(rng.integers(4, 10)))[1]
    points = points + rng.uniform(0.4, 0.9) * (points[near].mean(axis=1) - points)
    colours = colours[near[:, :3]].mean(axis=1)
    for length, height in ((2.0, 0.015), (0.6, 0.005), (0.2, 0.002)):
        points = points + _waves(points, length, rng) * height * rng.uniform(0.3, 1.5)
        colours *= 1 + _waves(points, length, rng)[:, :1] * 0.1 * length**0.4
    return replace(
        room, points=points, colours=colours.clip(0, 255).astype(np.uint8), labels=labels
    )


def _seen(points: np.ndarray, bounds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """bool [N]: what is nearest in its direction from some eye that seldom looks up."""
    seen = np.zeros(len(points), bool)
    for _ in range(rng.integers(6, 16)):
        eye = bounds[0] + (bounds[1] - bounds[0]) * rng.uniform(0.15, 0.85, 3)
        eye[2] = rng.uniform(1.2, 1.7)
        rays = points - eye
        ranges = np.linalg.norm(rays, axis=1)
        tilts, turns = np.arcsin(rays[:, 2] / ranges), np.arctan2(rays[:, 1], rays[:, 0])
        cells = ((tilts + 2) // _CELL * 256 + (turns + np.pi) // _CELL).astype(np.intp)
        nearest = np.full(cells.max() + 1, np.inf)
        np.minimum.at(nearest, cells, ranges)
        in_view = (tilts < rng.uniform(0, 0.35)) & (ranges < 4)
        seen |= in_view & (ranges < 1.06 * nearest[cells] + 0.03)
    return seen


def _patterned(
    points: np.ndarray, labels: np.ndarray, colours: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """float [N,3]. Some objects get blotches of a second colour, as of cushions, books or shade."""
    result = colours.astype(float)
    for label in np.unique(labels):
        inside = labels == label
        blotches = _waves(points[inside], rng.uniform(0.3, 1.5), rng)[:, :1] > rng.uniform(0, 2)
        result[inside] += blotches * (rng.normal(0, 25) + rng.normal(0, 8, 3))
    return result


def _waves(points: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    """[N,3]: smooth noise of spread 1, with a wavelength near `length`."""
    phases = points @ rng.normal(0, 3.6 / length, (3, 8)) + rng.uniform(0, 2 * np.pi, 8)
    return np.sin(phases) @ rng.normal(0, 0.5, (8, 3))
