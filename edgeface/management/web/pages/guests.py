"""Guests: a temporary PIN in one step."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from edgeface.management.dates import parse_period
from edgeface.management.services.guests import create_guest
from edgeface.management.services.people import remove_person
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.formatting import format_validity, get_request_time_zone
from edgeface.management.web.forms import get_site, read_field, respond_to_form
from edgeface.management.web.pages.people import parse_access_fields
from edgeface.management.web.person_list import build_badges
from edgeface.site.groups import list_groups
from edgeface.site.people import get_person, list_guests

blueprint = Blueprint("guests", __name__, url_prefix="/people/guests")

_MAX_LISTED_GUESTS = 50


@blueprint.get("")
@require_role(Role.VIEWER)
def show_guests() -> str:
    guests = list_guests(get_site(), _MAX_LISTED_GUESTS)[::-1]
    return render_template(
        "guests.html", guests=guests, badges_by_id=build_badges(guests), groups=list_groups(get_site())
    )


@blueprint.post("")
@require_role(Role.OPERATOR)
def add_guest() -> ResponseReturnValue:
    with read_field("valid_until") as end_text:
        start_text = request.form.get("valid_from") or "now"
        valid_from, valid_until = parse_period(start_text, end_text, get_request_time_zone())
    group_ids = parse_access_fields()
    guest = create_guest(
        get_site(),
        request.form["name"],
        valid_from,
        valid_until,
        group_ids=group_ids or (),
        all_doors=group_ids is None,
        single_use="single_use" in request.form,
    )
    person = get_person(get_site(), guest.subject_id)
    return respond_to_form(
        ("good", f"The PIN is `{guest.pin}`. It admits {person.name} {format_validity(person)}."),
        ("info", "Copy the PIN now: it is not shown again."),
    )


@blueprint.post("/<subject_id>/remove")
@require_role(Role.OPERATOR)
def remove_guest(subject_id: str) -> ResponseReturnValue:
    remove_person(get_site(), subject_id)
    return respond_to_form("Erased the guest.")
