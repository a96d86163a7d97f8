"""A disposable copy of a benchmark site, with one real door, and the values of the cases' placeholders."""

import random
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgeface.management.services.doors import pair_door, sync_now
from edgeface.protocol.audit_log import AuditLog
from edgeface.site.database import Site
from edgeface.site.doors import list_doors, update_pairing
from edgeface.site.people import list_people
from tools.benchmarks.management.sites import Size, build_name, generate_events
from tools.harness.terminal import Terminal
from tools.stress.server import WebhookReceiver

PASSWORD = "benchmark password"
_QUERIES = {
    "person": "SELECT id FROM subjects WHERE ? IN (external_id, name)",
    "photo": "SELECT samples.id FROM samples JOIN subjects ON subjects.id = subject_id WHERE external_id = ?",
    "group": "SELECT id FROM groups WHERE name = ?",
    "schedule": "SELECT id FROM schedules WHERE name = ?",
    "account": "SELECT id FROM accounts WHERE name = ?",
    "token": "SELECT id FROM api_tokens WHERE name = ?",
    "event": "SELECT id FROM events WHERE reason = ? ORDER BY id DESC LIMIT 1",
    "alarm": "SELECT event_id FROM open_alarms ORDER BY event_id LIMIT 1 OFFSET ?",
}


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class _Lookup:
    get_value: Callable[[str], object]

    def __getitem__(self, key: str) -> object:
        return self.get_value(key)


class Workspace:
    """`{person[E7]}` in a case stands for that person's id, and likewise for each key of _QUERIES."""

    def __init__(self, site: Site, terminal: Terminal, values: dict[str, object]) -> None:
        self.site, self.terminal, self.directory = site, terminal, site.directory.parent
        self.values = values | {name: self._create_lookup(query) for name, query in _QUERIES.items()}

    def _create_lookup(self, query: str) -> _Lookup:
        return _Lookup(lambda key: self.site.db.execute(query, (key,)).fetchall()[0][0])

    def expand_placeholders(self, text: str) -> str:
        if "{code}" in text:
            self.values["code"] = self.terminal.create_code()
        return text.format_map(self.values)

    def append_door_events(self, count: int) -> None:
        """Add events to the real door's log, for the next sync to collect."""
        # No guests, because a single-use entry would leave every door with an undelivered change.
        subject_ids = [person.id for person in list_people(self.site) if person.valid_until is None]
        extractor_id = self.site.get_setting("extractor_id")
        events = generate_events(random.Random(1), subject_ids, extractor_id, [time.time()] * count)
        AuditLog(self.terminal.door_state.audit_path).append(events)


@contextmanager
def open_workspace(input_directory: Path, size: Size) -> Iterator[Workspace]:
    """`Door 0` holds everyone and is a real process. The other doors are up to date, and unreachable."""
    with (
        tempfile.TemporaryDirectory(dir=input_directory.parent) as directory,
        Site.open(shutil.copytree(input_directory / "site", Path(directory, "site"))) as site,
        Terminal(Path(directory, "door"), camera=input_directory / "camera", config="") as terminal,
        WebhookReceiver() as webhook,
        socket.socket() as closed_socket,
    ):
        closed_socket.bind(("127.0.0.1", 0))  # It never listens, so connections are refused.
        closed_address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        with site.write():
            for door in list_doors(site):
                update_pairing(site, door.id, address=closed_address)
        pair_door(site, "Door 0", terminal.address, terminal.create_code(), replace=True)
        sync_now(site, ["d0"])
        Path(directory, "usb").mkdir()
        values: dict[str, object] = {
            "inputs": input_directory,
            "work": directory,
            "address": terminal.address,
            "closed_address": closed_address,
            "webhook": webhook.url,
            "password": PASSWORD,
            "first_name": build_name(7)[0],
            "middle_event": size.event_count // 2,
            "last_offset": size.person_count - 20,
        }
        yield Workspace(site, terminal, values)
