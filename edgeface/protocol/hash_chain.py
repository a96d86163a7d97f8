"""The hash chain of an audit log: building entries and verifying pages."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from edgeface.access.events import Event, Kind
from edgeface.access.reasons import Reason
from edgeface.storage.codec import Int64, MalformedError, decode_json

_MAX_MAGNITUDE = 5e10  # As a Unix time, it is within the range of `datetime`.


class Position(NamedTuple):
    """A position in one log. The digest covers every entry up to it."""

    sequence: Int64
    digest: str


class Entry(NamedTuple):
    sequence: Int64
    body: str
    digest: str

    @property
    def position(self) -> Position:
        return Position(self.sequence, self.digest)

    def is_successor_of(self, previous: Position) -> bool:
        return self == build_next_entry(previous, self.body)


@dataclass(frozen=True)
class Page:
    """The entries after the position `asked`. Field names are JSON keys of the wire protocol."""

    asked: Position | None
    start: Position
    """The predecessor of the first entry. It differs from `asked` if the log no longer contains that."""
    entries: tuple[Entry, ...]
    more: bool

    @property
    def end(self) -> Position:
        return self.entries[-1].position if self.entries else self.start

    def trim_to(self, position: Position | None) -> "Page | None":
        """Return the part after `position`, or None if the page does not contain it."""
        if position == self.asked:
            return self
        for count, current in enumerate((self.start, *(entry.position for entry in self.entries))):
            if current == position:
                return replace(self, asked=current, start=current, entries=self.entries[count:])
        return None


def serialize_event(event: Event) -> str:
    fields = asdict(
        event, dict_factory=lambda pairs: {key: value for key, value in pairs if value is not None}
    )
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=float)
    return text.encode(errors="replace").decode()  # A file name in a detail may not be valid Unicode.


def build_next_entry(previous: Position, body: str) -> Entry:
    sequence = previous.sequence + 1
    digest = hashlib.sha256(f"{previous.digest} {sequence} {body}".encode()).hexdigest()[:32]
    return Entry(sequence, body, digest)


def iter_verified_events(page: Page, now: float) -> Iterator[tuple[Position | None, Event]]:
    """Yield each position and event, with a fault for each corrupt entry and each gap in the chain."""

    def build_fault(reason: Reason, detail: str) -> Event:
        return Event(Kind.FAULT, now, clock_trusted=False, reason=reason, detail=detail)

    asked = page.asked.sequence if page.asked else 0
    if page.start.sequence > asked:
        yield None, build_fault(Reason.EVENTS_DROPPED, f"events {asked + 1} to {page.start.sequence}")
    elif page.asked not in (None, page.start):
        yield None, build_fault(Reason.LOG_REPLACED, f"event {asked} is no longer what was collected")

    previous = recomputed = page.start
    for entry in page.entries:
        is_after_gap = entry.sequence != previous.sequence + 1
        if is_after_gap:
            yield (
                None,
                build_fault(Reason.EVENTS_MISSING, f"events {previous.sequence + 1} to {entry.sequence - 1}"),
            )
        expected = build_next_entry(previous, entry.body)
        # If only the previous entry's digest is corrupt, this entry still follows from its body.
        is_verified = is_after_gap or entry == expected or entry.is_successor_of(recomputed)
        event = parse_event(entry) if is_verified else None
        yield entry.position, event or build_fault(Reason.EVENT_DAMAGED, f"event {entry.sequence}")
        previous, recomputed = entry.position, expected.position


def parse_event(entry: Entry) -> Event | None:
    """Return None if the body is malformed, or has a count that cannot be stored."""
    try:
        event = decode_json(Event, entry.body)
    except MalformedError:
        return None
    if not abs(event.at) < _MAX_MAGNITUDE:  # A wrong clock must not hide an alarm.
        event = replace(event, at=0.0, clock_trusted=False)
    counts = (event.face.gallery_size, event.face.track, event.face.tries) if event.face else (0,)
    return event if max(map(abs, counts)) < _MAX_MAGNITUDE else None
