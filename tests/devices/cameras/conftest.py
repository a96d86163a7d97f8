import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgeface import samples
from edgeface.devices.cameras import opencv
from tests.support.fake_picamera2 import Board


@pytest.fixture
def scene():
    """A real face under warm light, so that red and blue cannot be swapped unnoticed."""
    return (samples.render_frame(5, 0) * np.array([0.6, 0.8, 1.0])).astype(np.uint8)


@pytest.fixture
def board(scene, monkeypatch):
    board = Board(scene)
    monkeypatch.setitem(sys.modules, "picamera2", board.create_module())
    yield board
    assert not board.misuses
    assert not any(camera.is_open for camera in board.cameras)


class UsbBus:
    """A webcam with udev-style names, and a fake of OpenCV's capture object."""

    def __init__(self, directory, scene):
        self.directory, self.scene = directory, scene
        self.node, self.open_capture_count = None, 0

    def add_camera(self, number):
        self.node = self.directory / f"video{number}"
        self.node.touch()
        (self.directory / "usb-Webcam-video-index0").symlink_to(self.node)

    def remove_camera(self):
        (self.directory / "usb-Webcam-video-index0").unlink()
        self.node = None

    def open_capture(self, name, backend=None):
        node = self.directory / f"video{name}" if isinstance(name, int) else Path(name).resolve()
        self.open_capture_count += 1

        def read():
            time.sleep(0.01)
            return (True, self.scene.copy()) if node == self.node else (False, None)

        def release():
            self.open_capture_count -= 1

        return SimpleNamespace(
            isOpened=lambda: node == self.node, set=lambda *_: True, read=read, release=release
        )


@pytest.fixture
def usb(scene, tmp_path, monkeypatch):
    bus, real_capture = UsbBus(tmp_path.resolve(), scene), cv2.VideoCapture
    monkeypatch.setattr(opencv, "STABLE_NAME_DIRECTORY", bus.directory)
    monkeypatch.setattr(opencv, "DEVICE_DIRECTORY", bus.directory)
    monkeypatch.setattr(
        cv2,
        "VideoCapture",
        lambda *arguments: (real_capture if cv2.CAP_FFMPEG in arguments[1:2] else bus.open_capture)(
            *arguments
        ),
    )
    bus.add_camera(0)
    yield bus
    assert bus.open_capture_count == 0
