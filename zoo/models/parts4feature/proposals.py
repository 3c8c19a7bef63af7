"""R's proposal network: a part probability and a box for each anchor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from zoo.models.component import component
from zoo.models.parts4feature import boxes
from zoo.models.parts4feature.layers import Convolution, Dimensions, Fitted, Tensor


@component
class Proposals(Fitted):
    """Scores and corrects the anchors of a feature map.

    Args:
        width: Channels of the sliding window.
        scales: The square root of each anchor's area, as a share of the view's side.
        ratios: Each anchor's height over its width.
        threshold: The paper's S_R: the IoU above which an anchor is positive.
        matches: Each true box's best anchors are positive too, this many of them.
        focus: The exponent of the focal loss; 0 is plain cross-entropy.
        suppression: The IoU above which a better proposal suppresses another.
        candidates: How many of the best anchors enter the suppression.
    """

    def __init__(
        self,
        width: int = 96,
        scales: Sequence[float] = (0.12, 0.26, 0.55),
        ratios: Sequence[float] = (0.4, 1.0, 2.5, 6.0),
        threshold: float = 0.6,
        matches: int = 5,
        focus: float = 2.0,
        suppression: float = 0.5,
        candidates: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.scales, self.ratios = width, tuple(scales), tuple(ratios)
        self.threshold, self.matches, self.focus = threshold, matches, focus
        self.suppression, self.candidates = suppression, candidates

    def build(self, shape: Dimensions) -> None:
        _, cells, _, channels = (side or 0 for side in shape)
        halves = np.array([(s / r**0.5, s * r**0.5) for s in self.scales for r in self.ratios]) / 2
        middles = (np.arange(cells) + 0.5) / cells
        centres = np.stack(np.meshgrid(middles, middles), axis=-1)[:, :, None]
        corners = np.concatenate([centres - halves, centres + halves], axis=-1)
        self.anchors = corners.reshape(-1, 4).astype(np.float32)
        self.window = Convolution(channels, self.width, 3)
        self.scorer = Convolution(self.width, len(halves), 1, gain=0.3)
        self.corrector = Convolution(self.width, 4 * len(halves), 1, gain=0.1)

    def call(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [I,A] and corrections [I,A,4], in float32."""
        hidden, count = ops.relu(self.window(maps)), len(self.anchors)
        logits = ops.cast(ops.reshape(self.scorer(hidden), (-1, count)), "float32")
        corrections = ops.cast(ops.reshape(self.corrector(hidden), (-1, count, 4)), "float32")
        # Few anchors are parts. Starting from that spares the first steps a huge loss.
        return logits - math.log(count / 10), corrections

    def best(self, logits: Tensor, corrections: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The top regions [I,count,4] and their probabilities [I,count], without gradients."""
        kept = min(max(self.candidates, count), len(self.anchors))
        logits, chosen = ops.top_k(ops.stop_gradient(logits), kept)
        corrections = boxes.gather(ops.stop_gradient(corrections), chosen)
        regions = boxes.decode(corrections, ops.take(self.anchors, chosen, axis=0))
        return boxes.suppress(regions, ops.sigmoid(logits), count, self.suppression)

    def propose(self, maps: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`best`, straight from the feature maps."""
        logits, corrections = self(maps)
        return self.best(logits, corrections, count)

    def part_loss(self, logits: Tensor, corrections: Tensor, truth: Tensor) -> Tensor:
        anchors = ops.convert_to_tensor(self.anchors)
        return boxes.detection_loss(
            logits, corrections, anchors, truth, self.threshold, self.matches, self.focus
        )
