"""TF Serving's gRPC services."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc
from tensorflow_serving.apis.get_model_metadata_pb2 import (
    GetModelMetadataRequest,
    GetModelMetadataResponse,
)
from tensorflow_serving.apis.get_model_status_pb2 import (
    GetModelStatusRequest,
    GetModelStatusResponse,
)
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from zoo.deploy.batching import Batcher
from zoo.deploy.manager import Manager
from zoo.deploy.session import DEFAULT, RefusedError
from zoo.deploy.tensors import MARK_HEADER, decode, encode

WORKERS = 32
log = logging.getLogger(__name__)


class Workers(ThreadPoolExecutor):
    """The threads that handle calls. They know which calls are unfinished."""

    def __init__(self) -> None:
        super().__init__(WORKERS, "zoo-grpc")
        self._unfinished: set[Future[Any]] = set()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(fn, *args, **kwargs)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def finish(self, seconds: float) -> None:
        """Waits for the calls taken so far."""
        wait(self._unfinished.copy(), seconds)


def grpc_server(
    manager: Manager, batcher: Batcher, workers: Workers, max_bytes: int
) -> grpc.Server:
    """A server with both services, and no port yet."""
    options = [
        ("grpc.max_receive_message_length", max_bytes),
        ("grpc.so_reuseport", 0),  # Otherwise two servers would silently share one port.
    ]
    server = grpc.server(workers, options=options)
    services = _Services(manager, batcher, max_bytes)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(services, server)
    return server


class _Services(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, manager: Manager, batcher: Batcher, max_bytes: int) -> None:
        self._manager, self._batcher, self._max_bytes = manager, batcher, max_bytes

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        with _statuses(context):
            version, session = self._manager.find(request.model_spec)
            signature = request.model_spec.signature_name or DEFAULT
            session.specs(signature)  # An unknown signature is reported ahead of its inputs.
            inputs = decode(request.inputs, self._max_bytes)
            known = sorted(session.signatures[signature].outputs)
            wanted = list(request.output_filter) or known
            if len(set(wanted).intersection(known)) < len(wanted):
                raise RefusedError(f"output_filter must name some of {known}, each once")
            # Filtered afterwards: each set of outputs would be one more graph to optimise and keep.
            outputs = self._batcher.run(session, signature, inputs)
            reply = PredictResponse()
            spec = reply.model_spec
            spec.name, spec.signature_name = request.model_spec.name, signature
            spec.version.value = version.number
            encode({key: outputs[key] for key in wanted}, reply.outputs, typed=True)
            context.set_trailing_metadata([(MARK_HEADER, version.mark)])
            return reply

    def GetModelMetadata(
        self, request: GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> GetModelMetadataResponse:
        with _statuses(context):
            if set(request.metadata_field) != {"signature_def"}:
                raise RefusedError('metadata_field must be "signature_def", the only one there is')
            return self._manager.metadata(request.model_spec)

    def GetModelStatus(
        self, request: GetModelStatusRequest, context: grpc.ServicerContext
    ) -> GetModelStatusResponse:
        with _statuses(context):
            return self._manager.status(request.model_spec)


@contextmanager
def _statuses(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        # The message travels in a header, and a client drops those over 8 KiB.
        context.abort(grpc.StatusCode[error.status], str(error)[:600])
    except Exception as error:
        log.exception("a request failed")
        context.abort(grpc.StatusCode.INTERNAL, repr(error)[:600])
