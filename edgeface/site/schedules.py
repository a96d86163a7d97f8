"""Weekly schedules and holidays."""

import json
from dataclasses import dataclass
from datetime import date

from edgeface.access.rules import Schedule, Span
from edgeface.errors import EdgefaceError
from edgeface.site import names
from edgeface.site.capacity import require_capacity
from edgeface.site.database import Site, generate_id
from edgeface.site.revisions import track_changes

MAX_SPAN_COUNT = 500
_NAME_SEPARATOR = " / "
_SELECT_SCHEDULES = "SELECT id, name, spans, on_holidays FROM schedules"


@dataclass(frozen=True)
class NamedSchedule:
    id: str
    name: str
    schedule: Schedule


def _build_schedule(schedule_id: str, name: str, spans: str, on_holidays: int) -> NamedSchedule:
    schedule = Schedule(tuple(Span(*span) for span in json.loads(spans)), bool(on_holidays))
    return NamedSchedule(schedule_id, name, schedule)


def list_schedules(site: Site) -> list[NamedSchedule]:
    return [_build_schedule(*row) for row in site.db.execute(f"{_SELECT_SCHEDULES} ORDER BY name_key")]


def get_schedule(site: Site, schedule_id: str) -> NamedSchedule:
    """Raise NotFoundError if `schedule_id` does not exist."""
    if row := site.db.execute(f"{_SELECT_SCHEDULES} WHERE id = ?", (schedule_id,)).fetchone():
        return _build_schedule(*row)
    raise names.NotFoundError("That schedule has been removed.")


def get_schedule_id(site: Site, name: str) -> str:
    return names.require_id(site.db, "schedules", name)


def set_schedule(site: Site, name: str, schedule: Schedule) -> None:
    """Create the schedule called `name`, or replace its hours."""
    if len(schedule.spans) > MAX_SPAN_COUNT:
        raise EdgefaceError(f"A schedule can have at most {MAX_SPAN_COUNT} time ranges in a week.")
    spans = json.dumps([(span.weekday, span.start, span.end) for span in schedule.spans])
    with track_changes(site) as db:
        if names.find_id(db, "schedules", name) is None:
            require_capacity(db, "schedules")
        db.execute(
            "INSERT INTO schedules VALUES (?, ?, ?, ?, ?) ON CONFLICT (name_key)"
            " DO UPDATE SET spans = excluded.spans, on_holidays = excluded.on_holidays"
            " WHERE (spans, on_holidays) IS NOT (excluded.spans, excluded.on_holidays)",
            (generate_id(), names.clean_name(name), names.build_name_key(name), spans, schedule.on_holidays),
        )


def rename_schedule(site: Site, schedule_id: str, name: str) -> None:
    with site.write() as db:
        names.rename_row(db, "schedules", schedule_id, name)


def remove_schedule(site: Site, schedule_id: str) -> None:
    """Raise EdgefaceError while a group's permit or a door's unlocked hours refer to the schedule."""
    with track_changes(site) as db:
        rows = db.execute(
            "SELECT 'group ' || name FROM groups"
            " WHERE id IN (SELECT group_id FROM permits WHERE schedule_id = ?1)"
            " UNION SELECT 'door ' || door_name FROM door_rules WHERE unlocked_schedule_id = ?1",
            (schedule_id,),
        ).fetchall()
        if rows:
            referrers = ", ".join(row[0] for row in rows)
            raise EdgefaceError(f"The schedule is still used by {referrers}. Remove it there first.")
        db.execute("DELETE FROM schedules WHERE id = ?", (schedule_id,))


def list_holidays(site: Site) -> dict[date, str]:
    """Map each holiday's date to its name, in date order."""
    rows = site.db.execute("SELECT day, name FROM holidays ORDER BY day")
    return {date.fromisoformat(day): name for day, name in rows}


def add_holiday(site: Site, day: date, name: str = "") -> str:
    """Make `day` a holiday and return its stored name. A second name for one date is appended."""
    with track_changes(site) as db:
        row = db.execute("SELECT name FROM holidays WHERE day = ?", (day.isoformat(),)).fetchone()
        if row is None:
            require_capacity(db, "holidays")
        old_name = row[0] if row else ""
        parts = [*old_name.split(_NAME_SEPARATOR), *names.clean_text(name, "name").split(_NAME_SEPARATOR)]
        parts_by_key = {names.build_name_key(part): part for part in parts if part}
        new_name = names.clean_text(_NAME_SEPARATOR.join(parts_by_key.values()), "name")
        if row is None or new_name != old_name:
            db.execute("REPLACE INTO holidays VALUES (?, ?)", (day.isoformat(), new_name))
    return new_name


def remove_holiday(site: Site, day: date) -> None:
    with track_changes(site) as db:
        if not db.execute("DELETE FROM holidays WHERE day = ?", (day.isoformat(),)).rowcount:
            raise names.NotFoundError(f"{day} is not a holiday.")
