"""Measuring the ranges of a network's activations, from which it is quantized."""

from collections.abc import Iterator

import numpy as np
import onnxruntime

from edgeface.models.conversion import IMAGE_NAME, FloatGraph, list_layers, serialize_float_graph
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.weights import Weights

_VALUES_PER_IMAGE = 20
_ZERO_POINTS = (80, 104, 128)
_RANGE_FACTORS = ((0.3, 1), (0.5, 1), (0.7, 1), (1, 1), (0.6, 0.8), (0.8, 0.8), (1.2, 1.2))
"""Candidate multiples of a channel's typical minimum and maximum."""


def measure_statistics(graph: FloatGraph, images: Iterator[Image]) -> Weights:
    """Return each convolution's input means and scales, and its output size, scales and zero point."""
    layers = list_layers(graph)
    names = sorted({name for conv, _ in layers for name in (conv.input[0], conv.output[0])})
    session = onnxruntime.InferenceSession(serialize_float_graph(graph, names))
    random = np.random.default_rng(0)
    summaries: dict[str, list[Floats]] = {name: [] for name in names}
    sizes = {}
    for image in images:
        for name, output in zip(names, session.run(names, {IMAGE_NAME: image[None]}), strict=True):
            values, sizes[name] = output.reshape(output.shape[1], -1), output.shape[2:]
            sample = values[:, random.integers(values.shape[1], size=_VALUES_PER_IMAGE)]
            summaries[name].append(np.column_stack([values.min(1), values.max(1), values.mean(1), sample]))

    statistics: Weights = {}
    for index, (conv, activation) in enumerate(layers):
        inputs, outputs = (np.stack(summaries[name], axis=1) for name in (conv.input[0], conv.output[0]))
        if activation and activation.op_type == "PRelu":
            scales, zero_point = select_prelu_scales(outputs, graph.weights[activation.input[1]].ravel())
        elif activation:
            scales, zero_point = compute_scales(np.maximum(outputs, 0), 255), 0
        else:
            scales, zero_point = compute_scales(outputs, 127), 128
        statistics |= {
            f"{index}/input_means": inputs[..., 2].mean(axis=1).astype(np.float16),
            f"{index}/input_scales": compute_scales(inputs, 127),
            f"{index}/scales": scales,
            f"{index}/zero_point": np.array(zero_point),
            f"{index}/size": np.array(sizes[conv.output[0]]),
        }
    return statistics


def compute_scales(summaries: Floats, level_count: int) -> Floats:
    """Return scales that clip no measured value. A channel that is rarely active keeps a margin."""
    maxima = np.abs(summaries[..., :2]).max(axis=(1, 2))
    return np.asarray(np.maximum(maxima, 0.02 * np.median(maxima) + 1e-6) / level_count, np.float32)


def select_prelu_scales(summaries: Floats, slopes: Floats) -> tuple[Floats, int]:
    """Return the scale of each channel and the shared zero point with the least error after PRelu.

    `summaries` is (channel, image, value): the minimum, maximum and mean, then sampled values.
    """
    signs = np.where(slopes > 1, -1, 1).astype(np.float32)[:, None, None]
    extremes, values = summaries[..., :2] * signs, (summaries[..., 3:] * signs).reshape(len(slopes), -1)
    low, high = np.quantile(extremes.min(2), 0.02, axis=1), np.quantile(extremes.max(2), 0.98, axis=1)
    slopes = slopes[:, None]
    expected = np.maximum(values, slopes * values)
    variances = expected.var(axis=1) + 0.1 * expected.var(axis=1).mean()

    def compute_errors(scales: Floats, zero_point: int) -> Floats:
        levels = np.clip(np.rint(values / scales[:, None]), -zero_point, 255 - zero_point)
        levels = np.minimum(np.maximum(levels, np.rint(slopes * levels)), 255 - zero_point)
        return np.asarray(np.square(levels * scales[:, None] - expected).mean(axis=1) / variances)

    results = []
    for zero_point in _ZERO_POINTS:
        limits = [(-low * a / zero_point, high * b / (255 - zero_point)) for a, b in _RANGE_FACTORS]
        candidates = np.max(limits, axis=1).clip(1e-6).astype(np.float32)
        errors = np.array([compute_errors(scales, zero_point) for scales in candidates])
        best_scales = candidates[errors.argmin(axis=0), np.arange(len(slopes))]
        results.append((errors.min(axis=0).sum(), zero_point, best_scales))
    _, zero_point, scales = min(results, key=lambda result: result[0])
    return scales, zero_point
