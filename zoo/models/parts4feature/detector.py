"""L, the local branch: a second opinion on whether each region is a part, and where."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from keras import ops

from zoo.models.component import component
from zoo.models.parts4feature import boxes
from zoo.models.parts4feature.layers import Dimensions, Fitted, Linear, Tensor


@component
class Detector(Fitted):
    """Dense layers over pooled regions.

    Args:
        threshold: The paper's S_L: the IoU above which a region is positive.
        regions: How many proposals of each view it judges.
        suppression: The IoU above which a better detection suppresses another.
    """

    def __init__(
        self,
        widths: Sequence[int] = (192,),
        threshold: float = 0.5,
        regions: int = 20,
        suppression: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.widths, self.threshold = tuple(widths), threshold
        self.regions, self.suppression = regions, suppression

    def build(self, shape: Dimensions) -> None:
        sizes = (shape[-1] or 0, *self.widths)
        self.hidden = [Linear(inputs, width) for inputs, width in pairwise(sizes)]
        self.scorer, self.corrector = Linear(sizes[-1], 1, 0.3), Linear(sizes[-1], 4, 0.03)

    def call(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [I,R] and corrections [I,R,4], in float32, of `pooled` [I,R,X]."""
        for layer in self.hidden:
            pooled = ops.relu(layer(pooled))
        logits = ops.cast(self.scorer(pooled)[..., 0], "float32")
        return logits, ops.cast(self.corrector(pooled), "float32")

    def part_loss(self, pooled: Tensor, regions: Tensor, truth: Tensor) -> Tensor:
        logits, corrections = self(pooled)
        return boxes.detection_loss(logits, corrections, regions, truth, self.threshold, 0, 0.0)

    def detect(self, pooled: Tensor, regions: Tensor, priors: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes [I,R,4] and scores [I,R]: the geometric mean of its own and R's `priors`."""
        logits, corrections = self(pooled)
        found, scores = boxes.decode(corrections, regions), ops.sqrt(ops.sigmoid(logits) * priors)
        return boxes.suppress(found, scores, self.regions, self.suppression)
