"""The results that a check yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from edgeface.terminal.config import Config

SYNC_FIX = "Run `edgeface-enroll sync` on the laptop."


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    """The door works, but less well than it could."""
    FAULT = "FAULT"


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    fix: str = ""


type Findings = Iterator[Finding]
type Check = Callable[[Config], Findings]
