"""What an import changes, by name."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from edgeface.management.services.photo_results import EnrollmentStatus, PhotoResult


class Action(StrEnum):
    ADD = "add"
    CHANGE = "change"
    SKIP = "skip"
    UNCHANGED = "unchanged"


@dataclass(frozen=True, slots=True)
class PlanEntry:
    name: str
    """A person, a rule or a file."""
    action: Action
    details: tuple[str, ...] = ()
    photo_results: tuple[PhotoResult, ...] = ()
    is_restriction: bool = False
    needs_readmit: bool = False
    """True if `ImportOptions.readmit` would apply more of this entry."""
    subject_id: str | None = None

    def count_photos(self, status: EnrollmentStatus) -> int:
        return sum(result.status is status for result in self.photo_results)

    def __str__(self) -> str:
        return f"{self.action} {self.name}{': ' * bool(self.details)}{'; '.join(self.details)}"


@dataclass(frozen=True)
class ImportPlan:
    kind: str
    """people, groups, schedules, holidays or doors."""
    entries: list[PlanEntry]
    notes: list[str]

    @property
    def needs_confirmation(self) -> bool:
        """Whether the import changes a person or a rule that already exists."""
        return any(entry.action is Action.CHANGE for entry in self.entries)

    @property
    def has_changes(self) -> bool:
        return any(entry.action in (Action.ADD, Action.CHANGE) for entry in self.entries)

    @property
    def summary(self) -> str:
        counts = Counter(entry.action for entry in self.entries)
        summary = (
            f"{self.kind.capitalize()}: {counts[Action.ADD]:,} added, {counts[Action.CHANGE]:,} changed, "
            f"{counts[Action.UNCHANGED]:,} unchanged, {counts[Action.SKIP]:,} skipped."
        )
        photo_counts = Counter(result.status for entry in self.entries for result in entry.photo_results)
        if not photo_counts:
            return summary
        totals = ", ".join(f"{photo_counts[status]:,} {status}" for status in EnrollmentStatus)
        return f"{summary} Photos: {totals}."

    @property
    def fingerprint(self) -> str:
        """Equal for two plans that make the same changes to the same people."""
        existing_ids = [entry.subject_id for entry in self.entries if entry.action is Action.CHANGE]
        return hashlib.sha256(ascii((self.format_lines(), existing_ids)).encode()).hexdigest()

    def format_lines(self) -> list[str]:
        """Return a line for each entry with something to report, then the notes and the summary."""
        entries = (entry for entry in self.entries if entry.action is not Action.UNCHANGED or entry.details)
        return [*map(str, entries), *self.notes, self.summary]
