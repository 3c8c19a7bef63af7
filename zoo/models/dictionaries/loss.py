"""The outer problem: how well the atoms fit, and the penalties that keep them few.

A fit takes `reconstruction` and `functions` [B,N,M] and gives each entry's cost [B,N,M].
A penalty takes the `dictionary` [B,N,K] and `replica_mean`, and gives a scalar.
"""

from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.rows import ReplicaMean, Tensor, over_replicas


class _Term(Configured, keras.layers.Layer):
    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.weight = weight
        self.built = True


@component
class SquaredError(_Term):
    """The paper's fit."""

    def call(self, reconstruction: Tensor, functions: Tensor) -> Tensor:
        return self.weight * ops.square(reconstruction - functions)


@component
class CrossEntropy(_Term):
    """A fit for indicator functions, whose gradient does not vanish on a confident mistake."""

    def call(self, reconstruction: Tensor, functions: Tensor) -> Tensor:
        right = functions * reconstruction + (1 - functions) * (1 - reconstruction)
        # The floor bounds the pull of a wrong annotation.
        return -self.weight * ops.log(0.99 * right + 0.01)


@component
class OverlapError(CrossEntropy):
    """Cross-entropy plus `overlap` times one less the soft IoU, which values small parts too."""

    def __init__(self, weight: float = 1.0, overlap: float = 1.0, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        self.overlap = overlap

    def call(self, reconstruction: Tensor, functions: Tensor) -> Tensor:
        both = ops.sum(reconstruction * functions, axis=1, keepdims=True)
        either = ops.sum(reconstruction + functions, axis=1, keepdims=True) - both
        missed = 1 - (both + 1) / (either + 1)
        return super().call(reconstruction, functions) + self.weight * self.overlap * missed


@component
class ShapeLengths(_Term):
    """The paper's penalty: the sum of each shape's atom lengths, over N. `weight` is its gamma."""

    def call(self, dictionary: Tensor, replica_mean: ReplicaMean = None) -> Tensor:
        lengths = ops.sqrt(ops.sum(ops.square(dictionary), axis=1) + 1e-12)
        count = ops.cast(ops.shape(dictionary)[1], "float32")
        return self.weight * ops.mean(ops.sum(lengths, axis=-1)) / count


@component
class BatchLengths(_Term):
    """The sum of each atom's root mean square over the whole batch, so that shapes share atoms."""

    def call(self, dictionary: Tensor, replica_mean: ReplicaMean = None) -> Tensor:
        squares = over_replicas(ops.mean(ops.square(dictionary), axis=(0, 1)), replica_mean)
        return self.weight * ops.sum(ops.sqrt(squares + 1e-12))
