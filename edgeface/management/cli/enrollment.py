"""The command that enrolls one person."""

from pathlib import Path
from typing import Annotated

import typer

from edgeface.commandline import (
    JsonFlag,
    create_app,
    print_message,
    print_warning,
)
from edgeface.errors import EdgefaceError
from edgeface.management.cli.delivery import NoSyncFlag, deliver_restriction
from edgeface.management.cli.options import (
    AllDoorsFlag,
    GroupNames,
    PersonName,
    open_site,
    print_sync_reminder,
    resolve_group_ids,
)
from edgeface.management.dates import get_today
from edgeface.management.services.people import (
    PersonUpdate,
    create_person,
    describe_access,
    is_restriction,
    update_person,
)
from edgeface.site import people
from edgeface.site.database import Site
from edgeface.site.name_keys import clean_name, clean_text

app = create_app()

TrustFlag = Annotated[bool, typer.Option("--trust", help="Keep photos that seem to show someone else.")]
ConsentNote = Annotated[
    str | None,
    typer.Option("--consent", metavar="NOTE", help='Record consent given today, and how: "signed form".'),
]


@app.command("add")
def add_person(
    context: typer.Context,
    name: PersonName,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PHOTO...", help="Photos, videos or a directory of them.")
    ] = None,
    webcam: Annotated[bool, typer.Option("--webcam", help="Use this computer's camera.")] = False,
    camera: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Another camera: 1, or rtsp://...")
    ] = None,
    door: Annotated[
        str | None, typer.Option("--door", metavar="DOOR", help="Use this door's camera.")
    ] = None,
    no_face: Annotated[
        bool, typer.Option("--no-face", help="For someone who will use a card or PIN.")
    ] = False,
    external_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="An id such as an employee number.")
    ] = None,
    group_names: GroupNames = None,
    all_doors: AllDoorsFlag = False,
    consent_note: ConsentNote = None,
    trust: TrustFlag = False,
    no_sync: NoSyncFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Enroll a person, or add photos to an enrolled person."""
    site, name = open_site(context), clean_name(name)
    update = build_update(site, group_names, all_doors, consent_note)
    if external_id:
        update["external_id"] = external_id
    camera = camera or ("0" if webcam else None)
    if no_face == bool(paths or camera or door):
        raise EdgefaceError("Give either photos, a video, --webcam or --door; or else --no-face.")
    old = _find_existing_person(site, name, external_id)
    if not no_face:
        from edgeface.management.cli.photos import collect_photos, enroll_and_print  # Imports OpenCV.

        photos = collect_photos(site, paths or [], camera, door)
        subject_id = enroll_and_print(site, old.id if old else None, name, photos, update, trust, as_json)
    elif old:
        update_person(site, subject_id := old.id, update)
    else:
        subject_id = create_person(site, name, update)
    new = people.get_person(site, subject_id)
    (print_warning if as_json else print_message)(_describe_enrolled_access(new))
    if no_face:
        print_warning("Give them a card with `edgeface-enroll card add`, or a PIN with `pin set`.")
    if old and is_restriction(old, new):
        deliver_restriction(site, no_sync)
    else:
        print_sync_reminder(site)


def _find_existing_person(site: Site, name: str, external_id: str | None) -> people.Person | None:
    if not external_id:
        return people.find_person(site, name)
    namesakes = people.find_people_by_name(site, name)
    holder = people.find_person_by_external_id(site, external_id)
    if holder and holder not in namesakes:
        raise EdgefaceError(f"The id {external_id} already belongs to {holder.name}.")
    return holder or next((person for person in namesakes if not person.external_id), None)


def _describe_enrolled_access(person: people.Person) -> str:
    if person.all_doors:
        return f"{person.label} may use every door at any time."
    if person.groups:
        return f"{person.label} may use the doors of: {describe_access(person)}."
    return f"{person.label} may use no door. Grant access with `edgeface-enroll access NAME GROUP`."


def build_update(
    site: Site, group_names: list[str] | None, all_doors: bool, consent_note: str | None
) -> PersonUpdate:
    """Validate the access and consent options, before any photo is read."""
    update = PersonUpdate()
    if group_names or all_doors:
        update["group_ids"] = resolve_group_ids(site, group_names, all_doors) or None
    if consent_note is not None:
        update |= {"consent_day": get_today(site), "consent_note": clean_text(consent_note, "note")}
    return update
