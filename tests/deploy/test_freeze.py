import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.deploy.toy_task import randomise
from zoo.deploy.build import build, differences
from zoo.deploy.freeze import freeze
from zoo.deploy.session import RefusedError, Session
from zoo.errors import ZooError
from zoo.tasks.base import Signature


def signature_of(function, shape=(2, 6, 6, 4)):
    example = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    spec = tf.TensorSpec([None, *[None] * (len(shape) - 2), shape[-1]])
    return Signature(lambda x: {"y": function(x)}, {"x": spec}, {"x": example})


def built(folder, signature):
    build({"serving_default": signature}, folder)
    session = Session(folder)
    return session, [op.type for op in session._session.graph.get_operations()]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: layers.Dense(5), (3, 4)),
        (lambda: layers.Dense(5, use_bias=False), (2, 7, 4)),
        (lambda: layers.Conv2D(5, 3), (2, 6, 6, 4)),
        (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False), (2, 6, 6, 4)),
    ],
)
def test_batch_norm_is_folded(tmp_path, make, shape):
    model = keras.Sequential([make(), layers.BatchNormalization(), layers.ReLU()])
    model.build((None, *[None] * (len(shape) - 2), 4))
    randomise(model, 0)
    session, ops = built(tmp_path, signature_of(model, shape))
    assert not {"Mul", "AddV2", "Rsqrt", "ReadVariableOp"} & set(ops)
    x = np.random.default_rng(1).normal(size=(5, *shape[1:])).astype(np.float32)
    np.testing.assert_allclose(session("serving_default", {"x": x})["y"], model(x), atol=1e-4)


@pytest.mark.parametrize(
    "finish",
    [
        lambda y, scale: y * scale + y,
        lambda y, scale: tf.nn.relu(y) * -scale,
        lambda y, scale: y * scale[:, None],
        lambda y, scale: tf.reshape(y, [-1, 2, 2]) * scale[:2],
    ],
    ids=["product used twice", "after the ReLU", "along rows", "channels regrouped"],
)
def test_what_is_not_a_channel_scale_is_left(finish):
    kernel, scale = np.arange(-8, 8, dtype=np.float32).reshape(4, 4), np.float32([2, 3, 4, 5])
    signature = signature_of(lambda x: finish(tf.matmul(x, kernel), scale), (4, 4))
    assert "Mul" in [node.op for node in freeze({"s": signature}).graph_def.node]


def test_signatures_share_their_weights(tmp_path):
    dense = layers.Dense(4096)
    dense.build((None, 4))
    build({"a": signature_of(dense, (2, 4)), "b": signature_of(dense, (2, 4))}, tmp_path)
    assert (tmp_path / "saved_model.pb").stat().st_size < 1.5 * 4 * 4096 * 4


def test_an_assert_runs_before_what_it_protects(tmp_path):
    def guarded(x):
        index = tf.cast(x[:, 0], tf.int32)
        picked = tf.gather(tf.range(10.0), tf.abs(index))
        tf.debugging.assert_less(tf.reduce_max(tf.sqrt(tf.square(x))), 10.0, "x must be below 10")
        return picked

    session, _ = built(tmp_path, signature_of(guarded, (2, 4)))
    with pytest.raises(RefusedError, match=r"^x must be below 10$"):
        session("serving_default", {"x": np.full((1, 4), 50, np.float32)})


def test_loops_and_conditions_survive(tmp_path):
    dense = layers.Dense(4)
    dense.build((None, 4))

    def looped(x):
        _, x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, dense(x)), (0, x))
        return tf.cond(tf.reduce_sum(x) > 0, lambda: dense(x), lambda: -x)

    signature = signature_of(looped, (2, 4))
    session, _ = built(tmp_path, signature)
    x = -signature.example["x"]
    np.testing.assert_allclose(session("serving_default", {"x": x})["y"], looped(x), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x + tf.random.normal(tf.shape(x)), "is random"),
        (lambda x: tf.numpy_function(np.abs, [x], tf.float32), "runs Python"),
        (layers.Conv2D(4, 1, groups=2), "needs XLA"),
        (lambda x: tf.reduce_sum(x), "no batch as dimension 0"),
        (lambda x: x if tf.executing_eagerly() else -x, "differs from the Keras model"),
    ],
)
def test_refusals(tmp_path, function, cause):
    with pytest.raises(ZooError, match=cause):
        built(tmp_path, signature_of(function))


def test_differences_forgive_rounding_only():
    want = {"a": np.linspace(-1, 1, 200, dtype=np.float32), "b": np.arange(200)}
    assert not differences({"a": want["a"] + 1e-5, "b": np.maximum(want["b"], 1)}, want)
    assert len(differences({"a": want["a"] + 1e-2, "b": want["b"][::-1]}, want)) == 2
    assert len(differences({"a": want["a"] * np.nan, "b": want["b"][1:]}, want)) == 2
