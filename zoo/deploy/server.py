"""The embedded server: TF Serving's protocol over a repository, in this process."""

import gc
import logging
import os
import shutil
import signal
import threading
import time
from pathlib import Path
from typing import NoReturn, Self

from zoo.deploy.batching import Batcher
from zoo.deploy.manager import Manager
from zoo.deploy.repository import CONFIG, read_config
from zoo.deploy.rest import RestServer
from zoo.deploy.rpc import Workers, grpc_server
from zoo.errors import InputError, ZooError

LOOPBACK = "127.0.0.1"
DRAIN_SECONDS = 25.0
"""Within the 30 seconds that Kubernetes gives between SIGTERM and SIGKILL."""
_SENDING_SECONDS = 5.0
STOCK = "tensorflow_model_server"
log = logging.getLogger(__name__)


class Server:
    """Serves every model of a repository from background threads, until `stop`.

    Args:
        port: The gRPC port. 0 takes any free one.
        rest_port: Likewise for REST. None leaves REST off.
        max_request_mb: The largest request, in MiB.
        poll_seconds: How often to look for new versions.

    Attributes:
        address: "host:port" for gRPC.
        rest_address: The same for REST, or None.
    """

    def __init__(
        self,
        repo: str | Path,
        *,
        host: str = LOOPBACK,
        port: int = 8500,
        rest_port: int | None = 8501,
        max_request_mb: float = 256,
        poll_seconds: float = 1.0,
    ) -> None:
        if not (0 <= port < 2**16 and 0 <= (rest_port or 0) < 2**16):
            raise ZooError("a port must be from 0 to 65535")
        if not 0 < max_request_mb < 2048:
            raise ZooError("the largest request must be above 0 and below 2048 MiB")
        host, max_bytes = host.strip("[]"), int(max_request_mb * 2**20)
        shown = f"[{host}]" if ":" in host else host
        self.manager = Manager(Path(repo))
        self.batcher = Batcher()
        self._rest: RestServer | None = None
        self.rest_address: str | None = None
        if rest_port is not None:
            try:
                self._rest = RestServer(host, rest_port, self.manager, self.batcher, max_bytes)
            except OSError as error:
                self.batcher.close()
                raise ZooError(f"cannot listen on {shown}:{rest_port}: {error.strerror}") from error
            self.rest_address = f"{shown}:{self._rest.server_address[1]}"
        self._workers = Workers()
        self._grpc = grpc_server(self.manager, self.batcher, self._workers, max_bytes)
        try:
            self.address = f"{shown}:{self._grpc.add_insecure_port(f'{shown}:{port}')}"
        except RuntimeError as error:
            self.batcher.close()
            if self._rest:
                self._rest.server_close()
            cause = "the port is in use, or the address is not this machine's"
            raise ZooError(f"cannot listen on {shown}:{port}: {cause}") from error
        self._grpc.start()
        if self._rest:
            threading.Thread(target=self._rest.serve_forever, args=[0.1], daemon=True).start()
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, args=[poll_seconds], daemon=True)
        self._watcher.start()

    def stop(self, seconds: float = DRAIN_SECONDS) -> None:
        """Refuses new requests, and gives those under way some time to finish."""
        self._stopping.set()
        end = time.monotonic() + seconds
        self._grpc.stop(seconds)
        if self._rest:
            self._rest.drain(seconds)
        self._workers.finish(end - time.monotonic())
        # gRPC can mislay a call that arrives just as it stops, and would wait for it to the end.
        self._grpc.stop(_SENDING_SECONDS).wait()
        self.batcher.close()
        self._watcher.join()
        # A daemon thread that frees a session while Python is exiting aborts the process.
        self.batcher.join(1.0)
        self.manager.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def _watch(self, seconds: float) -> None:
        reported = ""
        while not self._stopping.wait(seconds):
            try:
                self.manager.poll()
                reported = ""
            except (ZooError, OSError) as error:
                if str(error) != reported:
                    log.warning("serving what is already loaded: %s", error)
                reported = str(error)


def serve(
    repo: str | Path,
    *,
    host: str = LOOPBACK,
    port: int = 8500,
    rest_port: int | None = 8501,
    max_request_mb: float = 256,
    stock: bool = False,
) -> None:
    """Serves a repository until SIGTERM or Ctrl-C, then drains. The arguments are `Server`'s.

    Args:
        stock: Become a real `tensorflow_model_server` instead.
    """
    if stock:
        _become_stock(Path(repo), host, port, rest_port)
    gc.freeze()  # Collecting an old version then stalls requests for less: imports are skipped.
    server = Server(repo, host=host, port=port, rest_port=rest_port, max_request_mb=max_request_mb)
    asked = threading.Event()
    with server:
        before = {
            number: signal.signal(number, lambda *_: asked.set())
            for number in (signal.SIGTERM, signal.SIGINT)
        }
        served = server.manager.available().items()
        names = ", ".join(f"{name} (version {numbers[-1]})" for name, numbers in served)
        rest = f", REST at http://{server.rest_address}" if server.rest_address else ""
        print(f"Serving {names}: gRPC at {server.address}{rest}", flush=True)
        while not asked.wait(0.2):  # A signal that lands on another thread does not end a wait.
            pass
        for number, handler in before.items():  # A second signal ends the drain.
            signal.signal(number, handler)


def _become_stock(repo: Path, host: str, port: int, rest_port: int | None) -> NoReturn:
    program = shutil.which(STOCK)
    if program is None:
        raise ZooError(
            f"{STOCK} is not on the PATH; it comes from Google's APT repository or Docker"
        )
    if host != "0.0.0.0":
        raise ZooError(f"{STOCK} always listens on every address; accept that with --host 0.0.0.0")
    if not read_config(repo).model_config_list.config:
        raise InputError(repo / CONFIG, "is missing or lists no model; `zoo export` writes it")
    os.execv(
        program,
        [
            program,
            f"--model_config_file={(repo / CONFIG).resolve()}",
            "--model_config_file_poll_wait_seconds=5",
            f"--port={port}",
            f"--rest_api_port={rest_port or 0}",
        ],
    )
