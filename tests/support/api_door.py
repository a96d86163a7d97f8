"""A door's real API and storage in this process, over TLS on loopback, with a stub for its controller."""

import time
from contextlib import contextmanager
from dataclasses import replace

from edgeface.access.events import Event, Kind
from edgeface.access.health import Health
from edgeface.management.sync.client import DoorClient, load_site_identity
from edgeface.management.sync.network import sync_doors
from edgeface.management.sync.pairing import add_door
from edgeface.protocol.audit_log import AuditLog
from edgeface.site.doors import get_door_by_name
from edgeface.site.events import iter_events
from edgeface.terminal.storage.pairing import create_pairing_code
from edgeface.terminal.storage.state import DoorState
from edgeface.terminal.sync.api import serve_api


class ApiDoor:
    """Implements `DoorInterface` by recording the calls."""

    def __init__(self, directory):
        self.state = DoorState(directory)
        self.log = AuditLog(self.state.audit_path)
        self.in_force = None
        self.recorded = []
        self.snapshots = {}
        self.health_overrides = {}
        self.lockdown_sources = set()
        self.port = 0

    def start(self):
        self._server = serve_api(self.state, self, "127.0.0.1", self.port)
        self.port = self._server.port
        self.address = f"127.0.0.1:{self.port}"
        return self

    def stop(self):
        self._server.stop()

    @contextmanager
    def pause_server(self):
        self.stop()
        yield
        self.start()

    def create_code(self, seconds=600):
        return str(create_pairing_code(self.state, seconds))

    def pair(self, site, name="front", **options):
        return add_door(site, name, self.address, self.create_code(), **options)

    def append_notices(self, *details):
        self.log.append(make_notices(*details))

    def get_names(self):
        """Return the names of the subjects in the stored bundle."""
        return get_subject_names(self.state.load_bundle())

    def get_health(self):
        sources = self.lockdown_sources | (
            {"bundle"} if self.in_force and self.in_force.rules.lockdown else set()
        )
        health = Health(
            True, None, bool(sources), (), (), "none", True, time.time(), (), tuple(sorted(sources))
        )
        return replace(health, **self.health_overrides)

    def install(self, store_bundle):
        self.in_force = store_bundle()

    def set_lockdown(self, source, active):
        self.lockdown_sources = self.lockdown_sources | {source} if active else set()

    def accept_time(self, now):
        self.offered_time = now

    def record(self, event_kind, reason, detail=None):
        self.recorded.append(reason)

    def capture_snapshot(self):
        return None

    def read_snapshot(self, snapshot_id):
        return self.snapshots.get(snapshot_id)

    def subscribe(self, listener):
        pass


def make_notices(*details, at=None):
    return [Event(Kind.NOTICE, at or time.time(), detail=str(detail)) for detail in details]


def get_subject_names(bundle):
    return {subject.name for subject in bundle.rules.subjects} if bundle else set()


def sync_all(site, **options):
    """Map each door's name to its last SyncResult."""
    return {result.door: result for result in sync_doors(site, **options)}


def create_client(site, name="front"):
    return DoorClient(get_door_by_name(site, name), load_site_identity(site))


def list_collected(site):
    """Return each event's reason, or else its detail, in the order of collection."""
    site_events = sorted(iter_events(site), key=lambda site_event: site_event.id)
    return [site_event.event.reason or site_event.event.detail for site_event in site_events]


def corrupt_byte(path, index):
    content = bytearray(path.read_bytes())
    content[index] ^= 0x01
    path.write_bytes(content)


def find_files_containing(directory, needle):
    return [path for path in directory.rglob("*") if path.is_file() and needle in path.read_bytes()]
