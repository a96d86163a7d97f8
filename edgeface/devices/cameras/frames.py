"""The frame type and the errors shared by all camera adapters."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import cv2

from edgeface.errors import EdgefaceError
from edgeface.vision.arrays import Image

FRAME_RATE = 15
"""Frames per second requested from a camera, and assumed for a directory of frames."""

STALL_SECONDS = 3.0
"""A camera that delivers no frame for this long is closed and reopened."""

ROTATE_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class CameraError(EdgefaceError):
    """No fresh frame is available. The message never contains a stream's URL."""


class CameraModuleError(CameraError):
    """picamera2 failed. It detects the platform once, at import, so a retry may need a new process."""


class CameraStuckError(CameraError):
    """Only a new process can use the camera again."""


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Image
    """Shape (height, width, 3), BGR."""
    captured_at: float
    """Seconds: `time.monotonic` for a camera, and the offset from the start for a recording."""

    def rotate(self, degrees: int) -> "Frame":
        """Rotate clockwise by 0, 90, 180 or 270 `degrees`."""
        return Frame(cv2.rotate(self.pixels, ROTATE_CODES[degrees]), self.captured_at) if degrees else self


type Frames = Generator[Frame]

type ConnectFunction = Callable[[], Frames]
"""Opens one connection to a camera, yields frames until it fails, and releases it."""
