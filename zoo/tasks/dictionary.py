"""What the dictionary tasks share: their signatures, and running a model on prepared shapes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays
from zoo.models.dictionaries import DictionaryModel
from zoo.models.dictionaries.frames import bounding_box
from zoo.models.dictionaries.rows import real_rows
from zoo.tasks.base import Signature, Tensors, copy_matching_weights

MAX_ROWS = 2**18
"""The most rows in one request, over its whole batch. Our client sends samples of larger shapes."""
MAX_VALUES = 2**26
"""The most values of functions, or coefficients, in one request."""
_FEWEST_ROWS = 1024
"""What a smaller shape counts as, since much of its cost is fixed."""
_MAX_OFFSET = 2000.0
"""In diagonals from the origin. There float32 still resolves 1/4000 of the shape."""


def checked(points: tf.Tensor, counts: tf.Tensor, framed: bool) -> tf.Tensor:
    """`points` [B,N,C] with padding set to the first row, once the graph has found them usable."""
    batch, rows = tf.shape(points)[0], tf.shape(points)[1]
    in_range = tf.reduce_all((counts >= 1) & (counts <= rows))
    most = MAX_ROWS // _FEWEST_ROWS
    fits = batch <= MAX_ROWS // tf.maximum(rows, _FEWEST_ROWS)
    sizes = {
        "counts must have one number for each shape in points": tf.size(counts) == batch,
        "counts must be from 1 to the number of rows in points": in_range & (batch > 0),
        f"a request may hold at most {MAX_ROWS} points, in at most {most} shapes": fits,
    }
    points, counts = _after(sizes, points), _after(sizes, counts)
    points = tf.where(real_rows(points, counts), points, points[:, :1])
    values = {"points must be finite": tf.reduce_all(tf.math.is_finite(points))}
    if framed:
        centre, size = bounding_box(points[..., :3])
        lost = tf.reduce_any(tf.abs(centre) > _MAX_OFFSET * size)
        values["points are too far from the origin for float32; centre them first"] = ~lost
    return _after(values, points)


def _after(conditions: dict[str, tf.Tensor], value: tf.Tensor) -> tf.Tensor:
    # The raw op, as `tf.debugging.Assert` wraps itself in a conditional that costs time.
    checks = [tf.raw_ops.Assert(condition=ok, data=[text]) for text, ok in conditions.items()]
    with tf.control_dependencies(checks):
        return tf.identity(value)


def dictionary_signatures(
    model: DictionaryModel,
    results: Callable[[tf.Tensor, tf.Tensor, Tensors], Tensors],
    atoms: int | None = None,
) -> dict[str, Signature]:
    """The `serving_default` and `project` signatures.

    Args:
        model: The trained model.
        results: Takes the raw points [B,N,C], the counts [B] and what `model.encode` returned.
            Gives the task's outputs, to go beside "dictionary" [B,N,K] and "summary" [B,G].
        atoms: Keep only this many of the first atoms.
    """

    def encode(points: tf.Tensor, counts: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        points = checked(points, counts, framed=model.frame is not None)
        with tf.control_dependencies([points]):
            counts = tf.identity(counts)
        encoded = model.encode({"points": points, "counts": counts})
        return points, {**encoded, "dictionary": encoded["dictionary"][..., :atoms]}

    def serve(points: tf.Tensor, counts: tf.Tensor) -> Tensors:
        points, encoded = encode(points, counts)
        shared = {name: encoded[name] for name in ("dictionary", "summary")}
        return {**shared, **results(points, counts, encoded)}

    def project(points: tf.Tensor, counts: tf.Tensor, functions: tf.Tensor) -> Tensors:
        agree = tf.reduce_all(tf.shape(functions)[:2] == tf.shape(points)[:2])
        size = tf.reduce_prod(tf.maximum(tf.shape(functions, tf.int64), [1, model.atoms, 1]))
        sizes = {
            "functions must have one row for each point": agree,
            f"a request may hold at most {MAX_VALUES} values of functions": size <= MAX_VALUES,
        }
        functions = _after(sizes, functions)
        points, encoded = encode(points, counts)
        functions = tf.where(real_rows(points, counts), functions, 0.0)
        finite = tf.reduce_all(tf.math.is_finite(functions))
        functions = _after({"functions must be finite": finite}, functions)
        coefficients, reconstruction = model.project(
            encoded["dictionary"], functions, encoded.get("weights")
        )
        return {"coefficients": coefficients, "reconstruction": reconstruction}

    rng = np.random.default_rng(0)
    specs = _specs(model)
    example = {
        "points": rng.random((2, 512, model.channels), np.float32),
        "counts": np.array([512, 300], np.int32),
    }
    return {
        "serving_default": Signature(serve, specs, example),
        "project": Signature(
            project,
            {**specs, "functions": tf.TensorSpec([None, None, None], tf.float32, "functions")},
            {**example, "functions": (example["points"][..., :2] > 0.5).astype(np.float32)},
        ),
    }


def live_atoms(model: DictionaryModel) -> int:
    """How many columns of the dictionary are left after merging. They come first."""
    return int(model.merge.numpy().any(axis=0).sum())


def labels_output(points: tf.Tensor, counts: tf.Tensor, encoded: Tensors) -> Tensors:
    """The output "labels" [B,N]: each row's largest atom, or -1 on padding."""
    largest = tf.argmax(encoded["dictionary"], axis=-1, output_type=tf.int32)
    return {"labels": tf.where(real_rows(points, counts)[..., 0], largest, -1)}


def _specs(model: DictionaryModel) -> dict[str, tf.TensorSpec]:
    return {
        "points": tf.TensorSpec([None, None, model.channels], tf.float32, "points"),
        "counts": tf.TensorSpec([None], tf.int32, "counts"),
    }


def encode_each(model: DictionaryModel, clouds: Iterable[np.ndarray]) -> Iterator[Arrays]:
    """For each of `clouds` [N,C]: its "dictionary" [N,K], "logits" [N,K] and "summary" [G]."""

    @tf.function(input_signature=[_specs(model)], autograph=False)
    def run(inputs: Tensors) -> Tensors:
        encoded = model.encode(inputs)
        return {name: encoded[name][0] for name in ("dictionary", "logits", "summary")}

    for cloud in clouds:
        inputs = {
            "points": cloud[None].astype(np.float32),
            "counts": np.full(1, len(cloud), np.int32),
        }
        yield {name: value.numpy() for name, value in run(inputs).items()}


def restarted(start: DictionaryModel, renumbered: bool = False, **changes: Any) -> DictionaryModel:
    """`start` with other settings, its weights where they still fit, and no atoms merged.

    Args:
        renumbered: The new data decides what each atom means, so the old head would mislead.
    """
    changes = {key: keras.saving.serialize_keras_object(new) for key, new in changes.items()}
    model = type(start).from_config({**start.get_config(), **changes})
    copy_matching_weights(start, model)
    model.merge.assign(np.eye(model.atoms))
    if renumbered:
        model.head.set_weights([np.zeros_like(weight) for weight in model.head.get_weights()])
    return model
