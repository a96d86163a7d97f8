"""The recognizer process: reads frames and sends observations. It exits when the controller does."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import cv2

from edgeface.biometrics.outcome import Observation
from edgeface.biometrics.recognizer import Recognizer
from edgeface.devices.cameras import Camera, CameraError, CameraStuckError, Frame, open_camera
from edgeface.devices.cameras.exposure import ExposureControl
from edgeface.devices.cameras.frames import STALL_SECONDS
from edgeface.devices.cameras.sources import is_recording
from edgeface.errors import EdgefaceError
from edgeface.models.registry import get_published_path, load_passive_nets, load_pipeline
from edgeface.storage.files import write_private
from edgeface.terminal.recognizer import messages
from edgeface.terminal.recognizer.messages import SNAPSHOT_HEADER, GalleryUpdate, Report, Setup
from edgeface.vision.face import resize_image
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS

_REPORT_INTERVAL_SECONDS = 0.5
_RELOAD_INTERVAL_SECONDS = 5.0
_FULL_JPEG_QUALITY, _REDUCED_JPEG_QUALITY = 92, 80


class RecognizerWorker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._send_lock = threading.Lock()
        setup = self._setup = Setup(**json.loads(connection.recv_bytes()[1:]))
        self._requested_update = messages.decode_gallery(connection.recv_bytes()[1:])
        self._applied_update: GalleryUpdate | None = None
        self._retry_requested = threading.Event()
        self._exposure = ExposureControl(setup.max_exposure_ms)
        self._models_directory = Path(setup.models_directory)
        self._background_path = None
        # Each recording shows a different scene, so its background is not kept.
        if setup.state_directory and not is_recording(setup.source):
            self._background_path = Path(setup.state_directory, messages.BACKGROUND_FILE_NAME)
        self._recognizer: Recognizer | None = None
        self._fault: str | None = None
        self._reload_at = 0.0
        self._frame: Frame | None = None
        self._frame_at = time.monotonic()
        self._last_report: Report | None = None
        self._reported_at = 0.0

    def run(self) -> None:
        """Process frames. Returns only if the camera needs a new process."""
        threading.Thread(target=self._receive_requests, daemon=True).start()
        try:
            camera = open_camera(self._setup.source, self._setup.rotation, exposure=self._exposure)
        except CameraError as error:
            self._send_report(Report(camera_fault=str(error), is_source_invalid=True))
            return
        try:
            while True:
                self._apply_gallery_update()
                self._process_next_frame(camera)
        except CameraStuckError as error:
            self._send_report(Report(camera_fault=str(error)))

    def _process_next_frame(self, camera: Camera) -> None:
        try:
            frame = self._frame = camera.read_frame(_REPORT_INTERVAL_SECONDS)
        except CameraStuckError:
            raise
        except CameraError as error:
            self._send_report(self._build_timeout_report(camera, error))
            return
        self._frame_at = frame.captured_at
        if self._requested_update is not self._applied_update:
            return  # The gallery changed during the read.
        recognizer = self._recognizer
        if recognizer is None:
            self._send_report(Report(recognizer_fault=self._fault))
            return
        if self._retry_requested.is_set():
            self._retry_requested.clear()
            recognizer.retry_face()
        observation = recognizer.process_frame(frame.pixels, frame.captured_at)
        self._send_report(Report(observation))
        if self._setup.face_metering:
            self._exposure.update_bias(frame, observation.face_box)
        if self._background_path and (background := recognizer.poll_background()):
            # An fsync on an SD card can take seconds.
            threading.Thread(target=_save_background, args=(self._background_path, background)).start()

    def _build_timeout_report(self, camera: Camera, error: CameraError) -> Report:
        if camera.is_starting or time.monotonic() - self._frame_at < STALL_SECONDS:
            if self._last_report is None or self._frame is None:
                return Report(starting=True, recognizer_fault=self._fault)
            return Report(replace(self._last_report.observation, outcome=None), recognizer_fault=self._fault)
        outcome = self._recognizer.finish() if self._recognizer else None
        return Report(Observation(outcome=outcome), camera_fault=str(error), recognizer_fault=self._fault)

    def _apply_gallery_update(self) -> None:
        update, previous = self._requested_update, self._applied_update
        if update is previous and not self._is_reload_due():
            return
        self._applied_update, self._fault = update, None
        if update is None or previous is None or _get_pipeline_key(update) != _get_pipeline_key(previous):
            self._recognizer = None
        if update is None:
            return
        self._send_bytes(messages.LOADING)
        try:
            self._recognizer = self._load_recognizer(update)
        except (EdgefaceError, OSError) as error:
            self._recognizer = None
            self._fault, self._reload_at = str(error), time.monotonic() + _RELOAD_INTERVAL_SECONDS

    def _is_reload_due(self) -> bool:
        """Whether a failed load should be retried, or a sync has since delivered the passive classifier."""
        if self._recognizer is None:
            return bool(self._fault) and time.monotonic() >= self._reload_at
        paths = (get_published_path(network, self._models_directory) for network in PASSIVE_NETWORKS)
        return self._setup.liveness and not self._recognizer.passive_nets and all(map(Path.exists, paths))

    def _load_recognizer(self, update: GalleryUpdate) -> Recognizer:
        """Apply `update` to the current recognizer, or to a new one if there is none."""
        models_directory = self._models_directory
        if recognizer := self._recognizer:
            recognizer.set_gallery(update.gallery)
        else:
            pipeline = load_pipeline(update.pipeline_config, models_directory, update.gallery.extractor_id)
            background = self._read_background()
            recognizer = Recognizer(pipeline, update.gallery, self._setup.liveness, background=background)
        recognizer.turn_policy = update.turn_policy
        if self._setup.liveness and not recognizer.passive_nets:
            recognizer.passive_nets = load_passive_nets(models_directory)
        return recognizer

    def _read_background(self) -> bytes | None:
        with suppress(OSError):
            return self._background_path.read_bytes() if self._background_path else None
        return None

    def _send_report(self, report: Report) -> None:
        now = time.monotonic()
        if report != self._last_report or now - self._reported_at >= _REPORT_INTERVAL_SECONDS:
            self._last_report, self._reported_at = report, now
            self._send_bytes(messages.encode_message(messages.REPORT, report))

    def _send_bytes(self, data: bytes) -> None:
        with self._send_lock, suppress(OSError):
            self._connection.send_bytes(data)

    def _receive_requests(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    data = self._connection.recv_bytes()
                    match data[:1]:
                        case messages.GALLERY:
                            self._requested_update = messages.decode_gallery(data[1:])
                        case messages.RETRY:
                            self._retry_requested.set()
                        case messages.SNAPSHOT:
                            _, max_side = SNAPSHOT_HEADER.unpack(data[1:])
                            self._send_bytes(data + self._encode_snapshot(max_side))
        finally:
            os._exit(0)

    def _encode_snapshot(self, max_side: int) -> bytes:
        frame = self._frame
        if frame is None or time.monotonic() - frame.captured_at > STALL_SECONDS:
            return b""
        pixels, quality = frame.pixels, _FULL_JPEG_QUALITY
        if max_side:
            pixels, quality = (
                resize_image(pixels, min(1, max_side / max(pixels.shape))),
                _REDUCED_JPEG_QUALITY,
            )
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _get_pipeline_key(update: GalleryUpdate) -> object:
    return update.pipeline_config, update.gallery.extractor_id


def _save_background(path: Path, background: bytes) -> None:
    with suppress(OSError):  # On a full disk the background is still kept in memory.
        write_private(path, background)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        RecognizerWorker(Connection(int(sys.argv[1]))).run()
    # A normal exit could hang on a camera thread that is blocked in its driver.
    os._exit(1)
