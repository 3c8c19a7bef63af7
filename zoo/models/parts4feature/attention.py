"""G, the global branch: the paper's two attentions, and the poolings that it compares them with.

Each takes the regions' features [B,J,D] and the classifier's weights U [M,size], and returns:
"feature" [B,size]; "votes" [B,J,M], what each region adds to each class's logit; and, where it has
them, "part_attention" [B,J,N] and "pattern_attention" [B,N]. They compute in float32.
"""

from typing import Any

import keras
from keras import ops

from zoo.models.component import component
from zoo.models.parts4feature.layers import Fitted, Linear, Tensor


class Aggregator(Fitted):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)

    def size(self, width: int) -> int:
        """The length of the feature that it makes of regions with `width` values."""
        return width

    def build(self, features_shape: Any, classifier_shape: Any) -> None:
        """Makes the weights, if there are any."""

    def normal(self, name: str, shape: tuple[int, ...], spread: float) -> keras.Variable:
        return self.add_weight(shape, keras.initializers.RandomNormal(stddev=spread), name=name)


@component
class MultiAttention(Aggregator):
    """The feature sum_n beta_n phi_n, where phi_n = sum_j alpha_jn (theta_n - f_j).

    Beta needs only phi_n . w, so the N sums phi_n, each as long as a feature, are never formed.

    Args:
        patterns: The paper's N.
        part_attention: Learn alpha. Otherwise it is constant: 1/N, where the paper says 1.
        pattern_attention: The same for beta.
        average: Scale phi by N/J, so that any number of views gives features of one size.
        spread: The most that beta's logits may spread, as a root mean square. The regions' weights
            are then scaled to sum to 1. With None, as in the paper, a beta that sits on one pattern
            makes a larger feature, and training drives it there for every shape.
    """

    def __init__(
        self,
        patterns: int = 32,
        part_attention: bool = True,
        pattern_attention: bool = True,
        average: bool = True,
        spread: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.patterns, self.average, self.spread = patterns, average, spread
        self.part_attention, self.pattern_attention = part_attention, pattern_attention

    def build(self, features_shape: Any, classifier_shape: Any) -> None:
        count, width = self.patterns, features_shape[-1]
        self.theta = self.normal("theta", (count, width), 0.1)
        if self.part_attention:
            self.assigner = Linear(width, count, 0.5, dtype="float32")
        if self.pattern_attention:
            self.w1 = self.normal("w1", (count, count), count**-0.5)
            self.w2 = self.normal("w2", (count, classifier_shape[0]), 0.1)
            self.w = self.normal("w", (width, 1), 0.1 * width**-0.5)
            self.g = self.add_weight((count,), "zeros", name="g")

    def call(self, features: Tensor, classifier: Tensor) -> dict[str, Tensor]:
        count = self.patterns
        if self.part_attention:
            alpha = ops.softmax(self.assigner(features))
        else:
            alpha = ops.tile(ops.ones_like(features[..., :1]) / count, (1, 1, count))
        shares = alpha * (count / features.shape[1]) if self.average else alpha
        if self.pattern_attention:
            along = ops.transpose(ops.matmul(self.theta, self.w)) - ops.matmul(features, self.w)
            from_classes = ops.matmul(self.w2, ops.matmul(classifier, self.w))[:, 0]
            from_patterns = ops.matmul(ops.sum(shares * along, 1), ops.transpose(self.w1))
            beta = ops.softmax(self._bounded(from_patterns + from_classes + self.g))
        else:
            beta = ops.ones_like(alpha[:, 0]) / count
        both = shares * beta[:, None]
        if self.spread:
            both /= ops.sum(both, (1, 2), keepdims=True)
        weights = ops.sum(both, 2, keepdims=True)
        feature = ops.matmul(ops.sum(both, 1), self.theta)
        feature -= ops.matmul(ops.transpose(weights, (0, 2, 1)), features)[:, 0]
        towards = ops.transpose(classifier)
        votes = ops.matmul(both, ops.matmul(self.theta, towards))
        return {
            "feature": feature,
            "votes": votes - weights * ops.matmul(features, towards),
            "part_attention": alpha,
            "pattern_attention": beta,
        }

    def _bounded(self, logits: Tensor) -> Tensor:
        if not self.spread:
            return logits
        logits -= ops.mean(logits, 1, keepdims=True)
        return logits * ops.rsqrt(1 + ops.mean(ops.square(logits / self.spread), 1, keepdims=True))


@component
class MeanPool(Aggregator):
    def call(self, features: Tensor, classifier: Tensor) -> dict[str, Tensor]:
        votes = ops.matmul(features, ops.transpose(classifier)) / features.shape[1]
        return {"feature": ops.mean(features, 1), "votes": votes}


@component
class MaxPool(Aggregator):
    def call(self, features: Tensor, classifier: Tensor) -> dict[str, Tensor]:
        feature = ops.max(features, 1)
        won = ops.cast(features >= feature[:, None], "float32")
        shares = features * won / ops.sum(won, 1, keepdims=True)
        return {"feature": feature, "votes": ops.matmul(shares, ops.transpose(classifier))}


@component
class NetVLAD(Aggregator):
    """Each pattern's softly assigned residuals, summed, normalised and joined end to end.

    Args:
        width: Project the regions to this many values first. The paper's network needs that: its
            feature would otherwise hold six million.
    """

    def __init__(self, patterns: int = 32, width: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patterns, self.width = patterns, width

    def size(self, width: int) -> int:
        return self.patterns * (self.width or width)

    def build(self, features_shape: Any, classifier_shape: Any) -> None:
        inputs = features_shape[-1]
        self.theta = self.normal("theta", (self.patterns, self.width or inputs), 0.1)
        self.assigner = Linear(inputs, self.patterns, 0.5, dtype="float32")
        self.narrower = Linear(inputs, self.width, dtype="float32") if self.width else None

    def call(self, features: Tensor, classifier: Tensor) -> dict[str, Tensor]:
        alpha = ops.softmax(self.assigner(features))
        if self.narrower is not None:
            features = self.narrower(features)
        sums = ops.matmul(ops.transpose(alpha, (0, 2, 1)), features)
        sums -= ops.sum(alpha, 1)[..., None] * self.theta
        scales = ops.rsqrt(ops.mean(ops.square(sums), 2) + 1e-6)
        towards = ops.reshape(classifier, (-1, *self.theta.shape))
        residuals = ops.einsum("bjd,mnd->bjnm", features, towards)
        residuals -= ops.einsum("nd,mnd->nm", self.theta, towards)
        return {
            "feature": ops.reshape(sums * scales[..., None], (-1, classifier.shape[1])),
            "votes": ops.sum(residuals * (alpha * scales[:, None])[..., None], 2),
            "part_attention": alpha,
        }
