import gc
import gzip
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests.deploy.toy_task import cloud
from tests.deploy.wire import arrays, columns, request, rest, status_of, wait_for
from zoo.deploy.export import export
from zoo.deploy.local import open_model
from zoo.deploy.server import Server, serve
from zoo.deploy.session import Session
from zoo.errors import ZooError

PREDICT = "/v1/models/parts:predict"


def stub_of(address):
    return PredictionServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))


@pytest.fixture
def own_repo(tmp_path, repo):
    shutil.copytree(repo / "parts", tmp_path / "parts")
    return tmp_path


def test_loopback_is_the_default(server):
    assert server.address.startswith("127.0.0.1:")
    assert server._rest.server_address[0] == "127.0.0.1"


def test_a_taken_port_is_an_error(server, own_repo):
    port, rest_port = (int(a.split(":")[1]) for a in (server.address, server.rest_address))
    for ports in ({"port": port, "rest_port": 0}, {"port": 0, "rest_port": rest_port}):
        with pytest.raises(ZooError, match=r"cannot listen on 127.0.0.1:\d+: .* in use"):
            Server(own_repo, **ports)


def test_nothing_to_serve(tmp_path):
    with pytest.raises(ZooError, match="is not a folder"):
        Server(tmp_path / "absent", port=0, rest_port=0)
    with pytest.raises(ZooError, match="holds no NAME/VERSION/ folder"):
        Server(tmp_path, port=0, rest_port=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"counts": np.int32([99])}, "counts must be at most N [the rows]"),
        ({"counts": np.int64([32])}, "counts must be int32, not int64"),
        ({"points": np.float32([[1, 2, 3]])}, "points must have shape [any, any, 3], not [1, 3]"),
        ({"points": np.full((1, 32, 3), np.inf, np.float32)}, "points must be finite"),
    ],
)
def test_a_refusal_says_only_the_cause(server, change, cause):
    found = status_of(stub_of(server.address).Predict, request("parts", cloud(0) | change))
    assert found == ("INVALID_ARGUMENT", cause)


def test_oversize_requests(server):
    big = cloud(0, 100_000)
    stub = stub_of(server.address)
    assert status_of(stub.Predict, request("parts", big))[0] == "RESOURCE_EXHAUSTED"
    assert rest(server.rest_address, PREDICT, bytes(2**23))[0] == 413
    packed = gzip.compress(bytes(2**21))
    assert rest(server.rest_address, PREDICT, packed, {"Content-Encoding": "gzip"})[0] == 413
    assert status_of(stub.Predict, request("parts", cloud(0)))[0] == "OK"


def test_rest_takes_chunked_and_compressed_bodies(server):
    body = json.dumps(columns(cloud(0))).encode()
    plain = rest(server.rest_address, PREDICT, body)
    assert plain[0] == 200
    assert rest(server.rest_address, PREDICT, iter([body[:100], body[100:]])) == plain
    packed = gzip.compress(body)
    assert rest(server.rest_address, PREDICT, packed, {"Content-Encoding": "gzip"}) == plain


def test_a_new_version_drops_no_request(own_repo, run, other_run):
    wanted = {
        number: open_model(path)[1]("serving_default", cloud(0))["dictionary"]
        for number, path in ((1, run), (2, other_run))
    }
    started = threading.Barrier(5, timeout=30)

    def ask_until_new(stub):
        def is_new():
            reply = stub.Predict(request("parts", cloud(0)))
            number = reply.model_spec.version.value
            np.testing.assert_allclose(arrays(reply)["dictionary"], wanted[number], atol=1e-5)
            return number == 2

        assert not is_new()
        started.wait()
        wait_for(is_new)

    with (
        Server(own_repo, port=0, rest_port=0, poll_seconds=0.05) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        asking = [pool.submit(ask_until_new, stub_of(server.address)) for _ in range(4)]
        started.wait()
        export(other_run, own_repo, "parts")
        for future in asking:
            future.result()
        states = rest(server.rest_address, "/v1/models/parts")[1]["model_version_status"]
    assert [(s["version"], s["state"]) for s in states] == [("2", "AVAILABLE"), ("1", "END")]


def test_replaced_versions_are_freed(own_repo):
    def sessions():
        return sum(type(each) is Session for each in gc.get_objects())

    with Server(own_repo, port=0, rest_port=None, poll_seconds=600) as server:
        gc.collect()
        before = sessions()
        shutil.copytree(own_repo / "parts" / "1", own_repo / "parts" / "2")
        server.manager.poll()
        assert (server.manager.available(), sessions()) == ({"parts": [2]}, before)


def test_a_half_copied_version_waits_until_it_is_whole(own_repo):
    with Server(own_repo, port=0, rest_port=0, poll_seconds=600) as server:
        (own_repo / "parts" / "2").mkdir()
        server.manager.poll()
        assert server.manager.available() == {"parts": [1]}
        (state,) = rest(server.rest_address, "/v1/models/parts/versions/2")[1][
            "model_version_status"
        ]
        assert "not a whole exported model" in state["status"]["error_message"]
        shutil.copytree(own_repo / "parts" / "1", own_repo / "parts" / "2", dirs_exist_ok=True)
        server.manager.poll()
        assert server.manager.available() == {"parts": [2]}


def test_version_policies_and_labels(own_repo, repo):
    shutil.copytree(repo / "wide" / "1", own_repo / "parts" / "2")

    def configure(text):
        config = f'model_config_list {{ config {{ name: "parts" {text} }} }}'
        (own_repo / "models.config").write_text(config)
        server.manager.poll()
        return server.manager.available()["parts"]

    with Server(own_repo, port=0, rest_port=0, poll_seconds=600) as server:
        assert configure("model_version_policy { specific { versions: 1 } }") == [1]
        both = 'model_version_policy { all {} } version_labels { key: "stable" value: 1 }'
        assert configure(both) == [1, 2]
        for path, atoms in (("parts/labels/stable", 4), ("parts", 150)):
            _, reply = rest(server.rest_address, f"/v1/models/{path}:predict", columns(cloud(0)))
            assert len(reply["outputs"]["sizes"][0]) == atoms
        assert configure("") == [2]


def test_the_stock_server_starts_only_when_asked(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ZooError, match="not on the PATH"):
        serve(repo, stock=True)
    (tmp_path / "tensorflow_model_server").touch(0o755)
    with pytest.raises(ZooError, match="listens on every address"):
        serve(repo, stock=True)
    monkeypatch.setattr(os, "execv", lambda _, arguments: sys.exit(" ".join(arguments)))
    with pytest.raises(SystemExit, match=re.escape(f"--model_config_file={repo}/models.config")):
        serve(repo, stock=True, host="0.0.0.0")


@pytest.fixture(scope="module")
def process(repo):
    """`serve` in a process of its own, and its two addresses."""
    call = f"serve({str(repo)!r}, port=0, rest_port=0, max_request_mb=0.25)"
    code = f"from zoo.deploy.server import serve; {call}"
    child = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    try:
        yield child, *re.findall(r"127\.0\.0\.1:\d+", child.stdout.readline())
    finally:
        child.kill()
        child.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_thousand_mixed_requests_from_sixteen_clients(process, run):
    child, address, rest_address = process
    runner = open_model(run)[1]
    clouds = [cloud(seed, 8 + 24 * (seed % 3)) for seed in range(24)]
    wanted = [runner("serving_default", each)["dictionary"] for each in clouds]
    good = [request("parts", each) for each in clouds]
    bodies = [json.dumps(columns(each)).encode() for each in clouds]
    one = clouds[0]
    bad = [
        (request("parts", {**one, "points": one["points"] * np.nan}), "INVALID_ARGUMENT"),
        (request("parts", {**one, "points": one["points"][0]}), "INVALID_ARGUMENT"),
        (request("parts", {**one, "counts": np.int32([999])}), "INVALID_ARGUMENT"),
        (request("parts", {**one, "counts": np.float32([8])}), "INVALID_ARGUMENT"),
        (request("parts", one, "absent"), "FAILED_PRECONDITION"),
        (request("absent", one), "NOT_FOUND"),
        (request("parts", cloud(0, 22_000)), "RESOURCE_EXHAUSTED"),
    ]
    stubs = [stub_of(address) for _ in range(16)]

    def client(stub, seed, count):
        rng = np.random.default_rng([seed, count])
        for kind, index in zip(rng.random(count), rng.integers(24, size=count), strict=True):
            if kind < 0.6:
                found = arrays(stub.Predict(good[index], timeout=60))["dictionary"]
                assert np.allclose(found, wanted[index], atol=1e-5)
            elif kind < 0.9:
                message, status = bad[index % len(bad)]
                assert status_of(stub.Predict, message)[0] == status
            elif kind < 0.96:
                found = rest(rest_address, PREDICT, bodies[index])[1]["outputs"]["dictionary"]
                assert np.allclose(found, wanted[index], atol=1e-5)
            else:
                assert rest(rest_address, PREDICT, bodies[index][:-9])[0] == 400

    def resident_after(each):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(client, stubs, range(16), [each] * 16))
        pages = int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    warm = resident_after(125)
    grown = resident_after(500) - warm
    print(f"memory grew by {grown / 2**20:.1f} MiB")
    assert grown < 16 * 2**20  # The allocator alone wanders by up to half of this.


def test_stopping_lets_a_running_call_finish(repo, monkeypatch):
    entered, release, real = threading.Event(), threading.Event(), Session.run

    def held(*given):
        entered.set()
        release.wait(30)
        return real(*given)

    server = Server(repo, port=0, rest_port=None)
    monkeypatch.setattr(Session, "run", held)
    stub = stub_of(server.address)
    running = stub.Predict.future(request("parts", cloud(0)))
    assert entered.wait(30)
    with ThreadPoolExecutor(1) as pool:
        stopping = pool.submit(server.stop)
        wait_for(lambda: status_of(stub.Predict, request("absent", {}), 1)[0] != "NOT_FOUND")
        assert not stopping.done()
        release.set()
    assert arrays(running.result())["labels"].shape == (1, 32)


def test_sigterm_drains(process):
    child, _, rest_address = process
    body = json.dumps(columns(cloud(0))).encode()
    slow = http.client.HTTPConnection(rest_address, timeout=30)
    slow.request("POST", PREDICT, body[:10], {"Content-Length": str(len(body))})
    assert rest(rest_address, "/v1/models/parts")[0] == 200
    child.send_signal(signal.SIGTERM)

    def closed():
        with socket.socket() as probe:
            return probe.connect_ex((slow.host, slow.port)) != 0

    wait_for(closed)
    slow.send(body[10:])
    assert len(json.load(slow.getresponse())["outputs"]["labels"][0]) == 32
    assert child.wait(30) == 0
