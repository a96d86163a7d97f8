"""The result of enrolling each photo. Free of OpenCV."""

from dataclasses import dataclass, field
from enum import StrEnum


class EnrollmentStatus(StrEnum):
    ENROLLED = "enrolled"
    KNOWN = "already enrolled"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class PhotoResult:
    label: str
    status: EnrollmentStatus
    cause: str = ""
    quality: float | None = None

    def __str__(self) -> str:
        if self.cause:
            return f"{self.status}: {self.cause}"
        return self.status if self.quality is None else f"{self.status} (quality {self.quality:.2f})"


@dataclass
class Enrollment:
    name: str
    subject_id: str | None = None
    """None if the person is new and no photo was usable."""
    results: list[PhotoResult] = field(default_factory=list)

    def count(self, status: EnrollmentStatus) -> int:
        return sum(result.status is status for result in self.results)

    @property
    def failed(self) -> bool:
        return self.count(EnrollmentStatus.REFUSED) == len(self.results)
