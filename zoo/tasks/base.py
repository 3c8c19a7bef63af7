"""The training half of a task: what the loop and the exporter ask of every job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays
from zoo.errors import InputError
from zoo.tasks.predictor import Details, Options

Tensors = dict[str, tf.Tensor]
ReplicaMean = Callable[[tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Phase:
    """One kind of training step. A plan's phases take turns, in order.

    Every random choice is made in `example`, so that a step depends on its number alone, however
    the run is resumed or spread over replicas.

    Attributes:
        batch_size: Examples per step, over all replicas.
        example: Takes the example's position in this phase's endless stream (see `shuffled`) and
            a generator seeded by it. Returns arrays of fixed shapes, without a batch dimension.
        loss: Takes the model, one replica's batch, and a differentiable mean over the replicas.
            Returns scalars, each a mean over that batch. "loss" is minimised; all are logged.
        augment: TensorFlow ops applied to each batch in the input pipeline.
        variables: The variables that this phase updates; None for all that are trainable.
    """

    name: str
    batch_size: int
    example: Callable[[int, np.random.Generator], Arrays]
    loss: Callable[[keras.Model, Tensors, ReplicaMean], Tensors]
    augment: Callable[[Tensors], Tensors] | None = None
    variables: Callable[[keras.Model], list[keras.Variable]] | None = None


@dataclass(frozen=True)
class Plan:
    """What a task has derived from its data.

    Attributes:
        steps: The steps to take, over all phases, unless the config names a number.
        fingerprint: The name and content hash of everything trained on.
        skipped: The files that could not be used.
        steps_per_epoch: For schedules that count epochs.
    """

    phases: Sequence[Phase]
    steps: int
    fingerprint: dict[str, str]
    skipped: Sequence[InputError] = ()
    steps_per_epoch: float = 1.0


@dataclass(frozen=True)
class Signature:
    """One entry point of an export. Every input and output has the batch as dimension 0.

    Attributes:
        function: Takes the inputs by keyword.
        inputs: The type and shape of each input.
        example: A valid request, to verify the export and to warm the server up.
    """

    function: Callable[..., Tensors]
    inputs: dict[str, tf.TensorSpec]
    example: Arrays


class Task(ABC):
    """How one job is trained. Its constructor takes the settings, bound by gin.

    The loop calls `prepare`, `build_model`, then the phases with `review` between steps, and last
    `finish`. The module `zoo.tasks.<name>` holds the subclass as `TASK` and its `Predictor` as
    `PREDICTOR`.
    """

    name: ClassVar[str]

    def follow(self, details: Details) -> None:  # noqa: B027
        """Runs before `prepare`, with the details of the model that is to be fine-tuned."""

    @abstractmethod
    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        """Reads the training data through the cache."""

    @abstractmethod
    def build_model(self, start: keras.Model | None = None) -> keras.Model:
        """A model for the prepared data, with every variable made.

        Args:
            start: A trained model to fine-tune. The result has its architecture, and its weights
                wherever their shapes still fit.
        """

    def review(self, model: keras.Model, step: int, steps: int) -> None:  # noqa: B027
        """Runs before each step, outside the graph. It may assign to the model's variables."""

    @abstractmethod
    def finish(self, model: keras.Model) -> Details:
        """Calibrates the trained model, and returns what its `Predictor` needs, as JSON values."""

    @classmethod
    @abstractmethod
    def signatures(cls, model: keras.Model) -> dict[str, Signature]:
        """The export's entry points, from a model that was loaded with gin cleared."""


def shuffled(position: int, count: int) -> int:
    """The item at a position of an endless stream that shuffles `count` items anew each epoch."""
    epoch, place = divmod(position, count)
    return int(_epoch_order(epoch, count)[place])


@lru_cache(maxsize=16)
def _epoch_order(epoch: int, count: int) -> Any:
    return np.random.default_rng([epoch, count]).permutation(count)


def copy_matching_weights(source: keras.Model, target: keras.Model) -> None:
    """Between two models of one architecture, copies each weight whose shape is unchanged."""
    for old, new in zip(source.weights, target.weights, strict=True):
        if old.shape == new.shape:
            new.assign(old)
