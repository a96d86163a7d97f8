"""Applying tables of permits, schedules, holidays and door rules, inside the importer's transaction."""

from functools import cache, partial

from edgeface.access.rules import Mode, Schedule
from edgeface.access.schedules import format_spans, parse_spans
from edgeface.errors import EdgefaceError
from edgeface.management.dates import parse_date
from edgeface.management.importing.cells import ErrorCollector, is_none, parse_boolean, require_cell
from edgeface.management.importing.columns import DOORS, HOLIDAYS, PERMITS, SCHEDULES
from edgeface.management.importing.options import ImportOptions
from edgeface.management.importing.plan import Action, PlanEntry
from edgeface.management.importing.tables import Row, Table
from edgeface.management.services import rules as rules_service
from edgeface.management.services.groups import allow_door
from edgeface.site import door_rules, groups, schedules
from edgeface.site.database import Site
from edgeface.site.doors import get_door_by_name, list_doors
from edgeface.site.name_keys import build_name_key
from edgeface.site.names import find_id

_EVERY_DOOR_WORDS = {"all", "all doors", "every door"}
_ANY_TIME_WORDS = {"always", "any time", "anytime", "24/7"}


class RulesImport:
    """One pass over a table of rules."""

    def __init__(self, site: Site, table: Table, options: ImportOptions) -> None:
        self._site, self._table, self._options = site, table, options
        self._errors = ErrorCollector()
        self._replaced_permits: set[tuple[str, str | None]] = set()
        self._schedule_by_key: dict[str, Schedule] = {}
        self._get_door = cache(partial(get_door_by_name, site))
        self._skipped: list[PlanEntry] = []

    def apply_rows(self) -> list[PlanEntry]:
        """Return an entry for each rule that the table names, or raise RowsError."""
        apply_row = {
            PERMITS.kind: self._apply_permit,
            SCHEDULES.kind: self._apply_schedule,
            HOLIDAYS.kind: self._apply_holiday,
            DOORS.kind: self._apply_door,
        }[self._table.layout.kind]
        old_rules, named_keys = self._describe_rules(), set()
        for row in self._table.rows:
            with self._errors.collect_errors(row.line):
                named_keys.add(build_name_key(apply_row(row)))
        self._errors.raise_errors()
        entries = [
            _build_entry(name, old_rules.get(name), rules)
            for name, rules in self._describe_rules().items()
            if build_name_key(name) in named_keys
        ]
        return entries + self._skipped

    def _describe_rules(self) -> dict[str, list[str]]:
        """Return the site's rules of the table's kind as text, by group, schedule, day or door."""
        site, layout = self._site, self._table.layout
        if layout == PERMITS:
            return {group.name: list(map(str, group.permits)) for group in groups.list_groups(site)}
        if layout == HOLIDAYS:
            return {str(day): [name or "holiday"] for day, name in schedules.list_holidays(site).items()}
        named_schedules = schedules.list_schedules(site)
        if layout == SCHEDULES:
            return {
                item.name: [format_spans(item.schedule.spans), *["holidays"] * item.schedule.on_holidays]
                for item in named_schedules
            }
        hours_by_id = {item.id: f"unlocked hours {item.name}" for item in named_schedules}
        rules_by_name = {door.name: door_rules.get_door_rules(site, door.id) for door in list_doors(site)}
        return {
            name: [
                f"mode {rules.mode}",
                *["lockdown"] * rules.lockdown,
                *([hours_by_id[rules.unlocked_schedule_id]] if rules.unlocked_schedule_id else []),
            ]
            for name, rules in rules_by_name.items()
        }

    def _apply_permit(self, row: Row) -> str:
        """Every door and any time must be explicit: an empty cell is an error."""
        site = self._site
        group_name, door_name = require_cell(row.cells, "group"), require_cell(row.cells, "door")
        door_id = None if door_name.casefold() in _EVERY_DOOR_WORDS else self._get_door(door_name).id
        schedule_id = None
        if "schedule" in self._table.fields:
            schedule_name = require_cell(row.cells, "schedule")
            if schedule_name.casefold() not in _ANY_TIME_WORDS or find_id(
                site.db, "schedules", schedule_name
            ):
                schedule_id = schedules.get_schedule_id(site, schedule_name)
        key = (groups.ensure_group(site, group_name), door_id)
        # The rows for one group and door together replace its stored schedules at that door.
        allow_door(site, *key, schedule_id, replace=key not in self._replaced_permits)
        self._replaced_permits.add(key)
        return group_name

    def _apply_schedule(self, row: Row) -> str:
        """Rows with the same name are combined."""
        name = require_cell(row.cells, "schedule")
        spans = parse_spans(f"{row.cells.get('days', '')} {require_cell(row.cells, 'hours')}")
        on_holidays = parse_boolean(row.cells.get("on holidays", "no"), "on holidays")
        previous = self._schedule_by_key.get(build_name_key(name), Schedule((), on_holidays))
        if previous.on_holidays != on_holidays:
            raise EdgefaceError(f"The rows of {name} disagree about holidays.")
        schedule = Schedule(tuple(dict.fromkeys(previous.spans + spans)), on_holidays)
        self._schedule_by_key[build_name_key(name)] = schedule
        rules_service.set_schedule(self._site, name, schedule)
        return name

    def _apply_holiday(self, row: Row) -> str:
        day = parse_date(require_cell(row.cells, "date"), self._options.date_order)
        rules_service.add_holiday(self._site, day, row.cells.get("holiday", ""))
        return str(day)

    def _apply_door(self, row: Row) -> str:
        site, update = self._site, rules_service.DoorRulesUpdate()
        door = self._get_door(require_cell(row.cells, "door"))
        self._errors.register_row(row, door.id, door.name)
        if cell := row.cells.get("mode"):
            mode = "".join(cell.casefold().replace(" and ", "+").split())
            if mode not in Mode:
                raise EdgefaceError(f'"{cell[:40]}" is not a mode. The modes are: {", ".join(Mode)}.')
            update["mode"] = Mode(mode)
        if cell := row.cells.get("unlocked hours"):
            update["unlocked_schedule_id"] = None if is_none(cell) else schedules.get_schedule_id(site, cell)
        rules_service.update_door_rules(site, door.id, update)
        if cell := row.cells.get("lockdown"):
            is_lockdown = parse_boolean(cell, "lockdown")
            if is_lockdown or self._options.readmit:
                door_rules.set_lockdown(site, door.id, is_lockdown)
            elif door_rules.get_door_rules(site, door.id).lockdown:
                reason = "is in lockdown, which the file would end"
                self._skipped.append(PlanEntry(door.name, Action.SKIP, (reason,), needs_readmit=True))
        return door.name


def _build_entry(name: str, old_rules: list[str] | None, new_rules: list[str]) -> PlanEntry:
    if old_rules is None:
        return PlanEntry(name, Action.ADD, tuple(new_rules))
    details = (
        *(f"gains {rule}" for rule in new_rules if rule not in old_rules),
        *(f"loses {rule}" for rule in old_rules if rule not in new_rules),
    )
    return PlanEntry(
        name, Action.CHANGE if details else Action.UNCHANGED, details, is_restriction=bool(details)
    )
