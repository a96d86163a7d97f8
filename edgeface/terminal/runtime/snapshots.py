"""Camera images of bells, alarms and denials. Nothing is stored unless the door's rules enable it."""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgeface.access.decision import SubjectIndex
from edgeface.access.events import Event, Kind, Method
from edgeface.access.reasons import Reason
from edgeface.access.rules import Rules
from edgeface.storage.files import erase_file, write_private
from edgeface.terminal.runtime.sinks import EventSink, call_listeners

MAX_SNAPSHOT_COUNT = 500
_MAX_PENDING_CAPTURES = 8
_CAPTURE_TIMEOUT_SECONDS = 5.0
_SECONDS_PER_DAY = 86_400


class SnapshotRecorder:
    """Stores each image as ID[.SUBJECT_DIGEST...].jpg, naming the subjects whose removal erases it."""

    def __init__(self, directory: Path, capture_jpeg: Callable[[], bytes | None]) -> None:
        self.listeners: list[Callable[[bytes], None]] = []
        self._directory = directory
        self._capture_jpeg = capture_jpeg
        self._index = SubjectIndex(Rules())
        self._pending_ids: set[str] = set()
        self._condition = threading.Condition()
        self._sink: EventSink[Event] = EventSink(self._capture_batch)

    def set_subject_index(self, index: SubjectIndex, erased_face_ids: Collection[str] = ()) -> None:
        """Apply new rules. Erase every snapshot that they no longer allow, or of one of `erased_face_ids`."""
        with self._condition:
            self._index = index
            self._erase_snapshots_of_others(key for key in index.by_id if key not in erased_face_ids)
            self.prune_snapshots()

    def request_snapshot(self, event: Event) -> Event:
        """Return `event`, with a `snapshot_id` if a capture was queued for it. Never blocks."""
        is_denial = event.kind is Kind.DENIED and event.method is not Method.REMOTE
        is_eligible = is_denial or event.kind is Kind.ALARM or event.reason == Reason.BELL
        if (
            not (is_eligible and self._index.rules.snapshots)
            or len(self._pending_ids) >= _MAX_PENDING_CAPTURES
        ):
            return event
        snapshot_id = secrets.token_hex(8)
        event = replace(event, snapshot_id=snapshot_id)
        self._pending_ids.add(snapshot_id)
        self._sink.put(event)
        return event

    def read_snapshot(self, snapshot_id: str) -> bytes | None:
        """Return the JPEG, waiting for a capture in progress, or None if it does not exist."""
        with self._condition:
            self._condition.wait_for(lambda: snapshot_id not in self._pending_ids, _CAPTURE_TIMEOUT_SECONDS)
            for path in self._directory.glob("*.jpg"):
                if path.name.partition(".")[0] == snapshot_id:
                    return path.read_bytes()
        return None

    def prune_snapshots(self) -> None:
        """Erase the snapshots that are expired or over the count limit, or all if they are turned off."""
        with self._condition, suppress(OSError):
            rules = self._index.rules
            times = sorted(((path.stat().st_mtime, path) for path in self._directory.glob("*")), reverse=True)
            for rank, (stored_at, path) in enumerate(times):
                age_days = abs(time.time() - stored_at) / _SECONDS_PER_DAY
                is_current = rank < MAX_SNAPSHOT_COUNT and age_days < rules.snapshot_retention_days
                if not (is_current and rules.snapshots):
                    erase_file(path)

    def _erase_snapshots_of_others(self, subject_ids: Iterable[str]) -> None:
        with suppress(OSError):
            paths = list(self._directory.glob("*"))
            digests = set(map(_hash_subject_id, subject_ids)) if paths else set()
            for path in paths:
                if not digests.issuperset(path.name.split(".")[1:-1]):
                    erase_file(path)

    def _capture_batch(self, events: list[Event], _dropped_count: int) -> None:
        jpeg = self._capture_jpeg()
        with self._condition:
            allowed_events = [event for event in events if self._is_allowed(event)]
            if jpeg and allowed_events:
                self._store_image(jpeg, allowed_events)
            self._pending_ids.difference_update(event.snapshot_id for event in events)
            self._condition.notify_all()
        if jpeg and allowed_events:
            call_listeners(self.listeners, jpeg)

    def _is_allowed(self, event: Event) -> bool:
        """The rules may have changed since the request."""
        return self._index.rules.snapshots and self._index.by_id.keys() >= _get_subject_ids(event)

    def _store_image(self, jpeg: bytes, events: list[Event]) -> None:
        with suppress(OSError):  # The audit log reports a full disk.
            self._directory.mkdir(mode=0o700, exist_ok=True)
            # One image serves the whole batch, so it may show the subject of any of its events.
            digests = sorted({_hash_subject_id(key) for event in events for key in _get_subject_ids(event)})
            for event in events:
                write_private(self._directory / ".".join([str(event.snapshot_id), *digests, "jpg"]), jpeg)
        self.prune_snapshots()


def _get_subject_ids(event: Event) -> set[str]:
    """A refused face is linked to its nearest subject, who may be the person in the image."""
    return set(filter(None, (event.subject_id, event.face.nearest_id if event.face else None)))


def _hash_subject_id(subject_id: str) -> str:
    return hashlib.sha256(subject_id.encode()).hexdigest()[:12]
