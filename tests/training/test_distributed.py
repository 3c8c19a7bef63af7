"""Two logical devices in one process, and two worker processes on loopback."""

import json
import shutil
import socket
from contextlib import ExitStack

import numpy as np
import pytest

import zoo
from tests.training.processes import checkpoint, finish, job, replicas, start
from tests.training.tiny_task import write_data

# Unlike Adam, SGD shows a gradient of the wrong size. The clip is tight enough to act.
RECIPES = {
    "adamw": ["Tiny.alternate = True", "train.clip_norm = 0.05", "train.jit = True"],
    "sgd": ["train.optimizer = @sgd", "train.clip_norm = None", "train.learning_rate = 0.1"],
    "muon": ["train.optimizer = @muon", "muon.weight_decay = 0.5"],
    "clipped": ["train.optimizer = @sgd", "train.clip_norm = 0.05", "train.learning_rate = 0.5"],
}
HALF = {"bfloat16": "train.mixed_precision = True", "float16": "train.mixed_precision = 'float16'"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("distributed")


@pytest.fixture(scope="module")
def inputs(root):
    return write_data(root)


@pytest.fixture(scope="module")
def alone(root, inputs):
    return {name: zoo.train(*inputs, root / f"one-{name}", gin=g) for name, g in RECIPES.items()}


@pytest.fixture(scope="module")
def mirrored(root, inputs):
    recipes = RECIPES | {name: [binding] for name, binding in HALF.items()}
    recipes["odd"] = ["Tiny.batch_size = 3", *RECIPES["sgd"]]
    jobs = [job(*inputs, root / f"two-{name}", *bindings) for name, bindings in recipes.items()]
    assert finish(start(jobs, devices=2)) == [["done"] * len(jobs)]
    return {name: root / f"two-{name}" for name in recipes}


@pytest.fixture(scope="module")
def workers(root, inputs):
    """Each worker has its own --out, as on machines that share no disk."""
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in free]}
    processes = []
    for index in range(2):
        out, flat = root / f"worker-{index}", [*RECIPES["clipped"], "train.schedule = @flat"]
        jobs = [job(*inputs, out, *flat, f"train.steps = {steps}") for steps in (5, 12, 12)]
        jobs.append(job(*inputs, out, *flat, "train.seed = 1"))
        task = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        processes.append(start(jobs, TF_CONFIG=json.dumps(task), TINY_TRACE=f"{out}.trace"))
    return finish(*processes)


def assert_same_state(run, other):
    (step, arrays), (other_step, other_arrays) = checkpoint(run), checkpoint(other)
    assert step == other_step
    for array, expected in zip(arrays, other_arrays, strict=True):
        np.testing.assert_allclose(array, expected, atol=2e-5)


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_replicas_match_one_at_the_same_global_batch(alone, mirrored, recipe):
    assert_same_state(mirrored[recipe], alone[recipe])


@pytest.mark.parametrize("recipe", [*RECIPES, *HALF])
def test_replicas_hold_equal_weights(mirrored, recipe):
    first, second = replicas(mirrored[recipe])
    np.testing.assert_array_equal(first, second)


def test_a_batch_grows_to_a_multiple_of_the_replicas(alone, mirrored):
    assert_same_state(mirrored["odd"], alone["sgd"])


def test_a_run_of_two_replicas_resumes_on_one(inputs, mirrored, tmp_path):
    run = shutil.copytree(mirrored["sgd"], tmp_path / "run")
    zoo.train(*inputs, run, gin=[*RECIPES["sgd"], "train.steps = 14"])
    assert checkpoint(run)[0] == 14


def test_workers_resume_from_the_chief_and_match_one_process(root, inputs, workers):
    assert [lines[:3] for lines in workers] == [["done"] * 3] * 2
    flat = [*RECIPES["clipped"], "train.schedule = @flat"]
    assert_same_state(root / "worker-0", zoo.train(*inputs, root / "unbroken", gin=flat))
    np.testing.assert_array_equal(replicas(root / "worker-0"), replicas(root / "worker-1"))


def test_workers_read_disjoint_data(root, workers):
    first, second = (set(np.loadtxt(root / f"worker-{i}.trace", int)) for i in range(2))
    assert not first & second
    assert first | second == set(range(12 * 4))


def test_only_the_chief_writes(root, workers):
    assert (root / "worker-0" / "model.json").exists()
    assert not (root / "worker-1").exists()


def test_the_chiefs_refusal_reaches_every_worker(workers):
    assert all("train.seed was unset and is 1" in lines[3] for lines in workers)
