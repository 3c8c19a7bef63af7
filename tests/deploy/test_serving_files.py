"""The files under serving/, which run a stock TF Serving."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.wrappers_pb2 import Int64Value
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tests.deploy.toy_task import cloud
from tests.deploy.wire import rest
from zoo.deploy.local import open_model

SERVING = Path(__file__).parents[2] / "serving"
DOCKERFILE = (SERVING / "Dockerfile").read_text()


def batching_parameters():
    """TF Serving's BatchingParameters, which tensorflow-serving-api leaves out, declared anew."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="tests/batching.proto", package="tests")
    file.dependency.append(Int64Value.DESCRIPTOR.file.name)
    fields = file.message_type.add(name="BatchingParameters").field
    sizes = ["max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"]
    for number, name in enumerate(sizes, 1):
        fields.add(name=name, number=number, type_name=".google.protobuf.Int64Value")
    fields.add(name="pad_variable_length_inputs", number=7, type=field.TYPE_BOOL)
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name["BatchingParameters"])()


def test_batching_pads():
    config = text_format.Parse((SERVING / "batching.config").read_text(), batching_parameters())
    assert config.pad_variable_length_inputs
    assert config.max_batch_size.value > 1


@pytest.mark.skipif(not shutil.which("sed"), reason="needs sed")
def test_the_image_moves_the_config_to_its_own_paths(repo):
    (script,) = re.findall(r"sed -i -E '(.*)'", DOCKERFILE)
    moved = subprocess.check_output(["sed", "-E", script, repo / "models.config"], text=True)
    entries = text_format.Parse(moved, ModelServerConfig()).model_config_list.config
    assert [entry.base_path for entry in entries] == ["/models/parts", "/models/wide"]


def test_compose_publishes_on_loopback_only():
    service = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["serving"]
    assert service["ports"] == ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    assert f"FROM {service['image']}\n" in DOCKERFILE


def test_kubernetes_probes_answer(server):
    deployment, service = yaml.safe_load_all((SERVING / "kubernetes.yaml").read_text())
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    flags = json.loads(re.search(r"ENTRYPOINT (.*)", DOCKERFILE)[1])
    assert {f"--port={ports['grpc']}", f"--rest_api_port={ports['rest']}"} <= set(flags)
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert {port["targetPort"] for port in service["spec"]["ports"]} == ports.keys()
    for probe in ("startupProbe", "readinessProbe"):
        assert rest(server.rest_address, container[probe]["httpGet"]["path"])[0] == 200


@pytest.mark.parametrize("script", ["grpc_client.py", "rest_client.py"])
def test_stand_alone_clients(script, server, run, tmp_path, monkeypatch, capsys):
    assert not re.search(r"(import|from) zoo", (SERVING / script).read_text())
    given = cloud(3, 50)
    np.savetxt(tmp_path / "far.xyz", given["points"][0].astype(float) + 5e6)
    where = server.address if "grpc" in script else f"http://{server.rest_address}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sys, "argv", [script, where, "parts", str(tmp_path / "far.xyz")])
    runpy.run_path(SERVING / script, run_name="__main__")
    labels = [int(line) for line in capsys.readouterr().out.split()]
    assert labels == open_model(run)[1]("serving_default", given)["labels"][0].tolist()
    sys.argv[2] = "absent"
    with pytest.raises(SystemExit, match="Servable not found"):
        runpy.run_path(SERVING / script, run_name="__main__")
