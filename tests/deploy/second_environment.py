"""Runs in the TensorFlow 2.15 environment, which has no `zoo`: python THIS FOLDER.

For each `FOLDER/<task>/<signature>.in.npz` it runs `FOLDER/<task>/1` and writes `.out.npz`.
For `FOLDER/boxes.in.npz` it writes tensorflow-addons' overlaps. test_contract.py compares them.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def answer(request: Path, **arrays: np.ndarray) -> None:
    plain = {key: a.astype(bytes) if a.dtype == object else a for key, a in arrays.items()}
    np.savez(request.with_name(request.name.replace(".in.", ".out.")), **plain)


def run_export(model: Path) -> None:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(model / "1"))
        for request in model.glob("*.in.npz"):
            signature = meta.signature_def[request.name.removesuffix(".in.npz")]
            feeds = {signature.inputs[key].name: value for key, value in np.load(request).items()}
            fetches = {key: info.name for key, info in signature.outputs.items()}
            answer(request, **session.run(fetches, feeds))


if __name__ == "__main__":
    assert tf.__version__.startswith("2.15."), tf.__version__
    folder = Path(sys.argv[1])
    for model in filter(Path.is_dir, folder.iterdir()):
        run_export(model)
    if (folder / "boxes.in.npz").exists():
        boxes = np.load(folder / "boxes.in.npz")
        loss = tfa.losses.giou_loss(boxes["first"][:, None], boxes["second"][None], mode="iou")
        answer(folder / "boxes.in.npz", overlaps=1 - loss.numpy())
