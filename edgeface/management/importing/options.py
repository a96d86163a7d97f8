"""The operator's choices for one import."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edgeface.management.dates import DateOrder
from edgeface.management.services.people import PersonUpdate


@dataclass(frozen=True)
class ImportOptions:
    column_fields: Mapping[str, str] = field(default_factory=dict)
    """By heading: a field, `ignore`, or `group:NAME` for a yes/no column."""
    date_order: DateOrder | None = None
    encoding: str | None = None
    sheet_name: str | None = None
    readmit: bool = False
    """Allows the import to undo a removal, a suspension, a withdrawal or a revoked credential."""
    trust: bool = False
    """Keeps photos that seem to show someone else."""
    defaults: PersonUpdate = field(default_factory=PersonUpdate)
    """Access and consent for everyone in a photo directory, or for new people whose row gives none."""
    allow_external_photos: bool = False
    """Allows a photo column to name files outside the spreadsheet's directory. Unsafe for an upload."""
