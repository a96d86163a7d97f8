"""Applying person records to the site, inside the importer's transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edgeface.access.credentials import CredentialError, parse_card_number
from edgeface.errors import EdgefaceError
from edgeface.management.dates import get_today
from edgeface.management.importing.cells import ErrorCollector
from edgeface.management.importing.differences import describe_changes, describe_new_person
from edgeface.management.importing.matching import Match, match_records
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import Action, PlanEntry
from edgeface.management.importing.records import PersonRecord
from edgeface.management.services import enrollment
from edgeface.management.services import people as people_service
from edgeface.management.services.enrollment import HashedPhoto
from edgeface.management.services.groups import create_group
from edgeface.management.services.people import PIN_KEYS, PersonUpdate
from edgeface.management.services.photo_results import EnrollmentStatus, PhotoResult
from edgeface.site import credentials, faces, groups, people
from edgeface.site.database import Site
from edgeface.site.name_keys import build_compact_key, build_name_key
from edgeface.site.people import Person, format_label
from edgeface.site.retired_identifiers import IdentifierKind, RetiredIdentifiers
from edgeface.vision.pipeline_config import PipelineConfig

_MAX_NAMES_IN_NOTE = 20


def find_skip_reason(record: PersonRecord, match: Match, readmit: bool) -> str:
    """Return why importing `record` would undo a removal or a suspension, or an empty string."""
    if readmit:
        return ""
    is_suspended = match.person and match.person.suspended and not record.update.get("suspended")
    return match.removal or ("is suspended" if is_suspended else "")


def list_pending_photos(site: Site, records: Sequence[PersonRecord], readmit: bool) -> list[HashedPhoto]:
    """Return the photos that may be enrolled. The others are never decoded."""
    photos = []
    for record, match in zip(records, match_records(site, records), strict=True):
        person = match.person
        is_withdrawn = record.consent is False or (person and person.consent_withdrawn and not readmit)
        if is_withdrawn or match.error or find_skip_reason(record, match, readmit):
            continue
        if person or record.may_create:
            known_digests = faces.get_digests(site, person.id) if person else set()
            photos += [photo for photo in record.photos if photo.digest not in known_digests]
    return photos


@dataclass(slots=True)
class _Change:
    """The part of a record that is applied."""

    record: PersonRecord
    old: Person | None
    update: PersonUpdate
    photos: list[HashedPhoto]
    withheld: list[str] = field(default_factory=list)
    """What is not applied unless the operator readmits."""


class PeopleImport:
    """One pass over the records. With `store_photos` False, photos are evaluated but not written."""

    def __init__(
        self,
        site: Site,
        pipeline_config: PipelineConfig,
        options: ImportOptions,
        *,
        has_group_column: bool,
        store_photos: bool,
    ) -> None:
        self._site, self._pipeline_config, self._options = site, pipeline_config, options
        self._store_photos = store_photos
        self._retired = RetiredIdentifiers(site)
        self._today = get_today(site)
        self._group_ids = {build_name_key(group.name): group.id for group in groups.list_groups(site)}
        self._default_group_ids: list[str] | None = [] if self._group_ids or has_group_column else None
        self._doorless_labels: list[str] = []
        self.notes: list[str] = []

    def apply_records(self, records: Sequence[PersonRecord]) -> list[PlanEntry]:
        """Return an entry for each record, or raise RowsError."""
        errors = ErrorCollector()
        steps: list[_Change | PlanEntry] = []
        for record, match in zip(records, match_records(self._site, records), strict=True):
            with errors.collect_errors(record.line):
                steps.append(self._prepare_change(record, match))
        # Cards are revoked first, so that one can move from a later row to an earlier one.
        for step in steps:
            if isinstance(step, _Change):
                self._revoke_cards(step)
        entries = []
        for step in steps:
            with errors.collect_errors(step.record.line if isinstance(step, _Change) else 0):
                entries.append(self._apply_change(step) if isinstance(step, _Change) else step)
        errors.raise_errors()
        if labels := self._doorless_labels:
            excess_count = len(labels) - _MAX_NAMES_IN_NOTE
            suffix = f" and {excess_count:,} more" if excess_count > 0 else ""
            self.notes.append(f"New people with no door: {', '.join(labels[:_MAX_NAMES_IN_NOTE])}{suffix}.")
        return entries

    def _prepare_change(self, record: PersonRecord, match: Match) -> _Change | PlanEntry:
        old = match.person
        label = format_label(record.name, record.external_id) if record.name else record.external_id or ""
        if match.error and record.line:
            raise EdgefaceError(match.error)
        if reason := find_skip_reason(record, match, self._options.readmit):
            if old and record.consent is False and not match.removal:
                return _Change(record, old, {}, [], [f"{reason}, so the rest of the row is skipped"])
            return _build_skip_entry(old.label if old else label, record, reason, needs_readmit=True)
        if not (old or record.name) or match.error:
            return _build_skip_entry(label, record, match.error or f"Nobody has the id {label}.")
        if not (old or record.may_create):
            return _build_skip_entry(
                label, record, "nobody has that name, and most people are filed another way"
            )
        change = _Change(record, old, self._build_update(record, old), list(record.photos))
        if record.consent is False:
            change.photos = []
        if old and self._options.readmit:
            change.update.setdefault("suspended", False)
        elif old:
            self._exclude_withdrawn_consent(change, old)
            self._exclude_revoked_credentials(change, old)
        self._require_strong_pins(change)
        return change

    def _build_update(self, record: PersonRecord, old: Person | None) -> PersonUpdate:
        update = PersonUpdate() if old and record.line else self._options.defaults.copy()
        update |= record.update
        if record.has_access:
            update["group_ids"] = self._resolve_groups(record, old)
        elif not old:
            update.setdefault("group_ids", self._default_group_ids)
        if record.external_id and not (old and old.external_id):
            update["external_id"] = record.external_id
        is_matched_by_id = old and old.external_id and record.external_id and record.line and record.name
        if old and is_matched_by_id and _is_renamed(old.name, record.name):
            update["name"] = record.name
        if record.consent:
            update["consent_day"] = (old and old.consent_day) or self._today
        elif record.consent is False:
            update.pop("consent_day", None)
            update.pop("consent_note", None)
        return update

    def _resolve_groups(self, record: PersonRecord, old: Person | None) -> list[str] | None:
        if record.all_doors:
            return None
        names = (old.groups if old else []) if record.group_names is None else record.group_names
        denied_keys = {
            build_name_key(name) for name, is_member in record.memberships.items() if not is_member
        }
        names = [*names, *record.memberships]
        return [self._ensure_group(name) for name in names if build_name_key(name) not in denied_keys]

    def _ensure_group(self, name: str) -> str:
        if (key := build_name_key(name)) not in self._group_ids:
            self._group_ids[key] = create_group(self._site, name)
            self.notes.append(f'New group "{name}". It may use no door yet.')
        return self._group_ids[key]

    def _exclude_withdrawn_consent(self, change: _Change, old: Person) -> None:
        if old.consent_withdrawn:
            if change.update.pop("consent_day", None) or change.photos:
                change.withheld.append("has withdrawn consent, so consent and photos are skipped")
            change.update.pop("consent_note", None)
            change.photos = []

    def _exclude_revoked_credentials(self, change: _Change, old: Person) -> None:
        def is_revoked(kind: IdentifierKind, value: object) -> bool:
            return old.id in self._retired.find_subjects(kind, value)

        update, held_values = change.update, set(map(parse_card_number, old.cards))
        for card in update.get("cards", ()):
            if (value := parse_card_number(card)) not in held_values and is_revoked(
                IdentifierKind.CARD, value
            ):
                change.withheld.append(f"card {card} was revoked, so the cards are left as they are")
                update.pop("cards", None)
        for key in PIN_KEYS:
            pin_hash = update.get(key)
            if (
                pin_hash
                and is_revoked(IdentifierKind.PIN, pin_hash)
                and pin_hash != self._get_pin_hash(old, key)
            ):
                change.withheld.append("that PIN was revoked, so it is skipped")
                update[key] = self._get_pin_hash(old, key)
        known_digests = faces.get_digests(self._site, old.id) if change.photos else set()
        for photo in list(change.photos):
            if photo.digest not in known_digests and is_revoked(IdentifierKind.PHOTO, photo.digest):
                change.withheld.append(f"{photo.label} was deleted, so it is skipped")
                change.photos.remove(photo)

    def _get_pin_hash(self, person: Person | None, key: str) -> str | None:
        return (
            credentials.get_pin_hash(self._site, person.id, duress=key == "duress_hash") if person else None
        )

    def _require_strong_pins(self, change: _Change) -> None:
        for key, weakness in change.record.pin_weaknesses.items():
            if change.update.get(key) not in (None, self._get_pin_hash(change.old, key)):
                raise CredentialError(
                    f"{weakness} In a spreadsheet, format PINs as text to keep leading zeros."
                )

    def _revoke_cards(self, change: _Change) -> None:
        if change.old and "cards" in change.update:
            kept_values = set(map(parse_card_number, change.update["cards"]))
            kept_cards = [card for card in change.old.cards if parse_card_number(card) in kept_values]
            if kept_cards != change.old.cards:
                people_service.update_person(self._site, change.old.id, {"cards": kept_cards})

    def _apply_change(self, change: _Change) -> PlanEntry:
        site, record, old = self._site, change.record, change.old
        results, samples = enrollment.evaluate_photos(
            site, self._pipeline_config, old.id if old else None, change.photos, self._options.trust
        )
        if not record.line and all(result.status is EnrollmentStatus.REFUSED for result in results):
            details = tuple(change.withheld) or (_describe_refusals(results),)
            label = old.label if old else record.name
            return PlanEntry(label, Action.SKIP, details, tuple(results), needs_readmit=bool(change.withheld))
        changed_pins = [
            key
            for key in PIN_KEYS
            if key in change.update and change.update[key] != self._get_pin_hash(old, key)
        ]
        if old:
            people_service.update_person(site, old.id, change.update)
        new = (
            people.get_person(site, old.id)
            if old
            else people_service.insert_person(site, record.name, change.update)
        )
        if record.consent is False and not (old and old.consent_withdrawn):
            people_service.withdraw_consent(site, new.id)
            new = people.get_person(site, new.id)
        elif samples and old and old.consent_withdrawn:
            people.clear_withdrawal(site, new.id)
            new = people.get_person(site, new.id)
        if self._store_photos:
            enrollment.store_samples(site, self._pipeline_config, new.id, samples)
        return self._build_entry(change, new, changed_pins, results)

    def _build_entry(
        self, change: _Change, new: Person, changed_pins: Sequence[str], results: list[PhotoResult]
    ) -> PlanEntry:
        old = change.old
        details = describe_changes(old, new, changed_pins) if old else describe_new_person(new)
        if added_count := sum(result.status is EnrollmentStatus.ENROLLED for result in results):
            details.append(f"{'gains ' * bool(old)}{added_count} photo{'s' * (added_count > 1)}")
        if old:
            action = Action.CHANGE if details else Action.SKIP if change.withheld else Action.UNCHANGED
        else:
            action = Action.ADD
            self._doorless_labels += [] if new.all_doors or new.groups else [new.label]
        if results and all(result.status is EnrollmentStatus.REFUSED for result in results):
            details.append(_describe_refusals(results))
        is_restriction = old is not None and (bool(changed_pins) or people_service.is_restriction(old, new))
        return PlanEntry(
            new.label,
            action,
            (*details, *change.withheld),
            tuple(results),
            is_restriction=is_restriction,
            needs_readmit=bool(change.withheld),
            subject_id=new.id,
        )


def _is_renamed(old_name: str, new_name: str) -> bool:
    """A difference in case, punctuation or the position of the last name is not a new name."""
    return build_compact_key(old_name, keep_accents=True) != build_compact_key(new_name, keep_accents=True)


def _describe_refusals(results: Sequence[PhotoResult]) -> str:
    causes = {result.cause for result in results}
    return f"no usable photo ({causes.pop()})" if len(causes) == 1 else "no usable photo"


def _build_skip_entry(
    label: str, record: PersonRecord, reason: str, *, needs_readmit: bool = False
) -> PlanEntry:
    results = tuple(
        PhotoResult(photo.label, EnrollmentStatus.REFUSED, f"{label}: {reason}") for photo in record.photos
    )
    return PlanEntry(label, Action.SKIP, (reason,), results, needs_readmit=needs_readmit)
