"""Removing the redundant channels of a float graph. `tools.compression` measures which they are."""

import numpy as np
from onnx import helper

from edgeface.models.conversion import FloatGraph, list_layers
from edgeface.vision.arrays import Floats
from edgeface.vision.weights import Weights


def prune_graph(graph: FloatGraph, statistics: Weights) -> None:
    """Apply the entries of `statistics`, whose keys start with a layer's index before pruning."""
    indices = range(len(list_layers(graph)))
    for index in indices:
        if f"{index}/is_kept" in statistics:
            _remove_inputs(graph, index, statistics[f"{index}/is_kept"], statistics[f"{index}/regression"])
    for index, (conv, _) in enumerate(list_layers(graph)):  # These correct most of the removals' error.
        for name, key in zip(conv.input[1:], ("kernel_change", "bias_change"), strict=False):
            graph.weights[name] = graph.weights[name] + statistics.get(f"{index}/{key}", 0)
    for index in reversed(indices):
        if f"{index}/axes" in statistics:
            _factorize_layer(graph, index, statistics[f"{index}/axes"], statistics[f"{index}/mean"])


def _remove_inputs(graph: FloatGraph, index: int, is_kept: Floats, regression: Floats) -> None:
    """Remove input channels of a dense layer, and the weights that compute them.

    `regression` predicts each removed channel from the kept ones and a constant 1. The layer absorbs it.
    """
    layers, weights = list_layers(graph), graph.weights
    _, kernel_name, bias_name = layers[index][0].input
    kernel = np.moveaxis(weights[kernel_name], 1, -1)
    absorbed = np.tensordot(kernel[..., ~is_kept], regression.astype(np.float32), 1)
    weights[kernel_name] = np.moveaxis(kernel[..., is_kept] + absorbed[..., :-1], -1, 1)
    weights[bias_name] = weights[bias_name] + absorbed[..., -1].sum(axis=(1, 2))
    for conv, activation in reversed(layers[:index]):
        for name in (*conv.input[1:], *(activation.input[1:] if activation else ())):
            weights[name] = weights[name][is_kept]
        groups = [attribute for attribute in conv.attribute if attribute.name == "group" and attribute.i > 1]
        if not groups:
            break
        groups[0].i = int(np.count_nonzero(is_kept))  # A depthwise layer passes the removal on.


def _factorize_layer(graph: FloatGraph, index: int, axes: Floats, mean: Floats) -> None:
    """Split a pointwise layer into its output's coordinates along `axes`, and their reconstruction."""
    conv, weights = list_layers(graph)[index][0], graph.weights
    input_name, kernel_name, bias_name = conv.input
    basis = np.linalg.qr(axes.astype(np.float32).T)[0]
    names = [f"{conv.output[0]}/{part}" for part in ("kernel", "bias", "coordinates")]
    weights[names[0]] = np.tensordot(basis.T, weights[kernel_name], 1)
    weights[names[1]] = (weights[bias_name] - mean) @ basis
    weights[kernel_name], weights[bias_name] = basis[..., None, None], mean
    graph.nodes.insert(graph.nodes.index(conv), helper.make_node("Conv", [input_name, *names[:2]], names[2:]))
    conv.input[0] = names[2]
