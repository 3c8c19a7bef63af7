"""Arrays to and from TF Serving's messages."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from zoo.datasets.cache import Arrays
from zoo.deploy.session import DEFAULT, WARMUP, RefusedError, Session
from zoo.errors import InputError

MARK_HEADER = "zoo-description"
"""Metadata on the embedded server's replies: a hash of the answering version's description."""
_FIELDS = {
    "float64": "double_val",
    "int64": "int64_val",
    "bool": "bool_val",
    **dict.fromkeys(["int32", "int16", "int8", "uint16", "uint8"], "int_val"),
}


def encode(arrays: Arrays, protos: Mapping[str, TensorProto], typed: bool = False) -> None:
    """Fills a message's map of tensors.

    Args:
        typed: Use `float_val` and its kin, as the stock server does, not `tensor_content`.
    """
    for key, array in arrays.items():
        proto = protos[key]
        proto.dtype = tf.as_dtype(array.dtype).as_datatype_enum
        proto.tensor_shape.SetInParent()
        for size in array.shape:
            proto.tensor_shape.dim.add(size=size)
        if array.dtype == object:
            proto.string_val.extend(array.ravel())
        elif typed and array.dtype == np.float32:
            # Packed floats are the array's own bytes: parsing them is far quicker than `extend`.
            proto.MergeFromString(_packed(TensorProto.FLOAT_VAL_FIELD_NUMBER, array.tobytes()))
        elif typed and array.dtype.name in _FIELDS:
            getattr(proto, _FIELDS[array.dtype.name]).extend(array.ravel().tolist())
        else:
            proto.tensor_content = array.tobytes()


def _packed(field: int, content: bytes) -> bytes:
    head, length = bytearray([field << 3 | 2]), len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def decode(protos: Mapping[str, TensorProto], max_bytes: float = math.inf) -> Arrays:
    """The arrays of a message's map of tensors, in either encoding.

    Args:
        max_bytes: The most that they may take. One typed value can stand for a tensor of any size.
    """
    arrays = {}
    for key, proto in protos.items():
        shape = [dimension.size for dimension in proto.tensor_shape.dim]
        try:
            dtype = np.dtype(tf.as_dtype(proto.dtype).as_numpy_dtype)
            if min(shape, default=0) < 0:
                raise ValueError("a dimension is negative")
            max_bytes -= math.prod(shape) * dtype.itemsize
            if max_bytes < 0:
                message = f"{key} of shape {shape} makes the request too large"
                raise RefusedError(message, "RESOURCE_EXHAUSTED")
            arrays[key] = _array(proto, dtype, shape)
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise RefusedError(f"{key} is not a tensor of shape {shape}: {error}") from None
    return arrays


def _array(proto: TensorProto, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    content = proto.tensor_content
    if content:
        return np.frombuffer(content, dtype).reshape(shape).copy()
    count = math.prod(shape)
    if dtype == np.float32 and count and len(proto.float_val) == count:
        # Protobuf writes fields in order, so the packed floats end the message if no more is set.
        fields, wire = proto.ListFields(), proto.SerializeToString()
        head = _packed(TensorProto.FLOAT_VAL_FIELD_NUMBER, wire[-4 * count :])
        if fields[-1][0].name == "float_val" and wire.endswith(head):
            return np.frombuffer(wire[-4 * count :], dtype).reshape(shape).copy()
    return tf.make_ndarray(proto)


def predict_request(
    name: str, signature: str, inputs: Arrays, version: int | None = None
) -> PredictRequest:
    request = PredictRequest()
    request.model_spec.name, request.model_spec.signature_name = name, signature
    if version is not None:
        request.model_spec.version.value = version
    encode(inputs, request.inputs)
    return request


def warmup_requests(folder: Path) -> list[tuple[str, Arrays]]:
    """The signature and inputs of each of an export's warm-up requests."""
    if not (folder / WARMUP).exists():
        return []
    try:
        records = list(tf.data.TFRecordDataset(str(folder / WARMUP)).as_numpy_iterator())
    except tf.errors.OpError as error:
        raise InputError(folder / WARMUP, "is damaged") from error
    requests = [PredictionLog.FromString(record).predict_log.request for record in records]
    return [
        (r.model_spec.signature_name or DEFAULT, decode(r.inputs)) for r in requests if r.inputs
    ]


def warm_up(session: Session, folder: Path) -> None:
    for signature, inputs in warmup_requests(folder):
        session(signature, inputs)
