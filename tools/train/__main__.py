"""Retrain the files in edgeface/vision/trained. Then run `python -m tools.train.calibrate`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edgeface.models.registry import load_nets
from edgeface.vision.detection.haar import HaarDetector
from edgeface.vision.detection.landmarks import LandmarkModel
from edgeface.vision.detection.yunet import YuNetDetector
from edgeface.vision.features.histograms import TEXTURE_KINDS
from edgeface.vision.image_files import list_photos_by_person
from edgeface.vision.pipeline_config import Network, TemplateKind
from edgeface.vision.weights import Weights, get_weights_path, load_weights
from tools.inputs import add_inputs, prepare_models
from tools.people import Part, list_lfw_people, list_muct_people
from tools.train import projection
from tools.train.labels import label_central_faces, label_largest_faces
from tools.train.landmarks import train_landmarks
from tools.train.orientation import generate_negative_crops, train_orientation
from tools.train.releases import RELEASE, RELEASE_SFACE_WEIGHTS, extract_release_templates
from tools.train.views import TrainingSet, build_training_set

_TARGETS = ("landmarks", "orientation", "sface", *TEXTURE_KINDS)
_VIEW_COUNT = 5
_RELEASE_VIEW_COUNT = 2


def save_weights(weights: Weights, name: str, release: str | None = None) -> None:
    np.savez_compressed(get_weights_path(name, release), allow_pickle=False, **weights)
    print(f"wrote {get_weights_path(name, release)}")


def train_texture(
    kind: TemplateKind, lfw: TrainingSet, camera_sets: Sequence[TrainingSet], release_source: Path
) -> None:
    """Write the projection of `kind`, and the one from the same features to the templates of `RELEASE`."""
    cell_weights = projection.train_cell_weights(kind, lfw.frontal_views)
    features, *camera_features = (
        projection.extract_features(kind, cell_weights, training_set.frontal_views)
        for training_set in (lfw, *camera_sets)
    )
    matrix = projection.train_projection(
        kind, lfw, features, list(zip(camera_sets, camera_features, strict=True))
    )
    save_weights(cell_weights | projection.quantize_projection(matrix, cell_weights), kind)
    targets = extract_release_templates(release_source, kind, lfw.aligned_views[:, :_RELEASE_VIEW_COUNT])
    matrix = projection.train_release_projection(features[:, :_RELEASE_VIEW_COUNT], targets)
    save_weights(projection.quantize_projection(matrix, cell_weights), kind, RELEASE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.train", description=__doc__)
    add_inputs(parser)
    parser.add_argument("--release-source", type=Path, required=True, help=f"a checkout of {RELEASE}")
    parser.add_argument("--only", nargs="+", choices=_TARGETS, default=_TARGETS[1:])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--people", type=int, help="use only this many LFW subjects, for a quick trial")
    options = parser.parse_args()
    cv2.setNumThreads(1)

    nets = load_nets((Network.YUNET, Network.SFACE), prepare_models(options.models))
    yunet = YuNetDetector(nets[Network.YUNET], LandmarkModel(load_weights("landmarks")))
    lfw_people = dict(list(list_lfw_people(options.faces, Part.TRAINING).items())[: options.people])
    photos = label_central_faces(lfw_people, yunet)
    print(f"{len(photos)} photos of {len(lfw_people)} LFW subjects")
    if "landmarks" in options.only:
        save_weights(train_landmarks(photos, np.random.default_rng(options.seed)), "landmarks")

    landmark_model = LandmarkModel(load_weights("landmarks"))
    haar, random = HaarDetector(landmark_model), np.random.default_rng(options.seed)
    arguments = (nets[Network.SFACE], landmark_model, random)
    lfw = build_training_set(photos, _VIEW_COUNT, *arguments)
    muct, pointing = (
        build_training_set(label_largest_faces(people, haar), 1, *arguments)
        for people in (
            list_muct_people(options.faces, Part.TRAINING),
            list_photos_by_person(options.faces / "pointing04"),
        )
    )
    if "orientation" in options.only:
        negatives = generate_negative_crops([photo.image for photo in photos[::3]], (haar, yunet), random)
        positives = np.concatenate(lfw.aligned_views)[::4]
        save_weights(train_orientation(positives, np.array(list(negatives))), "orientation")
    if "sface" in options.only:
        save_weights(projection.train_sface_normalization((lfw, muct)), "sface")
        save_weights(RELEASE_SFACE_WEIGHTS, "sface", RELEASE)
    for kind in TEXTURE_KINDS:
        if kind in options.only:
            train_texture(kind, lfw, (muct, pointing), options.release_source)


if __name__ == "__main__":
    main()
