"""The list of people, and each person's details, cards, PINs and consent."""

import io
from collections import Counter

from flask import Blueprint, Response, jsonify, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.dates import get_today
from edgeface.management.services import credentials
from edgeface.management.services import people as person_service
from edgeface.management.services.access import iter_door_access
from edgeface.management.services.export import export_person
from edgeface.management.services.people import PersonUpdate, describe_access, update_person
from edgeface.management.web.auth import Role, may_read_cards, require_role
from edgeface.management.web.forms import get_site, is_edited, parse_date_field, read_field, respond_to_form
from edgeface.management.web.pages.events import load_event_table
from edgeface.management.web.person_list import build_badges, load_person_list, parse_requested_time
from edgeface.site import faces, people
from edgeface.site.doors import list_doors
from edgeface.site.events import EventFilter
from edgeface.site.groups import list_groups
from edgeface.site.names import MAX_NAME_LENGTH

blueprint = Blueprint("people", __name__, url_prefix="/people")

_MAX_SUGGESTIONS = 10


@blueprint.get("")
@require_role(Role.VIEWER)
def list_people() -> str:
    return render_template("people.html", person_list=load_person_list())


@blueprint.get("/names")
@require_role(Role.VIEWER)
def suggest_names() -> Response:
    """Return options for a name input. The value for a namesake is their external id."""
    matches = people.list_people(
        get_site(),
        request.args.get("search", "")[:MAX_NAME_LENGTH],
        _MAX_SUGGESTIONS,
        match_cards=may_read_cards(),
    )
    name_counts = Counter(person.name for person in matches)
    return jsonify(
        [
            {
                "label": person.label,
                "value": person.external_id if name_counts[person.name] > 1 else person.name,
            }
            for person in matches
        ]
    )


@blueprint.get("/new")
@require_role(Role.OPERATOR)
def show_new_person_form() -> str:
    return render_template("person_new.html", groups=list_groups(get_site()))


def parse_access_fields() -> list[str] | None:
    """Return the checked group ids, or None if every door was explicitly selected."""
    with read_field("access") as access:
        group_ids = request.form.getlist("groups")
        if access not in ("all", "groups") or (access == "all" and group_ids):
            raise EdgefaceError("Choose either every door, or only groups.")
        return None if access == "all" else group_ids


def _save_dates(subject_id: str) -> None:
    update = PersonUpdate()
    for key in ("first_day", "last_day"):
        if is_edited(key):
            update[key] = parse_date_field(key)
    with read_field("last_day"):
        update_person(get_site(), subject_id, update)


@blueprint.post("/new")
@require_role(Role.OPERATOR)
def add_person() -> ResponseReturnValue:
    site = get_site()
    update = PersonUpdate(group_ids=parse_access_fields(), external_id=request.form.get("external_id"))
    with site.write():
        with read_field("name") as name:
            subject_id = person_service.create_person(site, name, update)
        _save_dates(subject_id)
        with read_field("consent_note") as note:
            consent_day = get_today(site) if "consent" in request.form else None
            update_person(site, subject_id, {"consent_day": consent_day, "consent_note": note})
        access = describe_access(people.get_person(site, subject_id))
    return respond_to_form(
        f"Added, with access: {access}. Now add photos, a card or a PIN.",
        redirect_url=url_for(".show_person", subject_id=subject_id),
    )


@blueprint.get("/<subject_id>")
@require_role(Role.VIEWER)
def show_person(subject_id: str) -> str:
    site = get_site()
    person = people.get_person(site, subject_id)
    return render_template(
        "person.html",
        person=person,
        badge=build_badges([person])[subject_id],
        samples=faces.list_samples(site, subject_id),
        groups=list_groups(site),
        network_doors=[door for door in list_doors(site) if door.address],
        door_results=list(iter_door_access(site, subject_ids=[subject_id], at=parse_requested_time())),
        today=get_today(site),
        event_table=load_event_table(EventFilter(subject_id=subject_id)),
    )


@blueprint.post("/<subject_id>")
@require_role(Role.OPERATOR)
def save_person(subject_id: str) -> ResponseReturnValue:
    """Save in steps within one transaction, so that each error is shown at its own field."""
    site = get_site()
    with site.write():
        person = people.get_person(site, subject_id)
        identity = PersonUpdate()
        for key in ("name", "external_id"):
            if is_edited(key):
                identity[key] = request.form.get(key, "")
        with read_field("name" if "name" in identity else "external_id"):
            update_person(site, subject_id, identity)
        if is_edited("access", "groups"):
            with read_field("access"):
                update_person(site, subject_id, {"group_ids": _merge_group_ids(person)})
        _save_dates(subject_id)
    return respond_to_form("Saved.")


def _merge_group_ids(person: people.Person) -> list[str] | None:
    """Apply only the toggled checkboxes, so that a stale page cannot restore a membership."""
    if (checked_ids := parse_access_fields()) is None:
        return None
    initial_ids = set(request.form.getlist("initial_groups"))
    stored_ids = {group.id for group in list_groups(get_site()) if group.name in person.groups}
    return sorted((stored_ids - initial_ids) | (set(checked_ids) - (initial_ids - stored_ids)))


@blueprint.post("/<subject_id>/suspension")
@require_role(Role.OPERATOR)
def set_suspension(subject_id: str) -> ResponseReturnValue:
    is_suspended = request.form["suspended"] != "no"
    update_person(get_site(), subject_id, {"suspended": is_suspended})
    return respond_to_form("Suspended." if is_suspended else "Ended the suspension.")


@blueprint.post("/<subject_id>/consent")
@require_role(Role.OPERATOR)
def record_consent(subject_id: str) -> ResponseReturnValue:
    day = parse_date_field("consent_day") or get_today(get_site())
    with read_field("consent_day"):
        update_person(
            get_site(), subject_id, {"consent_day": day, "consent_note": request.form.get("consent_note", "")}
        )
    return respond_to_form("Recorded the consent.")


@blueprint.post("/<subject_id>/consent/withdraw")
@require_role(Role.OPERATOR)
def withdraw_consent(subject_id: str) -> ResponseReturnValue:
    person_service.withdraw_consent(get_site(), subject_id)
    return respond_to_form("Erased their photos and templates.")


@blueprint.post("/<subject_id>/cards")
@require_role(Role.OPERATOR)
def add_card(subject_id: str) -> ResponseReturnValue:
    with read_field("card") as card:
        credentials.add_card(get_site(), subject_id, card)
    return respond_to_form("Added the card.")


@blueprint.post("/<subject_id>/cards/remove")
@require_role(Role.OPERATOR)
def remove_card(subject_id: str) -> ResponseReturnValue:
    credentials.remove_card(get_site(), subject_id, request.form["number"])
    return respond_to_form("Removed the card.")


@blueprint.post("/<subject_id>/pin")
@require_role(Role.OPERATOR)
def set_pin(subject_id: str) -> ResponseReturnValue:
    is_duress = "duress" in request.form
    with read_field("pin") as pin:
        if pin != request.form.get("repeated_pin", "").strip():
            raise EdgefaceError("The two PINs differ.")
        credentials.set_pin(get_site(), subject_id, pin, duress=is_duress)
    return respond_to_form("Set the duress PIN." if is_duress else "Set the PIN.")


@blueprint.post("/<subject_id>/pin/remove")
@require_role(Role.OPERATOR)
def remove_pin(subject_id: str) -> ResponseReturnValue:
    is_duress = "duress" in request.form
    credentials.remove_pin(get_site(), subject_id, duress=is_duress)
    return respond_to_form("Removed the duress PIN." if is_duress else "Removed the PIN.")


@blueprint.get("/<subject_id>/export")
@require_role(Role.OPERATOR)
def download_export(subject_id: str) -> ResponseReturnValue:
    archive = io.BytesIO(export_person(get_site(), subject_id))
    return send_file(archive, as_attachment=True, download_name=f"person-{subject_id}.zip")


@blueprint.post("/<subject_id>/remove")
@require_role(Role.OPERATOR)
def remove_person(subject_id: str) -> ResponseReturnValue:
    person_service.remove_person(get_site(), subject_id)
    return respond_to_form("Erased the person.", redirect_url=url_for(".list_people"))
