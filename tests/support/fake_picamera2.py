"""A fake picamera2 that enforces the real one's byte order, controls, buffers, stalls and failures."""

import os
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

MODULE_2 = [
    {"size": (640, 480), "bit_depth": 10, "fps": 206.65, "crop_limits": (1000, 752, 1280, 960)},
    {"size": (1640, 1232), "bit_depth": 10, "fps": 41.85, "crop_limits": (0, 0, 3280, 2464)},
    {"size": (1920, 1080), "bit_depth": 10, "fps": 47.57, "crop_limits": (680, 692, 1920, 1080)},
    {"size": (3280, 2464), "bit_depth": 10, "fps": 21.19, "crop_limits": (0, 0, 3280, 2464)},
]
MODULE_3 = [
    {"size": (1536, 864), "bit_depth": 10, "fps": 120.13, "crop_limits": (768, 432, 3072, 1728)},
    {"size": (2304, 1296), "bit_depth": 10, "fps": 56.03, "crop_limits": (0, 0, 4608, 2592)},
    {"size": (4608, 2592), "bit_depth": 10, "fps": 14.35, "crop_limits": (0, 0, 4608, 2592)},
]
CHANNELS = {"RGB888": [0, 1, 2], "BGR888": [2, 1, 0], "XBGR8888": [2, 1, 0, 0]}


class Board:
    """The connected cameras and their scene. An API misuse is recorded in `misuses` as well as raised."""

    def __init__(self, scene, modes=MODULE_2):
        self.scene = scene
        self.modes = modes
        self.ids = ["/base/soc/i2c0mux/i2c@1/imx219@10"]
        self.stalled = threading.Event()
        self.cameras = []
        self.misuses = []
        self.is_busy, self.has_dma_heap = False, True

    def create_module(self):
        return SimpleNamespace(Picamera2=type("Picamera2", (Picamera2,), {"board": self}))

    def require_condition(self, condition, misuse):
        if not condition:
            self.misuses.append(misuse)
            raise RuntimeError(misuse)


class Picamera2:
    board: Board

    @classmethod
    def global_camera_info(cls):
        return [{"Id": name, "Num": number} for number, name in enumerate(cls.board.ids)]

    def __init__(self, camera_num=0):
        self.board.require_condition(camera_num < len(self.board.ids), "no such camera")
        self.board.require_condition(
            not any(camera.is_open for camera in self.board.cameras), "the camera is in use"
        )
        self.board.cameras.append(self)
        read_descriptor, self.notifyme_w = os.pipe()
        self.notifymeread = os.fdopen(read_descriptor, "rb")
        self.is_open = self.is_started = False
        if self.board.is_busy:
            cause = RuntimeError("Failed to acquire camera: Device or resource busy")
            raise RuntimeError("Camera __init__ sequence did not complete.") from cause
        self.is_open = True
        self.config, self.controls = None, {}
        self.held_buffer_count = self.pending_job_count = 0
        focus = ["AfMode", "LensPosition"] if self.board.modes is MODULE_3 else []
        self.camera_controls = dict.fromkeys(["ExposureValue", "FrameDurationLimits", *focus])
        self._open_dma_heap()

    def _open_dma_heap(self):
        if not self.board.has_dma_heap:
            raise RuntimeError("Could not open any dmaHeap device")

    def set_controls(self, controls):
        self.board.require_condition(controls.keys() <= self.camera_controls.keys(), "unknown control")
        self.controls |= controls

    @property
    def sensor_modes(self):
        self.board.require_condition(self.config is None, "reading sensor_modes undoes the configuration")
        return self.board.modes

    def create_video_configuration(self, main, sensor=None, controls=None, buffer_count=6, queue=True):
        width, height = main["size"]
        self.board.require_condition(
            type(main["size"]) is tuple and not width % 2 + height % 2, "size: an even tuple"
        )
        return {
            "main": {"format": "XBGR8888", **main},
            "sensor": sensor or {"output_size": self.board.modes[0]["size"]},
            "controls": controls or {},
            "buffer_count": buffer_count,
            "queue": queue,
        }

    def configure(self, config):
        for control in set(config["controls"]) - {"FrameRate"}:
            self.board.require_condition(
                control in self.camera_controls, f"{control} is not advertised by libcamera"
            )
        self.config = config

    def camera_configuration(self):
        return self.config

    def start(self):
        self.board.require_condition(self.config, "not configured")
        self.is_started = True

    @contextmanager
    def captured_request(self, wait=None):
        self.board.require_condition(self.is_started, "not started")
        self.board.require_condition(
            type(wait) in (int, float) and wait > 0, "only a wait in seconds ends on a stall"
        )
        self.board.require_condition(
            self.held_buffer_count < self.config["buffer_count"], "every buffer is held"
        )
        time.sleep(0.01)
        if self.board.stalled.is_set():
            self.pending_job_count += 1
            raise TimeoutError
        self.held_buffer_count += 1
        metadata = {"SensorTimestamp": time.monotonic_ns() - 30_000_000}
        try:
            yield SimpleNamespace(make_array=self._make_array, get_metadata=lambda: metadata)
        finally:
            self.held_buffer_count -= 1

    def _make_array(self, name):
        self.board.require_condition(self.held_buffer_count, "the request was released")
        width, height = self.config[name]["size"]
        return np.ascontiguousarray(self.board.scene[:height, :width, CHANNELS[self.config[name]["format"]]])

    def cancel_all_and_flush(self):
        self.pending_job_count = 0

    def stop(self):
        self.board.require_condition(not self.pending_job_count, "stop() hangs behind a job that timed out")
        self.is_started = False

    def close(self):
        if self.is_open:
            self.stop()
            self.is_open = False
            self.notifymeread.close()
            os.close(self.notifyme_w)
            self._open_dma_heap()
