"""One door's rules: who may enter, by which method and when. Field names are the bundle's JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from edgeface.access.events import Method

DEFAULT_SNAPSHOT_RETENTION_DAYS = 7


class Mode(StrEnum):
    FACE = "face"
    CARD = "card"
    PIN = "pin"
    ANY = "any"
    FACE_AND_CARD = "face+card"
    FACE_AND_PIN = "face+pin"


METHODS_BY_MODE = {
    Mode.FACE: frozenset({Method.FACE}),
    Mode.CARD: frozenset({Method.CARD}),
    Mode.PIN: frozenset({Method.PIN}),
    Mode.ANY: frozenset({Method.FACE, Method.CARD, Method.PIN}),
    Mode.FACE_AND_CARD: frozenset({Method.FACE, Method.CARD}),
    Mode.FACE_AND_PIN: frozenset({Method.FACE, Method.PIN}),
}
TWO_FACTOR_MODES = frozenset({Mode.FACE_AND_CARD, Mode.FACE_AND_PIN})


def list_method_combinations(mode: Mode) -> tuple[frozenset[Method], ...]:
    """Return each minimal set of methods that opens a door in `mode`."""
    methods = METHODS_BY_MODE[mode]
    if mode in TWO_FACTOR_MODES:
        return (methods,)
    return tuple(frozenset({method}) for method in Method if method in methods)


@dataclass(frozen=True)
class Span:
    """Minutes after local midnight, with Monday as weekday 0. If `end <= start` it ends on the next day."""

    weekday: int
    start: int
    end: int


@dataclass(frozen=True)
class Schedule:
    spans: tuple[Span, ...]
    on_holidays: bool = False


@dataclass(frozen=True, slots=True)
class Subject:
    id: str
    name: str
    schedules: tuple[str, ...] | None = None
    """Keys of `Rules.schedules`, any of which grants access. None grants it at any time."""
    cards: tuple[str, ...] = ()
    pin_hash: str | None = None
    duress_hash: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    suspended: bool = False
    valid_from: float | None = None
    """Unix time, inclusive."""
    valid_until: float | None = None
    """Unix time, exclusive."""
    single_use: bool = False

    @property
    def has_guest_limits(self) -> bool:
        return self.single_use or self.valid_from is not None or self.valid_until is not None

    @property
    def use_key(self) -> str:
        """Identifies a single-use entry. A guest who is invited again keeps their id, with a new start."""
        return f"{self.id} {self.valid_from}"


@dataclass(frozen=True)
class Rules:
    subjects: tuple[Subject, ...] = ()
    time_zone: str = "UTC"
    mode: Mode = Mode.ANY
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    holidays: frozenset[date] = frozenset()
    unlocked_hours: Schedule | None = None
    lockdown: bool = False
    pin_salt: str = ""
    """One for the whole site, so that a typed PIN costs one scrypt hash and not one for each subject."""
    skip_turn: bool = False
    """Accept a face alone without a head turn if the scene check and the passive check both passed."""
    snapshots: bool = False
    snapshot_retention_days: int = DEFAULT_SNAPSHOT_RETENTION_DAYS
