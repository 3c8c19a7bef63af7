"""The smallest task that uses the whole contract: it learns which points lie above the mean.

Importing it installs it as `zoo.tasks.tiny`.
"""

import importlib.machinery
import importlib.util
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gin
import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Prepared
from zoo.datasets.collection import Entry
from zoo.errors import InputError
from zoo.report.blocks import Scene
from zoo.tasks.base import Phase, Plan, Signature, Task, copy_matching_weights, shuffled
from zoo.tasks.predictor import Evaluation, Predictor, Result

CONFIG = "import tests.training.tiny_task\ntrain.task = @Tiny()\n"


def write_data(root, count=6):
    """Writes `root/data` and `root/tiny.gin`, and returns (config, data)."""
    (root / "data").mkdir(parents=True)
    for index in range(count):
        np.savetxt(
            root / "data" / f"{index}.xyz", np.random.default_rng(index).normal(size=(40, 3))
        )
    (root / "tiny.gin").write_text(CONFIG)
    return root / "tiny.gin", root / "data"


@keras.saving.register_keras_serializable("tests")
class TinyModel(keras.Model):
    def __init__(self, width=8, **kwargs):
        super().__init__(**kwargs)
        self.width = width
        self.hidden = keras.layers.Dense(width, "tanh")
        self.head = keras.layers.Dense(1)
        self.reviews = self.add_weight((), "zeros", trainable=False, name="reviews")

    def build(self, shape):
        self.hidden.build(shape)
        self.head.build((*shape[:-1], self.width))

    def call(self, points):
        return keras.ops.cast(self.head(self.hidden(points))[..., 0], "float32")

    def get_config(self):
        return {"width": self.width}


@gin.configurable
@dataclass
class Tiny(Task):
    """Faults come from the environment, so that a faulty run has the config of a sound one."""

    name = "tiny"
    width: int = 8
    batch_size: int = 4
    alternate: bool = False

    def prepare(self, data, category, options):
        entries = [
            Entry(path.name, "", "train", (path,), lambda path=path: _read(path))
            for path in sorted(data.glob("*.xyz"))
        ]
        self.shapes = Prepared(entries, "tiny 1", lambda points: {"points": points})
        phases = [Phase("all", self.batch_size, self.example, self.loss, self.augment)]
        if self.alternate:
            phases.append(Phase("head", 2, self.example, self.loss, None, lambda m: m.head.weights))
        return Plan(phases, 12, self.shapes.fingerprint(), self.shapes.skipped, 2)

    def example(self, position, rng):
        if trace := os.environ.get("TINY_TRACE"):
            with Path(trace).open("a") as file:
                file.write(f"{position}\n")
        if position >= int(os.environ.get("TINY_BAD_FROM", sys.maxsize)):
            raise InputError("gone.xyz", "has vanished")
        points = self.shapes[shuffled(position, len(self.shapes))]["points"]
        points = rng.permutation(points)[:16]
        if position >= int(os.environ.get("TINY_NAN_FROM", sys.maxsize)):
            points = points * np.nan
        return {"points": points, "scale": np.float32(rng.uniform(0.5, 2))}

    def augment(self, batch):
        return {"points": batch["points"] * batch["scale"][:, None, None]}

    def loss(self, model, batch, replica_mean):
        logits = model(batch["points"])
        target = tf.cast(batch["points"][..., 1] > 0, tf.float32)
        fit = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(target, logits))
        balance = tf.square(replica_mean(tf.reduce_mean(logits)) - 0.3)
        return {"loss": fit + balance, "fit": fit}

    def build_model(self, start=None):
        model = TinyModel(start.width if start else self.width)
        model.build((None, None, 3))
        if start:
            copy_matching_weights(start, model)
        return model

    def review(self, model, step, steps):
        time.sleep(float(os.environ.get("TINY_PAUSE", 0)))
        if step % 5 == 0:
            model.reviews.assign(model.reviews.numpy() + 1)

    def finish(self, model):
        return {"names": None, "reviews": float(model.reviews.numpy())}

    @classmethod
    def signatures(cls, model):
        def serve(points):
            return {"labels": tf.cast(model(points) > 0, tf.int32)}

        inputs = {"points": tf.TensorSpec((None, None, 3), tf.float32)}
        example = {"points": np.random.default_rng(0).normal(size=(1, 5, 3)).astype(np.float32)}
        return {"serving_default": Signature(serve, inputs, example)}


@dataclass(kw_only=True, eq=False)
class TinyResult(Result):
    labels: np.ndarray
    names: list | None

    def values(self):
        return {"labels": self.labels.tolist(), "names": self.names}

    def summary(self):
        return f"{self.labels.sum()} above"

    def block(self):
        return Scene(self.shape.source, self.shape, self.labels, unfamiliar=self.unfamiliar)

    def writers(self):
        return {
            ".seg": lambda path: np.savetxt(path, self.labels, "%d"),
            ".xyz": lambda path: np.savetxt(path, self.shape.points),
        }


class TinyPredictor(Predictor):
    def predict(self, shape, options):
        if len(shape.points) < 5:
            raise InputError(shape.source, "has too few points")
        points = shape.points[None].astype(np.float32)
        labels = self.run("serving_default", {"points": points})["labels"][0]
        unfamiliar = bool(np.abs(points).max() > 100)
        return TinyResult(
            shape=shape, labels=labels, names=self.details["names"], unfamiliar=unfamiliar
        )

    def evaluate(self, data, split, category, options):
        return Evaluation({"shapes": len(list(data.glob("*.xyz"))), "by": {"split": split}})

    def named(self, names):
        return {**self.details, "names": names}

    def named_from(self, shape, options):
        return self.named([shape.label_names[key] for key in sorted(shape.label_names)])


def _read(path):
    try:
        return np.loadtxt(path, np.float32)
    except ValueError as error:
        raise InputError(path, "is not a table") from error


TASK, PREDICTOR = Tiny, TinyPredictor
_alias = importlib.util.module_from_spec(importlib.machinery.ModuleSpec("zoo.tasks.tiny", None))
_alias.__dict__.update(TASK=TASK, PREDICTOR=PREDICTOR, __file__=__file__)
sys.modules["zoo.tasks.tiny"] = _alias
