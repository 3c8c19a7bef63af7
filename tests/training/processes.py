"""Training in a process of its own, for the tests that kill one or need other devices.

As a program: `python -m tests.training.processes DEVICES JOBS`, where JOBS is a JSON list of the
arguments of `zoo.train`. Beside each run it saves every local replica's copy of the variables.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def start(jobs, devices=1, **environment):
    command = [sys.executable, "-m", __spec__.name, str(devices), json.dumps(jobs, default=str)]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **environment}
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)


def finish(*processes):
    """Waits for the processes, and returns the lines that each printed."""
    try:
        printed = [process.communicate(timeout=600)[0].splitlines() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return printed


def job(config, data, out, *bindings):
    return {"config": config, "data": data, "out": out, "gin": bindings}


def checkpoint(run):
    """The step and the arrays of a run's checkpoint."""
    from zoo.training.run import CHECKPOINT, unpack

    return unpack((run / CHECKPOINT).read_bytes(), run)


def replicas(run):
    """One row per local replica, of all that it holds of the model."""
    return np.load(f"{run}.replicas.npy")


def main():
    import tensorflow as tf

    import zoo
    from zoo.training.loop import Trainer

    (cpu,) = tf.config.list_physical_devices("CPU")
    devices = [tf.config.LogicalDeviceConfiguration()] * int(sys.argv[1])
    tf.config.set_logical_device_configuration(cpu, devices)
    fit = Trainer.fit

    def fit_and_show(trainer, run):
        fit(trainer, run)
        local = trainer._strategy.experimental_local_results
        copies = zip(*(local(weight.value) for weight in trainer.model.weights), strict=True)
        rows = [np.concatenate([np.ravel(copy.numpy()) for copy in one]) for one in copies]
        np.save(f"{arguments['out']}.replicas.npy", rows)

    Trainer.fit = fit_and_show
    for arguments in json.loads(sys.argv[2]):
        try:
            zoo.train(**arguments)
            print("done")
        except zoo.ZooError as error:
            print(error)


if __name__ == "__main__":
    main()
