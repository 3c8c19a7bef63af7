"""The network for function bases: residual blocks on each point's descriptors."""

from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.model import DictionaryModel
from zoo.models.dictionaries.rows import ReplicaMean, Tensor, real_rows, transposed


@component
class ResidualBackbone(Configured, keras.layers.Layer):
    """Blocks of two dense layers, shared by all points. No point sees another.

    The last input channel is each point's area, which weighs the summary and nothing else.

    Args:
        width: D.
        blocks: The number of residual blocks.
    """

    def __init__(self, width: int = 64, blocks: int = 7, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.width, self.blocks = width, blocks
        self.enter = keras.layers.Dense(width)
        self.firsts = [keras.layers.Dense(width, "relu") for _ in range(blocks)]
        # Each block starts as the identity, so that the stack trains without normalisation.
        self.seconds = [
            keras.layers.Dense(width, kernel_initializer="zeros") for _ in range(blocks)
        ]

    def build(self, points_shape: tuple[int, ...]) -> None:
        self.enter.build((None, points_shape[-1] - 1))
        for layer in self.firsts + self.seconds:
            layer.build((None, self.width))

    def call(
        self,
        points: Tensor,
        counts: Tensor,
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        """ "features" [B,N,D] and their mean, "summary" [B,D], from `points` [B,N,C]."""
        x = self.enter(points[..., :-1])
        for first, second in zip(self.firsts, self.seconds, strict=True):
            x = x + second(first(x))
        summary = ops.matmul(area_shares(points, counts)[:, None], ops.cast(x, "float32"))[:, 0]
        return {"features": x[:, :rows], "summary": summary}


def area_shares(points: Tensor, counts: Tensor) -> Tensor:
    """[B,N]: the last channel of `points` [B,N,C], scaled to sum to 1 over the real rows."""
    areas = ops.where(real_rows(points, counts)[..., 0], ops.maximum(points[..., -1], 1e-20), 0.0)
    return areas / ops.sum(areas, axis=1, keepdims=True)


@component
class AreaDictionary(DictionaryModel):
    """A dictionary whose last input channel is each point's area, in any unit.

    Atoms are then normalised by area, and keep their size whatever the number of points.
    """

    def encode(
        self,
        inputs: dict[str, Tensor],
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        """As `DictionaryModel.encode`, with the "weights" [B,N] to project with."""
        points = ops.convert_to_tensor(inputs["points"], "float32")
        batch, count = ops.shape(points)[:2]
        counts = inputs["counts"] if "counts" in inputs else ops.full((batch,), count, "int32")
        weights = area_shares(points, ops.convert_to_tensor(counts, "int32"))
        encoded = super().encode({**inputs, "weights": weights}, training, replica_mean, rows)
        return {**encoded, "weights": weights}


@component
class Overlaps(Configured, keras.layers.Layer):
    """A penalty that keeps unit atoms orthogonal, on rows drawn evenly by area.

    Distances between rows of atoms then mean what they do between rows of eigenfunctions.
    """

    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.weight = weight
        self.built = True

    def call(self, dictionary: Tensor, replica_mean: ReplicaMean = None) -> Tensor:
        count, atoms = ops.cast(ops.shape(dictionary)[1], "float32"), dictionary.shape[-1]
        gram = ops.matmul(transposed(dictionary), dictionary) / count
        return self.weight * atoms * ops.mean(ops.square(gram - ops.eye(atoms)))
