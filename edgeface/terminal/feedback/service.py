"""Runs the screen, the voice and the lamp, each in its own thread, so that none can delay the lock."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from typing import Protocol

from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.access.rules import Mode
from edgeface.biometrics.outcome import Observation
from edgeface.devices.pins import Pins
from edgeface.terminal.feedback.lamp import LampController
from edgeface.terminal.feedback.presenter import Display, Presenter
from edgeface.terminal.feedback.settings import FeedbackSettings, ScreenSettings
from edgeface.terminal.feedback.voice import Voice

_UPDATE_INTERVAL_SECONDS = 0.08
_PRESENCE_SECONDS = 1.0
_FAULT_INTERVAL_SECONDS = 3600.0


class Door(Protocol):
    def get_health(self) -> Health: ...

    def get_mode(self) -> Mode: ...

    def get_subject_name(self, subject_id: str) -> str | None: ...

    def record(self, event_kind: str, reason: str, detail: str | None = None) -> None: ...

    def subscribe(self, listener: Callable[[Event | None, Health], None]) -> None: ...


class Camera(Protocol):
    def capture_snapshot(self, max_side: int, timeout: float) -> bytes | None: ...


class Feedback:
    """Starts no thread and imports no imaging library for a part that is not configured."""

    def __init__(self, settings: FeedbackSettings, pins: Pins, has_preview: bool = False) -> None:
        self.preview_url: str | None = None
        self._settings = settings
        self._screen_settings = settings.screen or ScreenSettings()
        self._pins = pins
        self._has_preview = has_preview
        self._presenter = Presenter(self._screen_settings.idle_seconds)
        self._presenter_lock = threading.Lock()
        self._observation = Observation()
        self._presence_at = -inf
        self._stopping = threading.Event()
        self._cleanup = ExitStack()

    def start(self, door: Door, camera: Camera | None) -> None:
        self._door = door
        door.subscribe(self._handle_event)
        if self._settings.screen or self._has_preview:
            self._start_screen(camera)
        if self._settings.voice:
            voice = Voice(self._settings, self._settings.voice.device)
            self._cleanup.callback(voice.close)
            self._start_thread("voice", lambda now: voice.update(self._get_display(now), now))
        if self._pins.has_output("lamp"):
            lamp = LampController(self._settings.lamp.hold_seconds)
            self._start_thread(
                "lamp",
                lambda now: self._pins.set(
                    "lamp", lamp.update(self._observation, self._has_presence(now), now)
                ),
            )

    def handle_observation(self, observation: Observation) -> None:
        with self._presenter_lock:
            self._observation = observation
            self._presenter.handle_observation(observation, time.monotonic())

    def show_enrollment(self, progress: float) -> None:
        """Show the `progress`, from 0 to 1, of an enrollment through this door's camera."""
        with self._presenter_lock:
            self._presence_at = time.monotonic()
            self._presenter.show_enrollment(progress, self._presence_at)

    def close(self) -> None:
        self._stopping.set()
        self._cleanup.close()

    def _start_screen(self, camera: Camera | None) -> None:
        from edgeface.terminal.feedback.screen import Screen  # Pillow would cost every door memory.

        screen = Screen(self._settings, self._has_preview)
        self._cleanup.callback(screen.close)
        self.preview_url = screen.preview.url if screen.preview else None

        def update_screen(now: float) -> None:
            has_view = camera and self._door.get_health().camera in ("ok", "dark")
            screen.update(
                self._get_display(now), camera.capture_snapshot if camera and has_view else None, now
            )

        self._start_thread("screen", update_screen)

    def _start_thread(self, name: str, update: Callable[[float], None]) -> None:
        def run_updates() -> None:
            logged_at = -inf
            while not self._stopping.wait(_UPDATE_INTERVAL_SECONDS):
                now = time.monotonic()
                try:
                    update(now)
                except Exception as error:  # No failure of an optional part may stop the door.
                    if now - logged_at > _FAULT_INTERVAL_SECONDS:
                        logged_at = now
                        self._door.record(Kind.FAULT, Reason.FEEDBACK_FAULT, f"{name}: {error}")

        thread = threading.Thread(target=run_updates, name=name, daemon=True)
        thread.start()
        self._cleanup.callback(thread.join, 1)

    def _handle_event(self, event: Event | None, _health: Health) -> None:
        if event is None:
            return
        subject_id = event.subject_id if self._screen_settings.names else None
        name = self._door.get_subject_name(subject_id) if subject_id else None
        with self._presenter_lock:
            now = time.monotonic()
            if event.method in (Method.CARD, Method.PIN) or event.reason == Reason.BELL:
                self._presence_at = now
            self._presenter.handle_event(event, name, self._door.get_mode(), now)

    def _has_presence(self, now: float) -> bool:
        return now - self._presence_at < _PRESENCE_SECONDS or self._pins.read_motion_sensor()

    def _get_display(self, now: float) -> Display | None:
        health, mode = self._door.get_health(), self._door.get_mode()
        has_presence = self._has_presence(now)
        with self._presenter_lock:
            if has_presence:
                self._presenter.record_activity(now)
            return self._presenter.get_display(health, mode, now)
