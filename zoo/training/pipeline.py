"""A phase's batches, made ahead of the loop by tf.data. Each depends on its number alone."""

import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays
from zoo.tasks.base import Phase, Tensors

PREFETCH = 4


def batches(
    phase: Phase,
    turns: range,
    seed: tuple[int, ...] = (0, 0),
    strategy: tf.distribute.Strategy | None = None,
) -> Iterator[Tensors]:
    """Yields the batch of each of a phase's turns, spread over the strategy's replicas.

    Args:
        phase: Its batch is rounded up to a multiple of the number of replicas.
        turns: Which of the phase's own steps to make, counted from 0.
        seed: The run's seed and the phase's place in the plan.
        strategy: A worker makes only the examples of its own replicas.
    """
    replicas = strategy.num_replicas_in_sync if strategy else 1
    share = -(-phase.batch_size // replicas)
    failures: dict[int, Exception] = {}

    def make(number: int) -> Arrays:
        positions = range(number * share, (number + 1) * share)
        examples = [phase.example(at, np.random.default_rng([*seed, at])) for at in positions]
        return {name: np.stack([example[name] for example in examples]) for name in examples[0]}

    def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        first = context.input_pipeline_id * local
        model = make(turns.start * replicas + first)

        def guarded(number: np.ndarray) -> list[np.ndarray]:
            # TensorFlow would turn an exception into text, so it is handed over on the side.
            try:
                made = make(int(number))
            except Exception as error:
                failures[int(number) // replicas] = error
                made = model
            return [made[name].astype(array.dtype, copy=False) for name, array in model.items()]

        def batch(index: tf.Tensor) -> Tensors:
            number = index // local * replicas + first + index % local
            types = [tf.as_dtype(array.dtype) for array in model.values()]
            tensors = tf.nest.flatten(tf.numpy_function(guarded, [number], types))
            shaped = {
                name: tf.ensure_shape(tensor, array.shape)
                for (name, array), tensor in zip(model.items(), tensors, strict=True)
            }
            return phase.augment(shaped) if phase.augment else shaped

        numbers = tf.data.Dataset.range(turns.start * local, turns.stop * local)
        readers = max(1, min(8, (os.cpu_count() or 1) // 2))
        convert = tf.autograph.experimental.do_not_convert(batch)
        return numbers.map(convert, readers, deterministic=True).prefetch(PREFETCH * local)

    if not turns:
        return
    if strategy is None or replicas == 1:
        stream = iter(dataset(tf.distribute.InputContext()))
    else:
        # Every replica has every batch, so the workers need not agree on where the data ends.
        strategy.extended.experimental_enable_get_next_as_optional = False
        stream = iter(strategy.distribute_datasets_from_function(dataset))
    for turn in turns:
        ready = next(stream)
        if turn in failures:
            raise failures[turn]
        yield ready
