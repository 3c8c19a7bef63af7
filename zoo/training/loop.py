"""The one training loop, for every task and strategy."""

import logging
import time
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from zoo.errors import InputError, ZooError
from zoo.tasks.base import Plan
from zoo.training.pipeline import batches
from zoo.training.progress import Progress
from zoo.training.run import CHECKPOINT, Run, pack, unpack
from zoo.training.settings import Settings, precision
from zoo.training.step import Step

REPORT_SECONDS = 1.0
LOST_WORKER = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
log = logging.getLogger(__name__)


class Trainer:
    """A model with its optimisers, and how far they have come.

    Attributes:
        steps: The compiled step of each phase.
        done: The number of steps taken, out of `total`.
        measured: The seconds that `fit` spent on steps, and the percentage of them that it waited
            for input. Each phase's first step, which compiles, is left out.
    """

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        strategy: tf.distribute.Strategy,
        start: keras.Model | None = None,
    ) -> None:
        self._settings, self._plan, self._strategy = settings, plan, strategy
        self.total, self.done = settings.steps or plan.steps, 0
        self.measured: dict[str, float] = {}
        self._saved = 0
        keras.utils.set_random_seed(settings.seed)
        with strategy.scope(), precision(settings.mixed_precision):
            self.model = settings.task.build_model(start)
            self.steps = [Step(self.model, phase, settings) for phase in plan.phases]
        self._state = [
            *self.model.variables,
            *(v for s in self.steps for v in s.optimizer.variables),
        ]
        self._unread: list[list[tf.Tensor]] = [[] for _ in self.steps]

    def restore(self, checkpoint: bytes, folder: Path) -> None:
        step, arrays = unpack(checkpoint, folder)
        if [array.shape for array in arrays] != [tuple(v.shape) for v in self._state]:
            raise InputError(folder / CHECKPOINT, "holds another model than this config makes")
        for variable, array in zip(self._state, arrays, strict=True):
            variable.assign(array)
        self.done = self._saved = step

    def fit(self, run: Run | None = None) -> None:
        """Takes the remaining steps. Only a process that is given the run writes anything."""
        try:
            if run is None:
                self._take_steps(None, None)
            else:
                with closing(Progress(run.folder / "logs", self.done, self.total)) as progress:
                    self._take_steps(run, progress)
        except LOST_WORKER as error:
            self._read_scalars()  # The other worker may have stopped for a loss that we share.
            raise ZooError(
                f"lost contact with a worker at step {self.done}; {self._kept}"
            ) from error
        except tf.errors.ResourceExhaustedError as error:
            raise ZooError(f"out of memory; try a smaller batch; {self._kept}") from error

    def _take_steps(self, run: Run | None, progress: Progress | None) -> None:
        settings, plan, count = self._settings, self._plan, len(self.steps)
        streams = [
            batches(phase, self._turns(place), (settings.seed, place), self._strategy)
            for place, phase in enumerate(plan.phases)
        ]
        warm, waited, spent = self.done + count, 0.0, 0.0
        now = reported = saved = time.perf_counter()
        for step in range(self.done, self.total):
            began = now
            settings.task.review(self.model, step, self.total)
            asked = time.perf_counter()
            batch = next(streams[step % count])
            got = time.perf_counter()
            share = settings.schedule(step, self.total, plan.steps_per_epoch)
            rate = settings.learning_rate * share
            self._unread[step % count].append(self.steps[step % count](batch, rate))
            self.done = step + 1
            now = time.perf_counter()
            if step >= warm:
                waited, spent = waited + got - asked, spent + now - began
            # Save now if another step like this one would pass the limit.
            due = (
                now - saved + now - began >= settings.checkpoint_seconds or self.done == self.total
            )
            if due or now - reported >= REPORT_SECONDS:
                scalars, reported = self._read_scalars(), now
                waiting = 100 * waited / spent if spent else 0.0
                self.measured = {"seconds": round(spent, 2), "input_wait": round(waiting, 2)}
                if due:
                    self._save(run)
                    saved = now
                if progress:
                    progress.show(self.done, {**scalars, "rate": rate, "input_wait": waiting})

    def _turns(self, place: int) -> range:
        """Which of its own steps the phase at `place` has yet to take."""
        count = len(self.steps)
        return range(len(range(place, self.done, count)), len(range(place, self.total, count)))

    def _read_scalars(self) -> dict[str, float]:
        """Each scalar's mean since the last reading. Only here does the host wait for a device."""
        scalars = {}
        for phase, step, unread in zip(self._plan.phases, self.steps, self._unread, strict=True):
            if unread:
                means = np.array([values.numpy() for values in unread], np.float64).mean(axis=0)
                unread.clear()
                if not np.isfinite(means[0]):
                    raise self._diverged("the loss is")
                for name, mean in zip(step.names, means, strict=True):
                    scalars[f"{phase.name}/{name}"] = float(mean)
        return scalars

    def _save(self, run: Run | None) -> None:
        if run is not None:
            arrays = [variable.numpy() for variable in self._state]
            if not all(np.isfinite(array).all() for array in arrays):
                raise self._diverged("the weights are")
            run.write(CHECKPOINT, pack(self.done, arrays))
        self._saved = self.done

    def _diverged(self, subject: str) -> ZooError:
        advice = "try a lower train.learning_rate"
        return ZooError(f"{subject} not finite by step {self.done}; {self._kept}; {advice}")

    @property
    def _kept(self) -> str:
        return (
            f"the checkpoint of step {self._saved} is kept" if self._saved else "nothing is saved"
        )
