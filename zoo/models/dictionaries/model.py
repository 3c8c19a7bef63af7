"""The network that maps a shape to its dictionary."""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.models.component import Configured, component
from zoo.models.dictionaries.loss import SquaredError
from zoo.models.dictionaries.rows import ReplicaMean, Tensor, real_rows


@component
class DictionaryModel(Configured, keras.Model):
    """Maps points to atoms, some mix of which should reproduce each function on the shape.

    Inputs are a dict of "points" [B,N,C]; optionally "counts" [B], the number of real rows; and
    optionally "weights" [B,N], such as areas, for the constraint.

    Args:
        backbone: See the package's docstring.
        constraint: A layer of `constraints`.
        solver: Finds the coefficients.
        atoms: K.
        penalty: A penalty of `loss`, or None.
        fit_term: A fit of `loss`; squared error if None.
        frame: A layer of `frames`, or None to take the points as they come.
        channels: C.
        mirror: An axis. Outside training, a shape's logits are averaged with its mirror image's.

    Attributes:
        merge: [K,K], the atoms that each output column sums. It starts as the identity.
    """

    def __init__(
        self,
        backbone: keras.layers.Layer,
        constraint: keras.layers.Layer,
        solver: keras.layers.Layer,
        atoms: int,
        penalty: keras.layers.Layer | None = None,
        fit_term: keras.layers.Layer | None = None,
        frame: keras.layers.Layer | None = None,
        channels: int = 3,
        mirror: int | None = None,
        **kwargs: Any,
    ) -> None:
        # Coordinates stay float32 under mixed precision; each backbone casts what it can.
        super().__init__(autocast=False, **kwargs)
        self.backbone, self.constraint, self.solver = backbone, constraint, solver
        self.atoms, self.channels, self.mirror = atoms, channels, mirror
        self.penalty, self.fit_term, self.frame = penalty, fit_term or SquaredError(), frame
        self.head = keras.layers.Dense(atoms, dtype="float32")
        self.merge = self.add_weight(
            (atoms, atoms), "identity", trainable=False, autocast=False, name="merge"
        )
        self.build(None)

    def build(self, input_shape: Any) -> None:
        """Makes every variable, without computing anything."""
        if not self.head.built:
            points = keras.KerasTensor((None, None, self.channels))
            features = self.backbone(points, keras.KerasTensor((None,), "int32"))["features"]
            self.head.build(features.shape)

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        """The dictionary [B,N,K]; zero on padding."""
        return self.encode(inputs, training)["dictionary"]

    def encode(
        self,
        inputs: dict[str, Tensor],
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        """The backbone's outputs, with "logits" and "dictionary" [B,N,K].

        In training, every row must be real and the rows must be in random order. With `rows`,
        all the points are looked at but only that many get an output.
        """
        points, counts = ops.convert_to_tensor(inputs["points"], "float32"), inputs.get("counts")
        if counts is None:
            batch, count = ops.shape(points)[:2]
            counts, real = ops.full((batch,), count, "int32"), ops.ones_like(points[..., :1]) > 0
        else:
            counts = ops.convert_to_tensor(counts, "int32")
            real = real_rows(points, counts)
            points = ops.where(real, points, points[:, :1])
        if self.frame is not None:
            points = self.frame(points, real, training=training)
        if training or self.mirror is None:
            outputs = self.backbone(
                points, counts, training=training, replica_mean=replica_mean, rows=rows
            )
        else:
            outputs = self._both_ways(points, counts, rows)
        logits = self.head(outputs["features"])
        weights = ops.where(real, inputs["weights"][..., None] if "weights" in inputs else 1.0, 0.0)
        dictionary = ops.matmul(self.constraint(logits, weights[:, :rows]), self.merge)
        summary = ops.cast(outputs["summary"], "float32")
        return {**outputs, "summary": summary, "logits": logits, "dictionary": dictionary}

    def _both_ways(self, points: Tensor, counts: Tensor, rows: int | None) -> dict[str, Tensor]:
        """The head is linear, so the mean of the features gives the mean of the logits."""
        signs = np.where(np.arange(self.channels) == self.mirror, -1, 1).astype("float32")
        if hasattr(self.backbone, "with_mirror_image"):
            both = self.backbone.with_mirror_image(points, counts, signs, rows)
        else:
            points = ops.concatenate([points, points * signs])
            both = self.backbone(points, ops.tile(counts, [2]), training=False, rows=rows)
        halves = {name: ops.split(both[name], 2) for name in ("features", "summary")}
        return {name: (first + second) / 2 for name, (first, second) in halves.items()}

    def project(
        self, dictionary: Tensor, functions: Tensor, weights: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """The coefficients [B,K,M] and reconstruction [B,N,M] of `functions` [B,N,M]."""
        coefficients = self.solver(dictionary, functions, weights)
        return coefficients, ops.matmul(dictionary, coefficients)

    def objective(
        self,
        encoded: dict[str, Tensor],
        functions: Tensor,
        weights: Tensor = None,
        importance: Tensor = None,
        replica_mean: ReplicaMean = None,
        anchors: Tensor = None,
    ) -> dict[str, Tensor]:
        """The scalars "loss", and its parts "fit" and "penalty".

        Args:
            encoded: What `encode` returned.
            functions: [B,N,M].
            weights: [B,N], each point's share of the fit; 1/N if None.
            importance: [B,M], each function's share of the fit; 1/M if None.
            replica_mean: Averages a tensor over the replicas.
            anchors: [B,K,M], coefficients that are given. Each column sums to at most 1, and the
                solver's answer makes up the rest.
        """
        dictionary = encoded["dictionary"]
        coefficients = self.solver(dictionary, functions, weights)
        if anchors is not None:
            coefficients = anchors + (1 - ops.sum(anchors, axis=1, keepdims=True)) * coefficients
        costs = self.fit_term(ops.matmul(dictionary, coefficients), functions)
        costs = ops.mean(costs, 1) if weights is None else ops.sum(costs * weights[..., None], 1)
        fit = ops.mean(costs if importance is None else ops.sum(costs * importance, axis=1))
        penalty = ops.cast(encoded.get("penalty", 0.0), "float32")
        if self.penalty is not None:
            penalty += self.penalty(dictionary, replica_mean=replica_mean)
        return {"loss": fit + penalty, "fit": fit, "penalty": penalty}
