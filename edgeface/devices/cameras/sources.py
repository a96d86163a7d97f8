"""Selects the camera adapter for a `source` setting."""

import os
import re
import sys
from functools import partial
from pathlib import Path

from edgeface.devices.cameras.exposure import ExposureControl
from edgeface.devices.cameras.frames import (
    ROTATE_CODES,
    CameraError,
    CameraModuleError,
    ConnectFunction,
    Frames,
)
from edgeface.devices.cameras.live import Camera
from edgeface.devices.cameras.opencv import UsbCamera, iter_stream_frames, list_usb_cameras
from edgeface.devices.cameras.picamera import iter_module_frames, list_camera_modules
from edgeface.devices.cameras.recordings import play_recording

_URL_SCHEMES = ("rtsp", "rtsps", "http", "https")
_CHOICES = "auto, picamera, usb, a camera's number, an rtsp:// or http:// address, a video or a directory"


def open_camera(
    source: str,
    rotation: int = 0,
    size: tuple[int, int] = (640, 480),
    exposure: ExposureControl | None = None,
) -> Camera:
    """Start capturing from `source`, or raise CameraError if it is invalid. A recording plays in a loop.

    `size` (width and height before `rotation`) and `exposure` apply only to local cameras.
    """
    if rotation and rotation not in ROTATE_CODES:
        raise CameraError(f"The camera's rotation is {rotation}. Use 0, 90, 180 or 270.")
    return Camera(_select_adapter(source.strip(), size, exposure or ExposureControl()), rotation)


def is_recording(source: str) -> bool:
    """Return whether `source` names a video file or a directory of frames, rather than a camera."""
    is_keyword = re.fullmatch(r"auto|usb|picamera2?|[0-9]{1,3}|", source, re.IGNORECASE)
    # Unlike Path.exists before Python 3.14, os.path.exists does not raise for an overlong URL.
    return not is_keyword and not _is_video_device(source) and os.path.exists(source)  # noqa: PTH110


def _is_video_device(source: str) -> bool:
    return source.startswith(("/dev/video", "/dev/v4l/"))


def _select_adapter(source: str, size: tuple[int, int], exposure: ExposureControl) -> ConnectFunction:
    keyword = source.lower()
    if keyword == "auto":
        return partial(_connect_first_camera, size, exposure)
    if match := re.fullmatch(r"picamera2?(?::([0-9]))?", keyword):
        return partial(iter_module_frames, int(match[1] or 0), size, exposure)
    if keyword == "usb":
        return UsbCamera(None, size, exposure.frame_rate)
    if match := re.fullmatch(r"(?:usb:)?([0-9]{1,3})", keyword):
        return UsbCamera(int(match[1]), size, exposure.frame_rate)
    if _is_video_device(source):
        return UsbCamera(Path(source), size, exposure.frame_rate)
    scheme, separator, remainder = source.partition("://")
    if separator and scheme.lower() in _URL_SCHEMES:
        return partial(iter_stream_frames, f"{scheme.lower()}://{remainder}")
    if is_recording(source):
        return partial(play_recording, Path(source).absolute())
    # A mistyped URL may still hold a password.
    description = "The camera source" if re.search("[:@=]", source) else f"The camera source {source!r}"
    raise CameraError(f"{description} is not a file, a directory or a camera. Use {_CHOICES}.")


def _connect_first_camera(size: tuple[int, int], exposure: ExposureControl) -> Frames:
    error_class: type[CameraError]
    try:
        modules, error_class, fix = list_camera_modules(), CameraModuleError, "Power off and check the cable."
    except CameraError as error:
        modules, error_class, fix = [], CameraError, f"For a camera module: {error}"
    if modules:
        return iter_module_frames(modules[0], size, exposure)
    if sys.platform == "linux" and not list_usb_cameras():
        raise error_class(f"No camera module or USB camera was found. {fix}")
    return UsbCamera(None, size, exposure.frame_rate)()
