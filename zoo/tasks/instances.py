"""Scene instances: every object of a room scan, from scans whose objects have ids but no names."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import gin
import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.collection import of_category, of_split
from zoo.datasets.rooms import room_entries
from zoo.errors import ZooError
from zoo.geometry.patch_rows import CHANNELS
from zoo.geometry.room_blocks import POINT_CHANNELS
from zoo.models.dictionaries import DictionaryModel
from zoo.models.dictionaries.anchored import AnchoredModel
from zoo.models.dictionaries.rows import real_rows
from zoo.tasks.base import (
    Phase,
    Plan,
    ReplicaMean,
    Signature,
    Task,
    Tensors,
    shuffled,
)
from zoo.tasks.dictionary import dictionary_signatures, encode_each, labels_output, restarted
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.instance_examples import patch_example, patch_tables, point_example, point_tables
from zoo.tasks.instance_results import InstancePredictor
from zoo.tasks.predictor import Details, Options

_SURVEYED = 128


@gin.configurable
class Instances(Task):
    """Trains a dictionary on blocks of rooms. Its predictor merges the blocks.

    Args:
        model: Makes the model from its `atoms` and `channels`.
        rows: What a block's rows are: "patches" for an `AnchoredModel`, or "points".
        atoms: K.
        size: The rows of each training block.
        block: The side of a block, in metres. Blocks of patches train by `size` instead.
        overlap: Blocks start every `block / overlap`.
        passes: For each pass of merging, the share of the votes that joins two groups.
        batch_size: Blocks per step.
        epochs: Passes over the blocks, or None for a number of steps that suits the data.
        noise: The spread of what is added to the traits of the patches in training.
        versions: The most altered copies of each room to cut into patches.
        unfamiliar_margin: As in `Familiarity.fit`. A scan is judged by its median block, which
            varies less than single blocks do.
    """

    name = "instances"

    def __init__(
        self,
        model: Callable[..., DictionaryModel] = gin.REQUIRED,
        rows: str = "patches",
        atoms: int = 150,
        size: int = 128,
        block: float = 3.0,
        overlap: int = 2,
        passes: Sequence[float] = (0.8, 0.65),
        batch_size: int = 4,
        epochs: float | None = None,
        noise: float = 0.12,
        versions: int = 16,
        unfamiliar_margin: float = 1.0,
    ) -> None:
        if rows not in ("patches", "points"):
            raise ValueError(f"Instances.rows must be 'patches' or 'points', not {rows!r}")
        if not passes or not all(0 < share <= 1 for share in passes):
            raise ValueError(f"Instances.passes must be shares from 0 to 1, not {passes!r}")
        counts = {"atoms": atoms, "size": size, "overlap": overlap, "batch_size": batch_size}
        for setting, value in (
            counts | {"block": block, "versions": versions, "epochs": epochs}
        ).items():
            if value is not None and not value > 0:
                raise ValueError(f"Instances.{setting} must be above 0, not {value!r}")
        self._model, self._atoms, self._size, self._noise = model, atoms, size, noise
        self._batch_size, self._epochs, self._patches = batch_size, epochs, rows == "patches"
        self._cutting = {"rows": rows, "block": block, "overlap": overlap, "passes": list(passes)}
        self._block, self._overlap, self._versions = block, overlap, versions
        self._margin = unfamiliar_margin

    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        entries = of_split(of_category(room_entries(data), category, data), "train", data)
        if self._patches:
            # The fewer the rooms, the more versions of each it takes to learn more than them.
            versions = min(self._versions, max(1, 256 // 2 ** (len(entries).bit_length() - 1)))
            derive = partial(patch_tables, options=options, versions=versions)
        else:
            derive = partial(
                point_tables,
                options=options,
                size=self._block,
                overlap=self._overlap,
                points=self._size,
            )
        self._rooms = Prepared(entries, f"instances 1 {derive.keywords}", derive)
        blocks = [int(r["blocks"]) if self._patches else len(r["points"]) for r in self._rooms]
        self._starts = np.cumsum([0, *blocks])
        per_epoch = sum(blocks) / self._batch_size
        steps = min(max(2000, round(30 * per_epoch)), 24000)
        return Plan(
            [Phase("instances", self._batch_size, self._example, self._loss)],
            math.ceil(self._epochs * per_epoch) if self._epochs else steps,
            self._rooms.fingerprint(),
            self._rooms.skipped,
            per_epoch,
        )

    def build_model(self, start: keras.Model | None = None) -> DictionaryModel:
        channels = CHANNELS if self._patches else POINT_CHANNELS
        model = (
            self._model(atoms=self._atoms, channels=channels) if start is None else restarted(start)
        )
        if isinstance(model, AnchoredModel) != self._patches:
            raise ZooError(f"a {type(model).__name__} cannot read {self._cutting['rows']}")
        return model

    def _example(self, position: int, rng: np.random.Generator) -> Arrays:
        block = shuffled(position, int(self._starts[-1]))
        room = int(np.searchsorted(self._starts, block, "right")) - 1
        if self._patches:
            return patch_example(self._rooms[room], self._size, self._noise, rng)
        return point_example(self._rooms[room], block - self._starts[room], rng)

    def _loss(self, model: DictionaryModel, batch: Tensors, mean: ReplicaMean) -> Tensors:
        inputs: Tensors = {key: batch[key] for key in ("points", "counts") if key in batch}
        encoded, weights = model.encode(inputs, True, mean), batch["weights"]
        if not isinstance(model, AnchoredModel):
            return model.objective(encoded, batch["functions"], weights, None, mean)
        shares = weights / (tf.reduce_sum(weights, axis=1, keepdims=True) + 1e-6)
        scalars = model.objective(encoded, batch["functions"], shares, None, mean)
        pairs = model.pair_losses(
            encoded, batch["points"], batch["counts"], batch["objects"], weights, mean
        )
        return {**scalars, **pairs, "loss": scalars["loss"] + sum(pairs.values())}

    def finish(self, model: keras.Model) -> Details:
        def block(position: int) -> np.ndarray:
            example = self._example(position, np.random.default_rng(position))
            return example["points"][: example.get("counts")]

        encoded = encode_each(model, map(block, range(_SURVEYED)))
        summaries = np.stack([block["summary"] for block in encoded])
        familiarity = Familiarity.fit(summaries, self._margin)
        return {**self._cutting, "familiarity": familiarity.to_details()}

    @classmethod
    def signatures(cls, model: keras.Model) -> dict[str, Signature]:
        def results(points: tf.Tensor, counts: tf.Tensor, encoded: Tensors) -> Tensors:
            outputs = labels_output(points, counts, encoded)
            if isinstance(model, AnchoredModel):
                real = real_rows(points, counts)
                anchored = real & (tf.range(model.atoms) < counts[:, None, None])
                outputs["links"] = tf.where(real, tf.sigmoid(encoded["links"]), 0.0)
                outputs["affinities"] = tf.where(anchored, tf.sigmoid(encoded["affinities"]), 0.0)
            return outputs

        return dictionary_signatures(model, results)


TASK, PREDICTOR = Instances, InstancePredictor
