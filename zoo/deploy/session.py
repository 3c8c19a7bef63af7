"""Running a SavedModel as TF Serving does: in a TF1 session, loaded by the session loader."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from zoo.datasets.cache import Arrays
from zoo.errors import InputError, ZooError

GRAPH = "saved_model.pb"
WARMUP = "assets.extra/tf_serving_warmup_requests"
DEFAULT = "serving_default"
DESCRIBE = "describe"
DESCRIBE_REQUEST = {"rows": np.zeros(1, np.int32)}


class RefusedError(ZooError):
    """A request that will never be answered as it stands.

    Attributes:
        status: The name of the gRPC status that TF Serving gives for it.
    """

    def __init__(self, message: str, status: str = "INVALID_ARGUMENT") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Spec:
    """A signature's tensor. `shape` has -1 for a free dimension, and is None for a free rank."""

    dtype: np.dtype
    shape: tuple[int, ...] | None

    @classmethod
    def of(cls, info: TensorInfo) -> "Spec":
        shape = tuple(dimension.size for dimension in info.tensor_shape.dim)
        dtype = np.dtype(tf.as_dtype(info.dtype).as_numpy_dtype)
        return cls(dtype, None if info.tensor_shape.unknown_rank else shape)

    def fits(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(want in (-1, got) for want, got in pairs)


class Session:
    """A loaded SavedModel. It is a `Runner`, and safe to call from many threads.

    Attributes:
        signatures: Each signature's definition, by name.
        inputs: The inputs of each signature.
    """

    def __init__(self, folder: Path, gpu: bool = True) -> None:
        config = ConfigProto(allow_soft_placement=True, device_count={} if gpu else {"GPU": 0})
        config.gpu_options.allow_growth = True
        # Ops run on the caller's thread, and split their own work: handing hundreds of small
        # ops to a pool costs more than it gains.
        config.inter_op_parallelism_threads = -1
        config.intra_op_parallelism_threads = tf.config.threading.get_intra_op_parallelism_threads()
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            # What `tf.compat.v1.saved_model.loader.load` does, less its deprecation notice.
            loader = SavedModelLoader(str(folder))
            meta = loader.load(self._session, [tf.saved_model.SERVING])
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            raise InputError(folder, f"is not a whole exported model: {error}"[:300]) from error
        self.signatures: dict[str, SignatureDef] = {
            name: SignatureDef.FromString(definition.SerializeToString())  # Lets the graph go.
            for name, definition in meta.signature_def.items()
        }
        self.inputs = {
            name: {key: Spec.of(info) for key, info in sorted(definition.inputs.items())}
            for name, definition in self.signatures.items()
        }
        self._callables: dict[str, Callable[..., list[np.ndarray]]] = {}

    def __call__(self, signature: str, inputs: Arrays) -> Arrays:
        self.check(signature, inputs)
        return self.run(signature, inputs)

    def specs(self, signature: str) -> dict[str, Spec]:
        """The inputs of a signature."""
        if signature not in self.inputs:
            known = ", ".join(sorted(self.inputs))
            message = f'Serving signature key "{signature}" not found; there are: {known}'
            raise RefusedError(message, "FAILED_PRECONDITION")
        return self.inputs[signature]

    def check(self, signature: str, inputs: Arrays) -> None:
        """Refuses wrong names, types and shapes. Values are for the graph's asserts to judge."""
        specs = self.specs(signature)
        if inputs.keys() != specs.keys():
            raise RefusedError(f"{signature} takes the inputs {list(specs)}, not {sorted(inputs)}")
        for key, spec in specs.items():
            array = inputs[key]
            if array.dtype != spec.dtype:
                raise RefusedError(f"{key} must be {spec.dtype}, not {array.dtype}")
            if not spec.fits(array.shape):
                wanted = str(list(spec.shape or ())).replace("-1", "any")
                raise RefusedError(f"{key} must have shape {wanted}, not {list(array.shape)}")
            if array.size == 0:
                raise RefusedError(f"{key} is empty: its shape is {list(array.shape)}")
        sizes = {key: len(array) for key, array in inputs.items() if array.ndim}
        if len(set(sizes.values())) > 1:
            raise RefusedError(f"the inputs must have one batch size, not {sizes}")

    def run(self, signature: str, inputs: Arrays) -> Arrays:
        """The outputs for inputs that `check` has passed."""
        definition = self.signatures[signature]
        outputs = sorted(definition.outputs)
        try:
            if signature not in self._callables:
                options = CallableOptions(
                    feed=[definition.inputs[name].name for name in self.inputs[signature]],
                    fetch=[definition.outputs[name].name for name in outputs],
                )
                # The public `make_callable` parses its feeds and fetches anew on every call.
                self._callables[signature] = self._session._make_callable_from_options(options)
            values = self._callables[signature](*(inputs[name] for name in self.inputs[signature]))
        except tf.errors.InvalidArgumentError as error:
            raise RefusedError(cause_of(error.message)) from None
        except tf.errors.ResourceExhaustedError:
            raise RefusedError("there is not enough memory", "RESOURCE_EXHAUSTED") from None
        return {name: np.asarray(value) for name, value in zip(outputs, values, strict=True)}


def cause_of(message: str) -> str:
    """The author's own words in an error from a graph, on one line."""
    asserted = re.search(r"assertion failed: \[(.+?)\](?: \[|\s*$)", message, re.MULTILINE)
    if asserted:
        return asserted[1].strip()
    message = message.partition("=== Source Location")[0]
    message = re.sub(
        r"\[*\{\{\w*node [^}]*\}\}\]*| : Tensor had \w+( and \w+)? values", "", message
    )
    return " ".join(message.split())[:300]
