"""USB cameras and network cameras, through OpenCV."""

import itertools
import math
import sys
import time
from collections.abc import Generator
from pathlib import Path

import cv2

from edgeface.devices.cameras.frames import FRAME_RATE, STALL_SECONDS, CameraError, Frame, Frames

DEVICE_DIRECTORY = Path("/dev")
STABLE_NAME_DIRECTORY = DEVICE_DIRECTORY / "v4l/by-id"
_OPEN_TIMEOUT_SECONDS = 10
MAX_FRAME_PIXELS = 36_000_000
_MAX_CLOCK_DRIFT = 0.005
_MAX_LATENCY_SECONDS = 0.5
_FLUSH_SECONDS = 0.3


def list_usb_cameras() -> list[Path]:
    """List the connected cameras by their udev names, which survive a change of device number."""
    return sorted(STABLE_NAME_DIRECTORY.glob("*-video-index0"))


class UsbCamera:
    """A ConnectFunction for a device number or path, or for the first camera. It follows a renumbering."""

    def __init__(self, device: int | Path | None, size: tuple[int, int], frame_rate: float) -> None:
        self._device = device
        self._size = size
        self._frame_rate = frame_rate

    def __call__(self) -> Frames:
        capture = self._open_capture()
        try:
            if not capture.isOpened():
                raise CameraError(
                    f"Camera {self._device or 0} cannot be opened. Check that it is plugged in, that no "
                    "other program is using it, and that this user may use cameras."
                )
            # Uncompressed frames can exceed the bandwidth of a shared USB bus.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
            capture.set(cv2.CAP_PROP_FPS, round(self._frame_rate))
            yield from _read_frames(capture)
            raise CameraError("The USB camera stopped sending frames. Check its cable.")
        finally:
            capture.release()

    def _open_capture(self) -> cv2.VideoCapture:
        if sys.platform != "linux":
            return cv2.VideoCapture(self._device if isinstance(self._device, int) else 0)
        names = list_usb_cameras()
        if self._device is None:
            if not names:
                raise CameraError("No USB camera was found. Check its cable.")
            return cv2.VideoCapture(str(names[0]), cv2.CAP_V4L2)
        node = DEVICE_DIRECTORY / f"video{self._device}" if isinstance(self._device, int) else self._device
        self._device = next((name for name in names if name.resolve() == node.resolve()), node)
        return cv2.VideoCapture(str(self._device), cv2.CAP_V4L2)


def iter_stream_frames(url: str) -> Frames:
    """Read an RTSP or HTTP stream, or poll an HTTP `url` that serves one image per request.

    No error quotes `url`, because any part of it can hold a password.
    """
    while True:
        requested_at = time.monotonic()
        still_frame = yield from _iter_connection_frames(url)
        if not (still_frame and url.startswith("http") and time.monotonic() - requested_at < STALL_SECONDS):
            raise CameraError("The camera's stream stopped. Check the camera and the network.")
        yield Frame(still_frame.pixels, requested_at)
        time.sleep(max(0.0, requested_at + 1 / FRAME_RATE - time.monotonic()))


def _iter_connection_frames(url: str) -> Generator[Frame, None, Frame | None]:
    """Yield the frames of one connection. If it ends after exactly one frame, return that frame instead."""
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_SECONDS * 1000]
    timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, int(STALL_SECONDS * 1000)]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, timeouts)
    try:
        if not capture.isOpened():
            raise CameraError("The camera's stream cannot be opened. Check its address, user and password.")
        clock, opened_at, frames = StreamClock(), time.monotonic(), _read_frames(capture)
        first_frames = list(itertools.islice(frames, 2))
        if len(first_frames) == 1:
            return first_frames[0]
        for frame in frames:
            if frame.captured_at - opened_at < _FLUSH_SECONDS:
                continue  # Frames buffered while opening arrive in a burst.
            if url.startswith("rtsp"):  # Motion JPEG over HTTP has no timestamps.
                timestamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield Frame(frame.pixels, clock.estimate_capture_time(timestamp, frame.captured_at))
            else:
                yield frame
        return None
    finally:
        capture.release()


class StreamClock:
    """Maps a stream's timestamps to the monotonic clock, so that a buffered frame shows its true age."""

    def __init__(self) -> None:
        self._timestamp = -math.inf
        self._captured_at = self._last_timely_at = math.inf

    def estimate_capture_time(self, timestamp: float, arrived_at: float) -> float:
        """Raises CameraError once frames have been late for STALL_SECONDS."""
        elapsed = (timestamp - self._timestamp) * (1 + _MAX_CLOCK_DRIFT)
        self._captured_at = min(arrived_at, self._captured_at + elapsed) if elapsed > 0 else arrived_at
        self._timestamp = timestamp
        if arrived_at - self._captured_at < _MAX_LATENCY_SECONDS:
            self._last_timely_at = arrived_at
        elif arrived_at - self._last_timely_at > STALL_SECONDS:
            raise CameraError(
                "The camera's stream runs late. Use its smaller substream, or a lower frame rate."
            )
        return self._captured_at


def _read_frames(capture: cv2.VideoCapture) -> Frames:
    """Yield frames until a read fails, or until a gap after which the buffered frames are stale."""
    previous_read_at = math.inf
    while True:
        has_frame, pixels = capture.read()
        now = time.monotonic()
        if not has_frame or now - previous_read_at > STALL_SECONDS:
            return
        if pixels.shape[0] * pixels.shape[1] > MAX_FRAME_PIXELS:
            raise CameraError(
                f"The camera's frames have over {MAX_FRAME_PIXELS:,} pixels. Use its substream."
            )
        previous_read_at = now
        yield Frame(pixels, now)
