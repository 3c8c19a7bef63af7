"""A dictionary whose atoms are keypoints: each a distribution over the points, with a presence.

M counts a shape's marks, which are the keypoints that someone has annotated on it.
"""

from typing import Any

from keras import ops

from zoo.models.component import component
from zoo.models.dictionaries.model import DictionaryModel
from zoo.models.dictionaries.rows import (
    ReplicaMean,
    Tensor,
    closeness,
    over_replicas,
    real_rows,
    take_rows,
    transposed,
)

_NEVER = 1e6


def bumps(xyz: Tensor, marks: Tensor, width: float) -> Tensor:
    """exp(-d^2 / width) around each of `marks` [B,M,3], summing to 1 over `xyz`: [B,N,M]."""
    return ops.softmax(closeness(xyz, marks, 1 / width), axis=1)


def assign(costs: Tensor, marked: Tensor) -> Tensor:
    """Gives each mark an atom of its own, cheapest pair first: [B,M,K] of 0 and 1.

    Args:
        costs: [B,M,K]. A pair that costs a million or more is never made.
        marked: bool [B,M], the marks that are not padding.
    """
    marks, atoms = costs.shape[1:]
    costs = ops.stop_gradient(ops.where(marked[..., None], costs, _NEVER))

    def take_cheapest(_: Tensor, chosen: Tensor) -> Tensor:
        taken = ops.sum(chosen, axis=1, keepdims=True) + ops.sum(chosen, axis=2, keepdims=True)
        left = ops.where(taken > 0, _NEVER, costs)
        best = ops.argmin(ops.reshape(left, (-1, marks * atoms)), axis=1)
        pair = ops.reshape(ops.one_hot(best, marks * atoms), ops.shape(costs))
        return chosen + ops.where(left < _NEVER / 2, pair, 0.0)

    return ops.stop_gradient(ops.fori_loop(0, marks, take_cheapest, ops.zeros_like(costs)))


def peaks(xyz: Tensor, dictionary: Tensor, radius: float) -> Tensor:
    """[B,K,3]: the mode of each atom [B,N,K] over `xyz` [B,N,3], found between the points.

    It is the largest point, then twice the atom's mean within `radius`. With 0, that point itself.
    """
    found = take_rows(xyz, ops.cast(ops.argmax(dictionary, axis=1), "int32"))
    for _ in range(2 if radius else 0):
        mass = transposed(dictionary) * ops.relu(closeness(found, xyz, radius**-2, 1.0))
        total = ops.sum(mass, axis=-1, keepdims=True)
        found = (ops.matmul(mass, xyz) + 1e-12 * found) / (total + 1e-12)
    return found


@component
class KeypointModel(DictionaryModel):
    """An atom's logits, before they are normalised, also tell whether the shape has it.

    The arguments are those of `DictionaryModel`.

    Attributes:
        merge: [K,K]. Column k joins the network's outputs that found the same keypoint. The
            columns in use come first, and the others are zero.
        usage: [K], the share of the training shapes on which each atom is marked.
        trust: What it costs to give a mark another atom than its hint names.
    """

    def build(self, input_shape: Any) -> None:
        if not self.head.built:
            self.usage = self.add_weight(
                (self.atoms,), "ones", trainable=False, autocast=False, name="usage"
            )
            self.trust = self.add_weight((), "zeros", trainable=False, autocast=False, name="trust")
        super().build(input_shape)

    def encode(
        self,
        inputs: dict[str, Tensor],
        training: bool = False,
        replica_mean: ReplicaMean = None,
        rows: int | None = None,
    ) -> dict[str, Tensor]:
        """As for any dictionary, with the logits "presence" [B,K] that the shape has each atom."""
        encoded = super().encode(inputs, training, replica_mean, rows)
        logits = ops.clip(self.constraint.clipped(encoded["logits"]), -60.0, 40.0)
        # Joining before normalising lets the output that is surer of this shape speak for both.
        strengths = ops.matmul(ops.exp(logits), self.merge) + 1e-30
        real = ops.ones_like(logits[..., :1])
        if "counts" in inputs:
            real = ops.cast(real_rows(logits, inputs["counts"]), "float32")
        totals = ops.sum(real * strengths, axis=1, keepdims=True)
        return {
            **encoded,
            "logits": ops.log(strengths) - ops.log(totals),
            "dictionary": real * strengths / totals,
            "presence": ops.log(totals[:, 0] / ops.sum(real, axis=1)),
        }

    def match(
        self, encoded: dict[str, Tensor], functions: Tensor, marked: Tensor, hints: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The atom of each mark, as [B,M,K] of 0 and 1, and each pair's cross-entropy [B,M,K].

        Args:
            encoded: What `encode` returned.
            functions: [B,N,M], the `bumps` of the marks.
            marked: bool [B,M], the marks that are not padding.
            hints: Integer [B,M], the network output that each mark is thought to belong to, or -1.
        """
        costs = -ops.matmul(transposed(functions), encoded["logits"])
        hinted = ops.matmul(ops.one_hot(hints, self.atoms), self.merge)
        # Favouring the atoms in wide use starves their duplicates.
        biased = costs - self.trust * hinted - ops.log(self.usage + 0.01)
        return assign(ops.where(ops.sum(self.merge, axis=0) > 0, biased, _NEVER), marked), costs

    def matched_objective(
        self,
        encoded: dict[str, Tensor],
        functions: Tensor,
        marked: Tensor,
        hints: Tensor,
        replica_mean: ReplicaMean = None,
    ) -> dict[str, Tensor]:
        """The loss when x may only pick one atom for each mark, and the fit is cross-entropy.

        `replica_mean` averages a tensor over the replicas. The rest is as for `match`.
        """
        chosen, costs = self.match(encoded, functions, marked, hints)
        alive = ops.sum(self.merge, axis=0) > 0
        entropy = -ops.sum(functions * ops.log(functions + 1e-30), axis=1)
        marks = over_replicas(ops.sum(chosen), replica_mean)
        fit = ops.sum(chosen * (costs - entropy[..., None])) / (marks + 1e-6)

        # A keypoint that is there gets marked only about as often as the commonest ones do. So
        # a missing mark is weak evidence, and only a keypoint that is missed more often is absent.
        diligence = ops.clip(ops.mean(ops.top_k(self.usage, min(3, self.atoms)).values), 0.05, 0.99)
        logits, seen = encoded["presence"], ops.sum(chosen, axis=1)
        misses = -ops.log(1 - diligence * ops.sigmoid(logits))
        presence = ops.where(alive, seen * ops.softplus(-logits) + (1 - seen) * misses, 0.0)
        presence = ops.mean(ops.sum(presence, axis=1)) / ops.sum(ops.cast(alive, "float32"))
        penalty = ops.cast(encoded.get("penalty", 0.0), "float32")
        return {"loss": fit + presence + penalty, "fit": fit, "presence": presence}
