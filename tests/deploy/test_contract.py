"""What every task's model must do, from `.keras` to a served export and an older TensorFlow."""

import os
import shutil
import subprocess
from pathlib import Path

import gin
import keras
import numpy as np
import pytest

import zoo
from tests.training.test_every_task import SMALL, write_data
from zoo.deploy.build import differences, keras_outputs
from zoo.deploy.client import Connection, _trim
from zoo.deploy.local import open_model
from zoo.deploy.server import Server
from zoo.deploy.session import DESCRIBE_REQUEST, RefusedError, Spec
from zoo.deploy.tensors import warmup_requests
from zoo.models.parts4feature.boxes import overlaps
from zoo.tasks.predictor import task_module
from zoo.tasks.store import load_model, read_description

POINTS = {"points": "float32", "counts": "int32"}
PROJECT = ({**POINTS, "functions": "float32"}, {"coefficients", "reconstruction"})
VIEWS, CLASSES = {"views": "uint8"}, {"probabilities", "embedding", "classes"}
# Each signature's inputs, and the outputs that it must have.
PROMISED = {
    "parts": {"serving_default": (POINTS, {"dictionary", "labels"}), "project": PROJECT},
    "keypoints": {
        "serving_default": (POINTS, {"dictionary", "keypoints", "scores"}),
        "project": PROJECT,
    },
    "instances": {"serving_default": (POINTS, {"dictionary", "labels"}), "project": PROJECT},
    "functions": {"serving_default": (POINTS, {"dictionary"}), "project": PROJECT},
    "classify": {
        "serving_default": (VIEWS, CLASSES),
        "explain": (VIEWS, CLASSES | {"boxes", "scores"}),
    },
}


class Trained:
    """A config after a few steps, and its export."""

    def __init__(self, config, folder):
        self.data = write_data(config, folder / "data")
        bindings = ["train.steps = 2", "train.jit = False", *SMALL[config]]
        self.run = zoo.train(config, self.data, folder / "run", gin=bindings)
        gin.clear_config()
        self.repo = folder / "repo"
        self.version = zoo.export(self.run, self.repo, "model")
        self.description, self.session = open_model(self.version)
        self.examples = dict(warmup_requests(self.version))


@pytest.fixture(scope="module", params=SMALL)
def trained(request, tmp_path_factory):
    return Trained(request.param, tmp_path_factory.mktemp("contract"))


@pytest.fixture
def second_environment(pytestconfig):
    """Runs second_environment.py on a folder."""
    python = pytestconfig.getoption("--second-python")
    if not python:
        pytest.skip("needs TensorFlow 2.15: run .ci/second-environment")
    script = Path(__file__).with_name("second_environment.py")
    quiet = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2"}
    return lambda folder: subprocess.run([python, "-I", script, folder], check=True, env=quiet)


def test_every_task_is_tried():
    assert PROMISED.keys() <= SMALL.keys()
    sources = Path(zoo.__file__).parent.glob("tasks/*.py")
    assert {path.stem for path in sources if "\nTASK" in path.read_text()} == PROMISED.keys()


def test_it_saves_and_reloads_with_gin_cleared(trained, tmp_path):
    load_model(trained.run).save(tmp_path / "again.keras")
    again = keras.saving.load_model(tmp_path / "again.keras")
    assert isinstance(again, keras.Model)
    signature = task_module(trained.description.task).TASK.signatures(again)["serving_default"]
    exported = trained.session("serving_default", trained.examples["serving_default"])
    assert not differences(exported, keras_outputs(signature))


def test_signatures(trained):
    assert trained.description == read_description(trained.run)
    promised = PROMISED[trained.description.task]
    assert trained.examples.keys() == trained.session.signatures.keys() - {"describe"}
    for name, (inputs, outputs) in promised.items():
        specs, definition = trained.session.inputs[name], trained.session.signatures[name]
        assert {key: spec.dtype for key, spec in specs.items()} == inputs
        assert outputs <= definition.outputs.keys()
        for info in [*definition.inputs.values(), *definition.outputs.values()]:
            assert Spec.of(info).shape[0] == -1, info.name


def test_a_row_does_not_depend_on_its_batch(trained):
    for name, example in trained.examples.items():
        other = {key: value[-1:] for key, value in example.items()}
        if "views" in other:
            other["views"] = 255 - other["views"]
        joined = {
            key: np.concatenate([other[key], value[:1], other[key]])
            for key, value in example.items()
        }
        together = trained.session(name, joined)
        assert {len(value) for value in together.values()} == {3}
        alone = trained.session(name, {key: value[:1] for key, value in example.items()})
        assert not differences({key: value[1:2] for key, value in together.items()}, alone), name


def test_padding_changes_nothing_and_is_trimmed(trained):
    for name, example in trained.examples.items():
        if "counts" not in example:
            assert all(-1 not in spec.shape[1:] for spec in trained.session.inputs[name].values())
            continue
        rows = example["counts"][-1]
        bare = {key: a[-1:, :rows] if a.ndim > 1 else a[-1:] for key, a in example.items()}
        expected = trained.session(name, bare)
        for filler in (np.nan, 1e9):
            more = {"pad_width": [(0, 0), (0, 77), (0, 0)], "constant_values": filler}
            padded = {key: np.pad(a, **more) if a.ndim > 1 else a for key, a in bare.items()}
            declared = trained.session.signatures[name].outputs
            found = trained.session(name, padded)
            cut = {key: _trim(value, declared[key], bare) for key, value in found.items()}
            assert not differences(cut, expected), (name, filler)


def test_the_graph_itself_refuses_bad_values(trained):
    """`run` skips the embedded server's checks, as the stock server does."""
    good = trained.examples["serving_default"]
    if "views" in good:
        faults = [("views must be", {"views": good["views"][:, 1:]})]
    else:
        spoilt = good["points"].copy()
        spoilt[0, 0, 0] = np.nan
        faults = [
            ("points must be finite", {"points": spoilt}),
            ("counts must be from 1", {"counts": good["counts"] * 0}),
            ("counts must be from 1", {"counts": good["counts"] + 10**6}),
        ]
    for cause, change in faults:
        with pytest.raises(RefusedError, match=f"^{cause}"):
            trained.session.run("serving_default", good | change)


def test_a_small_request_cannot_ask_for_much_work(trained):
    good = trained.examples.get("project") or pytest.skip("views have one size")
    one = {"points": good["points"][:1, :1], "counts": np.int32([1])}
    many = {key: np.repeat(value, 300, axis=0) for key, value in one.items()}
    wide = {**one, "functions": np.zeros((1, 1, 2**25 + 1), np.float32)}
    for name, inputs in (("serving_default", many), ("project", wide)):
        with pytest.raises(RefusedError, match=r"^a request may hold at most"):
            trained.session.run(name, inputs)


def test_served_results_equal_local_ones(trained):
    file = min(path for path in trained.data.rglob("*") if path.suffix in (".off", ".ply"))
    with Server(trained.repo, port=0, rest_port=None) as server:
        with Connection(server.address, "model") as connection:
            for name, example in trained.examples.items():
                np.testing.assert_equal(connection(name, example), trained.session(name, example))
        with zoo.Client(server.address, "model") as client:
            served, local = client.predict(file), zoo.load(trained.run).predict(file)
    assert type(served) is type(local)
    assert served.json() == local.json()


def test_second_environment_runs_the_export(second_environment, trained, tmp_path):
    folder = shutil.copytree(trained.version.parent, tmp_path / "model")
    requests = {**trained.examples, "describe": DESCRIBE_REQUEST}
    for name, example in requests.items():
        np.savez(folder / f"{name}.in.npz", **example)
    second_environment(tmp_path)
    for name, example in requests.items():
        expected = trained.session(name, example)
        plain = {key: a.astype(bytes) if a.dtype == object else a for key, a in expected.items()}
        assert not differences(dict(np.load(folder / f"{name}.out.npz")), plain), name


def test_second_environment_agrees_on_box_overlap(second_environment, tmp_path):
    corners = np.sort(np.random.default_rng(0).uniform(0, 64, (2, 60, 2, 2)), axis=2)
    first, second = corners.reshape(2, 60, 4).astype(np.float32)
    second[:3] = first[0], [5, 5, 5, 5], [100, 100, 110, 110]  # Equal, empty and apart.
    np.savez(tmp_path / "boxes.in.npz", first=first, second=second)
    second_environment(tmp_path)
    reference = np.load(tmp_path / "boxes.out.npz")["overlaps"]
    assert 0.2 < (reference > 0).mean() < 0.8
    np.testing.assert_allclose(overlaps(first, second), reference, atol=1e-5)
