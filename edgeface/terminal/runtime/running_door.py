"""A running door as its other threads see it: the implementation of `DoorInterface`."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from edgeface.access.decision import SubjectIndex
from edgeface.access.events import Event, Kind, Method
from edgeface.access.health import Health, LockdownSource
from edgeface.access.reasons import Reason
from edgeface.access.rules import METHODS_BY_MODE, Mode, Rules
from edgeface.devices.pins import Pins
from edgeface.protocol.bundle import Bundle
from edgeface.terminal.clock import DoorClock
from edgeface.terminal.config import DoorSettings
from edgeface.terminal.feedback.service import Feedback
from edgeface.terminal.recognizer.host import RecognizerHost
from edgeface.terminal.runtime.controller import MAX_REQUEST_AGE_SECONDS, Controller, LockChange
from edgeface.terminal.runtime.loop import Loop, Notification
from edgeface.terminal.runtime.roster import Roster
from edgeface.terminal.runtime.snapshots import SnapshotRecorder
from edgeface.terminal.runtime.use_store import ThreadedUseStore
from edgeface.terminal.storage.bundle_sources import BundleSource
from edgeface.terminal.storage.event_buffer import BufferedAuditLog
from edgeface.terminal.storage.overrides import (
    LockdownOverrides,
    UsedEntries,
    load_lockout_counts,
    store_lockout_counts,
)
from edgeface.terminal.storage.state import DoorState

_JOB_TIMEOUT_SECONDS = 30.0
_RELOAD_RETRY_SECONDS = 3.0
_SNAPSHOT_MAX_SIDE = 640


class RunningDoor:
    def __init__(
        self,
        pins: Pins,
        settings: DoorSettings,
        clock: DoorClock,
        state: DoorState,
        source: BundleSource,
        feedback: Feedback,
    ) -> None:
        self.recognizer: RecognizerHost | None = None
        self.has_reader = pins.reader is not None
        # A device without a bundle may have replaced one whose settings it has yet to receive.
        self._pins, self._has_restored_settings, pins.is_wiring_known = pins, False, False
        self.audit_log = BufferedAuditLog(state)
        self.snapshots = SnapshotRecorder(
            state.snapshots_directory, partial(self.capture_snapshot, _SNAPSHOT_MAX_SIDE)
        )
        self.loop = Loop(
            pins,
            settings,
            clock,
            self.store_events,
            partial(store_lockout_counts, state),
            self.snapshots.request_snapshot,
            self._retry_face,
        )
        self._clock = clock
        self._source = source
        self._feedback = feedback
        self._used_entries = UsedEntries(state)
        self._overrides = LockdownOverrides(state)
        self._override_lock = threading.Lock()
        self._storage_lock = threading.Lock()
        self._storage_fault: str | None = None
        self._subject_index = SubjectIndex(Rules())
        self._gallery_ids: frozenset[str] = frozenset()
        self._retention_days: int | None = None
        self._install_lock = threading.Lock()
        self._revision: Hashable = None
        self._retry_at = inf
        self._bundle_key: tuple[str, str, int] | None = None
        self.loop.post_job(partial(self._restore_state, load_lockout_counts(state)))

    def get_health(self) -> Health:
        wall_time = self._clock.get_wall_time()
        return replace(self.loop.health, time=wall_time.at, clock_trusted=wall_time.trusted)

    def install(self, store_bundle: Callable[[], Bundle]) -> None:
        with self._install_lock:  # Otherwise `reload_if_changed` would parse the same bundle meanwhile.
            bundle = store_bundle()
            self._revision = self._source.get_revision()
            self._apply_bundle(bundle)
        if bundle.rules.lockdown:
            # The bundle now carries the site's lockdown, so that a later bundle can end it.
            self._update_overrides(lambda sources: sources - {LockdownSource.SITE})

    def reload_if_changed(self) -> None:
        """Load a bundle that another process has stored. An unreadable one grants access to nobody."""
        with self._install_lock:
            try:
                previous_revision, self._revision = self._revision, self._source.get_revision()
                if self._revision != previous_revision or self._clock.get_monotonic() >= self._retry_at:
                    self._apply_bundle(self._source.load_bundle())
            except Exception as error:  # Whatever the cause, the old subjects may have been removed.
                self._apply_bundle(None, str(error))

    def unlock(self, asked_by: str) -> bool:
        requested_at = self._clock.get_monotonic()
        future = self.loop.submit_job(
            lambda controller: self.loop.is_recent(requested_at) and controller.unlock(asked_by)
        )
        try:
            return future.result(MAX_REQUEST_AGE_SECONDS)
        except TimeoutError:
            return not future.cancel() and future.result()

    def set_lockdown(self, source: LockdownSource, active: bool) -> None:
        ended = {source, LockdownSource.MQTT}
        self._update_overrides(lambda sources: sources | {source} if active else sources - ended)

    def accept_time(self, now: float) -> None:
        if self._clock.accept_time(now):
            self.record(Kind.NOTICE, Reason.CLOCK_SET, "from the site")

    def record(self, event_kind: str, reason: str, detail: str | None = None) -> None:
        kind = Kind(event_kind)
        if reason == Reason.SETTINGS_RESTORED:
            self._has_restored_settings, self._pins.is_wiring_known = True, False
        self.loop.post_job(lambda controller: controller.emit_event(kind, reason, detail))

    def capture_snapshot(self, max_side: int = 0) -> bytes | None:
        return self.recognizer.capture_snapshot(max_side) if self.recognizer else None

    def read_snapshot(self, snapshot_id: str) -> bytes | None:
        return self.snapshots.read_snapshot(snapshot_id)

    def show_enrollment(self, progress: float) -> None:
        self._feedback.show_enrollment(progress)

    def get_mode(self) -> Mode:
        return self._subject_index.rules.mode

    def get_subject_name(self, subject_id: str) -> str | None:
        subject = self._subject_index.by_id.get(subject_id)
        return subject.name if subject else None

    def subscribe(self, listener: Callable[[Event | None, Health], None]) -> None:
        def forward_notification(notification: Notification) -> None:
            item, health = notification
            if not isinstance(item, LockChange):
                listener(item, health)

        self.loop.listeners.append(forward_notification)

    def subscribe_snapshots(self, listener: Callable[[bytes], None]) -> None:
        self.snapshots.listeners.append(listener)

    def store_events(self, events: Sequence[Event] = (), lost_count: int = 0) -> None:
        """Persist `events`. Without arguments, retry failed writes."""
        with self._storage_lock:
            fault = self.audit_log.append_events(events, lost_count)
            if fault != self._storage_fault:
                self._storage_fault = fault
                self.loop.set_condition(Reason.STORAGE_FAULT, fault)

    def get_retention_days(self) -> int | None:
        return self._retention_days

    def _restore_state(self, lockout_counts: dict[str, int], controller: Controller) -> None:
        controller.use_store = ThreadedUseStore(self._used_entries, self.loop)
        controller.admission.lockouts.restore_counts(lockout_counts, self._clock.get_monotonic())
        controller.set_lockdown_overrides(self._overrides.sources)

    def _retry_face(self) -> None:
        if self.recognizer:
            self.recognizer.retry_face()

    def _update_overrides(
        self, update: Callable[[frozenset[LockdownSource]], frozenset[LockdownSource]]
    ) -> None:
        with self._override_lock:
            sources = update(self._overrides.sources)
            if sources != self._overrides.sources:
                future = self.loop.submit_job(lambda controller: controller.set_lockdown_overrides(sources))
                self._overrides.store_sources(sources)
                future.result(_JOB_TIMEOUT_SECONDS)

    def _apply_bundle(self, bundle: Bundle | None, fault: str | None = None) -> None:
        bundle_key = (bundle.site_id, bundle.door_id, bundle.serial) if bundle and bundle.serial else None
        if bundle_key and bundle_key == self._bundle_key:
            return  # Only the file has changed.
        empty_rules = Rules(lockdown=bool(fault) and self._subject_index.rules.lockdown)
        roster = Roster.from_bundle(bundle) if bundle else Roster(SubjectIndex(empty_rules))
        rules = roster.subject_index.rules
        used_keys = self._used_entries.list_keys(rules.subjects) if bundle else []
        conditions = {Reason.BUNDLE_FAULT: fault, **self._find_missing_inputs(rules.mode)}

        def apply_roster(controller: Controller) -> None:
            controller.admission.used_keys.update(used_keys)
            controller.set_roster(roster)
            self._pins.is_wiring_known = bool(bundle or fault) and not self._has_restored_settings
            for reason, detail in conditions.items():
                controller.conditions.set_detail(reason, detail)
            if bundle:
                controller.emit_event(Kind.NOTICE, Reason.BUNDLE_INSTALLED, _describe_bundle(bundle))

        self._subject_index = roster.subject_index
        future = self.loop.submit_job(apply_roster)
        if self.recognizer:
            needs_faces = (
                bundle and bundle.gallery.extractor_id and Method.FACE in METHODS_BY_MODE[rules.mode]
            )
            faces = (bundle.pipeline_config, bundle.gallery) if bundle and needs_faces else None
            self.recognizer.set_gallery(faces, roster.turn_policy)
        self.snapshots.set_subject_index(roster.subject_index, self._gallery_ids - roster.gallery_ids)
        self._gallery_ids = roster.gallery_ids
        future.result(_JOB_TIMEOUT_SECONDS)
        self._bundle_key = bundle_key
        self._retry_at = self._clock.get_monotonic() + _RELOAD_RETRY_SECONDS if fault else inf
        self._retention_days = bundle.retention_days if bundle else None

    def _find_missing_inputs(self, mode: Mode) -> dict[Reason, str | None]:
        """Return the detail of each fault for an input without which nobody can enter in `mode`."""
        required_methods = frozenset() if mode is Mode.ANY else METHODS_BY_MODE[mode]
        is_missing = {
            Reason.READER_MISSING: bool(required_methods - {Method.FACE}) and not self.has_reader,
            Reason.CAMERA_MISSING: Method.FACE in required_methods and self.recognizer is None,
        }
        return {reason: f"mode {mode}" if is_missing[reason] else None for reason in is_missing}


def _describe_bundle(bundle: Bundle) -> str:
    count = len(bundle.rules.subjects)
    people = "1 person" if count == 1 else f"{count} people"
    return f"{people}, bundle {bundle.serial}" if bundle.serial else people
