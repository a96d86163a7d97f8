"""Measure, on training faces, the statistics with which the networks are pruned and quantized.

Writes edgeface/models/statistics/NETWORK.npz. Needs PyTorch.
"""

import argparse
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from edgeface.models.conversion import FloatGraph, parse_graph
from edgeface.models.pruning import prune_graph
from edgeface.models.quantization import STATISTICS_DIRECTORY
from edgeface.models.registry import get_published_path, load_pipeline
from edgeface.vision.arrays import Floats, Image
from edgeface.vision.face import to_grey
from edgeface.vision.pipeline_config import Network, PipelineConfig
from edgeface.vision.weights import Weights
from tools.compression import selection
from tools.compression.activations import measure_statistics
from tools.compression.fine_tuning import COMPARED_LAYER_INDEX, fine_tune
from tools.inputs import add_inputs
from tools.people import Part, list_lfw_people, list_muct_people
from tools.train.labels import LabelledPhoto, label_largest_faces

_MEASURED_IMAGE_COUNT = 400
_WEBCAM_REPEAT_COUNT = 2
_WINDOWS = {
    Network.SFACE: (112, 112, 112),
    Network.YUNET: (128, 130, 700),
    Network.MINIFASNET_V2: (80, 180, 300),
    Network.MINIFASNET_V1SE: (80, 180, 440),
}
"""The input's side, and the minimum and maximum span that it covers around the face."""


def augment_image(image: Image, random: np.random.Generator) -> Image:
    """Vary the color, lighting, exposure, contrast, sharpness and noise of some of the images."""
    if random.random() < 0.3:
        image = cv2.cvtColor(to_grey(image), cv2.COLOR_GRAY2BGR)
    if random.random() < 0.25:  # Hard light from one side.
        edge = np.linspace(-1, 1, len(image)) * random.choice([-1, 1]) + random.normal(0, 0.15)
        shadow = 1 - random.uniform(0.5, 0.95) * (1 + np.tanh(edge * random.uniform(2, 8))) / 2
        contrast = (image / 255) ** random.uniform(1, 2)
        image = np.asarray(255 * shadow[:, None] * contrast / max(contrast.max(), 1e-3), np.uint8)
    if random.random() < 0.6:
        return image
    pixels: Floats = image.astype(np.float32)
    pixels += random.uniform(-1, 1.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1.2))
    pixels = pixels * random.uniform(0.3, 1.5) * random.uniform(0.85, 1.15, 3) + random.uniform(-30, 40)
    pixels += random.normal(0, random.uniform(0, 6), pixels.shape)
    return np.asarray(pixels.clip(0, 255), np.uint8)


def iter_inputs(network: Network, photos: Sequence[LabelledPhoto]) -> Iterator[Image]:
    """Yield random inputs of `network`, without end."""
    random = np.random.default_rng(0)
    side, min_span, max_span = _WINDOWS[network]
    while True:
        photo = photos[int(random.integers(len(photos)))]
        photo = photo.flip_horizontally() if random.random() < 0.5 else photo
        window = photo.face.get_window(side, min_span * (max_span / min_span) ** random.random())
        image = augment_image(window.crop(photo.image, cv2.BORDER_REFLECT), random)
        yield cv2.cvtColor(image, cv2.COLOR_BGR2RGBA if network is Network.SFACE else cv2.COLOR_BGR2BGRA)


def measure_redundancy(graph: FloatGraph, images: Iterator[Image]) -> Weights:
    """Return the `statistics` argument of `prune_graph`."""
    moments = selection.measure_moments(graph, islice(images, _MEASURED_IMAGE_COUNT), COMPARED_LAYER_INDEX)
    statistics, pruned = selection.select_inputs(graph, moments), deepcopy(graph)
    prune_graph(pruned, statistics)
    statistics |= fine_tune(graph, pruned, moments[COMPARED_LAYER_INDEX], images)
    return statistics | selection.find_output_axes(pruned, moments)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.compression", description=__doc__)
    add_inputs(parser)
    parser.add_argument("--only", nargs="+", type=Network, default=list(Network))
    options = parser.parse_args()
    detector = load_pipeline(PipelineConfig.from_names("lbp"), Path()).detector
    lfw_people = {name: paths[:1] for name, paths in list_lfw_people(options.faces, Part.TRAINING).items()}
    photos = label_largest_faces(lfw_people, detector)
    photos += _WEBCAM_REPEAT_COUNT * label_largest_faces(
        list_muct_people(options.faces, Part.TRAINING), detector
    )
    for network in options.only:
        graph = parse_graph(get_published_path(network, options.models).read_bytes())
        images = iter_inputs(network, photos)
        statistics = measure_redundancy(graph, images) if network is Network.SFACE else {}
        prune_graph(graph, statistics)
        statistics |= measure_statistics(graph, islice(images, _MEASURED_IMAGE_COUNT))
        np.savez_compressed(STATISTICS_DIRECTORY / f"{network}.npz", allow_pickle=False, **statistics)


if __name__ == "__main__":
    main()
