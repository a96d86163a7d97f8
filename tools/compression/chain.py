"""SFace's float graph, a chain of convolutions, as a differentiable PyTorch function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edgeface.models.conversion import FloatGraph, list_layers, read_attributes
from edgeface.vision.arrays import Image


@dataclass(frozen=True)
class Layer:
    kernel: Tensor
    bias: Tensor
    slopes: Tensor | None
    stride: int
    padding: int
    group_count: int


def load_layers(graph: FloatGraph) -> list[Layer]:
    layers = []
    for conv, prelu in list_layers(graph):
        kernel, bias = (torch.tensor(graph.weights[name]) for name in conv.input[1:])
        slopes = torch.tensor(graph.weights[prelu.input[1]].ravel()) if prelu else None
        options: dict[str, Any] = {"strides": [1], "pads": [0], "group": 1, **read_attributes(conv)}
        layers.append(
            Layer(kernel, bias, slopes, options["strides"][0], options["pads"][0], options["group"])
        )
    return layers


def to_input(graph: FloatGraph, images: Image) -> Tensor:
    """Convert (count, height, width, 4) RGBA `images` to the first layer's input."""
    return torch.tensor(images[..., :3]).permute(0, 3, 1, 2).float() - graph.input_offset


def run_layers(layers: Sequence[Layer], values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each layer's input, and its output before the activation."""
    for layer in layers:
        output = functional.conv2d(
            values, layer.kernel, layer.bias, layer.stride, layer.padding, groups=layer.group_count
        )
        yield values, output
        values = output if layer.slopes is None else functional.prelu(output, layer.slopes)


def to_rows(values: Tensor) -> Tensor:
    """Reshape (count, channels, height, width) to one row per pixel."""
    return values.movedim(1, -1).flatten(0, 2)
