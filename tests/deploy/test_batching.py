import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.deploy.toy_task import cloud
from tests.deploy.wire import wait_for
from zoo.deploy.batching import Batcher
from zoo.deploy.session import RefusedError, Session


def queued_up(session, requests):
    """The futures of requests that all wait behind another, and each run's batch size."""
    batcher, release, sizes, real = Batcher(threads=1), threading.Event(), [], session.run

    def held(signature, inputs):
        sizes.append(len(inputs["counts"]))
        release.wait(30)
        return real(signature, inputs)

    session.run = held
    with ThreadPoolExecutor(len(requests) + 1) as pool:
        pool.submit(batcher.run, session, "serving_default", cloud(99))
        wait_for(lambda: sizes)
        futures = [pool.submit(batcher.run, session, "serving_default", r) for r in requests]
        wait_for(lambda: len(batcher._waiting) == len(requests))
        release.set()
    batcher.close()
    del session.run
    return futures, sorted(sizes[1:])


@pytest.fixture(scope="module")
def session(repo):
    return Session(repo / "parts" / "1")


def test_equal_shapes_share_a_run_and_get_their_own_rows(session):
    pair = {key: np.concatenate([cloud(5)[key], cloud(6)[key]]) for key in cloud(0)}
    requests = [cloud(0), pair, cloud(1, 50), cloud(2), cloud(3, 20_000), cloud(4, 20_000)]
    futures, sizes = queued_up(session, requests)
    assert sizes == [1, 1, 1, 4]
    for future, inputs in zip(futures, requests, strict=True):
        alone = session("serving_default", inputs)["dictionary"]
        np.testing.assert_allclose(future.result()["dictionary"], alone, atol=1e-5, strict=True)


def test_a_bad_request_fails_alone(session):
    bad = {**cloud(1), "counts": np.int32([99])}
    futures, _ = queued_up(session, [cloud(0), bad, cloud(2)])
    assert [type(future.exception()) for future in futures] == [
        type(None),
        RefusedError,
        type(None),
    ]
