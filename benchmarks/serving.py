"""What serving adds to a parts model."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import zoo
from benchmarks.timing import Row, medians
from zoo.datasets.cache import Arrays
from zoo.deploy.client import Connection
from zoo.deploy.local import open_model
from zoo.deploy.session import DEFAULT

POINTS = 2048
CLIENTS = 16
SHAPES = 128
BATCHES = (1, 4, 16, 64)


def rows(_data: Path) -> list[Row]:
    """Calls over gRPC to a `zoo serve` on this machine, against the same graph called directly."""
    points = np.random.default_rng(0).random((SHAPES, POINTS, 3), np.float32)

    def batches(size: int) -> list[Arrays]:
        counts = np.full(size, POINTS, np.int32)
        return [{"points": p, "counts": counts} for p in np.split(points, SHAPES // size)]

    with ExitStack() as stack:
        repo = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _, local = open_model(zoo.export("parts-chair", repo, "parts"))
        address = stack.enter_context(serving(repo))
        clients = [stack.enter_context(Connection(address, "parts")) for _ in range(CLIENTS)]
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        singles = batches(1)
        calls = [partial(run, DEFAULT, singles[0]) for run in (clients[0], local)]
        np.testing.assert_array_equal(calls[0]()["labels"], calls[1]()["labels"])
        served, direct = medians(*calls, rounds=200)

        def share(client: int) -> None:
            for request in singles[client::CLIENTS]:
                clients[client](DEFAULT, request)

        def batched(size: int) -> None:
            # Two at once, as one call does not keep every core busy.
            with ThreadPoolExecutor(2) as pair:
                list(pair.map(partial(local, DEFAULT), batches(size)))

        crowd, *others = medians(
            lambda: list(pool.map(share, range(CLIENTS))), *(partial(batched, n) for n in BATCHES)
        )
    best = BATCHES[int(np.argmin(others))]
    return [
        Row("grpc-call", served, direct, f"the protocol takes {1e3 * (served - direct):.2f} ms"),
        Row("grpc-16-clients", crowd, min(others), f"{SHAPES} shapes; the best batch is {best}"),
    ]


@contextmanager
def serving(repo: Path) -> Iterator[str]:
    """Yields the gRPC address of a server in another process."""
    code = "import sys, zoo; zoo.serve(sys.argv[1], port=0, rest_port=None)"
    with subprocess.Popen([sys.executable, "-c", code, repo], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield re.findall(r"127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
        finally:
            server.terminate()
