"""Operations on schedules, holidays and each door's rules, by id."""

from datetime import date
from functools import lru_cache
from typing import TypedDict

from edgeface.access.rules import Mode, Schedule
from edgeface.access.schedules import format_spans
from edgeface.site import door_rules, names, schedules
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.doors import get_door


class DoorRulesUpdate(TypedDict, total=False):
    """An absent key leaves its setting unchanged."""

    mode: Mode
    unlocked_schedule_id: str | None
    skip_turn: bool
    snapshots: bool
    snapshot_retention_days: int


@lru_cache
def format_schedule(schedule: Schedule) -> str:
    return format_spans(schedule.spans) + (", also on holidays" if schedule.on_holidays else "")


def create_schedule(site: Site, name: str, schedule: Schedule) -> str:
    """Return the new schedule's id. Raise EdgefaceError if `name` is in use."""
    with site.write() as db:
        names.require_unused(db, "schedules", names.clean_name(name))
        return set_schedule(site, name, schedule)


def set_schedule(site: Site, name: str, schedule: Schedule) -> str:
    """Create the schedule called `name`, or replace its hours. Return its id."""
    with site.write():
        schedules.set_schedule(site, name, schedule)
        record_change(site, "schedule.set", f"{names.clean_name(name)}: {format_schedule(schedule)}")
        return schedules.get_schedule_id(site, name)


def update_schedule(
    site: Site, schedule_id: str, *, name: str | None = None, schedule: Schedule | None = None
) -> None:
    """Change the name, the hours or both. None leaves a value unchanged."""
    with site.write():
        old_name = schedules.get_schedule(site, schedule_id).name
        if schedule is not None:
            set_schedule(site, old_name, schedule)
        if name is not None:
            schedules.rename_schedule(site, schedule_id, name)
            record_change(site, "schedule.rename", f"{old_name} to {names.clean_name(name)}")


def remove_schedule(site: Site, schedule_id: str) -> None:
    """Raise EdgefaceError while a group or a door uses the schedule."""
    with site.write():
        name = schedules.get_schedule(site, schedule_id).name
        schedules.remove_schedule(site, schedule_id)
        record_change(site, "schedule.remove", name)


def add_holiday(site: Site, day: date, name: str = "") -> str:
    """Return the stored name, which includes any earlier holiday on `day`."""
    with site.write():
        stored_name = schedules.add_holiday(site, day, name)
        record_change(site, "holiday.add", f"{day} {stored_name}".strip())
    return stored_name


def remove_holiday(site: Site, day: date) -> None:
    with site.write():
        schedules.remove_holiday(site, day)
        record_change(site, "holiday.remove", str(day))


def update_door_rules(site: Site, door_id: str, update: DoorRulesUpdate) -> None:
    with site.write():
        door_name, descriptions = get_door(site, door_id).name, []
        if "mode" in update:
            door_rules.set_mode(site, door_id, update["mode"])
            descriptions.append(f"mode {update['mode']}")
        if "unlocked_schedule_id" in update:
            schedule_id = update["unlocked_schedule_id"]
            schedule_name = "none" if schedule_id is None else schedules.get_schedule(site, schedule_id).name
            door_rules.set_unlocked_hours(site, door_id, schedule_id)
            descriptions.append(f"unlocked hours {schedule_name}")
        if "skip_turn" in update:
            door_rules.set_skip_turn(site, door_id, update["skip_turn"])
            descriptions.append(f"head turn {'off' if update['skip_turn'] else 'on'}")
        if "snapshots" in update:
            door_rules.set_snapshots(site, door_id, update["snapshots"])
            descriptions.append(f"snapshots {'on' if update['snapshots'] else 'off'}")
        if "snapshot_retention_days" in update:
            door_rules.set_snapshot_retention(site, door_id, update["snapshot_retention_days"])
            descriptions.append(f"snapshots kept {update['snapshot_retention_days']} days")
        if descriptions:
            record_change(site, "door.rules", f"{door_name}: {', '.join(descriptions)}")
