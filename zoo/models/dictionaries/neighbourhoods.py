"""The geometry that the local backbone looks at. None of it has weights or gradients."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from zoo.models.dictionaries.rows import Tensor, closeness, real_rows, take_rows

MOMENT_CHANNELS = 12


def scattered(xyz: Tensor, counts: Tensor, size: int) -> Tensor:
    """int32 [B,size]: a fair sample of the real rows of `xyz` [B,N,3], whatever their order.

    Rows are ranked by a fine oblique wave through space. That looks random but, unlike a hash, is
    not upset by rounding. A shape with too few rows repeats them.
    """
    phase = ops.sum(xyz * np.array([131.31, 217.77, 173.09], "float32"), axis=-1) + 0.137
    rank = ops.where(real_rows(xyz, counts)[..., 0], ops.abs(phase - ops.round(phase)), -1.0)
    order = ops.top_k(rank, ops.minimum(size, ops.shape(xyz)[1])).indices
    places = ops.arange(size, dtype="int32") % counts[:, None]
    return take_rows(order[..., None], places)[..., 0]


def spread_out(xyz: Tensor, count: int) -> Tensor:
    """int32 [B,count]: well separated rows of `xyz` [B,S,3], which are in random order.

    These are the rows that lie farthest from all earlier ones: nearly as even as farthest-point
    sampling, in one step rather than `count`.
    """
    size = xyz.shape[1]
    later = np.triu(np.full((size, size), -1e4, "float32"))
    gaps = -ops.max(closeness(xyz, xyz) + later, axis=-1)
    # Repeated points must tie exactly, or rounding would choose among them.
    return ops.top_k(ops.maximum(gaps, 1e-6), count).indices


def _products(v: Tensor) -> Tensor:
    """xx, yy, zz, xy, yz and zx [...,6] of vectors [...,3]."""
    return ops.concatenate([v * v, v * ops.concatenate([v[..., 1:], v[..., :1]], -1)], axis=-1)


def moment_signs(signs: np.ndarray) -> np.ndarray:
    """What a mirror that scales the axes by `signs` [3] does to each channel [12] of `moments`."""
    return np.concatenate([signs, np.ones(3), signs * np.roll(signs, -1), np.ones(3)], dtype="f")


def moments(xyz: Tensor, support: Tensor, radius: float, singly: bool = False) -> Tensor:
    """The form [B,N,12] of the surface `support` [B,S,3] within `radius` of each of `xyz` [B,N,3].

    The channels are the offset to the neighbours' mean (3); their covariance over its trace (6),
    which holds the normal of a sheet or the direction of a rod; its size (1); how far it is from
    round (1); and the density (1). Sums under a smooth kernel need no search for neighbours.

    `singly` takes one shape at a time, which keeps a batch's kernel in the processor's cache.
    """

    def summed(shapes: Sequence[Tensor]) -> Tensor:
        at, around, values = shapes
        return ops.matmul(ops.square(ops.relu(closeness(at, around, radius**-2, 1.0))), values)

    powers = ops.concatenate([ops.ones_like(support[..., :1]), support, _products(support)], -1)
    # A little of the point itself keeps a lone point's moments defined.
    own = ops.concatenate([ops.ones_like(xyz[..., :1]), xyz, _products(xyz)], axis=-1)
    given = xyz, support, powers
    sums = ops.map(summed, [x[:, None] for x in given])[:, 0] if singly else summed(given)
    sums += 0.05 * own
    mass = sums[..., :1]
    mean = sums[..., 1:4] / mass
    covariance = (sums[..., 4:] / mass - _products(mean)) / radius**2
    trace = ops.sum(covariance[..., :3], axis=-1, keepdims=True)
    form = (covariance - trace * np.array([1, 1, 1, 0, 0, 0], "float32") / 3) / (trace + 0.02)
    flatness = ops.sum(form**2 * np.array([1, 1, 1, 2, 2, 2], "float32"), axis=-1, keepdims=True)
    density = ops.log(mass / (support.shape[1] * radius**2) + 0.1)
    channels = [5 * (mean - xyz) / radius, 4 * form, 10 * trace - 2, 4 * flatness - 1, density]
    return ops.concatenate(channels, axis=-1)
