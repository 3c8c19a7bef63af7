"""TF Serving's contract. With --address and --rest-address, these test that server instead."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests.deploy.toy_task import cloud
from tests.deploy.wire import arrays, columns, request, rest, status_of
from zoo.deploy.client import Connection

GOOD = cloud(1, 64)
BAD = {
    "missing input": {"points": GOOD["points"]},
    "unknown input": {**GOOD, "colours": GOOD["points"]},
    "wrong type": {**GOOD, "counts": np.array([64.5], np.float32)},
    "wrong width": {**GOOD, "points": np.ones((1, 64, 2), np.float32)},
    "too many counted": {**GOOD, "counts": np.array([65], np.int32)},
    "not finite": {**GOOD, "points": GOOD["points"] * np.nan},
}


@pytest.fixture(scope="module")
def name(pytestconfig):
    return pytestconfig.getoption("--model")


@pytest.fixture(scope="module")
def address(request):
    return request.config.getoption("--address") or request.getfixturevalue("server").address


@pytest.fixture(scope="module")
def rest_address(request):
    if not request.config.getoption("--address"):
        return request.getfixturevalue("server").rest_address
    return request.config.getoption("--rest-address") or pytest.skip("no --rest-address")


@pytest.fixture(scope="module")
def channel(address):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.fixture(scope="module")
def stub(channel):
    return PredictionServiceStub(channel)


@pytest.fixture(scope="module")
def expected(stub, name):
    return arrays(stub.Predict(request(name, GOOD)))


def test_predict_names_the_version_that_answered(stub, name, expected):
    spec = stub.Predict(request(name, GOOD)).model_spec
    assert (spec.name, spec.signature_name) == (name, "serving_default")
    pinned = arrays(stub.Predict(request(name, GOOD, version=spec.version.value)))
    assert pinned["labels"].shape == (1, 64)
    np.testing.assert_array_equal(pinned["dictionary"], expected["dictionary"])


def test_inputs_may_come_in_typed_fields(stub, name, expected):
    message = request(name, GOOD)
    message.inputs["points"].tensor_content = b""
    message.inputs["points"].float_val.extend(GOOD["points"].ravel())
    np.testing.assert_array_equal(arrays(stub.Predict(message))["labels"], expected["labels"])


def test_output_filter(stub, name):
    assert set(stub.Predict(request(name, GOOD, only=["labels"])).outputs) == {"labels"}
    for only in (["colour"], ["labels", "labels"]):
        assert status_of(stub.Predict, request(name, GOOD, only=only))[0] == "INVALID_ARGUMENT"


def test_unknown_names(stub, name):
    assert status_of(stub.Predict, request("absent", GOOD))[0] == "NOT_FOUND"
    assert status_of(stub.Predict, request(name, GOOD, version=10**9))[0] == "NOT_FOUND"
    assert status_of(stub.Predict, request(name, GOOD, "absent"))[0] == "FAILED_PRECONDITION"


@pytest.mark.parametrize("fault", BAD)
def test_bad_inputs(stub, rest_address, name, fault):
    assert status_of(stub.Predict, request(name, BAD[fault]))[0] == "INVALID_ARGUMENT"
    code, reply = rest(rest_address, f"/v1/models/{name}:predict", columns(BAD[fault]))
    assert code == 400
    assert reply["error"]


def test_padding_may_hold_anything(stub, name, expected):
    points = np.pad(GOOD["points"], [(0, 0), (0, 9), (0, 0)], constant_values=np.nan)
    reply = arrays(stub.Predict(request(name, {**GOOD, "points": points})))
    np.testing.assert_allclose(reply["dictionary"][:, :64], expected["dictionary"], atol=1e-4)


def test_mixed_sizes_at_once_come_back_at_their_own_length(address, name):
    clouds = [cloud(seed, 40 + seed) for seed in range(16)]
    with Connection(address, name) as connection, ThreadPoolExecutor(16) as pool:
        alone = [connection("serving_default", each) for each in clouds]
        together = list(pool.map(lambda each: connection("serving_default", each), clouds))
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_allclose(other["dictionary"], one["dictionary"], atol=1e-4)


def test_metadata(stub, name):
    asked = GetModelMetadataRequest(model_spec={"name": name}, metadata_field=["signature_def"])
    found = SignatureDefMap()
    assert stub.GetModelMetadata(asked).metadata["signature_def"].Unpack(found)
    assert {"serving_default", "project", "describe"} <= set(found.signature_def)
    points = found.signature_def["serving_default"].inputs["points"]
    assert [dimension.size for dimension in points.tensor_shape.dim] == [-1, -1, 3]
    asked.model_spec.name = "absent"
    assert status_of(stub.GetModelMetadata, asked)[0] == "NOT_FOUND"
    fieldless = GetModelMetadataRequest(model_spec={"name": name})
    assert status_of(stub.GetModelMetadata, fieldless)[0] == "INVALID_ARGUMENT"


def test_status(channel, name):
    ask = ModelServiceStub(channel).GetModelStatus
    states = ask(GetModelStatusRequest(model_spec={"name": name})).model_version_status
    assert ModelVersionStatus.AVAILABLE in [version.state for version in states]
    assert status_of(ask, GetModelStatusRequest(model_spec={"name": "absent"}))[0] == "NOT_FOUND"


def test_rest_columns_and_rows(rest_address, name, expected):
    path = f"/v1/models/{name}:predict"
    code, reply = rest(rest_address, path, columns(GOOD))
    assert code == 200
    np.testing.assert_allclose(reply["outputs"]["dictionary"], expected["dictionary"], atol=1e-4)
    row = {key: value[0].tolist() for key, value in GOOD.items()}
    code, reply = rest(rest_address, path, {"instances": [row, row]})
    assert code == 200
    assert [each["labels"] for each in reply["predictions"]] == 2 * expected["labels"].tolist()


@pytest.mark.parametrize(("form", "key"), [("instances", "predictions"), ("inputs", "outputs")])
def test_rest_drops_a_lone_name(rest_address, name, form, key):
    body = {"signature_name": "describe", form: [0]}
    _, reply = rest(rest_address, f"/v1/models/{name}:predict", body)
    assert {"task", "details"} <= json.loads(reply[key][0]).keys()


def test_rest_status_and_metadata(rest_address, name):
    _, reply = rest(rest_address, f"/v1/models/{name}")
    (first, *_) = [each for each in reply["model_version_status"] if each["state"] == "AVAILABLE"]
    assert first["status"] == {"error_code": "OK", "error_message": ""}
    _, reply = rest(rest_address, f"/v1/models/{name}/versions/{first['version']}/metadata")
    assert reply["model_spec"]["version"] == first["version"]
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["points"]["dtype"] == "DT_FLOAT"


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("absent", None, 404),
        ("absent:predict", columns(GOOD), 404),
        ("{}/versions/999999:predict", columns(GOOD), 404),
        ("{}:predict", {**columns(GOOD), "signature_name": "absent"}, 400),
        ("{}:predict", {**columns(GOOD), "instances": [1]}, 400),
        ("{}:predict", {"inputs": {"points": [[[0, 0, 0], [1, 1]]], "counts": [2]}}, 400),
        ("{}:predict", {"inputs": {"points": [[["0", 0, 0]]], "counts": [1]}}, 400),
        ("{}:predict", {"instances": []}, 400),
        ("{}:predict", b"{", 400),
        ("{}:guess", b"{}", 400),
    ],
)
def test_rest_errors(rest_address, name, path, body, code):
    found, reply = rest(rest_address, "/v1/models/" + path.format(name), body)
    assert (found, list(reply)) == (code, ["error"])
