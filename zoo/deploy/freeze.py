"""From a task's signatures to one graph of constants and stock ops.

A graph without variables needs no checkpoint, so nothing can go missing between Keras and the
TF1 session that TF Serving runs, and batch normalisation can be folded away.
"""

import hashlib
import re
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

from zoo.deploy.rewrite import check_first, fold_constants, fold_scales, node_of
from zoo.errors import ZooError
from zoo.tasks.base import Signature

PREDICT_METHOD = "tensorflow/serving/predict"
_RANDOM = re.compile(r"Random|Multinomial|TruncatedNormal|CandidateSampler|SampleDistorted|^Rng")
_SHARED_BYTES = 1024


def freeze(signatures: dict[str, Signature], fold: bool = True) -> MetaGraphDef:
    """The graph and signatures of a SavedModel.

    Args:
        fold: Multiply constant scales, such as batch normalisation's, into the weights.
    """
    meta = MetaGraphDef()
    meta.meta_info_def.tags.append(tf.saved_model.SERVING)
    meta.meta_info_def.tensorflow_version = tf.__version__
    weights: dict[bytes, str] = {}
    for name, signature in signatures.items():
        traced, definition = _trace(name, signature)
        ends = [node_of(info.name) for info in _tensors(definition)]
        graph = fold_constants(traced.as_graph_def(), ends)
        if fold:
            fold_scales(graph, ends, _reshape_widths(traced))
        check_first(graph)
        _merge(meta.graph_def, graph, name, weights)
        for info in _tensors(definition):
            info.name = f"{name}/{info.name}"
        meta.signature_def[name].CopyFrom(definition)
    # An older server does not know the attributes that ops have gained since.
    strip_graph_default_valued_attrs(meta)
    return meta


def refuse_unservable(graph: GraphDef, name: str) -> None:
    """Raises `ZooError` if the stock server could not run the graph, or not repeatably."""
    functions = {function.signature.name for function in graph.library.function}
    for node in _all_nodes(graph):
        if "PyFunc" in node.op:
            cause = "runs Python"
        elif node.op.startswith("Xla") or _flag(node, "_XlaMustCompile"):
            cause = "needs XLA, as Keras's grouped convolutions do"
        elif _RANDOM.search(node.op):
            cause = "is random"
        elif node.op not in functions and not hasattr(tf.raw_ops, node.op):
            cause = "is not built into TensorFlow"
        else:
            continue
        raise ZooError(f"signature {name!r} cannot be served: {node.name} ({node.op}) {cause}")


def _flag(node: NodeDef, name: str) -> bool:
    return name in node.attr and node.attr[name].b


def _trace(name: str, signature: Signature) -> tuple[tf.Graph, SignatureDef]:
    specs = [tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in signature.inputs.items()]

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(signature.function(**dict(zip(signature.inputs, tensors, strict=True))))

    traced = tf.function(call, autograph=False).get_concrete_function(*specs)
    refuse_unservable(traced.graph.as_graph_def(), name)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    definition = SignatureDef(method_name=PREDICT_METHOD)
    for spec, tensor in zip(specs, frozen.inputs, strict=True):
        definition.inputs[spec.name].CopyFrom(_info(tensor, spec.shape))
    for key, tensor in zip(sorted(traced.structured_outputs), frozen.outputs, strict=True):
        definition.outputs[key].CopyFrom(_info(tensor, traced.structured_outputs[key].shape))
    return frozen.graph, definition


def _reshape_widths(graph: tf.Graph) -> dict[str, int | None]:
    shapes = {op.name: op.outputs[0].shape for op in graph.get_operations() if op.type == "Reshape"}
    return {name: shape[-1] for name, shape in shapes.items() if shape.rank}


def _info(tensor: tf.Tensor, shape: tf.TensorShape) -> TensorInfo:
    return TensorInfo(
        name=tensor.name, dtype=tensor.dtype.as_datatype_enum, tensor_shape=shape.as_proto()
    )


def _tensors(definition: SignatureDef) -> list[TensorInfo]:
    return [*definition.inputs.values(), *definition.outputs.values()]


def _all_nodes(graph: GraphDef) -> Iterator[NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _merge(whole: GraphDef, part: GraphDef, scope: str, weights: dict[bytes, str]) -> None:
    """Adds a graph under a name scope. Weights that `weights` already lists are stored once."""
    for node in part.node:
        node.name, node.device = f"{scope}/{node.name}", ""
        node.input[:] = [re.sub(r"^\^?", rf"\g<0>{scope}/", edge) for edge in node.input]
        node.ClearField("experimental_debug_info")
        for hint in ("_class", "_output_shapes"):
            node.attr.pop(hint, None)
        if node.op == "Const" and not node.input and node.ByteSize() > _SHARED_BYTES:
            digest = hashlib.sha256(node.attr["value"].SerializeToString()).digest()
            first = weights.setdefault(digest, node.name)
            if first != node.name:
                attr = {"T": node.attr["dtype"]}
                node = NodeDef(name=node.name, op="Identity", input=[first], attr=attr)
        whole.node.append(node)
    known = {function.signature.name for function in whole.library.function}
    whole.library.function.extend(f for f in part.library.function if f.signature.name not in known)
    whole.versions.CopyFrom(part.versions)
