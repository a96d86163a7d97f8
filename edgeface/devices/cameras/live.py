"""A camera drained by its own thread, so that a slow reader always gets the newest frame."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from math import inf
from typing import Self

from edgeface.devices.cameras.frames import (
    STALL_SECONDS,
    CameraError,
    CameraModuleError,
    CameraStuckError,
    ConnectFunction,
    Frame,
)

MAX_FRAME_AGE_SECONDS = 1.0
DRIVER_TIMEOUT_SECONDS = 20.0
_START_TIMEOUT_SECONDS = 15.0
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 4.0
_MAX_MODULE_FAILURE_COUNT = 10


class Camera:
    """Reconnects automatically until it is closed. The constructor never blocks."""

    def __init__(self, connect: ConnectFunction, rotation: int = 0) -> None:
        self._connect = connect
        self._rotation = rotation
        self._updated = threading.Condition()
        self._closed = threading.Event()
        self._newest_frame: Frame | None = None
        self._fault: str | None = None
        self._module_failure_count = 0
        self._opened_at = self._updated_at = time.monotonic()
        self._thread = threading.Thread(target=self._capture_frames, name="camera", daemon=True)
        self._thread.start()

    def read_frame(self, timeout: float = STALL_SECONDS) -> Frame:
        """Return the newest unread frame that is at most a second old, waiting up to `timeout` seconds.

        Raises CameraError if there is none, after which a later call may succeed, or CameraStuckError.
        """
        with self._updated:
            self._updated.wait_for(self._has_fresh_frame, timeout)
            frame = self._newest_frame if self._has_fresh_frame() else None
            self._newest_frame = None
        if frame is not None:
            return frame.rotate(self._rotation)
        if time.monotonic() - self._updated_at > DRIVER_TIMEOUT_SECONDS:
            raise CameraStuckError("The camera's driver does not respond. Check the cable, then reboot.")
        if self._module_failure_count >= _MAX_MODULE_FAILURE_COUNT:
            raise CameraStuckError(self._fault)
        raise CameraError(self._fault or "The camera sends no frames. Check its cable.")

    @property
    def is_starting(self) -> bool:
        """Whether the first connection is still in progress, so that a missing frame is not yet a fault."""
        return (
            self._updated_at == self._opened_at
            and time.monotonic() - self._opened_at < _START_TIMEOUT_SECONDS
        )

    def iter_frames(self, seconds: float = inf) -> Iterator[Frame]:
        """Yield frames until `seconds` after the first. Raises CameraError at the first fault."""
        with self._updated:
            self._updated.wait_for(lambda: not self.is_starting, _START_TIMEOUT_SECONDS)
            if self._fault:
                raise CameraError(self._fault)
        frame = self.read_frame()
        deadline = frame.captured_at + seconds
        while frame.captured_at <= deadline:
            yield frame
            frame = self.read_frame()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(STALL_SECONDS + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _has_fresh_frame(self) -> bool:
        frame = self._newest_frame
        return frame is not None and time.monotonic() - frame.captured_at <= MAX_FRAME_AGE_SECONDS

    def _publish_result(
        self, frame: Frame | None, fault: str | None, is_module_failure: bool = False
    ) -> None:
        with self._updated:
            self._newest_frame, self._fault, self._updated_at = frame, fault, time.monotonic()
            self._module_failure_count = self._module_failure_count + 1 if is_module_failure else 0
            self._updated.notify_all()

    def _capture_frames(self) -> None:
        backoff_seconds = _MIN_BACKOFF_SECONDS
        while True:
            try:
                with closing(self._connect()) as frames:
                    for frame in frames:
                        if self._closed.is_set():
                            return
                        self._publish_result(frame, None)
                        backoff_seconds = _MIN_BACKOFF_SECONDS
            except CameraError as error:
                self._publish_result(None, str(error), isinstance(error, CameraModuleError))
            except Exception as error:  # Drivers raise arbitrary exceptions, and a retry may succeed.
                self._publish_result(None, f"The camera failed: {type(error).__name__}: {error}")
            if self._closed.wait(backoff_seconds):
                return
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
