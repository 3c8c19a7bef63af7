"""The vector by which shapes are compared."""

from typing import Any

import numpy as np
from keras import ops

from zoo.models.parts4feature.layers import Compact, Tensor


def unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), -1, keepdims=True) + 1e-20)


class Embedding(Compact):
    """The class probabilities, joined with a whitened description of the shape itself.

    The product of two shapes' probabilities is the chance that they share a class, so they are not
    scaled to one length: the description fills the rest. It orders a class, and finds a shape's own
    copy. Training for classes shrinks a feature's other directions, and whitening gives them back.

    Args:
        inputs: The length of a description.
        width: How many of its directions to keep.
        class_share: The share of a cosine that the probabilities decide, when they are certain.
    """

    def __init__(self, inputs: int, width: int, class_share: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.class_share = class_share
        self.mean = self.add_weight((inputs,), "zeros", trainable=False, name="mean")
        self.axes = self.add_weight((inputs, width), "identity", trainable=False, name="axes")
        self.built = True

    def call(self, probabilities: Tensor, descriptions: Tensor) -> Tensor:
        """[B,M+width] of length 1."""
        own = unit(ops.matmul(descriptions - self.mean, self.axes))
        classes = self.class_share**0.5 * probabilities
        rest = ops.sqrt(ops.relu(1 - ops.sum(ops.square(classes), -1, keepdims=True)))
        return unit(ops.concatenate([classes, rest * own], -1))

    def calibrate(self, descriptions: np.ndarray) -> None:
        """Whitens by the training shapes' `descriptions` [n,inputs]."""
        mean = descriptions.mean(axis=0, dtype=np.float64)
        _, spreads, directions = np.linalg.svd(descriptions - mean, full_matrices=False)
        inputs, width = self.axes.shape
        # A few shapes span only a few directions. Random ones stand in for the rest.
        known = directions[: min(width, len(descriptions) // 2)].T
        spare = np.random.default_rng(0).normal(size=(inputs, max(width - known.shape[1], 0)))
        axes = np.linalg.qr(np.concatenate([known, spare], axis=1))[0]
        floor = max(spreads[max(known.shape[1] - 1, 0)], 1e-3 * spreads[0], 1e-12)
        scales = np.ones(axes.shape[1])
        scales[: known.shape[1]] = floor / np.maximum(spreads[: known.shape[1]], floor)
        self.mean.assign(mean)
        self.axes.assign(np.pad(axes * scales, [(0, 0), (0, width - axes.shape[1])]))
