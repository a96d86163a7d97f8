"""Selecting the channels of SFace that `edgeface.models.pruning` removes.

Channels go one at a time, each time the one whose replacement by a regression on the others changes the
embedding least (after Optimal Brain Surgeon: Hassibi and Stork, 1993).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch

from edgeface.models.conversion import FloatGraph, list_layers
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.vectors import quantize_vectors
from edgeface.vision.weights import Weights
from tools.compression.chain import load_layers, run_layers, to_input

_KEPT_INPUT_COUNTS = {2: 16, 4: 32, 6: 64, 8: 96, 10: 160, 12: 208, 27: 768}
"""By the index of a dense layer. The other layers lose more accuracy for the time that they would save."""
_RANKS = {26: 192}
_RIDGE = 1e-5


@dataclass(frozen=True)
class Moments:
    inputs: Floats
    """Second moments of a layer's input channels and a constant 1, weighted by each pixel's influence."""
    gradients: Floats
    """Second moments of the embedding's gradient at the layer's output."""
    pixel_influences: Floats
    """(height, width): the squared length of that gradient."""


def measure_moments(graph: FloatGraph, images: Iterable[Image], extra_index: int) -> dict[int, Moments]:
    """Measure the layers that are pruned and the one at `extra_index`, on RGBA `images`."""
    layers, generator = load_layers(graph), torch.Generator().manual_seed(0)
    sums = {index: [0.0] * 3 for index in (*_KEPT_INPUT_COUNTS, *_RANKS, extra_index)}
    image_count = 0
    for batch in batched(images, 4, strict=False):
        inputs, outputs = zip(
            *run_layers(layers, to_input(graph, np.stack(batch)).requires_grad_()), strict=True
        )
        embeddings = torch.nn.functional.normalize(outputs[-1])
        random_component = (embeddings * torch.randn(embeddings.shape, generator=generator)).sum()
        gradients = torch.autograd.grad(random_component, [outputs[index] for index in sums])
        for index, gradient in zip(sums, gradients, strict=True):
            influences, values = gradient.square().sum(dim=1, keepdim=True), inputs[index].detach()
            values = torch.cat([values, torch.ones_like(values[:, :1])], dim=1) * influences.sqrt()
            terms = [torch.tensordot(each, each, ([0, 2, 3], [0, 2, 3])) for each in (values, gradient)]
            terms.append(influences.sum(dim=(0, 1)))
            sums[index] = [
                total + term.double().numpy() for total, term in zip(sums[index], terms, strict=True)
            ]
        image_count += len(batch)
    return {
        index: Moments(*(np.asarray(total) / image_count for total in totals))
        for index, totals in sums.items()
    }


def _select_layer_inputs(kernel: Floats, moments: Moments, kept_count: int) -> tuple[Floats, Floats]:
    """Return the mask of a layer's kept inputs, and the regression of the others on them."""
    second_moments = moments.inputs + _RIDGE * np.diag(moments.inputs.diagonal())
    inverse = np.linalg.inv(second_moments)[:-1, :-1]
    taps = kernel.reshape(*kernel.shape[:2], -1).transpose(2, 0, 1)
    costs = sum(tap.T @ moments.gradients @ tap for tap in taps)
    effects = np.linalg.cholesky(costs + _RIDGE * np.diag(np.diagonal(costs))).T
    is_kept = np.ones(len(inverse), bool)
    while is_kept.sum() > kept_count:
        errors = np.square(effects).sum(axis=0)[is_kept] / inverse.diagonal()[is_kept]
        channel = np.flatnonzero(is_kept)[errors.argmin()]
        update = inverse[channel] / inverse[channel, channel]
        effects -= np.outer(effects[:, channel], update)
        inverse -= np.outer(inverse[channel], update)
        is_kept[channel] = False
    rows = second_moments[np.append(is_kept, True)]
    regression = np.linalg.solve(rows[:, np.append(is_kept, True)], rows[:, np.append(~is_kept, False)])
    return is_kept, regression.T.astype(np.float16)


def select_inputs(graph: FloatGraph, moments: dict[int, Moments]) -> Weights:
    """Return the "is_kept" and "regression" entries for `prune_graph`."""
    layers, statistics = list_layers(graph), {}
    for index, kept_count in _KEPT_INPUT_COUNTS.items():
        selection = _select_layer_inputs(graph.weights[layers[index][0].input[1]], moments[index], kept_count)
        statistics[f"{index}/is_kept"], statistics[f"{index}/regression"] = selection
    return statistics


def find_output_axes(graph: FloatGraph, moments: dict[int, Moments]) -> Weights:
    """Return the "axes" and "mean" entries for `prune_graph`: principal components of a layer's output."""
    layers, statistics = list_layers(graph), {}
    for index, rank in _RANKS.items():
        kernel, bias = (graph.weights[name] for name in layers[index][0].input[1:])
        second_moments, matrix = moments[index].inputs / moments[index].inputs[-1, -1], kernel[..., 0, 0]
        input_mean = second_moments[-1, :-1]
        covariance = matrix @ (second_moments[:-1, :-1] - np.outer(input_mean, input_mean)) @ matrix.T
        statistics[f"{index}/axes"] = quantize_vectors(np.linalg.eigh(covariance)[1].T[::-1][:rank])
        statistics[f"{index}/mean"] = (matrix @ input_mean + bias).astype(np.float32)
    return statistics
