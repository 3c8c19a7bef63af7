"""Rewrites of a frozen graph that change no result."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

_LINEAR = ("MatMul", "BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative")
_AFFINE = ("Mul", "AddV2", "BiasAdd")


def node_of(edge: str) -> str:
    """The node's name in "node", "node:1" or "^node"."""
    return edge.lstrip("^").partition(":")[0]


def fold_constants(graph: GraphDef, ends: Sequence[str]) -> GraphDef:
    """Evaluates what no input affects. Fusing ops is left to the machine that will run them."""
    meta = MetaGraphDef(graph_def=graph)
    meta.collection_def["train_op"].node_list.value.extend(ends)  # What Grappler must keep.
    config = ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.extend(["dependency", "constfold", "dependency"])
    options.min_graph_nodes = -1
    return OptimizeGraph(config, meta)


def fold_scales(graph: GraphDef, ends: Sequence[str], widths: Mapping[str, int | None]) -> None:
    """Turns a product or convolution, with its per-channel scales and shifts, into it and a bias.

    That is batch normalisation at inference, however a model spells it. The bias and a ReLU also
    move ahead of the reshape that follows a dense layer, where the runtime fuses all three.

    Args:
        widths: The last dimension of each `Reshape`, by name.
    """
    nodes = {node.name: node for node in graph.node}
    uses = Counter([*ends, *(node_of(edge) for node in graph.node for edge in node.input)])
    reader = {node_of(edge): node for node in graph.node for edge in node.input}
    for linear in [node for node in graph.node if _is_linear(node)]:
        kernel = _constant(nodes, linear.input[1])
        rank = 2 if "MatMul" in linear.op else 4
        if kernel is None or kernel.ndim != rank or kernel.dtype != np.float32:
            continue
        channels = kernel.shape[-2:] if linear.op.startswith("Depthwise") else kernel.shape[-1:]
        width = int(np.prod(channels))
        scale, shift = np.ones(width), np.zeros(width)
        chain = [linear]
        while uses[chain[-1].name] == 1 and chain[-1].name in reader and chain[-1].op != "Relu":
            source, step = chain[-1].name, reader[chain[-1].name]
            vector = _channel_vector(nodes, step, source, width, rank)
            if vector is not None and step.op == "Mul":
                scale, shift = scale * vector, shift * vector
            elif vector is not None:
                shift = shift + vector
            elif step.input[0] != source:
                break
            elif step.op == "Reshape" and widths.get(step.name) == width:
                rank = 1  # Its rank is no longer known.
            elif step.op != "Relu":
                break
            chain.append(step)
        if not any(step.op in _AFFINE for step in chain):
            continue
        linear.input[1] = _add(graph, f"{linear.name}/folded", kernel * scale.reshape(channels))
        bias = _add(graph, f"{linear.name}/folded_bias", shift)
        tail = _after(graph, linear, "BiasAdd", bias)
        if chain[-1].op == "Relu":
            tail = _after(graph, tail, "Relu")
        for step in chain[1:]:
            if step.op == "Reshape":
                step.input[0], tail = tail.name, step
        if tail is not chain[-1]:
            name, attr = chain[-1].name, {"T": linear.attr["T"]}
            chain[-1].CopyFrom(NodeDef(name=name, op="Identity", input=[tail.name], attr=attr))
    needed = _reached(ends, _inputs(graph))
    for index in reversed(range(len(graph.node))):
        if graph.node[index].name not in needed:
            del graph.node[index]


def check_first(graph: GraphDef) -> None:
    """Makes the work wait for the asserts, so that a bad request fails with their message.

    Otherwise it would race against, say, the gather that the assert protects.
    """
    checks = [node.name for node in graph.node if _is_check(node)]
    if not checks:
        return
    inputs = _inputs(graph)
    readers = defaultdict(list)
    for name, sources in inputs.items():
        for source in sources:
            readers[source].append(name)
    feeds = [node.name for node in graph.node if node.op == "Placeholder"]
    before = _reached(checks, inputs)
    unchecked = {*feeds, *(before & _reached(feeds, readers))}
    for node in graph.node:
        if node.name not in before and unchecked.intersection(inputs[node.name]):
            node.input.append("^checked")
    graph.node.add(name="checked", op="NoOp", input=[f"^{name}" for name in checks])


def _is_check(node: NodeDef) -> bool:
    guard = node.op == "If" and "AssertGuard" in node.name
    return guard or node.op in ("Assert", "CheckNumerics")


def _channels_last(node: NodeDef) -> bool:
    return "data_format" not in node.attr or node.attr["data_format"].s == b"NHWC"


def _is_linear(node: NodeDef) -> bool:
    transposed = any(key in node.attr and node.attr[key].b for key in ("transpose_b", "adj_y"))
    return node.op in _LINEAR and _channels_last(node) and not transposed


def _constant(nodes: Mapping[str, NodeDef], edge: str) -> np.ndarray | None:
    node = nodes[node_of(edge)]
    return tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None


def _channel_vector(
    nodes: Mapping[str, NodeDef], step: NodeDef, source: str, width: int, rank: int
) -> np.ndarray | None:
    """The constant [width] that `step` applies to the channels of `source`, or None."""
    if step.op not in _AFFINE or len(step.input) != 2 or not _channels_last(step):
        return None
    value = _constant(nodes, step.input[node_of(step.input[0]) == source])
    # One of a higher rank could add dimensions by broadcasting.
    if value is None or value.ndim > rank or value.shape[-1:] != (width,) or value.size != width:
        return None
    return value.reshape(width).astype(np.float64)


def _add(graph: GraphDef, name: str, value: np.ndarray) -> str:
    node = graph.node.add(name=name, op="Const")
    node.attr["dtype"].type = tf.float32.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.astype(np.float32)))
    return name


def _after(graph: GraphDef, source: NodeDef, op: str, *more: str) -> NodeDef:
    name, attr = f"{source.name}/folded_{op}", {"T": source.attr["T"]}
    return graph.node.add(name=name, op=op, input=[source.name, *more], attr=attr)


def _inputs(graph: GraphDef) -> dict[str, list[str]]:
    return {node.name: [node_of(edge) for edge in node.input] for node in graph.node}


def _reached(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    seen, stack = set(), list(starts)
    while stack:
        name = stack.pop()
        if name not in seen:
            seen.add(name)
            stack.extend(edges.get(name, ()))
    return seen
