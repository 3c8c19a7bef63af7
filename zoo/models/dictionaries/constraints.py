"""The constraints that turn a network's outputs into a dictionary.

Each takes `logits` [B,N,K] and `weights` [B,N,1], which are 0 on padding, and gives [B,N,K].
"""

from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.rows import Tensor


class _Constraint(Configured, keras.layers.Layer):
    """`clip` limits the size of the logits."""

    def __init__(self, clip: float | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.clip = clip
        self.built = True

    def clipped(self, logits: Tensor) -> Tensor:
        return logits if self.clip is None else ops.clip(logits, -self.clip, self.clip)


@component
class RowsSumToOne(_Constraint):
    """Each point is shared out among the atoms: parts and instances."""

    def call(self, logits: Tensor, weights: Tensor) -> Tensor:
        return ops.where(weights > 0, ops.softmax(self.clipped(logits), axis=-1), 0.0)


@component
class ColumnsSumToOne(_Constraint):
    """Each atom is a distribution over the points: keypoints."""

    def call(self, logits: Tensor, weights: Tensor) -> Tensor:
        return ops.softmax(ops.where(weights > 0, self.clipped(logits), -1e30), axis=1)


@component
class UnitColumns(_Constraint):
    """Each atom has unit length under the points' weights: function bases."""

    def call(self, logits: Tensor, weights: Tensor) -> Tensor:
        logits = ops.where(weights > 0, self.clipped(logits), 0.0)
        return logits * ops.rsqrt(ops.sum(weights * logits**2, axis=1, keepdims=True) + 1e-20)
