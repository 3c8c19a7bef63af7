"""The paper's PointNet in stock Keras layers: the peer in timings, and the tests' reference."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from zoo.models.dictionaries import PointNet
from zoo.models.dictionaries.pointnet import NormDense, Transform


class PlainPointNet(keras.layers.Layer):
    """A backbone with the widths and the current weights of a built `PointNet`.

    Attributes:
        pairs: Lists each of its variables with the fast one that it stands for.
    """

    def __init__(self, fast: PointNet) -> None:
        super().__init__()
        pairs: list[tuple[keras.Variable, keras.Variable]] = []

        def stack(originals: Sequence[NormDense], rank: int = 3) -> list[keras.layers.Layer]:
            blocks = []
            for original in originals:
                inputs, units = original.kernel.shape
                dense = layers.Dense(units, use_bias=False)
                norm = layers.BatchNormalization(momentum=original.momentum)
                dense.build((None, inputs))
                norm.build((*[None] * (rank - 1), units))
                pairs.extend(zip([*dense.weights, *norm.weights], original.weights, strict=True))
                blocks += [dense, norm, layers.ReLU()]
            return blocks

        def transform(original: Transform) -> list[keras.layers.Layer]:
            entries = layers.Dense(original.size**2)
            entries.build((None, original.entries.kernel.shape[0]))
            pairs.extend(zip(entries.weights, original.entries.weights, strict=True))
            pool = layers.GlobalMaxPooling1D()
            return [*stack(original.per_point), pool, *stack(original.per_shape, 2), entries]

        self.transforms, self.orthogonality = fast.transforms, fast.orthogonality
        if fast.transforms:
            self.input_transform = transform(fast.input_transform)
            self.feature_transform = transform(fast.feature_transform)
        self.local, self.overall = stack(fast.local), stack(fast.overall)
        self.decoder = stack(fast.decoder)
        self.compute_output_shape = fast.compute_output_shape
        for own, original in pairs:
            own.assign(original)
        self.pairs = lambda: pairs
        self.built = True

    def call(
        self,
        points: Any,
        counts: Any,
        training: bool = False,
        replica_mean: Any = None,
        rows: Any = None,
    ) -> dict[str, Any]:
        def through(blocks: Sequence[keras.layers.Layer], x: Any) -> Any:
            for block in blocks:
                is_norm = isinstance(block, layers.BatchNormalization)
                x = block(x, training=training) if is_norm else block(x)
            return x

        def matrix(blocks: Sequence[keras.layers.Layer], x: Any) -> Any:
            size = x.shape[-1]
            return ops.reshape(through(blocks, x), (-1, size, size)) + ops.eye(size)

        x, outputs = points, {}
        if self.transforms:
            x = x @ matrix(self.input_transform, x)
        x = through(self.local, x)
        if self.transforms:
            turn = matrix(self.feature_transform, x)
            x, error = x @ turn, turn @ ops.transpose(turn, (0, 2, 1)) - ops.eye(x.shape[-1])
            outputs["penalty"] = self.orthogonality * ops.mean(ops.sum(error**2, (1, 2))) / 2
        summary = ops.max(through(self.overall, x), axis=1)
        tiled = ops.broadcast_to(summary[:, None], (*ops.shape(x)[:2], summary.shape[-1]))
        features = through(self.decoder, ops.concatenate([x, tiled], axis=-1))
        return {**outputs, "features": features, "summary": summary}
