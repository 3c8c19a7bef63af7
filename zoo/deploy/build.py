"""Building the SavedModel of a run or preset, and proving it against the Keras model."""

import logging
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from zoo.datasets.cache import Arrays
from zoo.deploy.freeze import freeze
from zoo.deploy.session import GRAPH, WARMUP, Session
from zoo.deploy.tensors import predict_request
from zoo.errors import ZooError
from zoo.tasks.base import Signature
from zoo.tasks.predictor import task_module
from zoo.tasks.store import load_model, read_description

TOLERANCE = 1e-3
"""Of an output's largest magnitude."""
AGREEMENT = 0.99
"""The share of an output that must agree: rounding may break a tie the other way."""
log = logging.getLogger(__name__)


def float32_signatures(model_folder: Path) -> dict[str, Signature]:
    """The signatures of a stored model, computing in float32 however it was trained."""
    model = load_model(model_folder)
    for layer in model._flatten_layers():
        if layer.compute_dtype in ("float16", "bfloat16"):
            layer.dtype_policy = "float32"
    return task_module(read_description(model_folder).task).TASK.signatures(model)


def build(signatures: dict[str, Signature], folder: Path) -> None:
    """Writes a verified SavedModel, with its warm-up requests, into an empty folder."""
    (folder / WARMUP).parent.mkdir(parents=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP)) as writer:
        for name, signature in signatures.items():
            record = PredictionLog()
            record.predict_log.request.CopyFrom(predict_request("", name, _example(signature)))
            writer.write(record.SerializeToString())
    expected = {name: keras_outputs(signature) for name, signature in signatures.items()}
    # Folding rounds differently, which can reorder a detector's near-equal boxes.
    for fold in (True, False):
        saved = SavedModel(saved_model_schema_version=1, meta_graphs=[freeze(signatures, fold)])
        for name, signature in signatures.items():
            _name_dimensions(saved.meta_graphs[0].signature_def[name], signature, expected[name])
        (folder / GRAPH).write_bytes(saved.SerializeToString())
        session = Session(folder, gpu=False)
        faults = [
            f"{name}: {fault}"
            for name, signature in signatures.items()
            for fault in differences(session(name, _example(signature)), expected[name])
        ]
        if not faults:
            return
        log.debug("fold=%s: %s", fold, faults)
    raise ZooError(f"the exported graph differs from the Keras model in {faults[0]}")


def keras_outputs(signature: Signature) -> Arrays:
    """What the Keras model gives for the signature's example, run eagerly."""
    example = _example(signature)
    with tf.device("CPU"):  # A GPU's TensorFloat-32 products are coarser than the tolerance.
        outputs = signature.function(**{key: tf.constant(value) for key, value in example.items()})
    arrays = {key: np.asarray(tf.convert_to_tensor(value)) for key, value in outputs.items()}
    batch = len(next(iter(example.values())))
    for key, array in arrays.items():
        if array.shape[:1] != (batch,):
            raise ZooError(f"the output {key} of shape {array.shape} has no batch as dimension 0")
    return arrays


def differences(actual: Arrays, expected: Arrays) -> list[str]:
    """What differs by more than rounding, in a few words for each output."""
    faults = []
    for key, want in expected.items():
        got = actual[key]
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            faults.append(f"{key} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}")
            continue
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
            same = np.isclose(got, want, rtol=0, atol=TOLERANCE * scale)
        else:
            same = got == want
        if same.size and same.mean() < AGREEMENT:
            faults.append(f"{key} differs in {1 - same.mean():.1%} of its values")
    return faults


def _name_dimensions(definition: SignatureDef, signature: Signature, outputs: Arrays) -> None:
    """Names each free dimension of an output for the input whose same dimension it follows.

    A batching server returns those at the padded length, and the name tells a client what to cut.
    """
    for key, array in outputs.items():
        shape = definition.outputs[key].tensor_shape
        if shape.unknown_rank:
            shape.CopyFrom(tf.TensorShape([None] * array.ndim).as_proto())
        for source, given in reversed(_example(signature).items()):
            for axis in range(1, min(array.ndim, given.ndim)):
                free = shape.dim[axis].size < 0 and signature.inputs[source].shape[axis] is None
                if free and array.shape[axis] == given.shape[axis]:
                    shape.dim[axis].name = source


def _example(signature: Signature) -> Arrays:
    return {
        key: np.asarray(signature.example[key], spec.dtype.as_numpy_dtype)
        for key, spec in signature.inputs.items()
    }
