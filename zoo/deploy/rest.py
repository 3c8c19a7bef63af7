"""TF Serving's REST API."""

import json
import logging
import re
import socket
import socketserver
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from tensorflow_serving.apis.model_pb2 import ModelSpec

from zoo.deploy.batching import Batcher
from zoo.deploy.manager import Manager
from zoo.deploy.rest_json import read_request, write_reply
from zoo.deploy.session import RefusedError

_PATH = re.compile(
    r"/v1/models/([^/:]+)(?:/versions/([0-9]{1,18})|/labels/([^/:]+))?(/metadata|:predict)?",
    re.IGNORECASE,
)
_CODES = {"NOT_FOUND": 404, "RESOURCE_EXHAUSTED": 413, "UNAVAILABLE": 503}
_AT_ONCE = 8
"""Predict requests being parsed or run. As Python objects, JSON takes many times its size."""
_LINGER_SECONDS = 5
log = logging.getLogger(__name__)


class RestServer(socketserver.ThreadingTCPServer):
    """Binds when made. `serve_forever` answers; `drain` stops it."""

    daemon_threads = True
    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # Windows would share ports.
    request_queue_size = 128

    def __init__(
        self, host: str, port: int, manager: Manager, batcher: Batcher, max_bytes: int
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.manager, self.batcher, self.max_bytes = manager, batcher, max_bytes
        self.turns = threading.BoundedSemaphore(_AT_ONCE)
        self.draining = False
        self._active = 0
        self._changed = threading.Condition()
        super().__init__((host, port), _Handler)

    @contextmanager
    def answering(self) -> Iterator[bool]:
        """Counts a request as under way. Yields whether it came before the drain."""
        with self._changed:
            self._active += 1
        try:
            yield not self.draining
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        """Takes no more requests, and waits for those under way."""
        self.draining = True
        self.shutdown()
        self.server_close()
        with self._changed:
            self._changed.wait_for(lambda: not self._active, seconds)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("lost the connection to %s", client_address, exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: RestServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        with self.server.answering() as welcome:
            self._unread = True
            try:
                body = self._body()
                self._unread = False
                if not welcome:
                    raise RefusedError("the server is stopping", "UNAVAILABLE")
                self._send(200, self._answer(body))
            except RefusedError as error:
                self._send(_CODES.get(error.status, 400), {"error": str(error)[:600]})
            except OSError:
                raise
            except Exception as error:
                log.exception("a request failed")
                self._send(500, {"error": repr(error)[:600]})

    do_POST = do_GET

    def _answer(self, body: bytes) -> dict[str, Any]:
        match = _PATH.fullmatch(self.path.partition("?")[0])
        call = (match[4] or "").lower() if match else ""
        if not match or (call == ":predict") != (self.command == "POST"):
            raise RefusedError(f"Malformed request: {self.command} {self.path}")
        spec = ModelSpec(name=unquote(match[1]))
        if match[2]:
            spec.version.value = int(match[2])
        elif match[3]:
            spec.version_label = unquote(match[3])
        manager = self.server.manager
        if not call:
            return _json(manager.status(spec))
        if call == "/metadata":
            reply = _json(manager.metadata(spec))
            del reply["metadata"]["signature_def"]["@type"]
            return reply
        _, session = manager.find(spec)
        with self.server.turns:
            signature, inputs, rows = read_request(body, session)
            return write_reply(self.server.batcher.run(session, signature, inputs), rows)

    def _body(self) -> bytes:
        try:
            if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
                body = bytearray()
                while size := int(self.rfile.readline(100).partition(b";")[0], 16):
                    body += self._read(size, len(body))
                    self.rfile.readline(2)
                while self.rfile.readline(1000).strip():  # Trailers.
                    pass
            else:
                body = bytearray(self._read(int(self.headers.get("Content-Length", 0)), 0))
            if self.headers.get("Content-Encoding", "").lower() == "gzip":
                unpacked = zlib.decompressobj(wbits=31).decompress(body, self.server.max_bytes + 1)
                self._allow(len(unpacked))
                return unpacked
        except (ValueError, zlib.error) as error:
            raise RefusedError(f"the request's body cannot be read: {error}") from None
        return bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if size < 0:
            raise ValueError("its length is negative")
        self._allow(so_far + size)
        return self.rfile.read(size)

    def _allow(self, size: int) -> None:
        if size > self.server.max_bytes:
            message = f"the request is larger than the limit of {self.server.max_bytes} bytes"
            raise RefusedError(message, "RESOURCE_EXHAUSTED")

    def _send(self, code: int, reply: dict[str, Any]) -> None:
        content = json.dumps(reply, separators=(",", ":")).encode() + b"\n"
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if self._unread or self.server.draining:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)
        if self._unread:
            self._linger()

    def _linger(self) -> None:
        """Discards what the client is still sending: closing now would lose it our reply."""
        end = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(1)
            while time.monotonic() < end and self.connection.recv(2**20):
                pass

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)


def _json(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
