"""Talking to a server as stock clients do, with none of our own encoding."""

import http.client
import json
import time

import grpc
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest


def request(name, inputs, signature="", version=None, only=()):
    message = PredictRequest(output_filter=only)
    message.model_spec.name, message.model_spec.signature_name = name, signature
    if version is not None:
        message.model_spec.version.value = version
    for key, value in inputs.items():
        message.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return message


def arrays(reply):
    return {key: tf.make_ndarray(proto) for key, proto in reply.outputs.items()}


def status_of(method, message, seconds=30):
    try:
        method(message, timeout=seconds)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


def rest(address, path, body=None, headers=None):
    connection = http.client.HTTPConnection(address, timeout=30)
    try:
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())
    finally:
        connection.close()


def columns(inputs):
    return {"inputs": {key: value.tolist() for key, value in inputs.items()}}


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
