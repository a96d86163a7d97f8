"""Training the landmark model."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression, Ridge

from edgeface.vision.arrays import Floats, Image
from edgeface.vision.detection.landmarks import STAGES, apply_offsets, extract_hog_features
from edgeface.vision.face import Face, build_mean_face, to_grey
from edgeface.vision.weights import Weights
from tools.train.augmentation import generate_noise_image, simulate_camera
from tools.train.labels import LabelledPhoto

_INITIALIZATIONS_PER_PHOTO = 8
_RIDGE = 30.0
_CLASSIFIER_L2_PENALTY = 1 / 0.3
_MAX_POSITIVE_ERROR, _MIN_NEGATIVE_ERROR = 0.07, 0.18
"""Mean landmark error, in face widths."""
_FALSE_REJECTION_RATE = 0.005


def train_landmarks(photos: Sequence[LabelledPhoto], random: Generator) -> Weights:
    images, true_faces, faces = [], [], []
    for photo in photos:
        for index in range(_INITIALIZATIONS_PER_PHOTO):
            view = photo.flip_horizontally() if index % 2 else photo
            grey = to_grey(view.image)
            images.append(simulate_camera(grey, random) if index >= 2 else grey)
            true_faces.append(view.face)
            faces.append(_perturb_face(view.face, random))
    negatives = [_generate_negative(*pair, random) for pair in zip(images[::2], true_faces[::2], strict=True)]
    positive_count = len(faces)
    images += [image for image, _ in negatives]
    faces += [face for _, face in negatives]

    steps, biases = [], []
    for stage in range(len(STAGES)):
        patches = [
            extract_hog_features(image, face, stage) for image, face in zip(images, faces, strict=True)
        ]
        features = np.array([patch[0] for patch in patches])
        targets = [
            window.from_image(true_face.points) - centres
            for true_face, (_, window, centres) in zip(true_faces, patches, strict=False)
        ]
        ridge = Ridge(_RIDGE).fit(features[:positive_count], np.array(targets, np.complex64).view(np.float32))
        offsets = np.ascontiguousarray(ridge.predict(features), np.float32)
        faces = [apply_offsets(*patch[1:], offset) for patch, offset in zip(patches, offsets, strict=True)]
        errors = _compute_errors(faces[:positive_count], true_faces)
        print(f"landmark stage {stage + 1}: median error {np.median(errors):.2%} of the face width")
        steps.append(ridge.coef_)
        biases.append(ridge.intercept_)

    negative_errors = _compute_errors(faces[positive_count:], true_faces[::2])
    classifier = _train_classifier(
        features[:positive_count][errors < _MAX_POSITIVE_ERROR],
        features[positive_count:][negative_errors > _MIN_NEGATIVE_ERROR],
    )
    return {"steps": np.array(steps, np.float16), "biases": np.array(biases, np.float32), **classifier}


def _compute_errors(faces: Sequence[Face], true_faces: Sequence[Face]) -> Floats:
    pairs = zip(faces, true_faces, strict=True)
    return np.array([np.abs(face.points - true.points).mean() / true.width for face, true in pairs])


def _perturb_face(true_face: Face, random: Generator) -> Face:
    """An initial estimate with the error of a Haar box or of the previous frame."""
    centre = true_face.centre + complex(*random.normal(0, 0.065, 2)) * true_face.width
    roll = true_face.roll + random.normal(0, 0.16)
    return build_mean_face(centre, true_face.width * np.exp(random.normal(0, 0.11)), roll)


def _generate_negative(image: Image, true_face: Face, random: Generator) -> tuple[Image, Face]:
    """A region that is not an upright face: background, noise, or a face at a large roll."""
    centre = complex(*(random.uniform(0.1, 0.9, 2) * image.shape[::-1]))
    roll = random.normal(0, 0.2) if random.random() < 0.5 else random.uniform(-np.pi, np.pi)
    scene = generate_noise_image(image.shape, random) if random.random() < 0.3 else image
    return scene, build_mean_face(centre, true_face.width * random.uniform(0.3, 1.1), roll)


def _train_classifier(positives: Floats, negatives: Floats) -> Weights:
    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    model = LogisticRegression(alpha=_CLASSIFIER_L2_PENALTY, max_iter=200)
    coefficients = model.fit(np.vstack([positives, negatives]), labels).coef_[0]
    boundary = np.quantile(positives @ coefficients, _FALSE_REJECTION_RATE)
    print(f"face classifier: accepts {np.mean(negatives @ coefficients > boundary):.2%} of negatives")
    return {"judge": coefficients.astype(np.float32), "judge_bias": np.array(-boundary, np.float32)}
