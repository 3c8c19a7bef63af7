"""The inner problem: the mix of atoms that best reproduces each function."""

import math
from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.rows import Tensor, transposed


@component
class ProjectedGradient(Configured, keras.layers.Layer):
    """Minimises |Ax - f|^2 over a box by projected gradient with momentum, unrolled in the graph.

    Each coordinate's step is one over its row sum of |A'A|. That diagonal dominates A'A, so the
    steps are safe, and small atoms move as fast as large ones. It always computes in float32.

    Args:
        iterations: The number of unrolled steps.
        bounds: The lowest and highest coefficient, or None for no limit.
        differentiable: Let gradients flow through the steps, in place of holding x fixed.
    """

    def __init__(
        self,
        iterations: int = 64,
        bounds: tuple[float, float] | None = (0.0, 1.0),
        differentiable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.iterations = iterations
        self.bounds = None if bounds is None else tuple(bounds)
        self.differentiable = differentiable
        self.built = True

    def call(self, dictionary: Tensor, functions: Tensor, weights: Tensor = None) -> Tensor:
        """Coefficients [B,K,M] for `dictionary` [B,N,K] and `functions` [B,N,M].

        `weights` [B,N] scales each point's squared error.
        """
        if not self.differentiable:
            dictionary, functions = ops.stop_gradient(dictionary), ops.stop_gradient(functions)
        weighted = transposed(dictionary if weights is None else dictionary * weights[..., None])
        return self.solve(ops.matmul(weighted, dictionary), ops.matmul(weighted, functions))

    def solve(self, gram: Tensor, correlation: Tensor) -> Tensor:
        """Coefficients [B,K,M] from A'A [B,K,K] and A'f [B,K,M]."""
        row_sums = ops.sum(ops.abs(gram), axis=-1, keepdims=True)
        step = 1 / (row_sums + 1e-12 * ops.max(row_sums, axis=1, keepdims=True) + 1e-18)
        # With functions as rows, the atoms lie along the axis that is vectorised.
        update = transposed(ops.eye(gram.shape[-1]) - step * gram)
        shift = transposed(step * correlation)
        x = ahead = self._project(shift)
        t = 1.0
        for _ in range(self.iterations):
            previous, x = x, self._project(ops.matmul(ahead, update) + shift)
            last, t = t, (1 + math.sqrt(1 + 4 * t * t)) / 2
            ahead = x + (last - 1) / t * (x - previous)
        return transposed(x)

    def _project(self, x: Tensor) -> Tensor:
        return x if self.bounds is None else ops.clip(x, *self.bounds)
