"""Simplifying a published ONNX file to a float graph of convolutions with plain weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgeface.vision.arrays import Floats
from edgeface.vision.weights import Weights

_IR_VERSION = 8  # From this version, weights need not be listed as inputs.
_OPSETS = (helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1))
ACTIVATIONS = ("PRelu", "Relu")
IMAGE_NAME = "image"
"""The input of every converted graph: uint8, (1, height, width, 4). The fourth channel is ignored."""


@dataclass
class FloatGraph:
    """`nodes` read the float NCHW tensor `input_name`, which is the image's pixels less `input_offset`."""

    nodes: list[onnx.NodeProto]
    weights: Weights
    input_name: str
    output_names: list[str]
    input_offset: float = 0.0


def parse_graph(published: bytes) -> FloatGraph:
    """Parse an ONNX file, folding its input scaling and batch norms into its Conv nodes."""
    source = onnx.load_from_string(published).graph
    nodes, weights = unpack_weights(source)
    nodes = [node for node in nodes if node.op_type != "Constant"]
    graph = FloatGraph(nodes, weights, source.input[0].name, [output.name for output in source.output])
    _fold_input_scaling(graph)
    _fold_embedding_head(graph)
    _fold_batch_norms(graph)
    _merge_detection_heads(graph)
    return graph


def list_layers(graph: FloatGraph) -> list[tuple[onnx.NodeProto, onnx.NodeProto | None]]:
    """Return each Conv node with the PRelu or Relu node that follows it, if any."""
    activations = {node.input[0]: node for node in graph.nodes if node.op_type in ACTIVATIONS}
    return [(node, activations.get(node.output[0])) for node in graph.nodes if node.op_type == "Conv"]


def read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def serialize_float_graph(graph: FloatGraph, output_names: list[str] | None = None) -> bytes:
    nodes = [
        helper.make_node("Gather", [IMAGE_NAME, "channel_indices"], ["colors"], axis=3),
        helper.make_node("Transpose", ["colors"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["pixels"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Sub", ["pixels", "input_offset"], [graph.input_name]),
        *graph.nodes,
    ]
    constants: Weights = {
        "input_offset": np.array(graph.input_offset, np.float32),
        "channel_indices": np.arange(3),
    }
    return serialize_nodes(nodes, graph.weights | constants, output_names or graph.output_names)


def serialize_nodes(nodes: list[onnx.NodeProto], weights: Weights, output_names: list[str]) -> bytes:
    """Serialize the nodes and weights on which `output_names` depend."""
    nodes = _list_dependencies(nodes, output_names)
    used_names = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "converted",
        [helper.make_tensor_value_info(IMAGE_NAME, onnx.TensorProto.UINT8, [1, "height", "width", 4])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in output_names],
        [numpy_helper.from_array(value, name) for name, value in weights.items() if name in used_names],
    )
    return bytes(helper.make_model(graph, opset_imports=_OPSETS, ir_version=_IR_VERSION).SerializeToString())


def _list_dependencies(nodes: list[onnx.NodeProto], output_names: list[str]) -> list[onnx.NodeProto]:
    used_names, used_nodes = set(output_names), []
    for node in reversed(nodes):
        if used_names.intersection(node.output):
            used_nodes.append(node)
            used_names.update(node.input)
    return used_nodes[::-1]


def unpack_weights(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], Weights]:
    """Evaluate the nodes that only unpack block-quantized weights. Return the other nodes and all weights."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kept = []
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            packed, scales, zero_points = (weights[name] for name in node.input)
            axis = helper.get_node_attr_value(node, "axis")
            blocks = np.arange(packed.shape[axis]) // helper.get_node_attr_value(node, "block_size")
            values = packed.astype(np.float32)
            values -= zero_points.take(blocks, axis)
            values *= scales.take(blocks, axis)
            weights[node.output[0]] = values
        elif node.op_type == "Reshape" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]].reshape(weights[node.input[1]])
        else:
            kept.append(node)
    return kept, weights


def _fold_input_scaling(graph: FloatGraph) -> None:
    if [node.op_type for node in graph.nodes[:3]] == ["Sub", "Mul", "Conv"]:
        subtract, multiply, conv = graph.nodes[:3]
        graph.input_offset = graph.weights[subtract.input[1]].item()
        graph.weights[conv.input[1]] = graph.weights[conv.input[1]] * graph.weights[multiply.input[1]]
        graph.input_name, graph.nodes = multiply.output[0], graph.nodes[2:]


def _compute_affine(batch_norm: onnx.NodeProto, weights: Weights) -> tuple[Floats, Floats]:
    """Return the gain and offset, per channel, that equal `batch_norm`."""
    gamma, beta, mean, variance = (weights[name] for name in batch_norm.input[1:])
    gain = gamma / np.sqrt(variance + np.float32(helper.get_node_attr_value(batch_norm, "epsilon")))
    return gain, beta - mean * gain


def _fold_embedding_head(graph: FloatGraph) -> None:
    """Rewrite SFace's dense layer as a convolution over the whole feature map."""
    head = graph.nodes[-5:]
    if [node.op_type for node in head[:4]] != ["BatchNormalization", "Dropout", "Flatten", "Gemm"]:
        return
    input_norm, _, _, dense, output_norm = head
    gain, offset = _compute_affine(input_norm, graph.weights)
    matrix, bias = (graph.weights[name] for name in dense.input[1:])
    side = round((matrix.shape[1] / len(gain)) ** 0.5)
    kernel = matrix.reshape(len(matrix), len(gain), side, side)
    graph.weights[dense.input[2]] = bias + kernel.sum(axis=(2, 3)) @ offset
    graph.weights[dense.input[1]] = kernel * gain[:, None, None]
    output_name, output_norm.output[0] = output_norm.output[0], "embedding"
    graph.nodes[-5:] = [
        helper.make_node("Conv", [input_norm.input[0], *dense.input[1:]], dense.output),
        output_norm,
        helper.make_node("Flatten", ["embedding"], [output_name]),
    ]


def _fold_batch_norms(graph: FloatGraph) -> None:
    weights = graph.weights
    kept: list[onnx.NodeProto] = []
    for node in graph.nodes:
        if node.op_type == "BatchNormalization" and kept[-1].op_type == "Conv":
            conv = kept[-1]
            gain, offset = _compute_affine(node, weights)
            weights[conv.input[1]] = weights[conv.input[1]] * gain[:, None, None, None]
            weights[node.input[2]] = offset + (weights[conv.input[2]] * gain if conv.input[2:] else 0)
            conv.input[2:] = [node.input[2]]
            conv.output[0] = node.output[0]
        else:
            kept.append(node)
    graph.nodes = kept


def _merge_detection_heads(graph: FloatGraph) -> None:
    """Give YuNet one output, (cells of all strides, 12): class logit, object logit and landmark offsets.

    The three heads of a stride, each a pointwise and a depthwise layer, become one. The boxes are unused.
    """
    suffixes = [name.removeprefix("kps") for name in graph.output_names if name.startswith("kps")]
    if not suffixes:
        return
    nodes, weights = graph.nodes, graph.weights
    weights["cell_shape"] = np.array([-1, 12])
    for suffix in suffixes:
        heads = [
            [node for node in _list_dependencies(nodes, [kind + suffix]) if node.op_type == "Conv"][-2:]
            for kind in ("cls", "obj", "kps")
        ]
        for convs in zip(*heads, strict=True):
            for names in zip(*(conv.input[1:] for conv in convs), strict=True):
                weights[names[-1]] = np.concatenate([weights[name] for name in names])
        depthwise = heads[-1][-1]
        next(attribute for attribute in depthwise.attribute if attribute.name == "group").i = 12
        nodes += [
            helper.make_node("Transpose", depthwise.output, [f"map{suffix}"], perm=[0, 2, 3, 1]),
            helper.make_node("Reshape", [f"map{suffix}", "cell_shape"], [f"cells{suffix}"]),
        ]
    nodes.append(helper.make_node("Concat", [f"cells{suffix}" for suffix in suffixes], ["cells"], axis=0))
    graph.nodes, graph.output_names = _list_dependencies(nodes, ["cells"]), ["cells"]
