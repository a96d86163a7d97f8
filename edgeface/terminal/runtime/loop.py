"""The controller thread, which owns the lock. Other threads only post jobs to it."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from edgeface.access.credentials import hash_pin
from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.devices.pins import Pins
from edgeface.terminal.config import DoorSettings
from edgeface.terminal.runtime.controller import MAX_REQUEST_AGE_SECONDS, Clock, Controller, LockChange
from edgeface.terminal.runtime.sinks import EventSink, create_broadcast_sink
from edgeface.terminal.runtime.systemd import Notifier

type Notification = tuple[Event | LockChange | None, Health]

_POLL_INTERVAL_SECONDS, _IDLE_POLL_INTERVAL_SECONDS = 0.02, 0.1
_MAX_QUEUED_PINS = 4


class Loop:
    def __init__(
        self,
        pins: Pins,
        settings: DoorSettings,
        clock: Clock,
        store_events: Callable[[list[Event], int], object],
        store_lockouts: Callable[[dict[str, int]], object],
        annotate_event: Callable[[Event], Event],
        retry_face: Callable[[], None],
    ) -> None:
        """The `store_` functions run on their own threads. The others run on this one and must not block."""
        self.listeners: list[Callable[[Notification], None]] = []
        self.notifier = Notifier()
        self._pins = pins
        self._clock = clock
        self._annotate_event = annotate_event
        self._jobs: queue.SimpleQueue[Callable[[Controller], object]] = queue.SimpleQueue()
        self._emitted: list[Event | LockChange] = []
        self._controller = Controller(pins, settings, clock, self._emitted.append, retry_face)
        self._is_stopping = False
        self._storage_sink = EventSink(store_events)
        self._lockout_counts: dict[str, int] = {}
        self._lockout_sink: EventSink[dict[str, int]] = EventSink(
            lambda items, _: store_lockouts(items[0]), 1
        )
        self._broadcast_sink = create_broadcast_sink(self.listeners)
        self._pin_sink: EventSink[tuple[str, str, float]] = EventSink(self._hash_pins, _MAX_QUEUED_PINS)
        self.health = self._controller.get_health()

    def post_job(self, job: Callable[[Controller], object]) -> None:
        self._jobs.put(job)

    def submit_job[Value](self, job: Callable[[Controller], Value]) -> Future[Value]:
        """The future completes once `health` reflects `job`. If it is cancelled first, `job` never runs."""
        future: Future[Value] = Future()

        def run_job(controller: Controller) -> None:
            if future.set_running_or_notify_cancel():
                result = job(controller)
                self._publish_changes()
                future.set_result(result)

        self.post_job(run_job)
        return future

    def is_recent(self, requested_at: float) -> bool:
        return self._clock.get_monotonic() - requested_at <= MAX_REQUEST_AGE_SECONDS

    def set_condition(self, reason: Reason, detail: str | None) -> None:
        self.post_job(lambda controller: controller.conditions.set_detail(reason, detail))

    def stop(self) -> None:
        """Safe to call from a signal handler."""
        self._is_stopping = True
        self.post_job(lambda _: None)

    def run(self) -> None:
        controller = self._controller
        try:
            while not self._is_stopping:
                is_busy = self._pins.has_inputs or not controller.is_idle
                try:
                    job = self._jobs.get(
                        timeout=_POLL_INTERVAL_SECONDS if is_busy else _IDLE_POLL_INTERVAL_SECONDS
                    )
                except queue.Empty:
                    pass
                else:
                    job(controller)
                for pin in controller.poll():
                    salt = controller.roster.subject_index.rules.pin_salt
                    self._pin_sink.put((pin, salt, self._clock.get_monotonic()))
                self._publish_changes()
                self.notifier.send_watchdog(self._clock.get_monotonic())
        finally:
            controller.stop()
            self.notifier.send_message("STOPPING=1")
            controller.emit_event(Kind.NOTICE, Reason.STOPPED)
            self._publish_changes()
            self._storage_sink.close()
            self._lockout_sink.close()
            self._broadcast_sink.close()

    def _publish_changes(self) -> None:
        counts = self._controller.admission.lockouts.export_counts(self._clock.get_monotonic())
        if counts != self._lockout_counts:
            self._lockout_counts = counts
            self._lockout_sink.put(counts)
        previous_health, self.health = self.health, self._controller.get_health()
        for item in self._emitted:
            if isinstance(item, Event):
                item = self._annotate_event(item)
                self._storage_sink.put(item)
            self._broadcast_sink.put((item, self.health))
        self._emitted.clear()
        if replace(previous_health, time=self.health.time) != self.health:
            self._broadcast_sink.put((None, self.health))

    def _hash_pins(self, entries: list[tuple[str, str, float]], _dropped_count: int) -> None:
        for pin, salt, typed_at in entries:
            self.post_job(partial(self._submit_pin, hash_pin(pin, salt), len(pin), typed_at))

    def _submit_pin(self, pin_hash: str, pin_length: int, typed_at: float, controller: Controller) -> None:
        if self.is_recent(typed_at):
            controller.handle_pin(pin_hash, pin_length)
