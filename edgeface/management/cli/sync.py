"""The commands `sync` and `status`."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgeface.access.reasons import Reason, describe_reason
from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.management.cli.alarms import print_alarm_summary
from edgeface.management.cli.delivery import pause_garbage_collection
from edgeface.management.cli.options import open_site
from edgeface.management.services.alarms import list_open_alarms
from edgeface.management.services.doors import iter_sync_results, sync_usb_drive
from edgeface.management.sync.conflicts import format_items
from edgeface.management.sync.delivery import SyncResult
from edgeface.management.sync.status import DoorStatus, fetch_statuses
from edgeface.site.collection import TAMPERING_FAULTS, refresh_events
from edgeface.site.database import Site
from edgeface.site.doors import Door, get_door_by_name, is_confirmed, list_doors

app = create_app()

NO_DOORS = "No door is paired. Run `edgeface pair` on one, then `edgeface-enroll door add` here."
_EXIT_FAILED, _EXIT_LOG_FAULT = 1, 3
_CLOCK_TOLERANCE_SECONDS = 60
# With one of these faults, the door's mode can admit nobody.
_CONFIGURATION_FAULTS = (Reason.READER_MISSING, Reason.CAMERA_MISSING)
_STATUS_HEADINGS = ("DOOR", "REACHABLE", "UP TO DATE", "LOCK", "CAMERA", "CLOCK", "ALARMS", "VERSION")
_STATUS_FIELDS = (
    *("up_to_date", "unconfirmed_removals", "reachable", "clock_offset", "problem"),
    *("state", "version", "missing_models"),
)

DoorNames = Annotated[list[str] | None, typer.Argument(metavar="[DOOR]...", help="Every door if left out.")]


@app.command("sync")
def run_sync(
    context: typer.Context,
    names: DoorNames = None,
    usb: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Use this USB drive instead of the network.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the rules on a door that is ahead of this site.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Send each door its people and rules, and collect its events.

    The exit status is 0 on success, 1 if a door failed, and 3 if a door's log shows a gap or an edit.
    """
    context.with_resource(pause_garbage_collection())
    site = open_site(context)
    doors = _get_named_doors(site, names)
    door_ids = None if doors is None else [door.id for door in doors]
    if not list_doors(site):
        print_warning(NO_DOORS)
    results: Iterable[SyncResult]
    if usb:
        results = sync_usb_drive(site, usb, door_ids, overwrite=overwrite)
    else:
        for door in list_doors(site) if doors is None else ():
            if not door.address and not is_confirmed(site, door):
                print_warning(f"{door.name}: changes are waiting for `edgeface-enroll sync --usb DIRECTORY`.")
        results = iter_sync_results(site, door_ids, overwrite=overwrite)
    exit_status = print_results(results, via_usb=bool(usb), as_json=as_json)
    print_alarm_summary(site, print_warning if as_json else print_message)
    raise typer.Exit(exit_status)


@app.command("status")
def show_status(context: typer.Context, names: DoorNames = None, as_json: JsonFlag = False) -> None:
    """Show each door's health, its undelivered restrictions and the unacknowledged alarms."""
    site = open_site(context)
    statuses = fetch_statuses(site, _get_named_doors(site, names))
    refresh_events(site)
    if not statuses:
        print_warning(NO_DOORS)
    elif as_json:
        for status in statuses:
            print_json(_serialize_status(site, status))
    else:
        print_table(_STATUS_HEADINGS, (_format_status_row(site, status) for status in statuses))
        for status in statuses:
            for remark in _list_remarks(status):
                print_message(f"{status.door.name}: {remark}")
    print_alarm_summary(site, print_warning if as_json else print_message)


def print_results(results: Iterable[SyncResult], *, via_usb: bool = False, as_json: bool = False) -> int:
    """Print each door's result as it arrives, and return the exit status."""
    has_failure = has_tampering = has_conflict = False
    for result in results:
        log_faults = result.collected.faults
        if as_json:
            print_json(_serialize_result(result))
        elif not result.error or result.collected.events:
            print_message(_summarize_result(result, via_usb))
        warnings = [*result.notes, *(f"fault: {describe_reason(fault)}" for fault in result.faults)]
        for reason, count in log_faults.items():
            warnings.append(f"warning: {describe_reason(reason)} ({_format_count(count, 'time', 'times')})")
        for warning in warnings + [f"failed. {result.error}"] * bool(result.error):
            print_warning(f"{result.door}: {warning}")
        has_failure |= bool(result.error) or any(fault in _CONFIGURATION_FAULTS for fault in result.faults)
        has_tampering |= any(reason in TAMPERING_FAULTS for reason in log_faults)
        has_conflict |= result.is_conflict
    if has_conflict:
        print_warning("`edgeface-enroll sync --overwrite DOOR` replaces a door's rules with this site's.")
    if via_usb:
        print_warning("Eject the drive, and run `edgeface usb DIRECTORY` on each door.")
    return _EXIT_FAILED if has_failure else _EXIT_LOG_FAULT if has_tampering else 0


def _get_named_doors(site: Site, names: list[str] | None) -> list[Door] | None:
    return list(dict.fromkeys(get_door_by_name(site, name) for name in names)) if names else None


def _serialize_result(result: SyncResult) -> dict[str, object]:
    return {
        "door": result.door,
        "ok": not result.error,
        "error": result.error,
        "people_sent": result.people,
        "events": result.collected.events,
        "log_faults": result.collected.faults,
        "notes": result.notes,
        "faults": result.faults,
    }


def _summarize_result(result: SyncResult, via_usb: bool) -> str:
    if result.people is not None:
        outcome = (
            f"{_format_count(result.people, 'person', 'people')} {'on the drive' if via_usb else 'sent'}"
        )
    else:
        outcome = "nothing sent" if result.error or (via_usb and result.notes) else "up to date"
    return f"{result.door}: {outcome}, {_format_count(result.collected.events, 'event', 'events')} collected"


def _serialize_status(site: Site, status: DoorStatus) -> dict[str, object]:
    return {
        "door": status.door.name,
        "address": status.door.address,
        **{name: getattr(status, name) for name in _STATUS_FIELDS},
        "restrictions": [
            {"kind": each.kind, "name": each.name, "subject_id": each.subject_id}
            for each in status.restrictions
        ],
        "unacknowledged_alarms": _list_open_alarm_reasons(site, status.door),
        **(asdict(status.health) if status.health else {}),
    }


def _list_open_alarm_reasons(site: Site, door: Door) -> list[str]:
    return sorted({alarm.event.reason or "" for alarm in list_open_alarms(site, 1000, door.id)})


def _format_status_row(site: Site, status: DoorStatus) -> tuple[str, ...]:
    reachable = {True: "yes", False: "no", None: "by USB drive"}[status.reachable]
    health, alarms = status.health, _list_open_alarm_reasons(site, status.door)
    health_cells = ("?", "?", "?")
    if health:
        lock_states = ["locked" if health.locked else "unlocked"]
        lock_states += ["open"] * bool(health.door_open) + ["lockdown"] * health.lockdown
        offset = status.clock_offset or 0
        clock = "ok" if abs(offset) < _CLOCK_TOLERANCE_SECONDS else f"{offset:+,.0f} s off"
        health_cells = (
            ", ".join(lock_states),
            health.camera,
            clock if health.clock_trusted else "not trusted",
        )
        alarms = sorted({*alarms, *health.alarms})
    return (
        *(status.door.name, reachable, "yes" if status.up_to_date else "no", *health_cells),
        ", ".join(alarms) or ("none" if health else "?"),
        status.version or "?",
    )


def _list_remarks(status: DoorStatus) -> list[str]:
    remarks = [status.problem] if status.problem else []
    if status.health:
        remarks += (f"fault: {describe_reason(fault)}" for fault in status.health.faults)
        if status.health.paused_methods:
            remarks.append(f"Paused after repeated failures: {', '.join(status.health.paused_methods)}.")
    if status.missing_models:
        remarks.append(
            f"It lacks the models {', '.join(status.missing_models)}. A sync sends them if the site has them."
        )
    if status.restrictions:
        descriptions = [restriction.description for restriction in status.restrictions]
        remarks.append(f"UNDELIVERED: {format_items(descriptions, '; ')}.")
    return remarks


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"
