"""Timing two ways of doing one job, in one run."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

ZOO = ("-m", "zoo.cli")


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
            taken.append(seconds_of(job))
    return [statistics.median(taken[1:]) for taken in times]


def run_python(*arguments: object) -> float:
    """Runs Python to its end, and returns its peak memory in GB."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss / 2**20


def seconds_of(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start
