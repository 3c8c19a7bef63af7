"""Cutting a scan into overlapping square blocks of floor, the inputs of an instance model.

Only blocks that hold something are visited, so the work grows with the points and not the extent.
"""

from collections.abc import Iterator

import numpy as np

from zoo.geometry.patch_rows import patch_rows, take_rows
from zoo.geometry.patches import DIRECTIONS, Patches
from zoo.geometry.scans import Scan

POINT_CHANNELS = 9
MOST_PATCHES = 512
_RIM = 0.25
"""Blocks of patches start this far outside the room, so that its outer walls make no sliver."""


def cells(xy: np.ndarray, size: float) -> dict[tuple[int, int], np.ndarray]:
    """The rows of `xy` [N,2] in each occupied cell of a grid that starts at the origin."""
    keys = np.zeros(len(xy), np.int64)
    for column in xy.T:
        keys = keys << 32 | np.floor(column / size).astype(np.int64) + 2**30
    order = np.argsort(keys, kind="stable").astype(np.int32)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    corners = [((key >> 32) - 2**30, key % 2**32 - 2**30) for key in keys[starts].tolist()]
    return dict(zip(corners, np.split(order, starts[1:]), strict=True))


def point_blocks(scan: Scan, size: float = 1.0, overlap: int = 1) -> Iterator[np.ndarray]:
    """Yields the rows of the points in each block.

    Args:
        scan: From `scan_of`.
        size: The side of a block, in metres.
        overlap: Blocks start every `size / overlap`.
    """
    grid = cells(scan.points[:, :2], size / overlap)
    steps = list(np.ndindex(overlap, overlap))
    for x, y in sorted({(x - i, y - j) for x, y in grid for i, j in steps}):
        yield np.concatenate([grid[x + i, y + j] for i, j in steps if (x + i, y + j) in grid])


def room_extent(scan: Scan) -> np.ndarray:
    """[3]: the far corner of the room, stray points aside."""
    some = scan.points[:: 1 + len(scan.points) // 2**20]
    return np.maximum(np.percentile(some, 99.5, axis=0), 0.1)


def point_channels(scan: Scan, rows: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """The paper's input for one block, float32 [n,9].

    The channels are x and y from the block's middle, z, the colour from 0 to 1 (grey if there is
    none), and the position as a share of the room's `extent` [3].
    """
    points = scan.points[rows]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2 * [1, 1, 0]
    colours = np.full_like(points, 0.5) if scan.colours is None else scan.colours[rows] / 255
    return np.hstack([points - middle, colours, points / extent]).astype(np.float32)


def patch_blocks(
    patches: Patches, size: float = 3.0, overlap: int = 2
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each block's patches [n], largest first, and their float32 rows [n,CHANNELS].

    A block has every patch that reaches into it, whole, up to the `MOST_PATCHES` that lie nearest
    to its middle. `size` and `overlap` are as for `point_blocks`.
    """
    stride, rows, reach = size / overlap, patch_rows(patches), patches.reach
    low = np.floor((_RIM - reach[:, [8, 12]]) / stride).astype(np.int64) - (overlap - 1)
    high = np.floor((_RIM + reach[:, [0, 4]]) / stride).astype(np.int64)
    # Blocks that hang over the scan's rim would only repeat parts of their neighbours.
    first, last = low.min(axis=0) + overlap - 1, high.max(axis=0) - (overlap - 1)
    low, high = (ends.clip(first, np.maximum(first, last)) for ends in (low, high))
    spans = high - low + 1
    counts = spans.prod(axis=1)
    owners = np.repeat(np.arange(len(patches)), counts)
    places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    corners = low[owners] + np.stack(np.divmod(places, spans[owners, 1]), axis=1)
    for corner, members in cells(corners, 1).items():
        chosen = owners[members]
        if len(chosen) > MOST_PATCHES:
            middle = np.array(corner) * stride + size / 2 - _RIM
            chosen = chosen[nearest_patches(reach[chosen], middle, MOST_PATCHES)]
        chosen = chosen[np.argsort(-patches.areas[chosen], kind="stable")]
        yield chosen, take_rows(rows, chosen)


def nearest_patches(reach: np.ndarray, xy: np.ndarray, count: int) -> np.ndarray:
    """The rows of `reach` [P,18], ascending, of the patches whose outlines come nearest to `xy`."""
    gaps = (DIRECTIONS[:16, :2] @ xy - reach[:, :16]).max(axis=1)
    return np.sort(np.argsort(gaps, kind="stable")[:count])
