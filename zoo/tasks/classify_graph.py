"""The TensorFlow side of classification: augmentation, losses and signatures."""

import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays
from zoo.models.parts4feature import Parts4Feature
from zoo.tasks.base import Signature, Tensors

MAX_PIXELS = 2**25
"""The most pixels in one request, over all its views."""


def cut_windows(batch: Tensors) -> Tensors:
    """Resamples "views" [B,v,S,S,3] to their "windows" [B,v,4]."""
    views = batch["views"]
    size = views.shape[2]
    left, top, right, bottom = tf.unstack(tf.reshape(batch["windows"], (-1, 4)), axis=1)
    half_wide, half_high = (right - left) / size / 2, (bottom - top) / size / 2
    # This op counts from the centre of the first pixel to that of the last.
    centres = tf.stack(
        [top + half_high, left + half_wide, bottom - half_high, right - half_wide], 1
    )
    images = tf.reshape(views, (-1, size, size, 3))
    windows = (centres * size - 0.5) / (size - 1)
    cut = tf.image.crop_and_resize(images, windows, tf.range(images.shape[0]), (size, size))
    return {**batch, "views": tf.reshape(cut, views.shape)}


def losses(model: Parts4Feature, batch: Tensors, smoothing: float, class_weight: float) -> Tensors:
    """The paper's objective: R's and L's terms if the batch has boxes, and G's if it has labels."""
    maps, _ = model.features(batch["views"])
    scalars: Tensors = {}
    if "boxes" in batch:
        scalars = model.part_losses(
            maps, tf.reshape(batch["boxes"], (-1, *batch["boxes"].shape[2:]))
        )
    total = sum(scalars.values())
    if "label" in batch:
        regions, _ = model.proposals.propose(maps, model.regions)
        found = model.aggregate(maps, regions, batch["codes"])
        count = len(model.classes)
        wanted = tf.one_hot(batch["label"], count) * (1 - smoothing) + smoothing / count
        entropy = tf.nn.softmax_cross_entropy_with_logits(wanted, found["logits"])
        right = tf.argmax(found["logits"], 1, tf.int32) == batch["label"]
        scalars["classes"] = tf.reduce_mean(entropy)
        scalars["accuracy"] = tf.reduce_mean(tf.cast(right, tf.float32))
        total += class_weight * scalars["classes"]
        if "upright" in batch:
            tipping = tf.nn.sigmoid_cross_entropy_with_logits(batch["upright"], found["upright"])
            scalars["upright"] = tf.reduce_mean(tipping)
            total += scalars["upright"]
    return {**scalars, "loss": total}


def views_spec(model: Parts4Feature) -> tf.TensorSpec:
    return tf.TensorSpec([None, len(model.codes), model.size, model.size, 3], tf.uint8, "views")


def view_signatures(model: Parts4Feature) -> dict[str, Signature]:
    """`serving_default` and `explain`. "classes" [B,M] names the columns of "probabilities"."""
    spec = views_spec(model)
    most = max(MAX_PIXELS // (len(model.codes) * model.size**2), 2)
    names = [[name.encode(errors="replace") for name in model.classes]]

    def run(views: tf.Tensor, detect: bool) -> Tensors:
        batch = tf.shape(views)[0]
        usable = (
            (batch > 0) & (batch <= most) & tf.reduce_all(tf.shape(views)[1:] == spec.shape[1:])
        )
        wanted = f"views must be [B,{','.join(map(str, spec.shape[1:]))}], with B from 1 to {most}"
        with tf.control_dependencies([tf.raw_ops.Assert(condition=usable, data=[wanted])]):
            found = model.explain(tf.identity(views), detect)
        del found["description"]
        return {**found, "classes": tf.tile(names, (batch, 1))}

    def serve(views: tf.Tensor) -> Tensors:
        found = run(views, detect=False)
        return {
            k: found[k] for k in ("probabilities", "embedding", "classes", "upright", "summary")
        }

    def explain(views: tf.Tensor) -> Tensors:
        return run(views, detect=True)

    # Noise has no two equal regions, whose order rounding could change.
    example: Arrays = {"views": np.random.default_rng(0).integers(0, 256, (1, *spec.shape[1:]))}
    example["views"] = example["views"].astype(np.uint8)
    return {
        "serving_default": Signature(serve, {"views": spec}, example),
        "explain": Signature(explain, {"views": spec}, example),
    }
