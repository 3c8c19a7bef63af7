"""The whole network: R, L and G."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.parts4feature.attention import Aggregator
from zoo.models.parts4feature.detector import Detector
from zoo.models.parts4feature.embedding import Embedding, unit
from zoo.models.parts4feature.layers import Linear, Tensor
from zoo.models.parts4feature.proposals import Proposals
from zoo.models.parts4feature.regions import POOLS, RegionEncoder

PIXEL_SCALE = 1 / 128


@component
class Parts4Feature(Configured, keras.Model):
    """Classifies and embeds shapes from their views, uint8 [B,V,S,S,3].

    Args:
        classes: The M class names.
        size: S, the side of a view.
        codes: A number for each of the V cameras. Cameras that share one are not told apart.
        backbone: R's convolutions; see `backbones`.
        proposals: R's proposal network.
        detector: L, or None to do without.
        aggregator: G.
        encoder: Narrows the regions for G. None gives it the pooled regions, as the paper does.
        regions: The paper's K: how many regions of each view G reads.
        pool: "bilinear" or "max".
        pool_size: The side of a pooled region.
        embedding_size: The length of the embedding's whitened part; see `Embedding`. With 0, the
            embedding is G's feature, as in the paper.
        class_share: The share of the embedding's cosine that the class probabilities decide.
    """

    def __init__(
        self,
        classes: Sequence[str],
        size: int,
        codes: Sequence[int],
        backbone: keras.layers.Layer,
        proposals: Proposals,
        detector: Detector | None,
        aggregator: Aggregator,
        encoder: RegionEncoder | None = None,
        regions: int = 8,
        pool: str = "bilinear",
        pool_size: int = 3,
        embedding_size: int = 118,
        class_share: float = 0.95,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if pool not in POOLS:
            raise ValueError(f"Parts4Feature.pool must be one of {sorted(POOLS)}, not {pool!r}")
        self.classes, self.size, self.codes = tuple(classes), size, tuple(codes)
        self.backbone, self.proposals, self.detector = backbone, proposals, detector
        self.aggregator, self.encoder = aggregator, encoder
        self.regions, self.pool, self.pool_size = regions, pool, pool_size
        self.embedding_size, self.class_share = embedding_size, class_share

        cells, width = backbone.cells(size), pool_size**2 * backbone.width
        proposals.build((None, max(cells, 0), max(cells, 0), backbone.width))
        self.judged = regions if detector is None else detector.regions
        if (
            not 1
            <= min(regions, self.judged)
            <= max(regions, self.judged)
            <= len(proposals.anchors)
        ):
            count = len(proposals.anchors)
            raise ValueError(f"views of {size} pixels have room for 1 to {count} regions")
        if detector is not None:
            detector.build((None, None, width))
        # A mirrored view has a code of its own: mirroring must not hide which way a shape faces.
        self.code_count = 2 * (max(codes) + 1)
        if encoder is not None:
            encoder.build((None, None, width), (None, None, 4), (None, 1, self.code_count))
            width = encoder.width
        length = aggregator.size(width)
        aggregator.build((None, None, width), (len(classes), length))
        self.classifier = Linear(length, len(classes), 0.5, dtype="float32")
        self.uprightness = Linear(length, 1, 0.5, dtype="float32")
        self.embedding = None
        if embedding_size:
            self.embedding = Embedding(4 * backbone.depth, embedding_size, class_share)
        self.built = True

    def call(self, views: Tensor) -> dict[str, Tensor]:
        """ "probabilities" [B,M] and "embedding" [B,E]. `explain` gives more."""
        found = self.explain(views, detect=False)
        return {name: found[name] for name in ("probabilities", "embedding")}

    def explain(self, views: Tensor, detect: bool = True) -> dict[str, Tensor]:
        """Everything that the model finds.

        Returns:
            "probabilities" [B,M]; "embedding" [B,E]; "upright" [B], the log odds that the shape
            stands up; "summary" and "description", from `describe`;
            G's regions as "boxes" [B,V,K,4] with "scores" [B,V,K] and "weights" [B,V,K], how far
            each raised the winning class over the others; "part_attention" [B,V,K,N] and
            "pattern_attention" [B,N], where G has them; and with `detect`, L's "detections"
            [B,V,R,4] and "detection_scores" [B,V,R].
        """
        count = len(self.codes)
        maps, deepest = self.features(views)
        wanted = max(self.regions, self.judged) if detect else self.regions
        regions, scores = self.proposals.propose(maps, wanted)
        kept = regions[:, : self.regions]
        codes = ops.tile(np.array([self.codes], np.int32), (ops.shape(views)[0], 1))
        found = self.aggregate(maps, kept, codes)
        probabilities = ops.softmax(found["logits"])
        lead = ops.one_hot(ops.argmax(probabilities, -1), len(self.classes)) - 1 / len(self.classes)

        summary, description = self.describe(deepest)
        if self.embedding is None:
            embedding = unit(found["feature"])
        else:
            embedding = self.embedding(probabilities, description)

        per_image = {"boxes": kept, "scores": scores[:, : self.regions]}
        if detect:
            regions, scores = regions[:, : self.judged], scores[:, : self.judged]
            if self.detector is not None:
                regions, scores = self.detector.detect(self.pooled(maps, regions), regions, scores)
            per_image |= {"detections": regions, "detection_scores": scores}
        result = {k: ops.reshape(v, (-1, count, *v.shape[1:])) for k, v in per_image.items()}
        weights = ops.sum(found["votes"] * lead[:, None], -1)
        if "part_attention" in found:
            alpha = found["part_attention"]
            result["part_attention"] = ops.reshape(alpha, (-1, count, self.regions, alpha.shape[2]))
        if "pattern_attention" in found:
            result["pattern_attention"] = found["pattern_attention"]
        return result | {
            "probabilities": probabilities,
            "embedding": embedding,
            "upright": found["upright"],
            "summary": summary,
            "description": description,
            "weights": ops.reshape(weights, (-1, count, self.regions)),
        }

    def features(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's two maps [I,...] of any number of views [B,...,S,S,3], from 0 to 255."""
        images = ops.cast(ops.reshape(views, (-1, self.size, self.size, 3)), self.compute_dtype)
        return self.backbone(images * PIXEL_SCALE)

    def describe(self, deepest: Tensor) -> tuple[Tensor, Tensor]:
        """From all V views' deepest maps: their mean [B,X], and that of four bands [B,4X].

        The bands run from top to bottom, and keep some layout whichever way the shape faces.
        """
        _, side, _, depth = deepest.shape
        maps = ops.mean(ops.reshape(deepest, (-1, len(self.codes), side**2 * depth)), 1)
        rows = ops.mean(ops.reshape(ops.cast(maps, "float32"), (-1, side, side, depth)), 2)
        bands = np.exp(-((np.linspace(0, 3, side) - np.arange(4)[:, None]) ** 2), dtype=np.float32)
        banded = ops.matmul(bands / bands.sum(axis=1, keepdims=True), rows)
        return ops.sqrt(ops.mean(rows, 1)), ops.sqrt(ops.reshape(banded, (-1, 4 * depth)))

    def pooled(self, maps: Tensor, regions: Tensor) -> Tensor:
        return POOLS[self.pool](maps, regions, self.pool_size)

    def aggregate(self, maps: Tensor, regions: Tensor, codes: Tensor) -> dict[str, Tensor]:
        """G's results with "logits" [B,M] and "upright" [B], for views with the `codes` [B,V]."""
        features = self.pooled(maps, regions)
        if self.encoder is not None:
            cameras = ops.one_hot(ops.reshape(codes, (-1, 1)), self.code_count)
            features = self.encoder(features, regions, cameras)
        features = ops.reshape(features, (-1, codes.shape[1] * self.regions, features.shape[-1]))
        weights = ops.transpose(self.classifier.kernel) * self.classifier.scale
        found = self.aggregator(features, weights)
        logits, upright = self.classifier(found["feature"]), self.uprightness(found["feature"])
        return found | {"logits": logits, "upright": upright[:, 0]}

    def part_losses(self, maps: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """R's and L's losses on images whose true boxes are `truth` [I,G,4], padded with zeros."""
        logits, corrections = self.proposals(maps)
        losses = {"proposals": self.proposals.part_loss(logits, corrections, truth)}
        if self.detector is not None:
            regions = self.proposals.best(logits, corrections, self.judged)[0]
            losses["detector"] = self.detector.part_loss(self.pooled(maps, regions), regions, truth)
        return losses

    def part_variables(self) -> list[keras.Variable]:
        """What the part set trains: R and L."""
        return _trainable(self.backbone, self.proposals, self.detector)

    def class_variables(self) -> list[keras.Variable]:
        """What the class set trains: R without its proposal network, and G."""
        heads = (self.encoder, self.aggregator, self.classifier, self.uprightness)
        return _trainable(self.backbone, *heads)


def _trainable(*layers: keras.layers.Layer | None) -> list[keras.Variable]:
    return [v for layer in layers if layer is not None for v in layer.trainable_variables]
