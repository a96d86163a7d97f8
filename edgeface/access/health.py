"""A door's current status. Field names are JSON keys of the wire protocol."""

from dataclasses import dataclass
from enum import StrEnum


class LockdownSource(StrEnum):
    BUNDLE = "bundle"
    SITE = "site"
    """Requested directly by the site, with no change of bundle."""
    MQTT = "mqtt"


@dataclass(frozen=True)
class Health:
    locked: bool
    door_open: bool | None
    """None without a door contact."""
    lockdown: bool
    alarms: tuple[str, ...]
    faults: tuple[str, ...]
    camera: str
    """One of: starting, ok, dark, fault, none."""
    clock_trusted: bool
    time: float
    paused_methods: tuple[str, ...] = ()
    """Values of `Method` that are in a lockout."""
    lockdown_sources: tuple[str, ...] = ()
    """Values of `LockdownSource`. The lockdown lasts until all of them have ended it."""
