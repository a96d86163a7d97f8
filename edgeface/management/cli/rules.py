"""The `schedule`, `holiday` and `door-rules` commands."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from edgeface.access.rules import Mode, Schedule
from edgeface.access.schedules import format_spans, parse_spans
from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import open_site, print_sync_reminder
from edgeface.management.dates import parse_date
from edgeface.management.services import rules as rule_service
from edgeface.site import door_rules, schedules
from edgeface.site.doors import get_door_by_name, list_doors
from edgeface.site.names import find_id

app = create_app()
schedule_app = create_app("Manage weekly schedules, in the site's time zone.")
holiday_app = create_app("Manage days on which schedules do not apply.")
app.add_typer(schedule_app, name="schedule")
app.add_typer(holiday_app, name="holiday")


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else value


def _print_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print_json(dict(zip(columns, row, strict=True)))
    else:
        headings = [column.replace("_", " ").upper() for column in columns]
        print_table(headings, ([_format_cell(cell) for cell in row] for row in rows))


@schedule_app.command("list")
def list_schedules(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the schedules."""
    rows = [
        (named.name, format_spans(named.schedule.spans), named.schedule.on_holidays)
        for named in schedules.list_schedules(open_site(context))
    ]
    _print_rows(("schedule", "hours", "on_holidays"), rows, as_json)


@schedule_app.command("set")
def set_schedule(
    context: typer.Context,
    name: str,
    hours: Annotated[list[str], typer.Argument(help='For example "mon-fri 08:00-18:00; sat 22:00-06:00".')],
    on_holidays: Annotated[
        bool, typer.Option("--on-holidays", help="The hours also apply on holidays.")
    ] = False,
    no_sync: NoSyncFlag = False,
) -> None:
    """Create a schedule, or replace its hours."""
    site, spans = open_site(context), parse_spans(" ".join(hours))
    is_replaced = find_id(site.db, "schedules", name) is not None
    rule_service.set_schedule(site, name, Schedule(spans, on_holidays))
    print_message(f"{name}: {format_spans(spans)}, {'also' if on_holidays else 'not'} on holidays.")
    if is_replaced:
        deliver_restriction(site, no_sync)


@schedule_app.command("rename")
def rename_schedule(context: typer.Context, name: str, new_name: str) -> None:
    """Change a schedule's name."""
    site = open_site(context)
    rule_service.update_schedule(site, schedules.get_schedule_id(site, name), name=new_name)
    print_message(f"Renamed {name} to {new_name}.")


@schedule_app.command("remove")
def remove_schedule(context: typer.Context, name: str) -> None:
    """Delete a schedule that no group or door uses."""
    site = open_site(context)
    rule_service.remove_schedule(site, schedules.get_schedule_id(site, name))
    print_message(f"Removed the schedule {name}.")


@holiday_app.command("list")
def list_holidays(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the holidays."""
    holidays = schedules.list_holidays(open_site(context))
    _print_rows(("date", "holiday"), [(str(day), name) for day, name in holidays.items()], as_json)


@holiday_app.command("add")
def add_holiday(
    context: typer.Context, day: str, name: Annotated[str, typer.Argument()] = "", no_sync: NoSyncFlag = False
) -> None:
    """Add a holiday, for example 2027-12-25."""
    site, holiday_date = open_site(context), parse_date(day)
    stored_name = rule_service.add_holiday(site, holiday_date, name)
    print_message(f"{holiday_date} is a holiday{f': {stored_name}' if stored_name else ''}.")
    deliver_restriction(site, no_sync)


@holiday_app.command("remove")
def remove_holiday(context: typer.Context, day: str) -> None:
    """Make a holiday an ordinary day again."""
    site, holiday_date = open_site(context), parse_date(day)
    rule_service.remove_holiday(site, holiday_date)
    print_message(f"{holiday_date} is no longer a holiday.")
    print_sync_reminder(site)


@app.command("door-rules")
def configure_door_rules(
    context: typer.Context,
    door: Annotated[str | None, typer.Argument(help="A door's name. Without it, list all doors.")] = None,
    mode: Annotated[Mode | None, typer.Option(help="The credentials that open the door.")] = None,
    unlocked: Annotated[
        str | None, typer.Option(metavar="SCHEDULE", help="When the door stays unlocked, or none.")
    ] = None,
    turn: Annotated[
        bool | None,
        typer.Option(
            "--turn/--no-turn",
            help="Whether a face alone needs a head turn, when the other liveness checks pass.",
        ),
    ] = None,
    snapshots: Annotated[
        bool | None,
        typer.Option("--snapshots/--no-snapshots", help="Store an image of each bell, alarm and denial."),
    ] = None,
    snapshot_days: Annotated[
        int | None, typer.Option(metavar="DAYS", help="How long snapshots are kept.")
    ] = None,
    no_sync: NoSyncFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or set a door's mode, unlocked hours, head turn and snapshots."""
    site = open_site(context)
    doors = list_doors(site) if door is None else [get_door_by_name(site, door)]
    update = rule_service.DoorRulesUpdate()
    if mode:
        update["mode"] = mode
    if unlocked:
        update["unlocked_schedule_id"] = (
            None if unlocked == "none" else schedules.get_schedule_id(site, unlocked)
        )
    if turn is not None:
        update["skip_turn"] = not turn
    if snapshots is not None:
        update["snapshots"] = snapshots
    if snapshot_days is not None:
        update["snapshot_retention_days"] = snapshot_days
    if update:
        if door is None:
            raise EdgefaceError("Name the door to change.")
        rule_service.update_door_rules(site, doors[0].id, update)
        deliver_restriction(site, no_sync)
    schedule_names = {named.id: named.name for named in schedules.list_schedules(site)}
    rows = []
    for listed_door in doors:
        rules = door_rules.get_door_rules(site, listed_door.id)
        unlocked_hours = schedule_names.get(rules.unlocked_schedule_id or "")
        is_in_lockdown = door_rules.is_in_lockdown(site, listed_door.id)
        camera_settings = (not rules.skip_turn, rules.snapshots, rules.snapshot_retention_days)
        rows.append((listed_door.name, rules.mode, unlocked_hours, is_in_lockdown, *camera_settings))
    _print_rows(
        ("door", "mode", "unlocked_hours", "lockdown", "turn", "snapshots", "snapshot_days"), rows, as_json
    )
