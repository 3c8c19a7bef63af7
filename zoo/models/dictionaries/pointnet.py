"""The paper's PointNet, with the same outputs and gradients as the plain one for less work.

- The global feature is the same at every point, so it is multiplied once per shape.
- Only one point per channel gets through a maximum, so only that point is differentiated.
- A dense layer's batch statistics follow from its input's mean and covariance. Where the input is
  the narrower side, batch norm is folded into the weights in training too.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.rows import ReplicaMean, Tensor, over_replicas, take_rows, transposed

_BLOCK = 32


class NormDense(keras.layers.Layer):
    """Dense, batch norm and ReLU. The norm would cancel a bias, so there is none."""

    def __init__(self, inputs: int, units: int, momentum: float, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.momentum, self.epsilon = momentum, 1e-3
        self.kernel = self._weight("kernel", (inputs, units), "glorot_uniform")
        self.gamma = self._weight("gamma", (units,), "ones")
        self.beta = self._weight("beta", (units,), "zeros")
        self.moving_mean = self._weight("moving_mean", (units,), "zeros", trainable=False)
        self.moving_variance = self._weight("moving_variance", (units,), "ones", trainable=False)
        self.built = True

    def _weight(self, name: str, shape: Any, start: str, trainable: bool = True) -> keras.Variable:
        return self.add_weight(
            shape, start, trainable=trainable, autocast=False, aggregation="mean", name=name
        )

    def call(self, x: Tensor, training: bool = False, replica_mean: ReplicaMean = None) -> Tensor:
        """[...,inputs] to [...,units]."""
        if training and self.kernel.shape[0] >= self.kernel.shape[1]:
            y = ops.cast(self._product(x, self.kernel), "float32")
            axes = tuple(range(y.ndim - 1))
            mean = over_replicas(ops.mean(y, axes), replica_mean)
            variance = over_replicas(ops.mean(ops.square(y - mean), axes), replica_mean)
            scale, shift = self._affine((mean, variance))
            return ops.cast(ops.relu(y * scale + shift), self.compute_dtype)
        moments = _output_moments(x, self.kernel, replica_mean) if training else None
        scale, shift = self._affine(moments)
        return ops.relu(self._product(x, self.kernel * scale) + self._low(shift))

    def pooled(self, x: Tensor, training: bool, replica_mean: ReplicaMean) -> Tensor:
        """The maximum [B,units] over the points of the layer applied to `x` [B,N,inputs]."""
        moments = _output_moments(x, self.kernel, replica_mean) if training else None
        scale, shift = self._affine(moments)
        kernel = self.kernel * scale  # Scaled first: a negative scale makes the minimum win.
        if not training:
            # Outside XLA, pooling is several times as fast as a maximum over a middle axis.
            best = ops.max_pool(self._product(x, kernel), _BLOCK, _BLOCK, "same")
            return ops.relu(ops.max(best, axis=1) + self._low(shift))
        winners = _winners(self._low(ops.stop_gradient(x)), self._low(ops.stop_gradient(kernel)))
        best = ops.cast(take_rows(x, winners), "float32")
        return self._low(ops.relu(ops.sum(best * ops.transpose(kernel), axis=-1) + shift))

    def joined(
        self, x: Tensor, shared: Tensor, training: bool, replica_mean: ReplicaMean
    ) -> Tensor:
        """The layer applied to `x` [B,N,D] with `shared` [B,G] appended to every point."""
        own, other = self.kernel[: x.shape[-1]], self.kernel[x.shape[-1] :]
        offset = ops.cast(self._product(shared, other), "float32")
        moments = _output_moments(x, own, replica_mean, offset) if training else None
        scale, shift = self._affine(moments)
        return ops.relu(self._product(x, own * scale) + self._low(offset * scale + shift)[:, None])

    def _affine(self, moments: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """Batch norm as a scale and shift [units], from the batch's moments or the moving ones."""
        moving = self.moving_mean, self.moving_variance
        if moments is not None:
            for average, value in zip(moving, moments, strict=True):
                average.assign(average * self.momentum + value * (1 - self.momentum))
        mean, variance = moments or moving
        scale = self.gamma * ops.rsqrt(variance + self.epsilon)
        return scale, self.beta - mean * scale

    def _low(self, x: Tensor) -> Tensor:
        return ops.cast(x, self.compute_dtype)

    def _product(self, x: Tensor, kernel: Tensor) -> Tensor:
        return ops.matmul(self._low(x), self._low(kernel))


def _output_moments(
    x: Tensor, kernel: Tensor, replica_mean: ReplicaMean, offset: Tensor = None
) -> tuple[Tensor, Tensor]:
    """Mean and variance [U] of `x` [B,N,D] times `kernel` [D,U], plus each shape's `offset` [B,U].

    The variance is that within the shapes, from their pooled covariance, plus that between them.
    """
    x = ops.cast(x, "float32")
    centres = ops.mean(x, axis=1)
    spread = ops.reshape(x - ops.stop_gradient(centres)[:, None], (-1, x.shape[-1]))
    # The derivative of S'S has two equal halves; taking one of them twice saves a product.
    half = ops.matmul(ops.transpose(ops.stop_gradient(spread)), spread)
    covariance = (2 * half - ops.stop_gradient(half)) / ops.cast(ops.shape(spread)[0], "float32")
    within = ops.sum(kernel * ops.matmul(covariance, kernel), axis=0)
    means = ops.matmul(centres, kernel) + (0.0 if offset is None else offset)
    mean = over_replicas(ops.mean(means, axis=0), replica_mean)
    return mean, over_replicas(within + ops.mean(ops.square(means - mean), axis=0), replica_mean)


def _winners(x: Tensor, kernel: Tensor) -> Tensor:
    """int32 [B,U]: the point of `x` [B,N,D] with the largest product with each column [D,U]."""
    units = kernel.shape[1]
    # Repeating the last point fills the last block, and changes no maximum.
    count = ops.shape(x)[1]
    x = ops.concatenate([x, ops.tile(x[:, -1:], (1, -count % _BLOCK, 1))], axis=1)
    within = ops.arange(_BLOCK, dtype="int32")[:, None]

    def of_shape(points: Tensor) -> Tensor:
        """One quick pass finds each column's best block, and only that block is searched."""
        scores = ops.matmul(points, kernel)
        blocks = ops.max(ops.reshape(scores, (-1, _BLOCK, units)), axis=1)
        rows = _BLOCK * _best_row(blocks)
        cells = (rows + within) * units + ops.arange(units, dtype="int32")
        return rows + _best_row(ops.take(ops.reshape(scores, (-1,)), cells))

    # One shape at a time keeps the scores in the processor's cache.
    return ops.minimum(ops.map(of_shape, x), count - 1)


def _best_row(scores: Tensor) -> Tensor:
    """int32 [U] of `scores` [R,U]. XLA vectorises this, and not its own argmax."""
    rows = ops.arange(ops.shape(scores)[0], dtype="float32")[:, None]
    return ops.cast(ops.max(ops.where(scores == ops.max(scores, 0), rows, 0.0), 0), "int32")


def _stack(inputs: int, widths: Sequence[int], momentum: float) -> list[NormDense]:
    return [NormDense(a, b, momentum) for a, b in zip([inputs, *widths], widths, strict=False)]


def _through(layers: Sequence[NormDense], x: Tensor, training: bool, mean: ReplicaMean) -> Tensor:
    for layer in layers:
        x = layer(x, training=training, replica_mean=mean)
    return x


class Transform(keras.layers.Layer):
    """PointNet's T-Net: a matrix [B,D,D] for each shape [B,N,D], at first the identity."""

    def __init__(self, size: int, widths: Sequence[int], momentum: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.per_point = _stack(size, widths, momentum)
        self.per_shape = _stack(widths[-1], [widths[-1] // 2, widths[-1] // 4], momentum)
        self.entries = keras.layers.Dense(size * size, kernel_initializer="zeros")
        self.entries.build((None, widths[-1] // 4))
        self.built = True

    def call(self, x: Tensor, training: bool = False, replica_mean: ReplicaMean = None) -> Tensor:
        x = _through(self.per_point[:-1], x, training, replica_mean)
        x = self.per_point[-1].pooled(x, training, replica_mean)
        x = self.entries(_through(self.per_shape, x, training, replica_mean))
        return ops.reshape(x, (-1, self.size, self.size)) + ops.eye(self.size, dtype=x.dtype)


@component
class PointNet(Configured, keras.layers.Layer):
    """PointNet's segmentation network (Qi, Su, Mo and Guibas, 2017).

    Args:
        transforms: Apply the input and feature transforms.
        local_widths: The layers that give each point's own feature.
        global_widths: The layers before the maximum, here and in both transforms.
        head_widths: The layers after the two are joined.
        orthogonality: The weight of the penalty on the feature transform.
        momentum: Of batch norm's moving statistics.
    """

    def __init__(
        self,
        transforms: bool = True,
        local_widths: Sequence[int] = (64, 64),
        global_widths: Sequence[int] = (64, 128, 1024),
        head_widths: Sequence[int] = (512, 256, 128, 128),
        orthogonality: float = 0.001,
        momentum: float = 0.9,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.transforms, self.orthogonality, self.momentum = transforms, orthogonality, momentum
        self.local_widths, self.global_widths = tuple(local_widths), tuple(global_widths)
        self.head_widths = tuple(head_widths)

    def build(self, points_shape: Any) -> None:
        channels, local, momentum = points_shape[-1], self.local_widths[-1], self.momentum
        if self.transforms:
            self.input_transform = Transform(channels, self.global_widths, momentum)
            self.feature_transform = Transform(local, self.global_widths, momentum)
        self.local = _stack(channels, self.local_widths, momentum)
        self.overall = _stack(local, self.global_widths, momentum)
        self.decoder = _stack(local + self.global_widths[-1], self.head_widths, momentum)

    def compute_output_shape(self, points_shape: Any) -> dict[str, Any]:
        return {
            "features": (*points_shape[:2], self.head_widths[-1]),
            "summary": (points_shape[0], self.global_widths[-1]),
        }

    def call(
        self,
        points: Tensor,
        counts: Tensor,
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        # Padding repeats a real point, which changes no maximum, so `counts` is not needed.
        x, outputs = points, {}
        if self.transforms:
            x = ops.matmul(x, self.input_transform(x, training=training, replica_mean=replica_mean))
        x = _through(self.local, x, training, replica_mean)
        if self.transforms:
            matrix = self.feature_transform(x, training=training, replica_mean=replica_mean)
            x, matrix = ops.matmul(x, matrix), ops.cast(matrix, "float32")
            error = ops.matmul(matrix, transposed(matrix)) - ops.eye(matrix.shape[-1])
            outputs["penalty"] = self.orthogonality * ops.mean(ops.sum(error**2, (1, 2))) / 2
        summary = _through(self.overall[:-1], x, training, replica_mean)
        summary = self.overall[-1].pooled(summary, training, replica_mean)
        x = self.decoder[0].joined(x[:, :rows], summary, training, replica_mean)
        x = _through(self.decoder[1:], x, training, replica_mean)
        return {**outputs, "features": x, "summary": summary}
