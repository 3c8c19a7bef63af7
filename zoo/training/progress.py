"""What a run shows while it trains: a progress bar, and scalars for TensorBoard."""

import logging
import sys
import time
import uuid
from pathlib import Path

import tensorflow as tf
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from zoo.training.run import writing

LOG_SECONDS = 30.0
log = logging.getLogger(__name__)


class Progress:
    """A bar on a terminal, or else a line of log now and then, and an event file in `folder`."""

    def __init__(self, folder: Path, first: int, steps: int) -> None:
        name = f"events.out.tfevents.{time.time_ns()}.{uuid.uuid4().hex[:8]}"
        self._path = folder / name
        with writing(self._path):
            folder.mkdir(exist_ok=True)
            self._events = RecordWriter(self._path.open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        # TensorBoard drops what a killed run logged after its last checkpoint.
        restart = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._write(step=first + 1, session_log=restart)
        self._steps, self._logged = steps, time.monotonic()
        self._bar = tqdm(
            desc="Training", total=steps, initial=first, unit="step", file=sys.stderr, disable=None
        )

    def show(self, step: int, scalars: dict[str, float]) -> None:
        """Records scalars, named "phase/name", as they stand after `step` steps."""
        summary = tf.compat.v1.Summary()
        for tag, value in scalars.items():
            summary.value.add(tag=tag, simple_value=value)
        self._write(step=step, summary=summary)
        losses = ", ".join(f"{k} {v:.4g}" for k, v in scalars.items() if k.endswith("/loss"))
        if not self._bar.disable:
            self._bar.set_postfix_str(losses, refresh=False)
            self._bar.update(step - self._bar.n)
        elif time.monotonic() - self._logged > LOG_SECONDS:
            log.info("step %d of %d: %s", step, self._steps, losses)
            self._logged = time.monotonic()

    def close(self) -> None:
        self._bar.close()
        self._events.close()

    def _write(self, **fields: object) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), **fields)
        with writing(self._path):
            self._events.write(event.SerializeToString())
