"""The soak's inputs and observations. Times are on the terminal's accelerated monotonic clock."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import Any

UNLOCK_SECONDS = 1.0

type EventKey = tuple[str, float, str | None]


@dataclass
class Visit:
    method: str
    name: str | None
    is_authorized: bool
    start: float
    cause: str
    """The input command, or `clip NUMBER` for a face."""
    end: float = inf


@dataclass(frozen=True)
class Grant:
    """As the controller traced it, before it released the lock."""

    timestamp: float
    cause: str
    name: str | None


@dataclass
class Restriction:
    """From when the server reported it as delivered until it was lifted."""

    name: str | None
    """The removed person, or None for a lockdown."""
    start: float
    end: float = inf


@dataclass
class Record:
    visits: list[Visit] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    delivery_seconds: list[float] = field(default_factory=list)
    """For each restriction, the real time until the server reported it as delivered."""
    output_lines: list[tuple[float, dict[str, Any]]] = field(default_factory=list)
    kill_times: list[float] = field(default_factory=list)
    committed_events: set[EventKey] = field(default_factory=set)
    """The contents of the audit log just before each kill."""
    memory_samples: list[dict[str, float]] = field(default_factory=list)
    """Taken after the last kill."""
    idle_counts: list[dict[str, int]] = field(default_factory=list)
    """The descriptors and threads without visits or faults: after one round of faults, and at the end."""
    fault_counts: Counter[str] = field(default_factory=Counter)
