"""Kills, full disks, divergence and changed inputs."""

import json
import resource
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.training.processes import checkpoint, job, start
from zoo.tasks.store import read_description
from zoo.training import loop
from zoo.training.run import CHECKPOINT

EVERY_STEP = "train.checkpoint_seconds = 0"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def wait_for_step(process, run, step):
    deadline = time.monotonic() + 300
    while not (run / CHECKPOINT).exists() or checkpoint(run)[0] < step:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_run_that_is_killed_twice_ends_as_an_unbroken_one(tiny, tmp_path):
    config, data, run = tiny
    bindings = ["train.steps = 301", "Tiny.alternate = True"]
    for step in (7, 30):
        process = start([job(*tiny, *bindings, EVERY_STEP)], TINY_PAUSE="0.03")
        try:
            wait_for_step(process, run, step)
            with pytest.raises(zoo.InputError, match="being trained by another process"):
                zoo.train(*tiny, gin=bindings)
        finally:
            process.send_signal(signal.SIGKILL)
            process.communicate()
        assert process.returncode == -signal.SIGKILL
    with pytest.raises(zoo.InputError, match="has not finished"):
        zoo.load(run)
    (run / ".partial-torn.zip").write_bytes(b"half")

    zoo.train(*tiny, gin=bindings)

    unbroken = zoo.train(config, data, tmp_path / "unbroken", gin=bindings)
    assert read_description(run) == read_description(unbroken)
    for array, expected in zip(checkpoint(run)[1], checkpoint(unbroken)[1], strict=True):
        np.testing.assert_array_equal(array, expected)
    assert not list(run.glob(".partial-*"))


@pytest.mark.parametrize("seconds", [0.4, 3.0, 7.0, 40.0])
def test_at_most_15_seconds_or_one_step_lie_between_checkpoints(tiny, monkeypatch, seconds):
    saves, clock = [0], SimpleNamespace(now=0.0)
    step, pack = loop.Step.__call__, loop.pack

    def slow_step(*arguments):
        clock.now += seconds
        return step(*arguments)

    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(loop.Step, "__call__", slow_step)
    monkeypatch.setattr(loop, "pack", lambda done, arrays: saves.append(done) or pack(done, arrays))
    zoo.train(*tiny, gin=["train.steps = 60"])
    gaps = np.diff(saves) * seconds
    assert saves[-1] == 60
    assert gaps.max() <= max(15, seconds)
    assert gaps[:-1].min() >= 5


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tiny, monkeypatch):
    monkeypatch.setenv("TINY_NAN_FROM", str(4 * 5))
    with pytest.raises(zoo.ZooError, match=r"not finite by step 6.*checkpoint of step 5 is kept"):
        zoo.train(*tiny, gin=[EVERY_STEP])
    step, arrays = checkpoint(tiny[2])
    assert step == 5
    assert all(np.isfinite(array).all() for array in arrays)
    assert not (tiny[2] / "model.json").exists()


def test_weights_that_overflow_under_a_finite_loss_are_not_saved(tiny):
    with pytest.raises(zoo.ZooError, match="weights are not finite by step 1; nothing is saved"):
        zoo.train(*tiny, gin=[EVERY_STEP, "train.learning_rate = 1e39"])
    zoo.train(*tiny)  # There is no work to lose, so another config may take the folder.
    assert checkpoint(tiny[2])[0] == 12


def test_a_full_disk_leaves_the_last_checkpoint_whole(tiny):
    wide, run = "Tiny.width = 20000", tiny[2]
    zoo.train(*tiny, gin=[wide])
    before = (run / CHECKPOINT).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:  # The kernel now fails the write halfway, as it does on a full disk.
        with pytest.raises(zoo.InputError, match=r"checkpoint\.zip: cannot be written"):
            zoo.train(*tiny, gin=[wide, "train.steps = 14"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run / CHECKPOINT).read_bytes() == before
    assert not list(run.glob(".partial-*"))
    zoo.train(*tiny, gin=[wide, "train.steps = 14"])
    assert checkpoint(run)[0] == 14


def test_a_damaged_checkpoint_is_named(tiny):
    path = zoo.train(*tiny) / CHECKPOINT
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(zoo.InputError, match=r"checkpoint\.zip: is damaged"):
        zoo.train(*tiny, gin=["train.steps = 14"])


def test_changes_are_refused_by_name_and_touch_nothing(tiny):
    _, data, run = tiny
    zoo.train(*tiny, gin=["Tiny.width = 4"])
    before = contents(run)

    def refused(message, gin=("Tiny.width = 4",), **arguments):
        with pytest.raises(zoo.InputError, match=message):
            zoo.train(*tiny, gin=gin, **arguments)

    refused(r"Tiny\.width was 4 and is 5", ["Tiny.width = 5"])
    refused(r"Tiny\.width was 4 and is unset", [])
    refused(r"train\.steps was 12 and is 3", ["Tiny.width = 4", "train.steps = 3"])
    refused("--up was unset and is z", up="z")
    refused("--category was unset and is chair", category="Chair")
    refused("--from was unset", start=run)
    (data / "0.xyz").rename(data / "new.xyz")
    np.savetxt(data / "1.xyz", np.ones((40, 3)))
    refused(r"0\.xyz is gone; 1\.xyz changed; new\.xyz is new")
    assert contents(run) == before


def test_a_finished_run_stays_as_it_is_even_if_its_data_has_moved(tiny, tmp_path):
    config, data, run = tiny
    zoo.name(zoo.train(*tiny), ["below", "above"])
    before = contents(run)
    zoo.train(config, data.rename(tmp_path / "moved"), run)
    assert contents(run) == before


def test_more_steps_continue_the_run_and_keep_the_users_names(tiny, tmp_path):
    config, data, run = tiny
    flat = "train.schedule = @flat"
    zoo.name(zoo.train(*tiny, gin=[flat]), ["below", "above"])
    for steps in (17, 22):
        zoo.train(*tiny, gin=[flat, f"train.steps = {steps}"])
    whole = zoo.train(config, data, tmp_path / "whole", gin=[flat, "train.steps = 22"])
    assert read_description(run).identity == read_description(whole).identity
    assert read_description(run).details == {"names": ["below", "above"], "reviews": 5}


@pytest.mark.parametrize("name", ["thesis.tex", ".git", "run.json", "model.json"])
def test_a_folder_that_is_not_a_run_is_left_alone(tiny, name):
    run = tiny[2]
    run.mkdir()
    (run / name).write_text("{}")
    with pytest.raises(zoo.InputError, match=r"not a run|not the record of a run"):
        zoo.train(*tiny)
    assert [path.name for path in run.iterdir()] == [name]


def test_a_run_of_a_newer_format_is_refused(tiny):
    tiny[2].mkdir()
    (tiny[2] / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(zoo.InputError, match="newer Shape Zoo"):
        zoo.train(*tiny)


def test_unusable_data_leaves_no_folder(tiny):
    for path in tiny[1].iterdir():
        path.write_text("words")
    with pytest.raises(zoo.ZooError, match="none of the 6 shapes"):
        zoo.train(*tiny)
    assert not tiny[2].exists()
