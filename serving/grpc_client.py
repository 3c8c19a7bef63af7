"""Labels a point cloud with a served parts model, over gRPC. Needs tensorflow-serving-api.

python grpc_client.py 127.0.0.1:8500 parts chair.xyz > chair.seg
"""

import argparse
import sys

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub


def label(address: str, model: str, points: np.ndarray) -> np.ndarray:
    """Labels [N] for `points` [N,3]."""
    # The server computes in float32, which cannot hold a small shape at map coordinates.
    centred = points - (points.min(0) + points.max(0)) / 2
    request = PredictRequest(model_spec={"name": model}, output_filter=["labels"])
    request.inputs["points"].CopyFrom(tf.make_tensor_proto(centred[None].astype(np.float32)))
    request.inputs["counts"].CopyFrom(tf.make_tensor_proto([len(points)], tf.int32))
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        reply = PredictionServiceStub(channel).Predict(request, timeout=60)
    return tf.make_ndarray(reply.outputs["labels"])[0, : len(points)]  # A batching server pads.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="HOST:PORT")
    parser.add_argument("model")
    parser.add_argument("file", help="x y z on each line")
    given = parser.parse_args()
    try:
        points = np.loadtxt(given.file, usecols=(0, 1, 2), ndmin=2, encoding="utf-8-sig")
        print(*label(given.address, given.model, points), sep="\n")
    except grpc.RpcError as error:
        sys.exit(f"{given.file}: {error.code().name}: {error.details()}")
    except (OSError, ValueError) as error:
        sys.exit(f"{given.file}: {error}")


if __name__ == "__main__":
    main()
