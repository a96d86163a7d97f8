"""Cameras and recordings, as frames in OpenCV's BGR channel order."""

import os

import cv2

from edgeface.devices.cameras.frames import CameraError, CameraStuckError, Frame
from edgeface.devices.cameras.live import Camera
from edgeface.devices.cameras.recordings import read_recording
from edgeface.devices.cameras.sources import open_camera

__all__ = ["Camera", "CameraError", "CameraStuckError", "Frame", "open_camera", "read_recording"]

# OpenCV reads these when it opens its first capture. FFmpeg's log messages can quote a stream's URL.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")
# OpenCV warns at every source that it fails to open, and can quote a stream's URL too.
cv2.utils.logging.setLogLevel(0)
