"""A small backbone with local context, made almost wholly of matrix products.

Further dimension letters: S support points, P centres, H heads.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.models.component import Configured, built_dense, component
from zoo.models.dictionaries.neighbourhoods import (
    MOMENT_CHANNELS,
    moment_signs,
    moments,
    scattered,
    spread_out,
)
from zoo.models.dictionaries.rows import ReplicaMean, Tensor, closeness, take_rows, transposed


def _normed(x: Tensor) -> Tensor:
    """Unit root mean square per row. The dense layer that follows supplies scale and shift."""
    squares = ops.mean(ops.square(ops.cast(x, "float32")), axis=-1, keepdims=True)
    return x * ops.cast(ops.rsqrt(squares + 1e-5), x.dtype)


class Round(keras.layers.Layer):
    """One exchange among the centres: attention whose heads reach to different distances."""

    def __init__(self, width: int, reaches: Sequence[float], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.reaches, self.keys = np.array(reaches, "float32"), 12
        heads = len(reaches)
        self.project = built_dense(width, width + 2 * heads * self.keys)
        self.mix = built_dense(width + 3 * heads, width)
        self.grow = built_dense(width, 2 * width, activation="relu")
        self.shrink = built_dense(2 * width, width, kernel_initializer="zeros")
        self.built = True

    def call(self, x: Tensor, centres: Tensor) -> Tensor:
        """New features [B,P,D] from `x` [B,P,D] at `centres` [B,P,3]."""
        count, heads, keys = x.shape[1], len(self.reaches), self.keys
        y = ops.cast(self.project(_normed(x)), "float32")
        y = ops.transpose(ops.reshape(y, (-1, count, heads, y.shape[-1] // heads)), (0, 2, 1, 3))
        query, key, value = ops.split(y, [keys, 2 * keys], axis=-1)
        # Extra channels make the one product subtract the squared distance over the reach.
        at = centres[:, None] / self.reaches[:, None, None]
        square = ops.sum(at * at, axis=-1, keepdims=True)
        query = ops.concatenate([query / keys**0.5, 2 * at, -ops.ones_like(square)], axis=-1)
        key = ops.concatenate([key, at, square], axis=-1)
        attention = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))), axis=-1)
        heard = ops.matmul(attention, ops.concatenate([value, at], axis=-1))
        heard = ops.concatenate([heard[..., :-3], 3 * (heard[..., -3:] - at)], axis=-1)
        heard = ops.reshape(
            ops.transpose(heard, (0, 2, 1, 3)), (-1, count, heads * heard.shape[-1])
        )
        x = x + self.mix(heard)
        return x + self.shrink(self.grow(_normed(x)))


@component
class LocalBackbone(Configured, keras.layers.Layer):
    """Describes each point's surroundings, reasons on a few centres, and returns to the points.

    Lengths are in the unit of the input, by default a bounding-box diagonal of 1. Channels after
    x, y and z are features of each point.

    Args:
        point_width: The channels of each point.
        width: The channels of each centre; a multiple of the number of `reaches`.
        rounds: The exchanges among the centres.
        centres: P.
        support: S, the points that stand for the surface.
        radii: The sizes of the neighbourhoods that describe each point.
        cell: The distance over which points and centres exchange features.
        reaches: How far each head of attention looks at first.
    """

    def __init__(
        self,
        point_width: int = 48,
        width: int = 96,
        rounds: int = 3,
        centres: int = 128,
        support: int = 1024,
        radii: Sequence[float] = (0.06,),
        cell: float = 0.04,
        reaches: Sequence[float] = (0.08, 0.16, 0.6),
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.point_width, self.width, self.rounds = point_width, width, rounds
        self.centres, self.support, self.cell = centres, support, cell
        self.radii, self.reaches = tuple(radii), tuple(reaches)

    def build(self, points_shape: Any) -> None:
        narrow, wide = self.point_width, self.width
        inputs = points_shape[-1] + 9 + MOMENT_CHANNELS * len(self.radii)
        self.describe = built_dense(inputs, narrow, activation="relu")
        self.lift = built_dense(narrow + 6 + 2 * MOMENT_CHANNELS, wide)
        self.exchanges = [Round(wide, self.reaches) for _ in range(self.rounds)]
        self.lower = built_dense(wide, narrow + 16)
        self.own = built_dense(narrow + 3, narrow + 16)
        self.refine = built_dense(narrow + 16, narrow, activation="relu")

    def compute_output_shape(self, points_shape: Any) -> dict[str, Any]:
        return {
            "features": (*points_shape[:2], self.point_width),
            "summary": (points_shape[0], self.width),
        }

    def call(
        self,
        points: Tensor,
        counts: Tensor,
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        if training:  # The rows are in random order already.
            support = points[:, : self.support, :3]
            forms = [moments(points[:, :rows, :3], support, r, singly=True) for r in self.radii]
            return self._features(points[:, :rows], forms, support, None, rows)
        chosen, support, forms = self._surroundings(points, counts)
        return self._features(points, forms, support, chosen, rows)

    def with_mirror_image(
        self, points: Tensor, counts: Tensor, signs: np.ndarray, rows: int | None = None
    ) -> dict[str, Tensor]:
        """The outputs [2B,...] for `points` and then for `points * signs`, outside training.

        The costly forms are measured once. The mirror image gets centres of its own, which makes
        it more of a second opinion.
        """
        chosen, support, forms = self._surroundings(points, counts)
        return self._features(
            ops.concatenate([points, points * signs]),
            [ops.concatenate([form, form * moment_signs(signs[:3])]) for form in forms],
            ops.concatenate([support, ops.flip(support, 1) * signs[:3]]),
            ops.concatenate([chosen, ops.flip(chosen, 1)]),
            rows,
        )

    def _surroundings(self, points: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The support's rows [B,S] and places [B,S,3], and the forms [B,N,12] at each radius."""
        xyz = points[..., :3]
        chosen = scattered(xyz, counts, self.support)
        support = take_rows(xyz, chosen)
        return chosen, support, [moments(xyz, support, radius) for radius in self.radii]

    def _features(
        self, points: Tensor, forms: list[Tensor], support: Tensor, chosen: Tensor, rows: int | None
    ) -> dict[str, Tensor]:
        """`chosen` [B,S] gives the support's rows in `points`; None means the first ones."""
        candidates = support[:, : 3 * self.centres]
        centres = take_rows(candidates, spread_out(candidates, min(self.centres, support.shape[1])))
        at = points[..., :3]
        inputs = [4 * at, ops.abs(8 * at) - 1, ops.sin(16 * at), ops.cos(16 * at), *forms]
        x = self.describe(ops.concatenate([*inputs, points[..., 3:]], axis=-1))

        nearness = ops.softmax(closeness(at, centres, self.cell**-2), axis=-1)
        if chosen is None:
            members, share = x[:, : self.support], nearness[:, : self.support]
        else:
            members, share = take_rows(x, chosen), take_rows(nearness, chosen)
        pooled = ops.matmul(transposed(share), ops.cast(members, "float32"))
        pooled = pooled / (ops.sum(share, axis=1)[..., None] + 1e-4)
        wider = [moments(centres, support, factor * self.radii[-1]) for factor in (2, 4)]
        y = self.lift(ops.concatenate([pooled, 4 * centres, ops.abs(8 * centres) - 1, *wider], -1))
        for exchange in self.exchanges:
            y = exchange(y, centres)
        y = _normed(y)

        context = ops.concatenate([ops.cast(self.lower(y), "float32"), centres], axis=-1)
        context = ops.matmul(nearness, context)
        offset = ops.cast((at - context[..., -3:]) / self.cell, x.dtype)
        x = self.own(ops.concatenate([x, offset], -1)) + ops.cast(context[..., :-3], x.dtype)
        return {"features": self.refine(ops.relu(x))[:, :rows], "summary": ops.mean(y, axis=1)}
