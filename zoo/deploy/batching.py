"""Running requests on a few threads, several at a time when they have had to wait anyway."""

import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from zoo.datasets.cache import Arrays
from zoo.deploy.session import DESCRIBE, RefusedError, Session

BATCH_BYTES = 2**18
"""Of inputs. Past ten clouds of 2,048 points, a larger batch gains nothing on a CPU."""


@dataclass(eq=False)
class _Job:
    session: Session
    signature: str
    inputs: Arrays
    outputs: Future[Arrays] = field(default_factory=Future)

    def __post_init__(self) -> None:
        shapes = sorted((key, array.shape[1:]) for key, array in self.inputs.items())
        self.kind = self.session, self.signature, shapes
        self.size = sum(array.nbytes for array in self.inputs.values())


class Batcher:
    """Joins waiting requests of equal shapes. None is padded, or held back for company.

    More graphs at once than there are cores would add memory and no speed, and a thread that
    runs them all the time keeps its kernels and its memory warm.
    """

    def __init__(self, threads: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._waiting: list[_Job] = []
        self._changed = threading.Condition()
        self._closed = False
        # At least two, so that one long request does not hold up all the rest.
        self._threads = [
            threading.Thread(target=self._work, name="zoo-graph", daemon=True)
            for _ in range(threads or min(max(2, cores or 1), 16))
        ]
        for thread in self._threads:
            thread.start()

    def run(self, session: Session, signature: str, inputs: Arrays) -> Arrays:
        """As `session(signature, inputs)`."""
        session.check(signature, inputs)
        job = _Job(session, signature, inputs)
        with self._changed:
            if self._closed:
                raise RefusedError("the server is stopping", "UNAVAILABLE")
            self._waiting.append(job)
            self._changed.notify()
        try:
            return job.outputs.result()
        finally:
            del job  # Or a refusal, its traceback and its inputs would form a cycle.

    def close(self) -> None:
        """Ends the threads, once they have answered what is waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def join(self, seconds: float) -> None:
        """After `close`, waits up to `seconds` for each thread to end."""
        for thread in self._threads:
            thread.join(seconds)

    def _work(self) -> None:
        while jobs := self._take():
            _answer(jobs)
            del jobs  # An idle thread must not keep an old version loaded.

    def _take(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            jobs = self._waiting[:1]
            # Only our own exports promise that the rows of a batch are independent.
            if jobs and DESCRIBE in jobs[0].session.signatures:
                room = BATCH_BYTES - jobs[0].size
                for job in self._waiting[1:]:
                    if job.kind == jobs[0].kind and job.size <= room:
                        jobs.append(job)
                        room -= job.size
            self._waiting = [job for job in self._waiting if job not in jobs]
            return jobs


def _answer(jobs: list[_Job]) -> None:
    first = jobs[0]
    if len(jobs) > 1:
        try:
            joined = {key: np.concatenate([j.inputs[key] for j in jobs]) for key in first.inputs}
            outputs = first.session.run(first.signature, joined)
            ends = np.cumsum([len(next(iter(job.inputs.values()))) for job in jobs])
            replies = [
                {key: array[start:end] for key, array in outputs.items()}
                for start, end in zip([0, *ends], ends, strict=False)
            ]
        except Exception:  # One bad request must not fail the others.
            for job in jobs:
                _answer([job])
        else:
            for job, reply in zip(jobs, replies, strict=True):
                job.outputs.set_result(reply)
        return
    try:
        first.outputs.set_result(first.session.run(first.signature, first.inputs))
    except RefusedError as error:
        first.outputs.set_exception(RefusedError(str(error), error.status))  # Without its frames.
    except Exception as error:
        first.outputs.set_exception(error)
