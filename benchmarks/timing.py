"""Timing two ways of doing one job, in one run."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. Both times are seconds for the same job."""

    name: str
    ours: float
    peer: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def medians(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's median seconds, warm. The jobs take turns, so that a busy spell hits them alike.

    A job must not return before its work is done.
    """
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]
