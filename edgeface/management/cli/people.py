"""Commands for people who are already enrolled."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_json,
    print_json_lines,
    print_message,
    print_table,
)
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import (
    AllDoorsFlag,
    PersonName,
    YesFlag,
    open_person,
    open_site,
    print_sync_reminder,
    require_confirmation,
    resolve_group_ids,
)
from edgeface.management.dates import get_today, parse_date
from edgeface.management.services import people as people_service
from edgeface.management.services.people import PersonUpdate, describe_access, describe_status
from edgeface.site import people
from edgeface.site.database import Site
from edgeface.site.people import Person
from edgeface.storage.files import open_output

app = create_app()


def _describe_pins(person: Person) -> str:
    return " + ".join(["PIN"] * person.has_pin + ["duress"] * person.has_duress_pin) or "-"


def _describe_consent(person: Person) -> str:
    if person.consent_day:
        return f"{person.consent_day} {person.consent_note}".strip()
    return "withdrawn" if person.consent_withdrawn else "not recorded"


@app.command("list")
def list_people(
    context: typer.Context,
    search: Annotated[str, typer.Argument(help="Part of a name, an id or a card number.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """List the people."""
    site = open_site(context)
    matches, today = people.list_people(site, search), get_today(site)
    if as_json:
        print_json_lines(map(people_service.serialize_person, matches))
    elif matches:
        rows = (
            (
                person.label,
                person.photos,
                len(person.cards),
                _describe_pins(person),
                describe_access(person),
                describe_status(person, today),
                person.consent_day or ("withdrawn" if person.consent_withdrawn else "-"),
            )
            for person in matches
        )
        print_table(("NAME", "PHOTOS", "CARDS", "PIN", "ACCESS", "STATUS", "CONSENT"), rows)
    else:
        print_message("Nobody matches." if search else "Nobody is enrolled yet.")


@app.command("show")
def show_person(context: typer.Context, name: PersonName, as_json: JsonFlag = False) -> None:
    """Show one person."""
    site, person = open_person(context, name)
    if as_json:
        print_json(people_service.serialize_person(person))
        return
    fields = {
        "name": person.name,
        "id": person.external_id or "-",
        "status": describe_status(person, get_today(site)),
        "access": describe_access(person),
        "photos": person.photos,
        "cards": ", ".join(person.cards) or "-",
        "PIN": _describe_pins(person),
        "first day": person.first_day or "-",
        "last day": person.last_day or "-",
        "consent": _describe_consent(person),
    }
    print_message("\n".join(f"{label:<11}{value}" for label, value in fields.items()))


@app.command("remove")
def remove_person(
    context: typer.Context, name: PersonName, yes: YesFlag = False, no_sync: NoSyncFlag = False
) -> None:
    """Erase a person's photos, templates, cards, PINs and name."""
    site, person = open_person(context, name)
    if not yes:
        require_confirmation(f"Erase {person.label} permanently")
    people_service.remove_person(site, person.id)
    print_message(f"Erased {person.label}.")
    deliver_restriction(site, no_sync)


def _update_person(site: Site, old: Person, update: PersonUpdate, no_sync: bool = False) -> None:
    people_service.update_person(site, old.id, update)
    new = people.get_person(site, old.id)
    print_message(f"{new.label}: {describe_access(new)}, {describe_status(new, get_today(site))}.")
    if new.suspended or people_service.is_restriction(old, new):
        deliver_restriction(site, no_sync)
    else:
        print_sync_reminder(site)


@app.command("rename")
def rename_person(
    context: typer.Context,
    name: PersonName,
    new_name: Annotated[str | None, typer.Argument()] = None,
    external_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="The new id, such as an employee number, or none."),
    ] = None,
) -> None:
    """Change a person's name or id."""
    update = PersonUpdate()
    if new_name is not None:
        update["name"] = new_name
    if external_id is not None:
        update["external_id"] = None if external_id == "none" else external_id
    if not update:
        raise EdgefaceError("Give a new name, --id or both.")
    _update_person(*open_person(context, name), update)


@app.command("suspend")
def suspend_person(context: typer.Context, name: PersonName, no_sync: NoSyncFlag = False) -> None:
    """Deny a person access, without erasing anything."""
    _update_person(*open_person(context, name), {"suspended": True}, no_sync)


@app.command("resume")
def resume_person(context: typer.Context, name: PersonName) -> None:
    """End a suspension."""
    _update_person(*open_person(context, name), {"suspended": False})


def _parse_optional_date(text: str) -> date | None:
    return None if text == "none" else parse_date(text)


@app.command("dates")
def set_dates(
    context: typer.Context,
    name: PersonName,
    first_day: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="The first day, or none.")
    ] = None,
    last_day: Annotated[
        str | None, typer.Option("--until", metavar="DAY", help="The last day, or none.")
    ] = None,
    no_sync: NoSyncFlag = False,
) -> None:
    """Set the first and last day on which a visitor may enter."""
    update = PersonUpdate()
    if first_day is not None:
        update["first_day"] = _parse_optional_date(first_day)
    if last_day is not None:
        update["last_day"] = _parse_optional_date(last_day)
    if not update:
        raise EdgefaceError("Give --from, --until or both.")
    _update_person(*open_person(context, name), update, no_sync)


@app.command("access")
def set_access(
    context: typer.Context,
    name: PersonName,
    group_names: Annotated[list[str] | None, typer.Argument(metavar="[GROUP]...")] = None,
    all_doors: AllDoorsFlag = False,
    no_doors: Annotated[bool, typer.Option("--no-doors", help="Grant no door.")] = False,
    no_sync: NoSyncFlag = False,
) -> None:
    """Give a person every door, only their groups' doors, or none."""
    if bool(group_names) + all_doors + no_doors != 1:
        raise EdgefaceError("Give either groups, --all-doors or --no-doors.")
    site, person = open_person(context, name)
    group_ids = None if all_doors else resolve_group_ids(site, group_names, all_doors)
    _update_person(site, person, {"group_ids": group_ids}, no_sync)


@app.command("consent")
def record_consent(
    context: typer.Context,
    name: PersonName,
    note: Annotated[str, typer.Argument(help='How it was given: "signed form".')] = "",
    day_text: Annotated[str | None, typer.Option("--on", metavar="DAY", help="By default today.")] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Erase their photos and templates. Cards and PINs stay.")
    ] = False,
    no_sync: NoSyncFlag = False,
) -> None:
    """Record or withdraw a person's consent to face enrollment."""
    site, person = open_person(context, name)
    if withdraw:
        people_service.withdraw_consent(site, person.id)
        print_message(f"Erased the photos and templates of {person.label}.")
        deliver_restriction(site, no_sync)
        return
    day = parse_date(day_text) if day_text else get_today(site)
    people_service.update_person(
        site, person.id, {"consent_day": day, "consent_note": note or person.consent_note}
    )
    print_message(f"{person.label} consented on {day}.")


@app.command("export")
def export_person(
    context: typer.Context,
    name: PersonName,
    file: Annotated[Path, typer.Argument(help="The ZIP file to create.")],
) -> None:
    """Write all data held on a person, with their events, to a ZIP file."""
    from edgeface.management.services import export  # Imports NumPy, which the other commands do not need.

    site, person = open_person(context, name)
    if file.exists():
        raise EdgefaceError(f"{file} already exists. Give another file name.")
    with open_output(file) as output:
        output.write(export.export_person(site, person.id))
    print_message(f"Wrote {file}.")
