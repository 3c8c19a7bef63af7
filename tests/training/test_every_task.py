"""Each real task takes a few steps on two replicas, in float32 and in mixed precision."""

import numpy as np
import pytest

import zoo
from tests.training.processes import checkpoint, finish, job, replicas, start
from zoo.datasets.generated import generate_room, write_collection
from zoo.geometry.formats import write_ply
from zoo.tasks.store import load_model

# Adam would turn the rounding of a gradient that is nearly zero into a whole step.
SGD = ["train.optimizer = @sgd", "train.schedule = @flat", "train.jit = False", "train.steps = 2"]
SMALL = {
    "parts": [
        "Parts.batch_size = 4",
        "Parts.points = 256",
        "Parts.rows = 64",
        "LocalBackbone.centres = 16",
    ],
    # Its transforms normalise over the batch, which magnifies rounding from the second step on.
    "paper/parts": ["Parts.batch_size = 8", "Parts.points = 128", "train.steps = 1"],
    "keypoints": [],
    "instances": ["Instances.versions = 2"],
    "functions": ["Functions.stand_in = 400", "Functions.basis = 30", "Functions.starts = 0"],
    "classify": ["Classify.size = 32", "Classify.generated = 8", "ResNet.widths = (8, 8, 16)"],
}


def write_data(config, root):
    if config == "instances":
        (root / "train").mkdir(parents=True)
        for seed in range(2):
            room = generate_room(seed, density=100)
            write_ply(root / f"train/{seed}.ply", room, labels=room.labels, colours=room.colours)
    else:
        write_collection(root, ["chair", "lamp"] if config == "classify" else "chair", 6, val=0)
    return root


def momentum(run):
    """SGD's sum of gradients, which follows the model's own variables in a checkpoint."""
    arrays = checkpoint(run)[1][len(load_model(run).variables) :]
    return np.concatenate([array.ravel() for array in arrays if array.ndim])


@pytest.mark.parametrize("config", SMALL)
def test_two_replicas_match_one_and_mixed_precision_comes_close(config, tmp_path):
    data, bindings = write_data(config, tmp_path / "data"), [*SGD, *SMALL[config]]
    one = zoo.train(config, data, tmp_path / "one", gin=bindings)
    two, mixed = tmp_path / "two", tmp_path / "mixed"
    jobs = [job(config, data, two, *bindings)]
    jobs.append(job(config, data, mixed, *bindings, "train.mixed_precision = True"))
    assert finish(start(jobs, devices=2)) == [["done", "done"]]
    for run in (two, mixed):
        np.testing.assert_array_equal(*replicas(run))

    expected, *others = map(momentum, (one, two, mixed))
    errors = [np.linalg.norm(other - expected) / np.linalg.norm(expected) for other in others]
    assert errors[0] < 0.01, errors
    # The published PointNet's first gradient is far more sensitive to bfloat16 than the others'.
    assert errors[0] < errors[1] < (0.8 if config == "paper/parts" else 0.2), errors
    for array, alone in zip(checkpoint(two)[1], checkpoint(one)[1], strict=True):
        np.testing.assert_allclose(array, alone, rtol=1e-3, atol=1e-3)
