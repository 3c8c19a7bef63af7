"""Where training runs, and how workers learn what the chief has decided."""

import json
import os
from functools import cache

import numpy as np
import tensorflow as tf

from zoo.errors import ZooError


def choose_strategy() -> tf.distribute.Strategy:
    """The workers of `TF_CONFIG`, or else every GPU, or else every logical CPU device."""
    if cluster := os.environ.get("TF_CONFIG"):
        return _workers(cluster)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return _mirrored(*(device.name for device in devices))
    return tf.distribute.get_strategy()


@cache
def _mirrored(*devices: str) -> tf.distribute.Strategy:
    """A second strategy on the same devices would reuse the first one's collective keys."""
    return tf.distribute.MirroredStrategy(list(devices))


@cache
def _workers(cluster: str) -> tf.distribute.Strategy:
    """A process can join its cluster only once."""
    try:
        json.loads(cluster)
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, RuntimeError, KeyError, AttributeError, tf.errors.OpError) as error:
        raise ZooError(f"TF_CONFIG: cannot join the cluster: {error}") from error


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that reads and writes the run."""
    return not _has_workers(strategy) or strategy.extended.should_checkpoint


def from_chief(strategy: tf.distribute.Strategy, message: bytes) -> bytes:
    """The chief's message, on every worker, so that they need no shared file system."""
    if not _has_workers(strategy):
        return message
    size = int(_first_replica(strategy, np.array([len(message)], np.int64))[0])
    room = size // 8 * 8 + 8
    words = np.frombuffer(message[:size].ljust(room, b"\0"), np.int64)
    return _first_replica(strategy, words).tobytes()[:size]


def _first_replica(strategy: tf.distribute.Strategy, values: np.ndarray) -> np.ndarray:
    shares = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(values * (context.replica_id_in_sync_group == 0))
    )
    return strategy.reduce("SUM", strategy.run(tf.identity, (shares,)), axis=None).numpy()


def _has_workers(strategy: tf.distribute.Strategy) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
