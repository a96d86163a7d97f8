"""The interface of a running door, for the sync API and MQTT. Every method is thread-safe."""

from collections.abc import Callable
from typing import Protocol

from edgeface.access.events import Event
from edgeface.access.health import Health, LockdownSource
from edgeface.protocol.bundle import Bundle


class DoorInterface(Protocol):
    def get_health(self) -> Health: ...

    def install(self, store_bundle: Callable[[], Bundle]) -> None:
        """Call `store_bundle`, which verifies and stores a bundle, and return once that is in force."""

    def unlock(self, asked_by: str) -> bool:
        """Release the lock for the unlock time, and log `asked_by`. Return False if the door refused."""

    def set_lockdown(self, source: LockdownSource, active: bool) -> None:
        """Start or end the lockdown of `source`, SITE or MQTT. Ending the site's also ends MQTT's."""

    def accept_time(self, now: float) -> None:
        """Offer the site's Unix time, for a door that has no time source of its own."""

    def record(self, event_kind: str, reason: str, detail: str | None = None) -> None:
        """Add a notice or a fault to the audit log, timestamped by the door's clock."""

    def capture_snapshot(self) -> bytes | None:
        """Return the camera's newest frame as a JPEG, or None if there is none."""

    def read_snapshot(self, snapshot_id: str) -> bytes | None:
        """Return the JPEG of an `Event.snapshot_id`, or None. Waits for a capture in progress."""

    def show_enrollment(self, progress: float) -> None:
        """Show on the screen the `progress`, from 0 to 1, of an enrollment through the door's camera."""

    def get_subject_name(self, subject_id: str) -> str | None: ...

    def subscribe(self, listener: Callable[[Event | None, Health], None]) -> None:
        """Call `listener` with each event, and with None for each change of health. It must not block."""

    def subscribe_snapshots(self, listener: Callable[[bytes], None]) -> None:
        """Call `listener` with the JPEG of each stored snapshot. It must not block."""
