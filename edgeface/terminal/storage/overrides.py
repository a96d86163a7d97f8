"""Restrictions that arise at the door and outlast a restart: lockdowns, lockouts and used guest entries."""

import logging
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress

from edgeface.access.health import LockdownSource
from edgeface.access.rules import Subject
from edgeface.storage.codec import MalformedError, decode_json, encode_json
from edgeface.storage.files import rename_durably, write_private
from edgeface.terminal.storage.state import DoorState

MAX_USED_KEYS = 10_000
_OVERRIDE_SOURCES = (LockdownSource.SITE, LockdownSource.MQTT)


class LockdownOverrides:
    """Each active source is an empty file, which needs no data block and so can be made on a full disk."""

    def __init__(self, state: DoorState) -> None:
        self._paths = {source: state.get_lockdown_path(source) for source in _OVERRIDE_SOURCES}
        self.sources = frozenset(source for source, path in self._paths.items() if path.exists())

    def store_sources(self, sources: Collection[LockdownSource]) -> None:
        """Replace `sources`. If the disk refuses, they still apply until the next restart."""
        self.sources = frozenset(sources)
        for source, path in self._paths.items():
            try:
                if source in sources:
                    path.touch(mode=0o600)
                    rename_durably(path, path)  # Flushes the directory entry.
                else:
                    path.unlink(missing_ok=True)
            except OSError as error:
                logging.getLogger(__name__).warning("Failed to update %s: %s", path, error)


def load_lockout_counts(state: DoorState) -> dict[str, int]:
    with suppress(MalformedError, OSError):
        return decode_json(dict[str, int], state.lockouts_path.read_bytes())
    return {}


def store_lockout_counts(state: DoorState, counts: dict[str, int]) -> None:
    with suppress(OSError):  # The audit log reports a full disk, and the buckets still apply in memory.
        write_private(state.lockouts_path, encode_json(counts))


class UsedEntries:
    """The `Subject.use_key` of each single-use entry that has been granted, oldest first. Thread-safe."""

    def __init__(self, state: DoorState) -> None:
        self._path = state.used_entries_path
        self._lock = threading.Lock()
        self._keys: list[str] = []
        self._is_damaged = False
        try:
            with suppress(FileNotFoundError):
                self._keys = decode_json(list[str], self._path.read_bytes())
        except (MalformedError, OSError):
            self._is_damaged = True

    def list_keys(self, subjects: Iterable[Subject]) -> list[str]:
        """Return the used keys. If the file was unreadable, every single-use one of `subjects` is used."""
        with self._lock:
            if self._is_damaged:
                self._is_damaged = False
                self._keys = [subject.use_key for subject in subjects if subject.single_use]
                self._write_keys()
            return list(self._keys)

    def set_used(self, use_key: str, is_used: bool) -> bool:
        """Add or remove `use_key`, and return whether that is on disk."""
        with self._lock:
            other_keys = [key for key in self._keys if key != use_key]
            self._keys = [*other_keys, use_key][-MAX_USED_KEYS:] if is_used else other_keys
            return self._write_keys()

    def _write_keys(self) -> bool:
        try:
            write_private(self._path, encode_json(self._keys))
        except OSError:
            return False
        return True
