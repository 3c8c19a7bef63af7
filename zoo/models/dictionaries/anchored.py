"""A dictionary over the patches of a scan, in which each atom is tied to one patch.

Objects in a room come in no order that a fixed set of atoms could learn. So atom k is "the object
whose largest patch is row k", and the network only has to say which patches belong together.
Rows are those of `zoo.geometry.patch_rows`, largest first. J counts a row's contacts.
"""

from functools import partial
from typing import Any

import keras
from keras import ops

from zoo.geometry.patch_rows import CONTACTS, PLACE, SLOT, TRAITS
from zoo.models.component import Configured, built_dense, component
from zoo.models.dictionaries.model import DictionaryModel
from zoo.models.dictionaries.rows import (
    ReplicaMean,
    Tensor,
    over_replicas,
    real_rows,
    take_rows,
    transposed,
)

_RELATIONS = 10


def _normed(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + 1e-3)


def relations(a: Tensor, b: Tensor) -> Tensor:
    """[...,10]: how places b lie from places a [...,PLACE], whichever way the room faces."""
    p, q = ops.unstack(a, axis=-1), ops.unstack(b, axis=-1)
    d = [y - x for x, y in zip(p, q, strict=True)]

    def squashed(x: Tensor, scale: float) -> Tensor:
        return 2 * x / (ops.abs(x) + scale)

    level = ops.sqrt(d[0] ** 2 + d[1] ** 2)
    channels = [
        squashed(level, 0.5) - 1,
        squashed(level - p[11] - q[11], 0.3),
        squashed(d[2], 0.4),
        squashed(d[9], 0.1),
        squashed(d[10], 0.1),
        squashed(sum(p[3 + i] * d[i] for i in range(3)), 0.06),
        squashed(-sum(q[3 + i] * d[i] for i in range(3)), 0.06),
        2 * sum(p[3 + i] * q[3 + i] for i in range(3)) - 1,
        2 * squashed(ops.abs(d[6] + d[7] + d[8]), 0.4) - 1,
        2 * squashed(ops.abs(d[6] - d[7]) + ops.abs(d[7] - d[8]), 0.06) - 1,
    ]
    return ops.stack(channels, axis=-1)


def contacts(points: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each slot's row, int32 [B,N,J]; whether it is in use, [B,N,J]; and its other channels."""
    slots = ops.reshape(points[..., PLACE + TRAITS :], (*ops.shape(points)[:2], CONTACTS, SLOT))
    used = (slots[..., 0] >= 0) & (slots[..., 0] < ops.cast(counts, "float32")[:, None, None])
    others = ops.cast(ops.where(used, slots[..., 0], 0.0), "int32")
    return others, ops.cast(used, "float32"), slots[..., 1:]


class Exchange(keras.layers.Layer):
    """Updates each contact from its two patches, then each patch from its contacts."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ends = built_dense(width, 2 * width)
        self.link = built_dense(width, width)
        self.gate = built_dense(width, 1)
        self.grow = built_dense(3 * width, 2 * width, activation="relu")
        self.shrink = built_dense(2 * width, width, kernel_initializer="zeros")
        self.built = True

    def call(self, x: Tensor, links: Tensor, others: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        """New patches [B,N,D] and contacts [B,N,J,D]."""
        own = _normed(x)
        near, far = ops.split(self.ends(own), 2, axis=-1)
        messages = ops.relu(self.link(links) + near[:, :, None] + take_rows(far, others))
        # The gate tells the patches of the same object from those that it merely touches.
        gates = ops.sigmoid(self.gate(messages))
        shares = ops.concatenate([gates, 1 - gates], axis=-1) * used[..., None]
        shares /= ops.sum(shares, axis=2, keepdims=True) + 0.5
        heard = [ops.sum(shares[..., i : i + 1] * messages, axis=2) for i in range(2)]
        x += self.shrink(self.grow(ops.concatenate([own, *heard], axis=-1)))
        return x, (links + messages) * 0.7


@component
class PatchBackbone(Configured, keras.layers.Layer):
    """Message passing over the contacts between patches.

    Beside a backbone's usual outputs, it gives the logits that two patches are one object:
    "links" [B,N,J] for each contact, and through `affinities` for any pair.

    Args:
        width: The channels of each patch and each contact.
        rounds: The exchanges over the contacts.
        pair_width: The hidden channels of each pair of a patch and an anchor.
    """

    def __init__(
        self, width: int = 32, rounds: int = 3, pair_width: int = 16, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.width, self.rounds, self.pair_width = width, rounds, pair_width
        dense = partial(built_dense, dtype="float32")  # Only the exchanges follow mixed precision.
        self.describe = dense(TRAITS, width)
        self.touch = dense(SLOT - 1 + _RELATIONS, width, activation="relu")
        self.exchanges = [Exchange(width) for _ in range(rounds)]
        self.ends = dense(width, 2 * width)
        self.link = dense(width, width)
        self.judge = dense(width, 1)
        self.pair_ends = dense(width, 2 * pair_width + 16)
        self.pair = dense(_RELATIONS + 1, pair_width)
        self.pair_judge = dense(pair_width, 1, bias_initializer=keras.initializers.Constant(-2))
        self.built = True

    def compute_output_shape(self, points_shape: Any) -> dict[str, Any]:
        return {
            "features": (*points_shape[:2], self.width),
            "links": (*points_shape[:2], CONTACTS),
            "summary": (points_shape[0], self.width),
        }

    def call(self, points: Tensor, counts: Tensor) -> dict[str, Tensor]:
        others, used, slots = contacts(points, counts)
        places = points[..., :PLACE]
        placed = relations(places[:, :, None], take_rows(places, others))
        links = self.touch(ops.concatenate([slots, placed], axis=-1))
        x = self.describe(points[..., PLACE : PLACE + TRAITS])
        for exchange in self.exchanges:
            x, links = exchange(x, links, others, used)
        x = _normed(ops.cast(x, "float32"))
        near, far = ops.split(self.ends(x), 2, axis=-1)
        links = self.judge(ops.relu(self.link(links) + near[:, :, None] + take_rows(far, others)))
        real = ops.cast(real_rows(points, counts), "float32")
        summary = ops.sum(real * x, axis=1) / ops.sum(real, axis=1)
        return {"features": x, "links": links[..., 0] * used, "summary": summary}

    def affinities(
        self, points: Tensor, counts: Tensor, outputs: dict[str, Tensor], count: int
    ) -> Tensor:
        """The logits [B,N,K] that each row is one object with each of the first `count` rows."""
        atoms, rows = (ops.arange(n, dtype="int32") for n in (count, ops.shape(points)[1]))
        anchors = ops.minimum(atoms, ops.shape(points)[1] - 1)
        others, used, _ = contacts(points, counts)
        # How well each anchor is reached in one or two contacts, whichever end lists them.
        strength = ops.stop_gradient(ops.sigmoid(outputs["links"]) ** 2 * used)
        listed = ops.sum(ops.where(others[..., None] == atoms, strength[..., None], 0.0), axis=2)
        among = ops.where(atoms[:, None] < counts[:, None, None], ops.take(listed, anchors, 1), 0.0)
        among = ops.maximum(among, transposed(among))
        reached = ops.where((rows < count)[:, None], ops.take(among, rows % count, 1), listed)
        reached = ops.sqrt(ops.tanh(reached + ops.matmul(reached, among)))

        places = points[..., :PLACE]
        placed = relations(places[:, :, None], ops.take(places, anchors, axis=1)[:, None])
        width = self.pair_width
        near, far, kind = ops.split(self.pair_ends(outputs["features"]), [width, 2 * width], -1)
        hidden = self.pair(ops.concatenate([placed, 4 * reached[..., None]], axis=-1))
        hidden = ops.relu(hidden + near[:, :, None] + ops.take(far, anchors, axis=1)[:, None])
        alike = ops.matmul(kind, transposed(ops.take(kind, anchors, axis=1)))
        return self.pair_judge(hidden)[..., 0] + alike / 16


@component
class AnchoredModel(DictionaryModel):
    """Each patch goes to the first anchor that is of its object, so that rows sum to one.

    The arguments are those of `DictionaryModel`; the backbone is a `PatchBackbone`.
    """

    def build(self, input_shape: Any) -> None:
        """The backbone has made its variables, and the atoms need no head."""
        self.head = None

    def encode(
        self,
        inputs: dict[str, Tensor],
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        """As for any dictionary, with the logits "links" [B,N,J] and "affinities" [B,N,K]."""
        points, counts = ops.convert_to_tensor(inputs["points"], "float32"), inputs.get("counts")
        batch, count = ops.shape(points)[:2]
        counts = ops.full((batch,), count, "int32") if counts is None else ops.cast(counts, "int32")
        real = real_rows(points, counts)
        points = ops.where(real, points, points[:, :1])
        outputs = self.backbone(points, counts)
        atoms = ops.arange(self.atoms, dtype="int32")
        affinities = self.backbone.affinities(points, counts, outputs, self.atoms)
        place = ops.arange(count, dtype="int32")[:, None]
        passed = ops.where(atoms < place, -ops.softplus(affinities), 0.0)
        before = ops.matmul(passed, ops.triu(ops.ones((self.atoms, self.atoms)), 1))
        logits = ops.where(atoms < place, affinities + passed, 0.0) + before
        logits = ops.where(atoms > place, -1e4, logits)
        dictionary = self.constraint(logits, ops.cast(real, "float32"))
        return {**outputs, "affinities": affinities, "logits": logits, "dictionary": dictionary}

    def pair_losses(
        self,
        encoded: dict[str, Tensor],
        points: Tensor,
        counts: Tensor,
        objects: Tensor,
        weights: Tensor,
        replica_mean: ReplicaMean = None,
    ) -> dict[str, Tensor]:
        """The cross-entropy of "links" and of "affinities", which is what merging relies on.

        Args:
            encoded: What `encode` returned for `points` and `counts`.
            points: [B,N,C].
            counts: [B].
            objects: Integer [B,N], equal for the patches of one object.
            weights: [B,N], how much each patch matters; 0 if it is padding or not annotated.
            replica_mean: Averages a tensor over the replicas.
        """

        def entropy(logits: Tensor, others: Tensor, shares: Tensor) -> Tensor:
            costs = ops.softplus(ops.where(others == objects, -logits, logits))
            return ops.sum(shares * costs) / (over_replicas(ops.sum(shares), replica_mean) + 1e-6)

        others, used, _ = contacts(points, counts)
        objects, own = objects[..., None], weights[..., None]
        far = take_rows(own, others)[..., 0]
        shares = used * own * far / (own + far + 1e-9)
        links = entropy(encoded["links"], take_rows(objects, others)[..., 0], shares)
        rows, count = points.shape[1], min(points.shape[1], self.atoms)
        shares = own * weights[:, None, :count] * (1 - ops.eye(rows, count))
        anchors = transposed(objects[:, :count])
        return {
            "links": links,
            "pairs": entropy(encoded["affinities"][..., :count], anchors, shares),
        }
