import pytest

from tests.deploy.toy_task import write_run
from zoo.deploy.export import export
from zoo.deploy.server import Server


def pytest_addoption(parser):
    group = parser.getgroup("serving", "run tests/deploy/test_protocol.py against another server")
    group.addoption("--address", help="its gRPC HOST:PORT")
    group.addoption("--rest-address", help="its REST HOST:PORT")
    group.addoption("--model", default="parts", help="a parts model that it serves")
    parser.addoption("--second-python", help="TensorFlow 2.15; see .ci/second-environment")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def other_run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("other"), seed=1, atoms=150)


@pytest.fixture(scope="session")
def repo(tmp_path_factory, run, other_run):
    """Read-only: tests that change a repository make their own."""
    folder = tmp_path_factory.mktemp("repo")
    export(run, folder, "parts")
    export(other_run, folder, "wide")
    return folder


@pytest.fixture(scope="module")
def server(repo):
    with Server(repo, port=0, rest_port=0, max_request_mb=1) as running:
        yield running
