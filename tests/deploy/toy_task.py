"""A task small enough to export in a moment, with the dictionaries' signatures."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from zoo.tasks.base import Signature
from zoo.tasks.store import save_model

ATOMS = 4


@keras.saving.register_keras_serializable("tests")
class Toy(keras.Model):
    def __init__(self, atoms=ATOMS, **kwargs):
        super().__init__(**kwargs)
        self.atoms = atoms
        self.hidden = keras.layers.Dense(128, dtype=self.dtype_policy)
        self.norm = keras.layers.BatchNormalization(dtype=self.dtype_policy)
        self.head = keras.layers.Dense(atoms, dtype=self.dtype_policy)

    def call(self, points):
        return keras.ops.softmax(self.head(keras.ops.relu(self.norm(self.hidden(points)))))

    def get_config(self):
        return {**super().get_config(), "atoms": self.atoms}


class TASK:
    @classmethod
    def signatures(cls, model):
        def predict(points, counts):
            rows = tf.shape(points)[1]
            tf.debugging.assert_less_equal(counts, rows, "counts must be at most N [the rows]")
            real = tf.sequence_mask(counts, rows)[..., None]
            points = tf.where(real, points, 0.0)
            tf.debugging.assert_all_finite(points, "points must be finite")
            last = tf.gather(points, counts - 1, batch_dims=1)[:, None]
            dictionary = tf.where(real, model(points - last), 0.0)
            return {
                "dictionary": dictionary,
                "labels": tf.argmax(dictionary, -1, tf.int32),
                "sizes": tf.reduce_sum(dictionary, 1),
            }

        def project(points, counts, functions):
            dictionary = predict(points, counts)["dictionary"]
            return {"coefficients": tf.matmul(dictionary, functions, transpose_a=True)}

        inputs = {
            "points": tf.TensorSpec([None, None, 3]),
            "counts": tf.TensorSpec([None], tf.int32),
        }
        example = cloud(0)
        return {
            "serving_default": Signature(predict, inputs, example),
            "project": Signature(
                project,
                {**inputs, "functions": tf.TensorSpec([None, None, None])},
                {**example, "functions": example["points"][..., :2]},
            ),
        }


def cloud(seed, rows=32):
    points = np.random.default_rng(seed).normal(size=(1, rows, 3)).astype(np.float32)
    return {"points": points, "counts": np.array([rows], np.int32)}


def randomise(model, seed):
    """Also moves batch normalisation's statistics away from those that change nothing."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        value = rng.normal(scale=0.5, size=weight.shape)
        weight.assign(np.exp(value) if "variance" in weight.name else value)


def write_run(folder: Path, seed=0, atoms=ATOMS, dtype="float32") -> Path:
    sys.modules["zoo.tasks.toy"] = sys.modules[__name__]
    model = Toy(atoms, dtype=dtype)
    model(cloud(0)["points"])
    randomise(model, seed)
    save_model(folder, "toy", model, {"seed": seed})
    return folder
