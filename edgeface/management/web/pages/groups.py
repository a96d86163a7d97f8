"""A group's page: its permits and its members."""

from collections import defaultdict

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.services import groups as group_service
from edgeface.management.services.access import list_access
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.formatting import format_quantity
from edgeface.management.web.forms import Message, get_site, read_field, require_confirmation, respond_to_form
from edgeface.management.web.person_list import load_person_list, parse_requested_time
from edgeface.site.doors import list_doors
from edgeface.site.groups import get_group
from edgeface.site.people import get_person_by_name
from edgeface.site.schedules import list_schedules

blueprint = Blueprint("groups", __name__, url_prefix="/rules/groups")

_MEMBER_PAGE_SIZE = 20


@blueprint.get("/<group_id>")
@require_role(Role.VIEWER)
def show_group(group_id: str) -> str:
    site = get_site()
    group = get_group(site, group_id)
    members = load_person_list(group_id=group_id, page_size=_MEMBER_PAGE_SIZE)
    door_names_by_subject = defaultdict(list)
    for entry in list_access(site, subject_ids=members.subject_ids, at=parse_requested_time()):
        if entry.denial_reason is None:
            door_names_by_subject[entry.subject.id].append(entry.door_name)
    return render_template(
        "group.html",
        group=group,
        members=members,
        door_names_by_subject=door_names_by_subject,
        doors=list_doors(site),
        schedules_by_id={named.id: named for named in list_schedules(site)},
    )


@blueprint.post("")
@require_role(Role.OPERATOR)
def add_group() -> ResponseReturnValue:
    with read_field("name") as name:
        group_id = group_service.create_group(get_site(), name)
    return respond_to_form(
        "Added the group. It may use no door until you allow one.",
        redirect_url=url_for(".show_group", group_id=group_id),
    )


@blueprint.post("/<group_id>")
@require_role(Role.OPERATOR)
def rename_group(group_id: str) -> ResponseReturnValue:
    with read_field("name") as name:
        group_service.rename_group(get_site(), group_id, name)
    return respond_to_form("Renamed the group.")


@blueprint.post("/<group_id>/remove")
@require_role(Role.OPERATOR)
def remove_group(group_id: str) -> ResponseReturnValue:
    messages: list[Message] = [("good", "Deleted the group.")]
    if ungrouped_count := group_service.remove_group(get_site(), group_id):
        messages.append(
            (
                "warn",
                f"Now without a group or a door: {format_quantity(ungrouped_count, 'person', 'people')}.",
            )
        )
    return respond_to_form(*messages, redirect_url=url_for("rules.show_rules"))


def _parse_id_field(name: str) -> str | None:
    """Return None for the explicit value "any". An empty value is an error, so that it grants nothing."""
    with read_field(name) as value:
        if not value:
            raise EdgefaceError(f"Choose a {name}.")
        return None if value == "any" else value


@blueprint.post("/<group_id>/allow")
@require_role(Role.OPERATOR)
def allow_door(group_id: str) -> ResponseReturnValue:
    door_id, schedule_id = _parse_id_field("door"), _parse_id_field("schedule")
    group_service.allow_door(get_site(), group_id, door_id, schedule_id)
    messages: list[Message] = [("good", "Added the rule.")]
    if permit := group_service.find_overriding_permit(get_group(get_site(), group_id), door_id, schedule_id):
        messages.append(("warn", f'The rule "{permit}" still applies. Remove it to limit the hours.'))
    return respond_to_form(*messages)


@blueprint.post("/<group_id>/disallow")
@require_role(Role.OPERATOR)
def disallow_door(group_id: str) -> ResponseReturnValue:
    group_service.disallow_schedule(
        get_site(), group_id, _parse_id_field("door"), _parse_id_field("schedule")
    )
    return respond_to_form("Removed the rule.")


@blueprint.post("/<group_id>/members")
@require_role(Role.OPERATOR)
def add_member(group_id: str) -> ResponseReturnValue:
    with read_field("person") as name:
        person = get_person_by_name(get_site(), name)
    if person.all_doors:
        require_confirmation(f"{person.name} may now use every door. Limit them to what this group allows?")
    group_service.set_membership(get_site(), group_id, [person.id], is_member=True)
    return respond_to_form(f"Added {person.name} to the group.")


@blueprint.post("/<group_id>/members/<subject_id>/remove")
@require_role(Role.OPERATOR)
def remove_member(group_id: str, subject_id: str) -> ResponseReturnValue:
    group_service.set_membership(get_site(), group_id, [subject_id], is_member=False)
    return respond_to_form("Removed the member from the group.")
