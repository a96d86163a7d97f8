"""Supervises the recognizer process. Only `capture_snapshot` waits for that process."""

import itertools
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from edgeface.biometrics.gallery import Gallery
from edgeface.biometrics.outcome import TurnPolicy
from edgeface.storage.codec import MalformedError, decode_json
from edgeface.terminal.config import Config
from edgeface.terminal.recognizer import messages
from edgeface.terminal.recognizer.messages import SNAPSHOT_HEADER, GalleryUpdate, Report, Setup
from edgeface.vision.pipeline_config import PipelineConfig

REPORT_TIMEOUT_SECONDS = 8.0
_LOAD_TIMEOUT_SECONDS = 90.0
_SNAPSHOT_TIMEOUT_SECONDS = 3.0
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 30.0
_BACKOFF_RESET_SECONDS = 20.0


def build_setup(config: Config, models_directory: Path) -> Setup:
    return Setup(
        **config.camera.model_dump(),
        models_directory=str(models_directory),
        state_directory=str(config.state),
    )


class RecognizerHost:
    """Restarts the process when it exits or hangs, and calls `on_report` from a thread of its own."""

    def __init__(self, setup: Setup, on_report: Callable[[Report], None]) -> None:
        self._setup = setup
        self._on_report = on_report
        self._update: GalleryUpdate | None = None
        self._has_update = threading.Event()
        self._stopping = threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._request_ids = itertools.count()
        self._pending_snapshots: dict[bytes, Future[bytes]] = {}
        threading.Thread(target=self._run_restart_loop, name="recognizer", daemon=True).start()

    def set_gallery(
        self, faces: tuple[PipelineConfig, Gallery] | None, turn_policy: TurnPolicy = TurnPolicy.ALWAYS
    ) -> None:
        """Replace the gallery. With None the camera runs, but face detection does not."""
        self._update = faces and GalleryUpdate(*faces, turn_policy)
        self._has_update.set()
        self._requests.put(messages.GALLERY)

    def retry_face(self) -> None:
        """Start a new attempt for an identified face that is still in view."""
        self._requests.put(messages.RETRY)

    def capture_snapshot(self, max_side: int = 0, timeout: float = _SNAPSHOT_TIMEOUT_SECONDS) -> bytes | None:
        """Return the newest frame as a JPEG, or None if there is none within `timeout` seconds.

        A nonzero `max_side` limits the width and height in pixels. Safe to call from several threads.
        """
        header = SNAPSHOT_HEADER.pack(next(self._request_ids), max_side)
        reply = self._pending_snapshots[header] = Future()
        self._requests.put(messages.SNAPSHOT + header)
        try:
            return reply.result(timeout) or None
        except TimeoutError:
            return None
        finally:
            del self._pending_snapshots[header]

    def close(self) -> None:
        self._stopping.set()
        if child := self._child:
            child.kill()
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)

    def _run_restart_loop(self) -> None:
        backoff_seconds = _MIN_BACKOFF_SECONDS
        while not self._stopping.is_set():
            started_at = time.monotonic()
            try:
                self._run_child()
            except OSError as error:
                self._on_report(Report(recognizer_fault=f"its process cannot start: {error}"))
            if time.monotonic() - started_at > _BACKOFF_RESET_SECONDS:
                backoff_seconds = _MIN_BACKOFF_SECONDS
            self._stopping.wait(backoff_seconds)
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)

    def _run_child(self) -> None:
        connection, child_connection = Pipe()
        with connection:
            with child_connection:
                descriptor = child_connection.fileno()
                child = self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "edgeface.terminal.recognizer", str(descriptor)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[descriptor],
                    process_group=0,  # Only the controller receives Ctrl-C.
                )
            requests = self._requests = queue.SimpleQueue()
            sender = threading.Thread(target=self._send_requests, args=(connection, requests), daemon=True)
            sender.start()
            try:
                exit_report = self._receive_messages(connection)
            finally:
                child.kill()
                requests.put(None)
            # The child may exit just before the controller during a shutdown, which is not a fault.
            if not self._stopping.wait(_MIN_BACKOFF_SECONDS):
                self._on_report(exit_report)
            # A child that is blocked in the kernel still holds the camera, so wait before starting another.
            child.wait()
            sender.join()

    def _send_requests(self, connection: Connection, requests: queue.SimpleQueue[bytes | None]) -> None:
        self._has_update.wait()
        with suppress(OSError):
            connection.send_bytes(messages.encode_message(messages.SETUP, self._setup))
            sent_update = self._update
            connection.send_bytes(messages.encode_gallery(sent_update))
            while request := requests.get():
                if request != messages.GALLERY:
                    connection.send_bytes(request)
                elif sent_update is not self._update:
                    sent_update = self._update
                    connection.send_bytes(messages.encode_gallery(sent_update))

    def _receive_messages(self, connection: Connection) -> Report:
        """Dispatch messages until the process exits or hangs, and return the report of that failure."""
        deadline, report = time.monotonic() + _LOAD_TIMEOUT_SECONDS, Report()
        try:
            # A snapshot comes from another thread of the child, so it does not extend the deadline.
            while connection.poll(max(0.0, deadline - time.monotonic())):
                data = connection.recv_bytes()
                match data[:1]:
                    case messages.SNAPSHOT:
                        header_end = 1 + SNAPSHOT_HEADER.size
                        if reply := self._pending_snapshots.get(data[1:header_end]):
                            reply.set_result(data[header_end:])
                    case messages.LOADING:
                        deadline = time.monotonic() + _LOAD_TIMEOUT_SECONDS
                    case _:
                        report = decode_json(Report, data[1:])
                        self._on_report(report)
                        deadline = time.monotonic() + REPORT_TIMEOUT_SECONDS
        except (EOFError, OSError, MalformedError):
            if report.camera_fault:
                return Report(camera_fault=report.camera_fault)
            return Report(recognizer_fault="its process ended")
        return Report(recognizer_fault="its process hung")
