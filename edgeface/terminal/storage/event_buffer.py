"""Keeps events that the audit log cannot take, as on a full disk, available to sync and across a restart."""

import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.protocol.audit_log import MAX_PAGE_ENTRIES, AuditLog
from edgeface.protocol.hash_chain import Page, Position, build_next_entry, serialize_event
from edgeface.storage.codec import MalformedError, decode_json
from edgeface.storage.files import flush_to_disk, get_file_signature, write_private
from edgeface.terminal.storage.state import DoorState

MAX_PENDING_EVENTS = 10_000
SPILL_FILE_BYTES = 2**18
_ALARM_HEADROOM = 1_000


class BufferedAuditLog:
    """An AuditLog with a buffer of pending events. Thread-safe.

    The buffer is mirrored to a spill file, which is allocated in advance and overwritten in place: the
    number of events on the first line, then as many events as fit, one a line.
    """

    def __init__(self, state: DoorState, max_pending_events: int = MAX_PENDING_EVENTS) -> None:
        self.log = AuditLog(state.audit_path)
        self.on_append: Callable[[], None] = lambda: None
        """Called once new events can be read."""
        self._spill_path = state.spill_path
        self._max_pending_events = max_pending_events
        self._pending: list[Event] = []
        self._head: Position | None = None
        self._lost_count = 0
        self._spilled_count = 0
        self._is_spill_file_loaded = False
        self._lock = threading.Lock()

    def append_events(self, events: Sequence[Event] = (), lost_count: int = 0) -> str | None:
        """Write the pending events and then `events`. Return the error message if they remain pending."""
        error_message = self._write_events(events, lost_count)
        if events:
            self.on_append()
        return error_message

    def _write_events(self, events: Sequence[Event], lost_count: int) -> str | None:
        with self._lock:
            if not self._is_spill_file_loaded:
                self._is_spill_file_loaded = True
                self._load_spill_file()
                self._allocate_spill_file()
            self._lost_count += lost_count
            for event in events:
                # The newest are dropped, because the site may already hold the oldest as part of the chain.
                limit = self._max_pending_events + _ALARM_HEADROOM * (event.kind is Kind.ALARM)
                if len(self._pending) < limit:
                    self._pending.append(event)
                else:
                    self._lost_count += 1
            try:
                if self._pending or self._lost_count:
                    self._head = self.log.append([*self._pending, *_build_loss_events(self._lost_count)])
            except Exception as error:  # The door must keep running, whatever the cause.
                self._write_spill_file()
                return str(error)
            self._clear_pending()
            self._allocate_spill_file()
            return None

    def discard_pending(self) -> None:
        with self._lock:
            self._clear_pending()

    def get_revision(self) -> tuple[int, ...]:
        """Return a value that changes with each new event, also one written by another process."""
        return (*get_file_signature(self.log.path), len(self._pending))

    def read_page(self, position: Position | None) -> Page:
        """As `AuditLog.read_page`. Pending events appear with the positions that they will have on disk."""
        with self._lock:
            if not self._pending:
                return self.log.read_page(position)
            positions, entries = [self._read_head()], []
            for event in self._pending:
                entries.append(build_next_entry(positions[-1], serialize_event(event)))
                positions.append(entries[-1].position)
            if position is None or position not in positions:
                return replace(self.log.read_page(position), more=True)
        remaining = entries[positions.index(position) :]
        return Page(
            position, position, tuple(remaining[:MAX_PAGE_ENTRIES]), len(remaining) > MAX_PAGE_ENTRIES
        )

    def _read_head(self) -> Position:
        """If the file is unreadable too, the last known head still serves a site that is up to date."""
        try:
            return self.log.read_head()
        except (sqlite3.Error, OSError):
            if self._head is None:
                raise
            return self._head

    def _clear_pending(self) -> None:
        self._pending, self._lost_count = [], 0
        self._write_spill_file()

    def _allocate_spill_file(self) -> None:
        """Checked after every write, because unpairing erases the file."""
        with suppress(OSError):
            if not self._spill_path.exists():
                write_private(self._spill_path, bytes(SPILL_FILE_BYTES))

    def _load_spill_file(self) -> None:
        with suppress(OSError):
            header, *lines = self._spill_path.read_bytes().partition(b"\0")[0].split(b"\n")
            if header.isdigit() and len(header) < 20:
                for line in lines:
                    with suppress(MalformedError):
                        self._pending.append(decode_json(Event, line))
                self._spilled_count = int(header)
                self._pending += _build_loss_events(self._spilled_count - len(self._pending))

    def _write_spill_file(self) -> None:
        event_count = len(self._pending) + self._lost_count
        if event_count == self._spilled_count:
            return
        lines = [serialize_event(event).encode() for event in self._pending]
        if sum(len(line) + 1 for line in lines) > SPILL_FILE_BYTES - 20:
            alarms_first = sorted(self._pending, key=lambda event: event.kind is not Kind.ALARM)
            lines = [serialize_event(event).encode() for event in alarms_first]
        content = b"\n".join([b"%d" % event_count, *lines]) if event_count else b""
        with suppress(OSError), self._spill_path.open("r+b", buffering=0) as file:
            file.write(content[:SPILL_FILE_BYTES].ljust(SPILL_FILE_BYTES, b"\0"))
            flush_to_disk(file)
            self._spilled_count = event_count


def _build_loss_events(lost_count: int) -> list[Event]:
    if lost_count <= 0:
        return []
    return [Event(Kind.FAULT, time.time(), False, reason=Reason.EVENTS_LOST, detail=str(lost_count))]
