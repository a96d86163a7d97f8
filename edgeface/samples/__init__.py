"""Real faces for the demo and the tests: 13 people of the ORL database, AT&T Laboratories Cambridge."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from edgeface.vision.arrays import Image

PEOPLE = (5, 6, 10, 11, 12, 16, 18, 22, 26, 27, 34, 35, 40)
PHOTOS_PER_PERSON = 10
FRAME_SIZE = (640, 480)
_ZOOM = 2.4


@cache
def _load_photo_strip(person: int) -> Image:
    path = Path(__file__).with_name(f"orl-{person:02}.webp")
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE))


def load_portrait(person: int, number: int) -> Image:
    """Return photo `number` (0 to 9) of `person` as published: gray, 92 by 112."""
    return np.hsplit(_load_photo_strip(person), PHOTOS_PER_PERSON)[number].copy()


def render_frame(person: int, number: int) -> Image:
    """Return the same photo as a BGR frame of FRAME_SIZE, with the face in the center."""
    face = cv2.resize(load_portrait(person, number), None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)
    backdrop_level = int(np.median(face[:12, :12]))
    frame = np.full(FRAME_SIZE[::-1], backdrop_level, np.uint8)
    top, left = (np.subtract(frame.shape, face.shape)) // 2
    frame[top : top + face.shape[0], left : left + face.shape[1]] = face
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)
