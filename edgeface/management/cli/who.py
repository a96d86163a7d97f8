"""The `who` command."""

from collections.abc import Iterator
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from edgeface.access.reasons import describe_reason
from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_json_lines,
    print_message,
    print_table,
    print_warning,
)
from edgeface.management.cli.delivery import pause_garbage_collection
from edgeface.management.cli.options import open_site
from edgeface.management.services import access
from edgeface.management.services.access import Access, DoorAccess
from edgeface.management.services.events import parse_time
from edgeface.site.doors import get_door_by_name, is_confirmed, list_doors
from edgeface.site.people import get_person_by_name

app = create_app()


@app.command("who")
def show_access(
    context: typer.Context,
    door: Annotated[str | None, typer.Option(help="Only this door.")] = None,
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Only this person.")] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help='Only those admitted at this time: now, or "2027-03-31 14:30".'),
    ] = None,
    include_denied: Annotated[
        bool, typer.Option("--all", help="Also list those who have a permit but are denied, with the reason.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show who may enter which door, and when."""
    site = open_site(context)
    time_zone = site.time_zone
    door_results = access.iter_door_access(
        site,
        door_ids=None if door is None else [get_door_by_name(site, door).id],
        subject_ids=None if person is None else [get_person_by_name(site, person).id],
        at=None if at is None or at.strip().lower() == "now" else parse_time(at, time_zone),
    )
    context.with_resource(pause_garbage_collection())
    unconfirmed_ids = {door.id for door in list_doors(site) if not is_confirmed(site, door)}
    rows, denial_messages = [], {}
    for door_result in door_results:
        for warning in _iter_warnings(door_result, unconfirmed_ids):
            print_warning(f"{door_result.door_name} {warning}")
        entries = []
        for entry in door_result.entries:
            if not include_denied and (entry.is_revoked if at is None else entry.denial_reason):
                denial_messages[entry.denial_reason] = describe_reason(entry.denial_reason)
            else:
                entries.append(entry)
        if as_json:
            print_json_lines(map(access.to_record, entries))
        else:
            rows += [_format_row(entry, door_result, time_zone) for entry in entries]
    if rows:
        print_table(("DOOR", "NAME", "OPENS WITH", "NOW" if at is None else "ADMITTED", "WHEN"), rows)
    elif not as_json:
        explanation = " ".join(denial_messages.values()) if person else ""
        print_message(f"{'No access' if person else 'Nobody may enter'}. {explanation}".strip())


def _iter_warnings(door_result: DoorAccess, unconfirmed_ids: set[str]) -> Iterator[str]:
    if door_result.is_in_lockdown:
        yield "is set to lockdown."
    if door_result.is_unlocked:
        yield "is in its unlocked hours: anyone can enter."
    if door_result.door_id in unconfirmed_ids:
        yield "has not confirmed these rules, and may admit others. See `edgeface-enroll status`."


def _format_row(entry: Access, door_result: DoorAccess, time_zone: ZoneInfo) -> tuple[str, ...]:
    return (
        entry.door_name,
        entry.subject.name,
        ", ".join(entry.methods) or f"nothing yet (mode {door_result.mode})",
        f"no: {entry.denial_reason.replace('_', ' ')}" if entry.denial_reason else "yes",
        f"{entry.hours} {access.format_validity(entry.subject, time_zone)}".strip(),
    )
