"""The passive check on one frame: MiniFASNet tells a live face from a print or a screen by its appearance."""

from collections.abc import Mapping

import cv2
import numpy as np

from edgeface.vision.arrays import Image
from edgeface.vision.face import Face
from edgeface.vision.network import Net
from edgeface.vision.pipeline_config import Network

_CROP_SCALES = {Network.MINIFASNET_V2: 2.7, Network.MINIFASNET_V1SE: 4.0}
"""The side of each network's crop, in sides of the face box."""
_BOX_SIDE, _BOX_OFFSET = 1.15, -0.1j
"""The square face box, in face widths from the face's center."""
_INPUT_SIDE = 80
_MAX_GAIN = 6.0
_LIVE_CLASS_INDEX = 1

_Y, _X = np.mgrid[-1 : 1 : _INPUT_SIDE * 1j, -1 : 1 : _INPUT_SIDE * 1j].reshape(2, -1).astype(np.float32)
_SHADING_BASIS = np.array([_X**0, _X, _Y, _X**2, _Y**2])
_SHADING_SOLVER = np.linalg.pinv(_SHADING_BASIS)
_MIN_BEAM_FALLOFF, _MAX_SHADING_GAIN = 0.4, 4.0
_CENTER_MASK = np.maximum(abs(_X), abs(_Y)) < 0.25


def compute_live_probability(
    nets: Mapping[Network, Net], image: Image, face: Face, correct_beam: bool = False
) -> float:
    """Return the mean probability, over `nets`, that `face` in `image` is live.

    `correct_beam` evens out a lamp's beam. It also lets a rare frame of a print pass, so set it only where
    the scene check runs.
    """
    probabilities = []
    for network, net in nets.items():
        crop = _normalize_light(_crop_context(image, face, _CROP_SCALES[network]), correct_beam)
        logits = np.ravel(net.run(crop)[0])
        exponentials = np.exp(logits - logits.max())
        probabilities.append(exponentials[_LIVE_CLASS_INDEX] / exponentials.sum())
    return float(np.mean(probabilities))


def _crop_context(image: Image, face: Face, scale: float) -> Image:
    """Crop a square around `face`, shrunk and shifted to fit the frame as in the networks' training."""
    height, width = image.shape[:2]
    side = max(1, min(round(scale * _BOX_SIDE * face.width), height, width))
    center = face.centre + _BOX_OFFSET * face.width
    left = min(max(round(center.real - side / 2), 0), width - side)
    top = min(max(round(center.imag - side / 2), 0), height - side)
    crop = cv2.resize(image[top : top + side, left : left + side], (_INPUT_SIDE, _INPUT_SIDE))
    return crop if crop.ndim == 3 else cv2.cvtColor(crop, cv2.COLOR_GRAY2BGR)


def _normalize_light(crop: Image, correct_beam: bool) -> Image:
    """Correct the exposure, the falloff of a lamp's beam and the color of the light.

    The networks take a dark face, or a bright one in dark surroundings, for an attack, and a print under
    warm light for a live face.
    """
    gain = 250 / max(float(np.percentile(crop[::2, ::2], 99)), 1.0)
    crop = cv2.convertScaleAbs(crop, None, min(max(gain, 1.0), _MAX_GAIN))
    log_levels = np.log(cv2.transform(crop, np.full((1, 3), 1 / 3)).ravel() + np.float32(8))
    weights = log_levels @ _SHADING_SOLVER
    if correct_beam and weights[-2:].sum() < -_MIN_BEAM_FALLOFF:
        shading = weights @ _SHADING_BASIS
        gains = np.exp(shading[_CENTER_MASK].mean() - shading).clip(1, _MAX_SHADING_GAIN)
        crop = cv2.multiply(crop, cv2.merge([gains.reshape(crop.shape[:2])] * 3), dtype=cv2.CV_8U)
    mean_color = np.array(cv2.mean(crop)[:3]) + 1
    return cv2.transform(crop, np.diag(mean_color.mean() / mean_color))
