"""Commands for guests' temporary PINs."""

import time
from datetime import date, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table
from edgeface.errors import EdgefaceError
from edgeface.management.cli.options import (
    AllDoorsFlag,
    GroupNames,
    open_site,
    print_sync_reminder,
    resolve_group_ids,
)
from edgeface.management.dates import get_today, parse_period
from edgeface.management.services.guests import create_guest
from edgeface.management.services.people import describe_access, describe_status, serialize_person
from edgeface.site import people
from edgeface.site.groups import list_groups

app = create_app()
guest_app = create_app("Manage guests' temporary PINs. `edgeface-enroll remove NAME` revokes one.")
app.add_typer(guest_app, name="guest")


def _format_time(timestamp: float | None, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(timestamp or 0, zone):%Y-%m-%d %H:%M}"


def _describe_state(guest: people.Person, today: date) -> str:
    if (status := describe_status(guest, today)) in ("suspended", "expired"):
        return status
    return "not started" if time.time() < (guest.valid_from or 0) else "active"


@guest_app.command("add")
def add_guest(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The guest's name.")],
    end_text: Annotated[
        str, typer.Option("--until", metavar="TIME", help='The end: "2027-03-31 17:00", 17:00, a day or 4h.')
    ],
    start_text: Annotated[str, typer.Option("--from", metavar="TIME", help="The start.")] = "now",
    single_use: Annotated[bool, typer.Option("--single-use", "--once", help="Admit only once.")] = False,
    group_names: GroupNames = None,
    all_doors: AllDoorsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Create a guest and print their PIN, which cannot be shown again."""
    site = open_site(context)
    zone = site.time_zone
    valid_from, valid_until = parse_period(start_text, end_text, zone)
    group_ids = resolve_group_ids(site, group_names, all_doors)
    if not (group_ids or all_doors) and list_groups(site):
        raise EdgefaceError("This site has groups, so give the guest --group GROUP or --all-doors.")
    result = create_guest(
        site, name, valid_from, valid_until, group_ids=group_ids, all_doors=all_doors, single_use=single_use
    )
    guest = people.get_person(site, result.subject_id)
    if as_json:
        print_json(serialize_person(guest) | {"pin": result.pin})
    else:
        print_message(
            f"{guest.name}: {describe_access(guest)}{', single use' * single_use}, "
            f"from {_format_time(valid_from, zone)} until {_format_time(valid_until, zone)} ({zone}).\n"
            f"PIN: {result.pin}"
        )
    print_sync_reminder(site)


@guest_app.command("list")
def list_guests(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the guests."""
    site = open_site(context)
    guests, zone, today = people.list_guests(site), site.time_zone, get_today(site)
    if as_json:
        for guest in guests:
            print_json(serialize_person(guest))
    elif guests:
        rows = (
            (
                guest.label,
                _format_time(guest.valid_from, zone),
                _format_time(guest.valid_until, zone),
                "yes" if guest.single_use else "no",
                describe_access(guest),
                _describe_state(guest, today),
            )
            for guest in guests
        )
        print_table(("NAME", "FROM", "UNTIL", "SINGLE USE", "ACCESS", "STATUS"), rows)
    else:
        print_message("There are no guests.")
