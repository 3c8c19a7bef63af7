"""Small operations on batches of point rows."""

from collections.abc import Callable
from typing import Any

from keras import ops

Tensor = Any
ReplicaMean = Callable[[Tensor], Tensor] | None


def real_rows(points: Tensor, counts: Tensor) -> Tensor:
    """bool [B,N,1]: the rows of `points` [B,N,C] that come before `counts` [B]."""
    return (ops.arange(ops.shape(points)[1], dtype="int32") < counts[:, None])[..., None]


def take_rows(values: Tensor, index: Tensor) -> Tensor:
    """Rows `index` [B,...] of each shape's `values` [B,N,D], as [B,...,D]."""
    batch, count = ops.shape(values)[:2]
    offsets = ops.reshape(ops.arange(batch, dtype="int32") * count, [-1] + [1] * (index.ndim - 1))
    return ops.take(ops.reshape(values, (-1, values.shape[-1])), index + offsets, axis=0)


def transposed(matrices: Tensor) -> Tensor:
    """[B,P,Q] as [B,Q,P]."""
    return ops.transpose(matrices, (0, 2, 1))


def closeness(a: Tensor, b: Tensor, scale: float = 1.0, offset: float = 0.0) -> Tensor:
    """`offset - scale * distance**2` [B,P,Q] between `a` [B,P,3] and `b` [B,Q,3].

    It is one matrix product, so the large result is written once.
    """
    a2, b2 = (ops.sum(x * x, axis=-1, keepdims=True) for x in (a, b))
    left = ops.concatenate([2 * scale * a, offset - scale * a2, ops.ones_like(a2)], axis=-1)
    right = ops.concatenate([b, ops.ones_like(b2), -scale * b2], axis=-1)
    return ops.matmul(left, transposed(right))


def over_replicas(value: Tensor, replica_mean: ReplicaMean) -> Tensor:
    return value if replica_mean is None else replica_mean(value)
