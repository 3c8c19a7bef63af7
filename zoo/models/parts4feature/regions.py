"""From regions of a feature map to their features. P is the side of a pooled region."""

from typing import Any

import numpy as np
from keras import ops

from zoo.models.component import component
from zoo.models.parts4feature.boxes import centres_and_sizes, gather
from zoo.models.parts4feature.layers import Dimensions, Fitted, Linear, Tensor


def bilinear_pool(maps: Tensor, regions: Tensor, side: int) -> Tensor:
    """[I,R,P*P*C]: each bin's mean of 2x2 bilinear samples, as one matrix product per image."""
    _, cells, _, channels = maps.shape
    count = regions.shape[1]
    steps = ((np.arange(2 * side) + 0.5) / (2 * side)).astype(np.float32)

    def spread(low: Tensor, high: Tensor) -> Tensor:
        at = ops.clip(
            (low[..., None] + (high - low)[..., None] * steps) * cells - 0.5, 0, cells - 1
        )
        tents = ops.relu(1 - ops.abs(at[..., None] - np.arange(cells, dtype=np.float32)))
        return ops.mean(ops.reshape(tents, (-1, side, 2, cells)), 2)

    left, top, right, bottom = ops.unstack(regions, 4, -1)
    down, across = spread(top, bottom), spread(left, right)
    # Repeating by products with constants is much faster on a CPU than a broadcast of rank 5.
    slow = np.repeat(np.eye(cells, dtype=np.float32), cells, axis=1)
    fast = np.tile(np.eye(cells, dtype=np.float32), cells)
    down = ops.reshape(ops.matmul(ops.reshape(down, (-1, cells)), slow), (-1, side, 1, cells**2))
    across = ops.reshape(
        ops.matmul(ops.reshape(across, (-1, cells)), fast), (-1, 1, side, cells**2)
    )
    weights = ops.cast(ops.reshape(down * across, (-1, count * side**2, cells**2)), maps.dtype)
    pooled = ops.matmul(weights, ops.reshape(maps, (-1, cells**2, channels)))
    return ops.reshape(pooled, (-1, count, side**2 * channels))


def max_pool(maps: Tensor, regions: Tensor, side: int) -> Tensor:
    """[I,R,P*P*C]: Fast R-CNN's pooling, the maximum over the whole cells that each bin touches.

    A bin spans only a few cells. So the maximum of every window of those sizes is taken once per
    image, and each bin is one look-up.
    """
    _, cells, _, channels = maps.shape
    span = min(-(-cells // side) + 1, cells)
    padded = ops.pad(maps, [(0, 0), (0, span - 1), (0, span - 1), (0, 0)])
    table: list[Tensor] = []
    tall = padded[:, :cells]
    for down in range(span):
        tall = ops.maximum(tall, padded[:, down : down + cells]) if down else tall
        for across in range(span):
            columns = tall[:, :, across : across + cells]
            table.append(ops.maximum(table[-1], columns) if across else columns)
    steps = np.arange(side, dtype=np.int32)

    def bins(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        first = ops.cast(ops.clip(ops.floor(low * cells), 0, cells - 1), "int32")[..., None]
        length = ops.maximum(ops.cast(ops.ceil(high * cells), "int32")[..., None] - first, 1)
        start = steps * length // side
        return first + start, ((steps + 1) * length + side - 1) // side - start - 1

    left, top, right, bottom = ops.unstack(regions, 4, -1)
    (row, taller), (column, wider) = bins(top, bottom), bins(left, right)
    by_row, by_column = (taller * span * cells + row) * cells, wider * cells**2 + column
    places = by_row[..., :, None] + by_column[..., None, :]
    table = ops.reshape(ops.stack(table, 1), (-1, span**2 * cells**2, channels))
    pooled = gather(table, ops.reshape(places, (-1, regions.shape[1] * side**2)))
    return ops.reshape(pooled, (-1, regions.shape[1], side**2 * channels))


POOLS = {"bilinear": bilinear_pool, "max": max_pool}


@component
class RegionEncoder(Fitted):
    """Narrows pooled regions for G, and tells it where each lay and which camera saw it."""

    def __init__(self, width: int = 256, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width

    def build(
        self, pooled_shape: Dimensions, regions_shape: Any, cameras_shape: Dimensions
    ) -> None:
        self.from_pooled = Linear(pooled_shape[-1] or 0, self.width)
        self.from_place = Linear(4, self.width, 0.3)
        self.from_camera = Linear(cameras_shape[-1] or 0, self.width, 0.5)
        self.mixer = Linear(self.width, self.width)

    def call(self, pooled: Tensor, regions: Tensor, cameras: Tensor) -> Tensor:
        """[I,R,width], of `pooled` [I,R,X], `regions` [I,R,4] and one-hot `cameras` [I,1,codes]."""
        centre, size = centres_and_sizes(regions)
        place = ops.concatenate([4 * centre - 2, 4 * size - 1.5], -1)
        hidden = self.from_pooled(pooled) + self.from_place(place) + self.from_camera(cameras)
        return ops.relu(self.mixer(ops.relu(hidden)))
