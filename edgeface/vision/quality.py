"""Sample quality: whether a face can be enrolled or searched, and if not, why."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from edgeface.vision.arrays import Image
from edgeface.vision.face import Face, to_grey
from edgeface.vision.orientation import is_upright

MIN_FACE_WIDTH = 44
"""Cheek-to-cheek width in pixels."""
_GOOD_WIDTH = 90
_MIN_BRIGHTNESS, _GOOD_BRIGHTNESS = 28, 80
_MAX_SATURATED_FRACTION = 0.5
_MIN_SHARPNESS, _GOOD_SHARPNESS = 0.19, 0.36
_MAX_YAW = 0.42
_MAX_ROLL = np.radians(40)
_SKIN_REGION = np.s_[34:104, 24:88]


class QualityIssue(StrEnum):
    SMALL = "the face is too small"
    DARK = "the face is too dark"
    BRIGHT = "the face is washed out by light"
    BLURRED = "the face is blurred"
    TURNED = "the face is turned too far from the camera"
    INVERTED = "the face is not upright"


@dataclass(frozen=True)
class Quality:
    score: float
    """From 0 to 1, for ranking the frames of one face."""
    issue: QualityIssue | None


def assess_quality(aligned: Image, face: Face, min_width: float = MIN_FACE_WIDTH) -> Quality:
    """Assess `face` and its aligned crop. Brightness and sharpness are measured on the skin region only."""
    skin = cv2.resize(to_grey(aligned)[_SKIN_REGION], None, fx=0.5, fy=0.5)
    brightness, contrast = (float(value.item()) for value in cv2.meanStdDev(skin))
    laplacian = cv2.Laplacian(cv2.GaussianBlur(skin, (3, 3), 0), cv2.CV_32F)
    sharpness = float(cv2.meanStdDev(laplacian)[1].item()) / max(contrast, 1.0)
    yaw = abs(face.yaw)
    has_issue = {
        QualityIssue.SMALL: face.width < min_width,
        QualityIssue.DARK: brightness < _MIN_BRIGHTNESS,
        QualityIssue.BRIGHT: np.count_nonzero(skin > 250) > _MAX_SATURATED_FRACTION * skin.size,
        QualityIssue.BLURRED: sharpness < _MIN_SHARPNESS,
        QualityIssue.TURNED: yaw > _MAX_YAW or abs(face.roll) > _MAX_ROLL,
        QualityIssue.INVERTED: not is_upright(aligned),
    }
    factors = (face.width / _GOOD_WIDTH, brightness / _GOOD_BRIGHTNESS, sharpness / _GOOD_SHARPNESS)
    score = float(np.minimum(factors, 1).prod()) * max(0.0, 1 - yaw / (2 * _MAX_YAW))
    return Quality(score, next((issue for issue, is_present in has_issue.items() if is_present), None))
