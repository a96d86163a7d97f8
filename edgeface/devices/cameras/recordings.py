"""A video file or a directory of frames, as a frame source."""

import itertools
import logging
import time
from contextlib import closing
from pathlib import Path

import cv2

from edgeface.devices.cameras.frames import FRAME_RATE, CameraError, Frame, Frames
from edgeface.errors import EdgefaceError

log = logging.getLogger(__name__)


def read_recording(path: Path, rotation: int = 0) -> Frames:
    """Yield every frame without pacing, with `captured_at` in seconds from the start."""
    if not path.exists():
        raise CameraError(f"{path} does not exist. Name a video file or a directory of frames.")
    is_empty = True
    with closing(_read_directory(path) if path.is_dir() else _read_video(path)) as frames:
        for frame in frames:
            is_empty = False
            yield frame.rotate(rotation)
    if is_empty:
        raise CameraError(f"{path} {'contains no images' if path.is_dir() else 'is not a readable video'}.")


def play_recording(path: Path) -> Frames:
    """Yield the frames in real time, with `captured_at` on the monotonic clock, as a camera would."""
    started_at = 0.0
    with closing(read_recording(path)) as frames:
        for frame in frames:
            now = time.monotonic()
            # Playback slows down when decoding falls behind. Otherwise every later frame would be stale.
            started_at = max(started_at, now - frame.captured_at)
            time.sleep(max(0.0, started_at + frame.captured_at - now))
            yield Frame(frame.pixels, started_at + frame.captured_at)


def _read_directory(directory: Path) -> Frames:
    # Deferred, because Pillow would cost a door with a real camera memory.
    from edgeface.vision.image_files import list_photos, load_photo

    for index, path in enumerate(list_photos(directory)):
        try:
            yield Frame(load_photo(path), index / FRAME_RATE)
        except EdgefaceError as error:
            log.warning("Skipped %s: %s", path, error)


def _read_video(path: Path) -> Frames:
    # FFmpeg would parse a relative path such as "12:30.mp4" as a URL.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Phones store the rotation as metadata.
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
        interval = 1 / (frame_rate if frame_rate > 0 else FRAME_RATE)
        captured_at = 0.0
        for index in itertools.count():
            has_frame, pixels = capture.read()
            if not has_frame:
                return
            timestamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if index:
                captured_at = timestamp if timestamp > captured_at else captured_at + interval
            yield Frame(pixels, captured_at)
    finally:
        capture.release()
