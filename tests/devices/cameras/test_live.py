import threading
import time

import numpy as np
import pytest

from edgeface.devices.cameras import Camera, CameraError, CameraStuckError, Frame, live
from tests.support.waiting import wait_until

PIXELS = np.zeros((2, 2, 3), np.uint8)


@pytest.mark.parametrize(("age_seconds", "expected_count"), [(-60, 1), (2, 0)])
def test_read_frame_returns_frame_once_and_only_while_fresh(age_seconds, expected_count):
    delivered, released = threading.Event(), threading.Event()

    def iter_one_frame():
        yield Frame(PIXELS, time.monotonic() - age_seconds)
        delivered.set()
        released.wait()

    with Camera(iter_one_frame) as camera:
        assert delivered.wait(30)
        for _ in range(expected_count):
            camera.read_frame()
        with pytest.raises(CameraError, match="no frames"):
            camera.read_frame(0.05)
        released.set()


def test_read_frame_blocked_driver_raises_stuck_error(monkeypatch):
    monkeypatch.setattr(live, "DRIVER_TIMEOUT_SECONDS", 0.05)
    released = threading.Event()

    def iter_blocked_frames():
        released.wait()
        yield from ()

    with Camera(iter_blocked_frames) as camera:
        with pytest.raises(CameraStuckError):
            camera.read_frame(0.1)
        released.set()


def test_camera_retries_any_exception_and_closes_every_connection(monkeypatch):
    monkeypatch.setattr(live, "_MIN_BACKOFF_SECONDS", 0)
    opened, closed, initial_thread_count = [], [], threading.active_count()

    def fail_after_one_frame():
        opened.append(1)
        try:
            yield Frame(PIXELS, time.monotonic())
            raise OSError("unplugged")
        finally:
            closed.append(1)

    with Camera(fail_after_one_frame):
        wait_until(lambda: len(opened) > 1000)
    assert len(closed) == len(opened)
    assert threading.active_count() <= initial_thread_count
