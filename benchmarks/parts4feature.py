"""A training step of the paper's network, against the same network written from its equations.

Both sides take one shape's twelve views through R and G, share their weights and their choice of
regions, and apply Adam. The plain side pools regions by masked maxima and forms every phi_n.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import gin
import keras
import numpy as np
import tensorflow as tf

from benchmarks.timing import Row, medians
from zoo.geometry.formats import read_shape
from zoo.geometry.views import photograph
from zoo.models.parts4feature import Parts4Feature
from zoo.models.parts4feature.layers import Convolution
from zoo.models.parts4feature.model import PIXEL_SCALE
from zoo.tasks.classify_graph import losses
from zoo.training.settings import configured, precision


def _convolve(layer: Convolution, maps: tf.Tensor) -> tf.Tensor:
    padding = [(0, 0), *2 * [(layer.padding, layer.padding)], (0, 0)]
    kernel = tf.reshape(layer.kernel * layer.gain * layer.scale, layer.kernel_shape)
    return tf.nn.relu(tf.nn.conv2d(maps, kernel, layer.stride, padding) + layer.bias)


def _pool(maps: tf.Tensor, regions: tf.Tensor, side: int = 7) -> tf.Tensor:
    """Each bin's maximum: over its rows, and then over its columns. The maps are not negative."""
    cells = maps.shape[1]

    def masks(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        first = tf.clip_by_value(tf.floor(low * cells), 0, cells - 1)[..., None, None]
        length = tf.maximum(tf.math.ceil(high * cells)[..., None, None] - first, 1)
        bins, places = np.float32(range(side))[:, None], np.float32(range(cells)) - first
        start, stop = tf.floor(bins * length / side), tf.math.ceil((bins + 1) * length / side)
        return tf.cast((places >= start) & (places < stop), tf.float32)

    left, top, right, bottom = tf.unstack(regions, axis=-1)
    count, channels = regions.shape[1], maps.shape[3]
    down = tf.reshape(masks(top, bottom), (-1, count * side, cells, 1))
    rows = tf.reduce_max(down * tf.reshape(maps, (-1, 1, cells, cells * channels)), 2)
    rows = tf.reshape(rows, (-1, side, 1, cells, channels))
    across = tf.reshape(masks(left, right), (-1, 1, side, cells, 1))
    return tf.reshape(tf.reduce_max(rows * across, 3), (-1, side * side * channels))


def _plain_loss(model: Parts4Feature, batch: dict[str, tf.Tensor]) -> tf.Tensor:
    maps = batch["views"][0] * PIXEL_SCALE
    for layer in model.backbone.strided:
        maps = tf.nn.max_pool2d(_convolve(layer, maps), 3, 2, "VALID")
    for layer in model.backbone.plain:
        maps = _convolve(layer, maps)
    features = _pool(maps, model.proposals.propose(maps, model.regions)[0])
    g, u = model.aggregator, tf.transpose(model.classifier.kernel) * model.classifier.scale
    alpha = tf.nn.softmax(g.assigner(features))
    phi = tf.reduce_sum(alpha, 0)[:, None] * g.theta - tf.matmul(alpha, features, transpose_a=True)
    beta = tf.nn.softmax(tf.matmul(tf.matmul(g.w1, phi) + tf.matmul(g.w2, u), g.w)[:, 0] + g.g)
    logits = model.classifier(tf.matmul(beta[None], phi))
    return tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)[0]


def _step(model: Parts4Feature, loss: Callable[[], tf.Tensor]) -> Callable[[], float]:
    variables = model.class_variables()
    optimizer = keras.optimizers.Adam(1e-12)
    optimizer.build(variables)

    @tf.function(autograph=False)
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss()
        found = zip(tape.gradient(value, variables), variables, strict=True)
        optimizer.apply_gradients([pair for pair in found if pair[0] is not None])
        return value

    return lambda: float(step())


def rows(data: Path) -> Iterator[Row]:
    shape = read_shape(min((data / "ModelNet10").glob("chair/test/*.off")))
    with configured("paper/classify") as (settings, _):
        rig = settings.task.rig  # type: ignore[attr-defined]
        given = {"classes": list("0123456789"), "size": rig.size, "codes": rig.codes()}
        # L takes no part in this step, on either side.
        make = gin.get_configurable(Parts4Feature)
        keras.utils.set_random_seed(0)
        full = make(**given, detector=None)
        with precision(True):
            half = make(**given, detector=None)
    half.set_weights(full.get_weights())
    batch = {
        "views": tf.constant(photograph(shape, rig).views[None], tf.float32),
        "codes": tf.constant([rig.codes()]),
        "label": tf.constant([2]),
    }
    ours = _step(full, lambda: losses(full, batch, 0.0, 1.0)["loss"])
    mixed = _step(half, lambda: losses(half, batch, 0.0, 1.0)["loss"])
    plain = _step(full, lambda: _plain_loss(full, batch))
    np.testing.assert_allclose(ours(), plain(), rtol=1e-3)
    first, second, peer = medians(ours, mixed, plain, rounds=3)
    yield Row("parts4feature-step", first, peer, "one shape through R and G; both in float32")
    yield Row("parts4feature-step-bfloat16", second, peer, "ours with train.mixed_precision")
