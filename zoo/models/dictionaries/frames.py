"""Normalisation inside the graph, so that a result ignores the unit, origin or pose of a shape.

A frame takes `points` [B,N,C] whose padding repeats the first row, and `real` [B,N,1]. It changes
the first three channels.
"""

from typing import Any

import keras
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.rows import Tensor, transposed


def bounding_box(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """The centre [B,1,3] and diagonal [B,1,1] of the box around `xyz` [B,N,3]."""
    low, high = ops.min(xyz, axis=1, keepdims=True), ops.max(xyz, axis=1, keepdims=True)
    # Dividing by the longest side first keeps the squares within float32 in any unit.
    longest = ops.maximum(ops.max(high - low, axis=-1, keepdims=True), 1e-30)
    ratio = ops.sqrt(ops.sum(ops.square((high - low) / longest), axis=-1, keepdims=True))
    return low / 2 + high / 2, longest * ops.maximum(ratio, 1.0)


def boxed(xyz: Tensor) -> Tensor:
    """`xyz` [B,N,3] with its bounding box centred and of diagonal 1."""
    centre, size = bounding_box(xyz)
    return (xyz - centre) / size


def principal(xyz: Tensor, weights: Tensor) -> Tensor:
    """`xyz` [B,N,3] on its principal axes, shortest first, under `weights` [B,N,1].

    The two longer axes point to the side of the longer tail. The third keeps the handedness.
    """
    weights = weights / ops.sum(weights, axis=1, keepdims=True)
    xyz = xyz - ops.sum(weights * xyz, axis=1, keepdims=True)
    axes = ops.eigh(ops.matmul(transposed(weights * xyz), xyz))[1]
    skew = ops.sum(weights * ops.matmul(xyz, axes) ** 3, axis=1, keepdims=True)
    axes = axes * ops.where(skew < 0, -1.0, 1.0)
    middle, longest = axes[..., 1], axes[..., 2]
    shortest = ops.roll(
        middle * ops.roll(longest, -1, axis=1) - ops.roll(middle, -1, axis=1) * longest, -1, axis=1
    )
    return ops.matmul(xyz, ops.stack([shortest, middle, longest], axis=-1))


@component
class BoxFrame(Configured, keras.layers.Layer):
    """Centres the bounding box, and scales its diagonal to 1."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.built = True

    def call(self, points: Tensor, real: Tensor, training: bool = False) -> Tensor:
        xyz = self.placed(points[..., :3], real, training)
        return xyz if points.shape[-1] == 3 else ops.concatenate([xyz, points[..., 3:]], axis=-1)

    def placed(self, xyz: Tensor, real: Tensor, training: bool) -> Tensor:
        return boxed(xyz)


@component
class PrincipalFrame(BoxFrame):
    """Also turns each shape onto its principal axes, for collections that face any way.

    In training the input pipeline does the turning, as it then adds the flips that teach the
    network to ignore which way each axis points.
    """

    def placed(self, xyz: Tensor, real: Tensor, training: bool) -> Tensor:
        xyz = boxed(xyz)
        return xyz if training else boxed(principal(xyz, ops.cast(real, "float32")))
