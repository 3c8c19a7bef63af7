import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from tests.deploy.toy_task import cloud
from zoo.deploy import rpc
from zoo.deploy.client import Connection, ModelChangedError, ServerError
from zoo.deploy.export import export
from zoo.deploy.local import open_model
from zoo.deploy.server import Server
from zoo.deploy.session import RefusedError
from zoo.errors import ZooError
from zoo.tasks.store import read_description


@contextmanager
def altered(server, monkeypatch, predict):
    """Connects to a server whose Predict goes through `predict(real, request, context)`."""
    real = rpc._Services.Predict

    def method(self, request, context):
        if request.model_spec.signature_name == "describe":
            return real(self, request, context)
        return predict(lambda changed: real(self, changed, context), request, context)

    monkeypatch.setattr(rpc._Services, "Predict", method)
    mock = rpc.grpc_server(server.manager, server.batcher, rpc.Workers(), 2**24)
    port = mock.add_insecure_port("127.0.0.1:0")
    mock.start()
    try:
        with Connection(f"127.0.0.1:{port}", "parts", timeout=30, retries=2) as connection:
            yield connection
    finally:
        mock.stop(0).wait()


def test_a_reply_over_4_mib_equals_the_local_one(server, other_run):
    description, runner = open_model(other_run)
    with Connection(server.address, "wide") as connection:
        assert (connection.description, connection.version) == (description, 1)
        found = connection("serving_default", cloud(0, 8192))
    assert found["dictionary"].nbytes > 4 * 2**20
    for key, value in runner("serving_default", cloud(0, 8192)).items():
        np.testing.assert_array_equal(found[key], value, strict=True)


def test_errors_are_one_line(server):
    with pytest.raises(ZooError, match=r"Latest\(chairs\); served here: .*parts"):
        Connection(server.address, "chairs")
    with pytest.raises(ZooError, match="is not HOST:PORT"):
        Connection(f"http://{server.address}", "parts")
    with (
        Connection(server.address, "parts") as connection,
        pytest.raises(RefusedError, match=r"^points must be finite$"),
    ):
        connection("serving_default", {**cloud(0), "points": cloud(0)["points"] * np.nan})


def test_no_server():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ServerError, match="cannot reach a gRPC server"):
            Connection(f"127.0.0.1:{unused.getsockname()[1]}", "parts", retries=1)


@pytest.mark.parametrize(
    ("status", "failures", "tries", "answered"),
    [
        ("UNAVAILABLE", 2, 3, True),
        ("CANCELLED", 1, 2, True),
        ("UNAVAILABLE", 9, 3, False),
        ("INTERNAL", 9, 1, False),
    ],
)
def test_only_passing_faults_are_retried(server, monkeypatch, status, failures, tries, answered):
    seen = []

    def flaky(real, request, context):
        seen.append(request)
        if len(seen) <= failures:
            context.abort(grpc.StatusCode[status], "busy")
        return real(request)

    with altered(server, monkeypatch, flaky) as connection:
        if answered:
            assert connection("serving_default", cloud(0))["labels"].shape == (1, 32)
        else:
            with pytest.raises(ServerError, match="busy"):
                connection("serving_default", cloud(0))
    assert len(seen) == tries


def test_deadline(server, monkeypatch):
    release = threading.Event()
    with altered(
        server, monkeypatch, lambda real, r, _: release.wait(30) and real(r)
    ) as connection:
        connection._timeout = 0.1
        with pytest.raises(ServerError, match=r"no answer within 0\.1 s"):
            connection("serving_default", cloud(0))
        release.set()


@pytest.mark.parametrize("rows", [3, 32])
def test_padded_replies_are_trimmed(server, monkeypatch, run, rows):
    def batching(real, request, _):
        """Pads as the stock server does when a larger request shares the batch."""
        inputs = rpc.decode(request.inputs)
        for key in inputs.keys() - {"counts"}:
            more = [(0, 0), (0, 7), (0, 3 * (key == "functions"))]
            inputs[key] = np.pad(inputs[key], more, constant_values=inputs[key].flat[0])
        request.inputs.clear()
        rpc.encode(inputs, request.inputs)
        return real(request)

    runner, given = open_model(run)[1], cloud(0, rows)
    requests = {"serving_default": given, "project": {**given, "functions": given["points"]}}
    with altered(server, monkeypatch, batching) as connection:
        for signature, inputs in requests.items():
            found = connection(signature, inputs)
            for key, value in runner(signature, inputs).items():
                np.testing.assert_allclose(found[key], value, atol=1e-4, strict=True)


def test_outputs_never_meet_another_versions_description(tmp_path, repo, other_run):
    shutil.copytree(repo / "parts", tmp_path / "parts")
    with (
        Server(tmp_path, port=0, rest_port=None, poll_seconds=600) as server,
        Connection(server.address, "parts") as old,
    ):
        export(repo / "parts", tmp_path, "parts")  # The same model again changes nothing.
        server.manager.poll()
        assert old("serving_default", cloud(0))["sizes"].shape == (1, 4)
        export(other_run, tmp_path, "parts")
        server.manager.poll()
        new = old.latest()
        assert (new.description, new.version) == (read_description(other_run), 3)
        assert new("serving_default", cloud(0))["sizes"].shape == (1, 150)
        for inputs in (cloud(0), {}):
            with pytest.raises(ModelChangedError):
                old("serving_default", inputs)
        # Not even when the repository is made afresh, and a number comes round again.
        shutil.rmtree(tmp_path / "parts")
        shutil.copytree(repo / "wide", tmp_path / "parts")
        server.manager.poll()
        with pytest.raises(ModelChangedError):
            old("serving_default", cloud(0))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls(server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    arguments = [*command.split(), *names.split(), "-keyout", key, "-out", certificate]
    subprocess.run(arguments, check=True, capture_output=True)
    secure = rpc.grpc_server(server.manager, server.batcher, rpc.Workers(), 2**20)
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    address = f"127.0.0.1:{secure.add_secure_port('127.0.0.1:0', credentials)}"
    secure.start()
    try:
        with Connection(address, "parts", tls=certificate) as connection:
            assert connection("serving_default", cloud(0))["labels"].shape == (1, 32)
        for untrusting in (True, False):
            with pytest.raises(ServerError):
                Connection(address, "parts", tls=untrusting, retries=0)
    finally:
        secure.stop(0).wait()
