"""`edgeface run`: starts the door's components, runs periodic tasks beside the controller, and stops them."""

import signal
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.access.reasons import Reason
from edgeface.devices.pins import Pins
from edgeface.errors import EdgefaceError
from edgeface.terminal.clock import DoorClock
from edgeface.terminal.config import NONE, Config, parse_listen_address
from edgeface.terminal.feedback.service import Feedback
from edgeface.terminal.recognizer.host import RecognizerHost, build_setup
from edgeface.terminal.recognizer.messages import Report
from edgeface.terminal.runtime.controller import Controller
from edgeface.terminal.runtime.output import Printer
from edgeface.terminal.runtime.running_door import RunningDoor
from edgeface.terminal.runtime.systemd import is_stdout_journal
from edgeface.terminal.storage.bundle_sources import BundleSource, SiteSource
from edgeface.terminal.storage.state import DoorState

_CHECK_INTERVAL_SECONDS = 0.5
_STORAGE_RETRY_SECONDS = 1.0
_ANNOUNCE_INTERVAL_SECONDS = 1.0
_LISTEN_RETRY_SECONDS = 5.0
_RESTART_DELAY_SECONDS = 20.0
_SNAPSHOT_PRUNE_INTERVAL_SECONDS = 600.0
_LOG_PRUNE_INTERVAL_SECONDS = 3600.0


@dataclass(frozen=True)
class Options:
    site: Path | None = None
    as_json: bool = False
    is_camera_required: bool = False
    is_address_required: bool = False
    """A camera or address from the command line must work. One from the settings file may be a fault."""
    has_preview: bool = False


class Service:
    def __init__(self, config: Config, options: Options, pins: Pins) -> None:
        self._config = config
        self._options = options
        self._state = DoorState(config.state)
        self._source: BundleSource = SiteSource(options.site) if options.site else self._state
        self._state.create_directory()
        is_clock_trusted = config.door.clock == "trusted" or options.site is not None
        self._clock = DoorClock(self._state.clock_path, is_clock_trusted)
        self._feedback = Feedback(config, pins, options.has_preview)
        self._door = RunningDoor(pins, config.door, self._clock, self._state, self._source, self._feedback)
        self._loop = self._door.loop
        self._components = ExitStack()
        self._stopped = threading.Event()
        self._failure: BaseException | None = None
        self._port: int | None = None
        # Erasure cannot reach the system journal, so that gets subject ids instead of names.
        self._printer = Printer(str if is_stdout_journal() else self._door.get_subject_name, options.as_json)
        self._loop.listeners.append(self._printer.print_notification)
        self._start_recognizer()

    def run(self) -> None:
        """Return after SIGTERM, SIGINT or SIGHUP, with the door locked."""
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: self._loop.stop())
        # Bounds how long a CPU-bound thread, such as one parsing a bundle, holds the GIL.
        sys.setswitchinterval(0.001)
        self._door.record(Kind.NOTICE, Reason.STARTED)
        self._start_thread(self._start_components)
        with self._components:
            try:
                self._loop.run()
            finally:
                self._stopped.set()
        if self._failure:
            raise self._failure

    def handle_report(self, report: Report) -> None:
        if report.is_source_invalid and self._options.is_camera_required:
            self._stop_with_error(EdgefaceError(report.camera_fault))
        else:
            self._loop.post_job(partial(_apply_report, report))
            self._feedback.handle_observation(report.observation)

    def _stop_with_error(self, error: BaseException) -> None:
        self._failure = error
        self._loop.stop()

    def _start_thread(self, target: Callable[[], None]) -> None:
        """An exception in `target` stops the service: a restart is safer than missing removals silently."""

        def run_target() -> None:
            try:
                target()
            except Exception as error:
                if not self._stopped.is_set():
                    self._stop_with_error(error)

        threading.Thread(target=run_target, daemon=True).start()

    def _start_periodic_task(self, interval_seconds: float, task: Callable[[], None]) -> None:
        def run_periodically() -> None:
            task()
            while not self._stopped.wait(interval_seconds):
                task()

        self._start_thread(run_periodically)

    def _start_components(self) -> None:
        self._start_osdp()
        self._door.reload_if_changed()
        self._start_api()
        self._start_mqtt()
        self._components.callback(self._feedback.close)
        self._feedback.start(self._door, self._door.recognizer)
        self._door.subscribe(self._restart_after_restore)
        self._loop.notifier.send_message("READY=1")
        self._printer.print_ready(self._config.listen, self._port)
        if self._feedback.preview_url:
            self._printer.print_preview(self._feedback.preview_url)
        self._start_periodic_task(_CHECK_INTERVAL_SECONDS, self._door.reload_if_changed)
        self._start_periodic_task(_CHECK_INTERVAL_SECONDS, self._check_clock)
        self._start_periodic_task(_STORAGE_RETRY_SECONDS, self._door.store_events)
        self._start_periodic_task(_LISTEN_RETRY_SECONDS, self._start_api)
        self._start_periodic_task(_SNAPSHOT_PRUNE_INTERVAL_SECONDS, self._door.snapshots.prune_snapshots)
        self._start_periodic_task(_LOG_PRUNE_INTERVAL_SECONDS, self._prune_audit_log)

    def _start_recognizer(self) -> None:
        if self._config.camera.source != NONE:
            self.handle_report(Report(starting=True))
            host = RecognizerHost(
                build_setup(self._config, self._source.models_directory), self.handle_report
            )
            self._door.recognizer = self._components.enter_context(closing(host))

    # Each optional component is imported only if it is configured, to keep the process small.

    def _start_api(self) -> None:
        if self._config.listen == NONE or self._port is not None:
            return
        from edgeface.terminal.sync.announcer import Announcer
        from edgeface.terminal.sync.api import serve_api

        try:
            host, port = parse_listen_address(self._config.listen)
            server = serve_api(self._state, self._door, host, port, self._door.audit_log, self._config)
        except (EdgefaceError, OSError) as error:
            if self._options.is_address_required:
                raise
            self._loop.set_condition(Reason.NETWORK_FAULT, str(error))
        else:
            self._components.callback(server.stop)
            self._port = server.port
            announcer = self._components.enter_context(closing(Announcer(self._state, host, server.port)))
            self._start_periodic_task(_ANNOUNCE_INTERVAL_SECONDS, announcer.update_announcement)
            self._loop.set_condition(Reason.NETWORK_FAULT, None)

    def _start_osdp(self) -> None:
        if self._config.osdp is None:
            return
        from edgeface.terminal.osdp import start_osdp

        link = start_osdp(
            self._config.osdp, self._config.pins.wiegand_format, self._door, self._state.directory
        )
        self._components.callback(link.close)

    def _start_mqtt(self) -> None:
        if self._config.mqtt is None:
            return
        from edgeface.terminal.mqtt.reporter import start_reporter

        has_bell = self._config.pins.bell is not None
        try:
            self._components.callback(
                start_reporter(self._config.mqtt, self._door, self._state.directory, has_bell=has_bell).stop
            )
        except (EdgefaceError, OSError) as error:
            self._door.record(Kind.FAULT, Reason.NETWORK_FAULT, f"MQTT: {error}")

    def _restart_after_restore(self, event: Event | None, _health: Health) -> None:
        """Exit so that systemd starts the terminal with restored settings, after the sync has finished."""
        if event and event.reason == Reason.SETTINGS_RESTORED and self._loop.notifier.is_supervised:
            timer = threading.Timer(_RESTART_DELAY_SECONDS, self._loop.stop)
            timer.daemon = True
            timer.start()

    def _check_clock(self) -> None:
        if notice := self._clock.check_sources():
            self._door.record(Kind.NOTICE, *notice)

    def _prune_audit_log(self) -> None:
        wall_time, retention_days = self._clock.get_wall_time(), self._door.get_retention_days()
        if wall_time.trusted and retention_days:
            with suppress(sqlite3.Error, OSError, EdgefaceError):  # The next append reports the same fault.
                self._door.audit_log.log.prune(wall_time.at, retention_days)


def _apply_report(report: Report, controller: Controller) -> None:
    controller.handle_observation(report.observation)
    if report.starting and controller.camera == "fault":
        return  # A restarted recognizer has not recovered until it delivers a frame.
    controller.conditions.set_detail(Reason.CAMERA_FAULT, report.camera_fault)
    controller.conditions.set_detail(Reason.RECOGNIZER_FAULT, report.recognizer_fault)
    if report.camera_fault or report.recognizer_fault:
        controller.camera = "fault"
    else:
        controller.camera = "starting" if report.starting else "dark" if report.observation.dark else "ok"
