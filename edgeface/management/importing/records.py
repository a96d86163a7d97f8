"""Parsing a table of people. An empty cell leaves the stored value unchanged, so it never widens access."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from edgeface.access.credentials import find_pin_weakness, hash_pin, normalize_pin
from edgeface.errors import EdgefaceError
from edgeface.management.dates import DateOrder, parse_date
from edgeface.management.importing import cells as cell_parsers
from edgeface.management.importing.cells import ErrorCollector, is_none, parse_boolean, unwrap_number
from edgeface.management.importing.columns import GROUP_PREFIX
from edgeface.management.importing.tables import Row, Table
from edgeface.management.progress import Progress
from edgeface.management.services.enrollment import HashedPhoto
from edgeface.management.services.people import PIN_KEYS, PersonUpdate
from edgeface.site.database import Site
from edgeface.site.groups import list_groups
from edgeface.site.name_keys import (
    MAX_NAME_LENGTH,
    build_external_key,
    build_name_key,
    clean_name,
    clean_text,
)

_EVERY_DOOR_WORDS = {"all doors", "every door"}
_ACTIVE_STATUSES = {"active", "enabled", "current", "employed", "aktiv", "actif", "activo"}
_INACTIVE_STATUSES = {
    *("inactive", "suspended", "disabled", "blocked", "banned", "revoked", "expired", "deactivated", "left"),
    *("leaver", "former", "terminated", "resigned", "retired", "on leave", "inaktiv", "inactif", "inactivo"),
}
_FOOTER = re.compile(r"(?:(?:grand |sub)?totals?|count)\b[\W\d]*|(?:exported|generated|printed)\b.*", re.I)


@dataclass(slots=True)
class PersonRecord:
    """What one row, or one person's photo files, says of a person."""

    name: str
    """Empty if the row has only an id."""
    external_id: str | None = None
    line: int = 0
    """0 for photo files, which never rename a person, and create one only if a photo is usable."""
    update: PersonUpdate = field(default_factory=PersonUpdate)
    all_doors: bool = False
    group_names: list[str] | None = None
    """Replaces the person's groups, unless None."""
    memberships: dict[str, bool] = field(default_factory=dict)
    """From yes/no columns, by group name."""
    consent: bool | None = None
    pin_weaknesses: dict[str, str] = field(default_factory=dict)
    """By key of `update`. A weak PIN is accepted only if the person already has it."""
    photo_names: list[str] = field(default_factory=list)
    photos: list[HashedPhoto] = field(default_factory=list)
    may_create: bool = True

    @property
    def has_access(self) -> bool:
        return self.all_doors or self.group_names is not None or bool(self.memberships)


def parse_records(
    site: Site, table: Table, date_order: DateOrder | None, progress: Progress
) -> list[PersonRecord]:
    """Return a record for each distinct row, or raise RowsError."""
    errors, records = ErrorCollector(), []
    group_keys = {build_name_key(group.name) for group in list_groups(site)}
    for row in table.rows:
        with errors.collect_errors(row.line):
            record = _parse_identity(row)
            if _FOOTER.fullmatch(record.name or record.external_id or ""):
                table.notes.append(f"Ignored line {row.line}, which is a total or a footer.")
            elif _register_record(errors, row, record):
                _parse_access(record, row.cells, group_keys)
                _parse_limits(record.update, row.cells, date_order)
                _parse_credentials(record, row.cells, "facility code" in table.fields)
                _parse_consent(record, row.cells, date_order)
                records.append(record)
    errors.raise_errors()
    _hash_pins(site, records, progress)
    return records


def _parse_identity(row: Row) -> PersonRecord:
    cells = row.cells
    external_id = clean_text(unwrap_number(cells.get("id", "")), "id") or None
    name = cells.get("name") or " ".join(
        cells.get(f"{part} name", "") for part in ("first", "middle", "last")
    )
    if "name" in cells and ("first name" in cells) != ("last name" in cells):
        # In "First name, Name" or "Name, Surname", the name column holds only the other part.
        part = cells.get("first name") or cells["last name"]
        if f" {build_name_key(part)} " not in f" {build_name_key(name).replace(',', ' ')} ":
            name = f"{part} {name}" if "first name" in cells else f"{name} {part}"
    name = clean_text(name, "name") if external_id else clean_name(name)
    photo_names = [text.strip() for text in re.split(r"[;|\r\n]", cells.get("photo", "")) if text.strip()]
    return PersonRecord(name, external_id, row.line, photo_names=photo_names)


def _register_record(errors: ErrorCollector, row: Row, record: PersonRecord) -> bool:
    if record.external_id:
        key = ("id", build_external_key(record.external_id))
        return errors.register_row(row, key, f"The id {record.external_id}")
    advice = "Keep one row, or give namesakes different values in an id column."
    return errors.register_row(row, build_name_key(record.name), record.name, advice)


def _parse_access(record: PersonRecord, cells: dict[str, str], group_keys: set[str]) -> None:
    record.memberships = {
        clean_name(key.removeprefix(GROUP_PREFIX)): parse_boolean(cell, key)
        for key, cell in cells.items()
        if key.startswith(GROUP_PREFIX)
    }
    if "groups" not in cells:
        return
    names = []
    for text in cells["groups"].splitlines():
        if len(text) <= MAX_NAME_LENGTH and build_name_key(text) in group_keys:
            names.append(clean_name(text))
        elif text.casefold() in _EVERY_DOOR_WORDS:
            record.all_doors = True
        elif not is_none(text):
            names += [clean_name(name) for name in re.split(r"[;,|]", text) if name.strip()]
    if record.all_doors and (names or record.memberships):
        raise EdgefaceError("The row gives both every door and groups. Keep one.")
    record.group_names = None if record.all_doors else names


def _parse_limits(update: PersonUpdate, cells: dict[str, str], date_order: DateOrder | None) -> None:
    """Where columns are combined, the most restrictive value applies."""

    def parse_days(cell: str) -> list[date]:
        return [parse_date(text, date_order) for text in cell.splitlines() if not is_none(text)]

    if cell := cells.get("first day"):
        update["first_day"] = max(parse_days(cell), default=None)
    if cell := cells.get("last day"):
        update["last_day"] = min(parse_days(cell), default=None)
    suspensions = [not _parse_status(text) for text in cells.get("active", "").splitlines()]
    suspensions += [_parse_suspension(text) for text in cells.get("suspended", "").splitlines()]
    if suspensions:
        update["suspended"] = any(suspensions)


def _is_status(text: str) -> bool:
    return text.casefold() in _ACTIVE_STATUSES or text.casefold() in _INACTIVE_STATUSES


def _parse_status(text: str) -> bool:
    """Return whether `text` means active."""
    if _is_status(text):
        return text.casefold() in _ACTIVE_STATUSES
    if not cell_parsers.is_boolean(text):
        raise EdgefaceError(f'The status "{text[:40]}" is unknown. Write active, inactive, yes or no.')
    return parse_boolean(text, "active")


def _parse_suspension(text: str) -> bool:
    return not _parse_status(text) if _is_status(text) else parse_boolean(text, "suspended")


def _parse_credentials(record: PersonRecord, cells: dict[str, str], has_facility_column: bool) -> None:
    """PINs stay in plain text until `_hash_pins`."""
    if cell := cells.get("cards"):
        facility_code = cells.get("facility code", "") if has_facility_column else None
        record.update["cards"] = cell_parsers.parse_cards(cell, facility_code)
    for key in PIN_KEYS:
        if cell := cells.get("pin" if key == "pin_hash" else "duress pin"):
            record.update[key] = pin = None if is_none(cell) else normalize_pin(unwrap_number(cell))
            if pin and (weakness := find_pin_weakness(pin)):
                record.pin_weaknesses[key] = weakness


def _parse_consent(record: PersonRecord, cells: dict[str, str], date_order: DateOrder | None) -> None:
    cell = cells.get("consent", "")
    if cell.casefold() in ("withdrawn", "refused", "declined"):
        record.consent = False
    elif cell_parsers.is_boolean(cell):
        record.consent = parse_boolean(cell, "consent")
    elif cell:
        record.update["consent_day"] = None if is_none(cell) else parse_date(cell, date_order)
    if "consent note" in cells and record.consent is not False:
        record.update["consent_note"] = clean_text(cells["consent note"], "note")


def _hash_pins(site: Site, records: Sequence[PersonRecord], progress: Progress) -> None:
    """Hash on every core, before the write lock is taken."""
    pins = list({pin for record in records for key in PIN_KEYS if (pin := record.update.get(key))})
    if not pins:
        return
    pool = ThreadPoolExecutor(os.process_cpu_count())
    try:
        hashes = pool.map(partial(hash_pin, salt=site.get_setting("pin_salt")), pins)
        hash_by_pin = dict(zip(pins, progress(hashes, "Hashing PINs", len(pins)), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    for record in records:
        for key in PIN_KEYS:
            if pin := record.update.get(key):
                record.update[key] = hash_by_pin[pin]
