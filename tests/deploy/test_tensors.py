import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from zoo.deploy.session import RefusedError
from zoo.deploy.tensors import decode, encode


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(), (1,), (2, 0), (31,), (32,), (3, 5000, 2)])
def test_both_encodings_agree_with_tensorflow(typed, dtype, shape):
    array = np.asarray(np.random.default_rng(0).uniform(0, 200, shape)).astype(dtype).T
    message = PredictResponse()
    encode({"x": array}, message.outputs, typed)
    message = PredictResponse.FromString(message.SerializeToString())
    assert not (typed and message.outputs["x"].tensor_content)
    for found in (tf.make_ndarray(message.outputs["x"]), decode(message.outputs)["x"]):
        np.testing.assert_array_equal(found, array, strict=True)


def proto(shape, **values):
    dimensions = {"dim": [{"size": size} for size in shape]}
    return {"x": TensorProto(dtype=tf.float32.as_datatype_enum, tensor_shape=dimensions, **values)}


def test_one_value_fills_a_tensor_but_only_within_the_limit():
    assert decode(proto([2, 2], float_val=[3]))["x"].tolist() == [[3, 3], [3, 3]]
    with pytest.raises(RefusedError, match="too large"):
        decode(proto([10**6, 10**6], float_val=[3]), 2**20)


@pytest.mark.parametrize(
    "protos",
    [
        proto([3], tensor_content=bytes(8)),
        proto([-1], tensor_content=bytes(8)),
        proto([1], float_val=[1, 2]),
        {"x": TensorProto()},
    ],
)
def test_malformed_tensors(protos):
    with pytest.raises(RefusedError, match="x is not a tensor"):
        decode(protos)
