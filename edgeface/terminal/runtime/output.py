"""A door's events as lines of text or JSON."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.access.reasons import describe_reason
from edgeface.commandline import print_json, print_message
from edgeface.terminal.runtime.controller import LockChange

type NameLookup = Callable[[str], str | None]


def describe_event(item: Event | LockChange, get_name: NameLookup) -> str:
    if isinstance(item, LockChange):
        return "locked" if item.locked else "unlocked"
    name = get_name(item.subject_id) if item.subject_id else None
    method = f"by {item.method.replace('_', ' ')}" if item.method else None
    subject_text = " ".join(filter(None, (name, method)))
    notes = [item.detail] if item.detail else []
    if item.face and item.face.score is not None and item.method == "face":
        notes.append(f"score {item.face.score:.3f}, threshold {item.face.threshold:.3f}")
    if not item.clock_trusted and item.kind in (Kind.GRANTED, Kind.DENIED):
        notes.append("clock not trusted")
    text = ": ".join(filter(None, (subject_text, describe_reason(item.reason))))
    return f"{item.kind:<8} {text}" + (f" ({'; '.join(notes)})" if notes else "")


def to_json(item: Event | LockChange, get_name: NameLookup) -> dict[str, object]:
    if isinstance(item, LockChange):
        return {"event": describe_event(item, get_name), "at": item.at}
    fields = asdict(item)
    face = fields.pop("face") or {}
    name = get_name(item.subject_id) if item.subject_id else None
    return {"event": fields.pop("kind"), "name": name, **fields, **face}


class Printer:
    """A running door's standard output."""

    def __init__(self, get_name: NameLookup, as_json: bool) -> None:
        self._get_name = get_name
        self._as_json = as_json
        self._camera = "none"
        self._print_lock = threading.Lock()

    def print_ready(self, address: str, port: int | None) -> None:
        address_text = "" if port is None else f", listening on {address.rpartition(':')[0]}:{port}"
        with suppress(OSError):
            self._print_line({"event": "ready", "port": port}, time.time(), f"ready{address_text}")

    def print_preview(self, url: str) -> None:
        with suppress(OSError):
            self._print_line({"event": "preview", "url": url}, time.time(), f"preview  {url}")

    def print_notification(self, notification: tuple[Event | LockChange | None, Health]) -> None:
        item, health = notification
        if item is not None:
            self._print_line(to_json(item, self._get_name), item.at, describe_event(item, self._get_name))
        elif health.camera != self._camera:
            self._camera = health.camera
            self._print_line(
                {"event": "camera", "state": health.camera}, health.time, f"camera   {health.camera}"
            )

    def _print_line(self, fields: dict[str, object], at: float, text: str) -> None:
        with self._print_lock:
            if self._as_json:
                print_json(fields)
            else:
                print_message(f"{datetime.fromtimestamp(at):%H:%M:%S}  {text}")
