"""Updating the pruned first layers of SFace, so that they give the later layers their original input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from edgeface.models.conversion import FloatGraph
from edgeface.vision.arrays import Image
from edgeface.vision.weights import Weights
from tools.compression.chain import Layer, load_layers, run_layers, to_input, to_rows
from tools.compression.selection import Moments

COMPARED_LAYER_INDEX = 16
"""The output of this layer gives a denser error signal than the embedding, at half the cost."""
_TUNED_LAYER_COUNT = 13
_STEP_COUNT, _WARMUP_STEP_COUNT, _BATCH_SIZE = 2000, 30, 4
_LEARNING_RATE = 0.015
_WHITENING_RIDGE = 0.03


class _Update:
    """A trainable change of one layer, in units of its output's standard deviation."""

    def __init__(self, layer: Layer, inputs: Tensor, outputs: Tensor) -> None:
        self._layer, self._output_deviations = layer, to_rows(outputs).std(dim=0)
        self.parameters = torch.zeros(len(layer.kernel), layer.kernel[0].numel() + 1, requires_grad=True)
        self._input_mean = to_rows(inputs).mean(dim=0)
        covariance = torch.cov(to_rows(inputs).T)
        covariance += _WHITENING_RIDGE * covariance.diag().diag()
        self._whitening = torch.linalg.inv(torch.linalg.cholesky(covariance))

    def compute_changes(self) -> tuple[Tensor, Tensor]:
        """Return the changes of the kernel and the bias. The first leaves the output's mean as it is."""
        kernel, weights = self._layer.kernel, self.parameters[:, :-1]
        if kernel.shape[2:] == (1, 1):
            change = (weights * self._output_deviations[:, None] @ self._whitening).reshape(kernel.shape)
        else:
            change = (weights * kernel.flatten(1).norm(dim=1, keepdim=True)).reshape(kernel.shape)
        gains = change.sum(dim=(2, 3))
        shift = gains[:, 0] * self._input_mean if self._layer.group_count > 1 else gains @ self._input_mean
        return change, self.parameters[:, -1] * self._output_deviations - shift

    def build_layer(self) -> Layer:
        kernel_change, bias_change = self.compute_changes()
        return replace(
            self._layer, kernel=self._layer.kernel + kernel_change, bias=self._layer.bias + bias_change
        )


def fine_tune(original: FloatGraph, pruned: FloatGraph, moments: Moments, images: Iterator[Image]) -> Weights:
    """Return the "kernel_change" and "bias_change" entries for `prune_graph`.

    `moments` are those of the compared layer, and `images` is an endless stream of RGBA faces.
    """

    def read_batch(count: int) -> Tensor:
        return to_input(original, np.stack([next(images) for _ in range(count)]))

    teacher, student = (load_layers(graph)[: COMPARED_LAYER_INDEX + 1] for graph in (original, pruned))
    tensors = run_layers(student, read_batch(48))
    updates = [_Update(layer, *next(tensors)) for layer in student[:_TUNED_LAYER_COUNT]]
    optimizer = torch.optim.Adam(
        [
            {"params": each.parameters, "lr": _LEARNING_RATE / each.parameters.shape[1] ** 0.5}
            for each in updates
        ],
        betas=(0.9, 0.98),
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _WARMUP_STEP_COUNT, 1 - step / _STEP_COUNT)
    )
    channel_costs = torch.tensor(moments.gradients).float()
    pixel_costs = torch.tensor(moments.pixel_influences / moments.pixel_influences.mean()).float()
    for step in range(_STEP_COUNT):
        batch = read_batch(_BATCH_SIZE)
        student[:_TUNED_LAYER_COUNT] = [update.build_layer() for update in updates]
        actual, expected = (list(run_layers(layers, batch))[-1][1] for layers in (student, teacher))
        errors = (actual - expected).movedim(1, -1)
        loss = ((errors @ channel_costs * errors).sum(dim=-1) * pixel_costs).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    return {
        f"{index}/{name}": change.detach().numpy().astype(np.float16)
        for index, update in enumerate(updates)
        for name, change in zip(("kernel_change", "bias_change"), update.compute_changes(), strict=True)
    }
