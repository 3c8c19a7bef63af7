"""Cutting a scan into patches: small, smooth pieces of one colour that seldom span two objects.

Lengths are in metres, and z is the height above the floor. Dimension letters: N points, V voxels,
P patches, L contacts between patches.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

VOXEL = 0.03
_CHUNK = 2**17
_SMOOTH, _TOUCH = 8, 14  # Neighbours that give a voxel its normal, and that count as touching it.
_LONGEST_LINK = 0.3
_TURNS = np.arange(16) * np.pi / 8
DIRECTIONS = np.vstack([np.stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS], 1), [0, 0, 1]])
DIRECTIONS = np.vstack([DIRECTIONS, [0, 0, -1]])


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches and their contacts, as sums, so that joining some never returns to the points.

    Attributes:
        sums: [P,28], integrals over each patch's area of: 1, position (3), colour (3), squared
            colour (3), position times position (9) and normal times normal (9).
        reach: [P,18], how far each extends along each of `DIRECTIONS`.
        pairs: Integer [L,2], the patches that touch, the lower first.
        borders: [L,9], integrals along each contact of: 1, position (3), bend, change of colour,
            step, gap, and the change of brightness from the first patch to the second.
        coloured: The scan has colours.
    """

    sums: np.ndarray
    reach: np.ndarray
    pairs: np.ndarray
    borders: np.ndarray
    coloured: bool

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def areas(self) -> np.ndarray:
        return self.sums[:, 0]

    @cached_property
    def centres(self) -> np.ndarray:
        return self.sums[:, 1:4] / self.sums[:, :1]

    def joined(self, groups: np.ndarray) -> "Patches":
        """One patch for each of the groups [P], which are numbered from 0 without gaps."""
        count = int(groups.max()) + 1
        reach = np.full((count, len(DIRECTIONS)), -np.inf)
        np.maximum.at(reach, groups, self.reach)
        pairs, borders = _contacts(groups[self.pairs], self.borders)
        return Patches(sum_by(groups, self.sums, count), reach, pairs, borders, self.coloured)


def sum_by(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """float64 [G,C]: the sum of the rows of values [n,C] in each of the groups [n]."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)


def sum_by_pair(pairs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct unordered pairs [l,2] of unequal ids in pairs [n,2], and their sums [l,C]."""
    apart = pairs[:, 0] != pairs[:, 1]
    first, second = pairs[apart].astype(np.int64).T
    keys = np.minimum(first, second) << 32 | np.maximum(first, second)
    keys, groups = np.unique(keys, return_inverse=True)
    return np.stack([keys >> 32, keys & (2**32 - 1)], axis=1), sum_by(groups, values[apart])


def over_segment(
    points: np.ndarray, colours: np.ndarray | None, tolerance: float = 0.5, smallest: int = 8
) -> tuple[Patches, np.ndarray]:
    """Cuts a scan into patches, whatever its density and the order of its points.

    Args:
        points: Finite float32 [N,3].
        colours: uint8 [N,3].
        tolerance: Larger values give larger patches.
        smallest: The fewest voxels in a patch that has a neighbour.

    Returns:
        The patches, and the patch of each point, int32 [N].
    """
    from zoo.geometry import patch_kernels as kernels

    voxels, places, tints = _voxels(points, colours)
    touching, areas = _neighbours(places)
    near = touching[:, :_SMOOTH]
    normals = kernels.plane_normals(places, near)
    for _ in range(2):
        normals, tints = kernels.smoothed(normals, tints, near)
    costs = kernels.link_costs(places, normals, tints, near)
    owners = kernels.grow_patches(near, costs, tolerance * kernels.LEVELS, smallest)
    del costs
    sums, reach = kernels.patch_moments(owners, areas, places, normals, tints, DIRECTIONS)

    found = []
    for start in range(0, len(places), _CHUNK):
        rows = slice(start, start + _CHUNK)
        a, slots = np.nonzero(owners[touching[rows]] != owners[rows, None])
        a += start
        b = touching[a, slots]
        offsets, tint = places[b] - places[a], tints[b] - tints[a]
        border = [
            np.ones(len(a), np.float32),
            *(places[a] + offsets / 2).T,
            np.sqrt(np.maximum(1 - np.abs(_dot(normals[a], normals[b])), 0)),
            np.sqrt(_dot(tint, tint)),
            np.abs(_dot(normals[a], offsets)) + np.abs(_dot(normals[b], offsets)),
            np.sqrt(_dot(offsets, offsets) / areas[a]),
            tint.sum(axis=1) / 3,
        ]
        lengths = np.sqrt(areas[a]).astype(np.float64) / _TOUCH
        found.append(_contacts(np.stack([owners[a], owners[b]], 1), (border * lengths[None]).T))
    pairs, borders = _contacts(*map(np.concatenate, zip(*found, strict=True)))
    return Patches(sums, reach, pairs, borders, colours is not None), owners[voxels]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", a, b)


def _contacts(pairs: np.ndarray, borders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    borders = borders.copy()
    borders[pairs[:, 0] > pairs[:, 1], -1] *= -1
    return sum_by_pair(pairs, borders)


def _voxels(
    points: np.ndarray, colours: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's voxel [N], and each voxel's mean position and colour, float32 [V,3]."""
    keys = np.zeros(len(points), np.int64)
    for column in points.T:
        # The odd offset keeps coordinates that were rounded to millimetres off the cells' walls.
        cells = np.floor(column / np.float32(VOXEL) + np.float32(0.4837)).astype(np.int64)
        keys = keys << 21 | (cells + 2**20).clip(0, 2**21 - 1)
    voxels = np.unique(keys, return_inverse=True)[1]
    counts = np.bincount(voxels)
    places, tints = (np.zeros((len(counts), 3), np.float32) for _ in range(2))
    for axis in range(3):
        places[:, axis] = np.bincount(voxels, points[:, axis]) / counts
        if colours is not None:
            tints[:, axis] = np.bincount(voxels, colours[:, axis]) / counts / 255
    return voxels.astype(np.int32), places, tints


def _neighbours(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's nearest others [V,J], or itself where they run out, and its area [V]."""
    from scipy.spatial import KDTree

    tree = KDTree(places, leafsize=24, balanced_tree=False, compact_nodes=False)
    neighbours = np.empty((len(places), _TOUCH), np.int32)
    areas = np.empty(len(places), np.float32)
    for start in range(0, len(places), _CHUNK):
        rows = slice(start, start + _CHUNK)
        distances, found = tree.query(
            places[rows], _TOUCH + 1, distance_upper_bound=_LONGEST_LINK, workers=-1
        )
        neighbours[rows] = np.where(found < len(places), found, found[:, :1])[:, 1:]
        radii = distances[:, _SMOOTH]
        areas[rows] = np.where(np.isfinite(radii), np.pi * radii**2 / _SMOOTH, VOXEL**2)
    return neighbours, areas
