"""A gRPC client for one served model, on the embedded server or a stock TF Serving."""

import copy
import random
import time
from pathlib import Path
from typing import Any, Self

import grpc
import numpy as np
from tensorflow.core.protobuf.meta_graph_pb2 import TensorInfo
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from zoo.datasets.cache import Arrays
from zoo.deploy.session import DESCRIBE, DESCRIBE_REQUEST, RefusedError, cause_of
from zoo.deploy.tensors import MARK_HEADER, decode, predict_request
from zoo.errors import InputError, ZooError
from zoo.tasks.store import Description

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2.0
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
"""A server that is stopping cancels the calls that it has not begun."""
_Origin = tuple[int, str]
"""What answered: the version's number, and the embedded server's hash of its description."""


class ServerError(ZooError):
    """The server cannot be reached, did not answer in time, or failed."""


class ModelChangedError(ZooError):
    """Another model now has the name. Start the job again with `Connection.latest()`."""


class Connection:
    """A `Runner` over gRPC. It is safe to call from many threads.

    Its outputs always belong to its `description`: once a new version that describes itself
    otherwise answers, calls raise `ModelChangedError`.

    Args:
        address: "host:port".
        name: The served model's name.
        timeout: Seconds for each call, retries included.
        retries: Further tries while the server is unavailable. Predictions have no side effects.
        tls: True trusts the public authorities; a path trusts that PEM file's certificates.
        version: Stay with this version, and not the newest.

    Attributes:
        description: What the model says of itself.
        version: The number of the version that said it.
    """

    def __init__(
        self,
        address: str,
        name: str,
        *,
        timeout: float = 60.0,
        retries: int = 4,
        tls: bool | str | Path = False,
        version: int | None = None,
    ) -> None:
        if "://" in address and not address.startswith(("dns://", "unix://")):
            raise InputError(address, "is not HOST:PORT, the server's gRPC address")
        if not timeout > 0:
            raise ZooError(f"the timeout must be above 0 seconds, not {timeout}")
        self.address, self.name = address, name
        self._timeout, self._retries, self._pinned = timeout, retries, version
        self._channel = _channel(address, tls)
        self._stub = PredictionServiceStub(self._channel)
        try:
            self._meet()
        except ZooError:
            self.close()
            raise

    def __call__(self, signature: str, inputs: Arrays) -> Arrays:
        deadline = self._deadline()
        try:
            outputs, origin = self._predict(signature, inputs, self._pinned, deadline)
        except RefusedError as error:
            # A new version may want other inputs: then the fault is not the request's.
            if error.status in ("INVALID_ARGUMENT", "FAILED_PRECONDITION"):
                self._confirm(None, deadline)
            raise
        if origin not in self._origins:
            self._confirm(origin, deadline)
        declared = self._signatures[signature].outputs if signature in self._signatures else {}
        return {key: _trim(array, declared.get(key), inputs) for key, array in outputs.items()}

    def latest(self) -> Self:
        """A connection to what is served now. It shares this one's channel."""
        other = copy.copy(self)
        other._meet()
        return other

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _deadline(self) -> float:
        return time.monotonic() + min(self._timeout, 1e6)

    def _meet(self) -> None:
        """Reads the description and the signatures, both from one version."""
        deadline = self._deadline()
        while True:
            self.description, origin = self._describe(self._pinned, deadline)
            self.version, self._origins = origin[0], {origin}
            request = GetModelMetadataRequest(metadata_field=["signature_def"])
            request.model_spec.name, request.model_spec.version.value = self.name, self.version
            try:
                reply, _ = self._call(self._stub.GetModelMetadata, request, deadline)
                break
            except RefusedError as error:
                if error.status != "NOT_FOUND":  # Else it was replaced between the two calls.
                    raise
                time.sleep(FIRST_PAUSE)
        signatures = SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        self._signatures = dict(signatures.signature_def)

    def _describe(self, version: int | None, deadline: float) -> tuple[Description, _Origin]:
        source = f"{self.address}/{self.name}"
        try:
            outputs, origin = self._predict(DESCRIBE, DESCRIBE_REQUEST, version, deadline)
        except RefusedError as error:
            if error.status == "FAILED_PRECONDITION":
                raise InputError(source, "is served, but `zoo export` did not write it") from None
            raise
        return Description.from_json(outputs["description"][0], source), origin

    def _confirm(self, origin: _Origin | None, deadline: float) -> None:
        """Raises unless `origin`, or else what is served now, has our description."""
        try:
            description, found = self._describe(origin[0] if origin else self._pinned, deadline)
            if description == self.description and origin in (None, found):
                self._origins.add(found)
                return
        except RefusedError as error:
            if error.status != "NOT_FOUND":
                raise
        raise ModelChangedError(f"{self.address}: {self.name} changed while it was being asked")

    def _predict(
        self, signature: str, inputs: Arrays, version: int | None, deadline: float
    ) -> tuple[Arrays, _Origin]:
        request = predict_request(self.name, signature, inputs, version)
        reply, call = self._call(self._stub.Predict, request, deadline)
        mark = dict(call.trailing_metadata() or ()).get(MARK_HEADER, "")
        return decode(reply.outputs), (reply.model_spec.version.value, mark)

    def _call(self, method: Any, request: Any, deadline: float) -> tuple[Any, Any]:
        tries = 0
        while True:
            try:
                return method.with_call(request, timeout=deadline - time.monotonic())
            except grpc.RpcError as error:
                # Jitter keeps clients that failed together from returning together.
                pause = min(FIRST_PAUSE * 2**tries, LONGEST_PAUSE) * random.uniform(0.75, 1.25)
                again = error.code() in _PASSING and tries < self._retries
                if not again or time.monotonic() + pause >= deadline:
                    raise self._explain(error) from None
            time.sleep(pause)
            tries += 1

    def _explain(self, error: grpc.RpcError) -> ZooError:
        status, cause = error.code().name, cause_of(error.details() or "")
        if status in ("INVALID_ARGUMENT", "FAILED_PRECONDITION"):
            return RefusedError(cause, status)
        if status in ("NOT_FOUND", "RESOURCE_EXHAUSTED"):
            return RefusedError(f"{self.address}: {cause}", status)
        if status == "DEADLINE_EXCEEDED":
            return ServerError(f"{self.address}: no answer within {self._timeout:g} s")
        if status == "UNAVAILABLE":
            cause = cause.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
            return ServerError(f"{self.address}: cannot reach a gRPC server ({cause})")
        return ServerError(f"{self.address}: {status}: {cause}")


def _channel(address: str, tls: bool | str | Path) -> grpc.Channel:
    local = address.startswith(("localhost:", "127.", "[::1]"))
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.enable_http_proxy", int(not local)),
        # gRPC's own back-off, of up to two minutes, would outlast our retries.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
    if not tls:
        return grpc.insecure_channel(address, options)
    try:
        roots = None if tls is True else Path(tls).read_bytes()
    except OSError as error:
        raise InputError(str(tls), error.strerror or str(error)) from error
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), options)


def _trim(array: np.ndarray, declared: TensorInfo | None, inputs: Arrays) -> np.ndarray:
    """Cuts what a batching server padded. Such a dimension is named for the input it follows."""
    dimensions = declared.tensor_shape.dim if declared else ()
    cuts = [
        slice(inputs[dimension.name].shape[axis] if dimension.name in inputs else None)
        for axis, dimension in enumerate(dimensions)
    ]
    return array[tuple(cuts)]
