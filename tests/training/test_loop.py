"""What the loop computes, and what it leaves in a run."""

import json

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from tests.training.processes import checkpoint
from tests.training.tiny_task import Tiny
from zoo.tasks.base import Phase
from zoo.tasks.store import load_model, read_description
from zoo.training import optimizers
from zoo.training.pipeline import batches
from zoo.training.settings import Settings
from zoo.training.step import Step


def logged(run, tag):
    return {e.step: e.value for e in EventAccumulator(str(run / "logs")).Reload().Scalars(tag)}


def test_a_run_learns_and_records_itself(tiny, tmp_path):
    config, data, run = tiny
    (data / "broken.xyz").write_text("words")
    bindings = ["train.steps = 60", "train.learning_rate = 0.1", "train.checkpoint_seconds = 0"]
    zoo.train(config, data, run, gin=bindings)
    losses = logged(run, "all/fit")
    assert losses[60] < losses[1] / 3
    assert logged(run, "rate")[4] == pytest.approx(0.1)
    assert "broken.xyz: is not a table" in (run / "skipped.log").read_text()
    record = json.loads((run / "run.json").read_text())
    assert (record["format"], record["finished"], len(record["data"])) == (1, True, 6)
    assert 0 < record["measured"]["input_wait"] < 100
    assert gin.config_str() == ""
    again = zoo.train(run / "config.gin", data, tmp_path / "again")
    assert read_description(again) == read_description(run)


def test_the_seed_changes_the_result_and_xla_does_not(tiny, tmp_path):
    plain, seeded, compiled = (
        checkpoint(zoo.train(*tiny[:2], tmp_path / str(index), gin=bindings))[1]
        for index, bindings in enumerate([[], ["train.seed = 1"], ["train.jit = True"]])
    )
    assert not np.allclose(plain[1], seeded[1])
    for array, expected in zip(compiled, plain, strict=True):
        np.testing.assert_allclose(array, expected, atol=1e-5)


@pytest.mark.parametrize("mixed", ["True", "'float16'"])
def test_mixed_precision_trains_and_saves_a_float32_model(tiny, tmp_path, mixed):
    full = load_model(zoo.train(*tiny[:2], tmp_path / "full"))
    half = load_model(zoo.train(*tiny, gin=[f"train.mixed_precision = {mixed}"]))
    assert half.hidden.compute_dtype == keras.config.dtype_policy().name == "float32"
    assert 0 < np.abs(half.hidden.kernel.numpy() - full.hidden.kernel.numpy()).max() < 0.01


def test_fine_tuning_starts_from_the_given_model(tiny, tmp_path):
    first = zoo.train(*tiny, gin=["Tiny.width = 3"])
    tuned = zoo.train(*tiny[:2], tmp_path / "tuned", gin=["train.learning_rate = 0"], start=first)
    np.testing.assert_array_equal(load_model(tuned).hidden.kernel, load_model(first).hidden.kernel)


def test_an_error_in_an_example_reaches_the_user_as_itself(tiny, monkeypatch):
    monkeypatch.setenv("TINY_BAD_FROM", "13")
    with pytest.raises(zoo.InputError, match=r"^gone\.xyz: has vanished$"):
        zoo.train(*tiny, gin=["train.checkpoint_seconds = 0"])
    assert checkpoint(tiny[2])[0] == 3
    assert gin.config_str() == ""


def test_a_batch_depends_on_the_seed_the_phase_and_its_number_alone():
    phase = Phase("p", 3, lambda at, rng: {"at": np.int32(at), "draw": rng.random(2)}, None)
    whole, tail = list(batches(phase, range(5))), list(batches(phase, range(3, 5)))
    assert [batch["at"].numpy().tolist() for batch in tail] == [[9, 10, 11], [12, 13, 14]]
    np.testing.assert_array_equal(whole[4]["draw"], tail[1]["draw"])
    draws = [next(batches(phase, range(1), seed))["draw"] for seed in [(0, 0), (0, 1), (1, 0)]]
    assert len(np.unique(draws)) == np.size(draws)


def test_a_step_clips_and_spares_biases_from_decay():
    model = Tiny().build_model()
    model.set_weights([np.ones_like(weight) for weight in model.get_weights()])

    def loss(model, batch, mean):  # The gradient is 3 on the head's bias and 4 on one weight.
        return {"loss": 3 * model.head.bias[0] + 4 * model.head.kernel[0, 0]}

    phase = Phase("head", 1, None, loss, variables=lambda model: model.head.weights)
    settings = Settings(Tiny(), optimizer=lambda: optimizers.sgd(0.0, weight_decay=0.5))
    assert Step(model, phase, settings)({"x": tf.zeros(1)}, 0.1).numpy() == [7]
    np.testing.assert_allclose(model.head.bias, [1 - 0.1 * 0.6], 1e-6)
    np.testing.assert_allclose(model.head.kernel[:2, 0], [0.95 - 0.1 * 0.8, 0.95], 1e-6)
    assert (model.hidden.kernel.numpy() == 1).all()


def test_muon_is_keras_own():
    settings = {"weight_decay": 0.3, "adam_weight_decay": 0.1, "adam_lr_ratio": 0.5}
    reference = keras.optimizers.Muon(momentum=0.9, adam_beta_2=0.99, **settings)
    results = []
    for optimizer in (optimizers.muon(**settings), reference):
        rng, optimizer.learning_rate = np.random.default_rng(0), 0.1
        weights = [keras.Variable(rng.random(shape, "float32")) for shape in [(3, 5), (2, 2, 2)]]
        for _ in range(2):
            optimizer.apply([tf.constant(rng.random(w.shape, "float32")) for w in weights], weights)
        results.append(np.concatenate([weight.numpy().ravel() for weight in weights]))
    np.testing.assert_allclose(*results, atol=1e-6)


def test_schedules():
    cosine = [optimizers.cosine(step, 200, 1) for step in range(200)]
    reference = keras.optimizers.schedules.CosineDecay(1.0, 190)
    np.testing.assert_allclose(cosine[10:], reference(np.arange(190)), atol=1e-6)
    np.testing.assert_allclose(np.diff(cosine[:11]), 1 / 11)
    assert optimizers.cosine(0, 1, 1) == 1
    assert [optimizers.staircase(step, 999, 2.5) for step in (49, 50, 100)] == [1, 0.5, 0.25]
