"""Rewriting a float graph so that its convolutions and activations run on uint8 tensors.

onnxruntime's own quantizer leaves PRelu in float, which is slower than not quantizing.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from edgeface.models.conversion import (
    ACTIVATIONS,
    IMAGE_NAME,
    FloatGraph,
    list_layers,
    parse_graph,
    read_attributes,
    serialize_nodes,
)
from edgeface.models.pruning import prune_graph
from edgeface.vision.arrays import Floats
from edgeface.vision.pipeline_config import Network
from edgeface.vision.weights import Weights

STATISTICS_DIRECTORY = Path(__file__).with_name("statistics")
"""How each network is pruned and quantized, which `python -m tools.compression` measures."""

_DOMAIN = "com.microsoft"  # onnxruntime's operators for NHWC tensors.
_SCALING_ROW_LENGTH = 512
_CHANNEL_MULTIPLE = 16  # onnxruntime's fastest kernels need it.
_MAX_WEIGHT = 127
_MAX_WEIGHT_PAIR = 128  # AVX2 adds two adjacent products in a saturating int16: 255 * 128 fits.


@dataclass(frozen=True)
class _Tensor:
    """A uint8 NHWC tensor. Channel c holds `scales[c] * (value - zero_point)`; the rest is padding."""

    name: str
    scales: Floats
    zero_point: int
    padded_channel_count: int


def load_statistics(network: Network) -> Weights:
    with np.load(STATISTICS_DIRECTORY / f"{network}.npz") as archive:
        return dict(archive)


def quantize_model(network: Network, published: bytes) -> bytes:
    """Convert the `published` ONNX file of `network` to a pruned integer graph."""
    graph, statistics = parse_graph(published), load_statistics(network)
    prune_graph(graph, statistics)
    builder = _GraphBuilder(graph, statistics)
    layers = {conv.output[0]: (index, after) for index, (conv, after) in enumerate(list_layers(graph))}
    for node in graph.nodes:
        if node.op_type == "Conv":
            builder.add_layer(node, *layers[node.output[0]])
        elif node.op_type == "MaxPool":
            builder.add_max_pool(node)
        elif node.op_type not in ACTIVATIONS:
            builder.add_float_node(node)
    return serialize_nodes(builder.nodes, builder.weights, graph.output_names)


def _pad_array(array: Floats, *lengths: int) -> Floats:
    """Pad the first axes of `array` with zeros, to `lengths`."""
    padded = np.zeros((*lengths, *array.shape[len(lengths) :]), array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _round_channel_count(count: int) -> int:
    return count + -count % _CHANNEL_MULTIPLE


def _compute_weight_steps(kernel: Floats, *, is_depthwise: bool) -> Floats:
    """Return the finest quantization step for each output channel of `kernel`, shaped (out, in, y, x)."""
    steps = np.abs(kernel).max(axis=(1, 2, 3)) / _MAX_WEIGHT
    if not is_depthwise:
        pair_sums = np.abs(kernel[:, 0::2] + kernel[:, 1::2]).max(axis=(1, 2, 3))
        steps = np.maximum(steps, pair_sums / (_MAX_WEIGHT_PAIR - 1))  # Rounding may add 1.
    return np.asarray(np.where(steps > 0, steps, 1), np.float32)


class _GraphBuilder:
    """Converts between float NCHW and uint8 NHWC only where a node needs the other form."""

    def __init__(self, graph: FloatGraph, statistics: Weights) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = dict(graph.weights)
        self._statistics = statistics
        self._float_names = set(graph.weights)
        zero_point = int(np.ceil(graph.input_offset))
        self._input_name, self._input_error = graph.input_name, zero_point - graph.input_offset
        self._tensors = {graph.input_name: _Tensor(IMAGE_NAME, np.ones(3, np.float32), zero_point, 4)}

    def add_float_node(self, node: onnx.NodeProto) -> None:
        for name in node.input:
            if name not in self._float_names:
                self._dequantize_tensor(name)
        self.nodes.append(node)
        self._float_names.update(node.output)

    def add_max_pool(self, node: onnx.NodeProto) -> None:
        source = self._tensors[node.input[0]]
        name = self._add_node("NhwcMaxPool", source.name, domain=_DOMAIN, **read_attributes(node))
        self._tensors[node.output[0]] = replace(source, name=name)

    def add_layer(self, conv: onnx.NodeProto, index: int, activation: onnx.NodeProto | None) -> None:
        """Add a convolution and its activation. Relu needs no node: its zero point is 0, so uint8 clips."""
        prelu = activation if activation and activation.op_type == "PRelu" else None
        if conv.input[0] not in self._tensors:
            self._quantize_tensor(conv.input[0], self._statistics[f"{index}/input_scales"])
        source = self._tensors[conv.input[0]]
        scales = self._statistics[f"{index}/scales"].astype(np.float32)
        zero_point = int(self._statistics[f"{index}/zero_point"])
        slopes = self.weights[prelu.input[1]].ravel() if prelu else np.zeros_like(scales)
        scales[slopes > 1] *= -1  # There PRelu is a minimum, so the negated channel's is a maximum.
        output = _Tensor(conv.output[0], scales, zero_point, _round_channel_count(len(scales)))
        name = self._add_conv(conv, source, output, self._statistics[f"{index}/input_means"])
        if prelu:
            name = self._add_prelu(replace(output, name=name), slopes, self._statistics[f"{index}/size"])
        self._tensors[(activation or conv).output[0]] = replace(output, name=name)

    def _add_conv(self, conv: onnx.NodeProto, source: _Tensor, output: _Tensor, input_means: Floats) -> str:
        attributes = read_attributes(conv)
        is_depthwise = attributes.get("group", 1) > 1
        kernel = self.weights[conv.input[1]]
        bias = self.weights[conv.input[2]] if conv.input[2:] else np.zeros(len(kernel), np.float32)
        if conv.input[0] == self._input_name:
            bias = bias + kernel.sum(axis=(1, 2, 3)) * self._input_error

        input_shape = (-1, 1, 1, 1) if is_depthwise else (1, -1, 1, 1)
        input_count = 1 if is_depthwise else source.padded_channel_count
        kernel = kernel * source.scales.reshape(input_shape) / output.scales[:, None, None, None]
        kernel = _pad_array(kernel, output.padded_channel_count, input_count)
        steps = _compute_weight_steps(kernel, is_depthwise=is_depthwise)
        kernel /= steps[:, None, None, None]
        rounded = np.rint(kernel)

        # The bias absorbs the mean effect of rounding the weights.
        means = _pad_array(input_means / source.scales, source.padded_channel_count).reshape(input_shape)
        rounding_error = ((kernel - rounded) * means).sum(axis=(1, 2, 3))
        bias = _pad_array(bias / output.scales, len(steps)) / steps + rounding_error
        attributes["group"] = output.padded_channel_count if is_depthwise else 1
        return self._add_integer_conv(source, rounded, steps, output, np.rint(bias), attributes)

    def _add_prelu(self, source: _Tensor, slopes: Floats, size: Floats) -> str:
        """Compute max(x, slopes * x), where the product is a 1x1 depthwise convolution.

        That kernel is faster on many channels, so neighboring pixels are viewed as one.
        """
        channel_count = source.padded_channel_count
        repeat_count = math.gcd(
            int(size.prod()), 1 << ((_SCALING_ROW_LENGTH - 1) // channel_count).bit_length()
        )
        slopes = np.tile(_pad_array(slopes, channel_count), repeat_count)
        rows = replace(source, name=self._add_node("Reshape", source.name, np.array([1, 1, -1, len(slopes)])))
        signs, steps = np.sign(slopes).reshape(-1, 1, 1, 1), np.maximum(np.abs(slopes), np.float32(1e-6))
        product = self._add_integer_conv(rows, signs, steps, rows, 0 * steps, {"group": len(slopes)})
        maximum = self._add_node("Max", rows.name, product)
        return self._add_node("Reshape", maximum, np.array([1, *size, channel_count]))

    def _add_integer_conv(
        self,
        source: _Tensor,
        kernel: Floats,
        steps: Floats,
        output: _Tensor,
        bias: Floats,
        attributes: dict[str, object],
    ) -> str:
        return self._add_node(
            "QLinearConv",
            *(source.name, np.float32(1), np.uint8(source.zero_point)),
            *(kernel.astype(np.int8), steps, np.int8(0)),
            *(np.float32(1), np.uint8(output.zero_point), bias.astype(np.int32)),
            domain=_DOMAIN,
            channels_last=1,
            **attributes,
        )

    def _quantize_tensor(self, name: str, scales: Floats) -> None:
        count, scales = _round_channel_count(len(scales)), scales.astype(np.float32)
        values = self._add_node("Mul", self._add_node("Transpose", name, perm=[0, 2, 3, 1]), 1 / scales)
        if count > len(scales):
            values = self._add_node("Pad", values, np.array([0] * 7 + [count - len(scales)]))
        quantized = self._add_node("QuantizeLinear", values, np.float32(1), np.uint8(128))
        self._tensors[name] = _Tensor(quantized, scales, 128, count)

    def _dequantize_tensor(self, name: str) -> None:
        tensor = self._tensors[name]
        values = self._add_node("DequantizeLinear", tensor.name, np.float32(1), np.uint8(tensor.zero_point))
        if tensor.padded_channel_count > len(tensor.scales):
            values = self._add_node("Slice", values, *np.array([[0], [len(tensor.scales)], [3]]))
        values = self._add_node("Mul", values, tensor.scales)
        self.nodes.append(helper.make_node("Transpose", [values], [name], perm=[0, 3, 1, 2]))
        self._float_names.add(name)

    def _add_node(self, operator: str, *inputs: str | Floats | np.generic, **attributes: Any) -> str:
        """Append a node whose `inputs` are tensor names or constants, and return its output's name."""
        output_name = f"integer/{len(self.nodes)}"
        input_names = []
        for index, value in enumerate(inputs):
            input_names.append(value if isinstance(value, str) else f"{output_name}/{index}")
            if not isinstance(value, str):
                self.weights[input_names[-1]] = np.asarray(value)
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name
