"""API routes for groups, their members and permits, and schedules."""

from typing import Any

from edgeface.access.schedules import format_spans
from edgeface.management.services import groups
from edgeface.management.web.api.routing import (
    OffsetQuery,
    Page,
    RequestModel,
    ResponseModel,
    add_route,
    build_offset_page,
)
from edgeface.management.web.auth import Role
from edgeface.management.web.forms import get_site
from edgeface.site import groups as stored_groups
from edgeface.site import schedules

# Explicit words, so that a client's missing or null value never grants every door or any time.
ALL_DOORS, ANY_TIME = "all", "always"
_PERMIT_PATH = "/groups/<group_id>/permits/<door_id>/<schedule_id>"
_MEMBER_PATH = "/groups/<group_id>/members/<person_id>"


class Permit(ResponseModel):
    door_id: str
    """A door's id, or "all"."""
    schedule_id: str
    """A schedule's id, or "always"."""


class Group(ResponseModel):
    id: str
    name: str
    member_count: int
    permits: list[Permit]


class GroupName(RequestModel):
    name: str


class Schedule(ResponseModel):
    id: str
    name: str
    hours: str
    on_holidays: bool


def _serialize_group(group: stored_groups.Group) -> Group:
    permits = [
        Permit(door_id=permit.door_id or ALL_DOORS, schedule_id=permit.schedule_id or ANY_TIME)
        for permit in group.permits
    ]
    return Group(id=group.id, name=group.name, member_count=group.members, permits=permits)


def _parse_permit(door_id: str, schedule_id: str) -> tuple[str | None, str | None]:
    return None if door_id == ALL_DOORS else door_id, None if schedule_id == ANY_TIME else schedule_id


@add_route("GET", "/groups", Role.VIEWER, Page[Group])
def list_groups(query: OffsetQuery) -> dict[str, Any]:
    """List groups, ordered by name."""
    return build_offset_page(
        [*map(_serialize_group, stored_groups.list_groups(get_site())[query.offset :])], query
    )


@add_route("GET", "/groups/<group_id>", Role.VIEWER, Group)
def get_group(group_id: str) -> Group:
    """Get a group. /people?group_id= lists its members."""
    return _serialize_group(stored_groups.get_group(get_site(), group_id))


@add_route("POST", "/groups", Role.OPERATOR, Group, 201)
def create_group(json: GroupName) -> Group:
    """Create a group, without permits."""
    return get_group(groups.create_group(get_site(), json.name))


@add_route("PATCH", "/groups/<group_id>", Role.OPERATOR, Group)
def rename_group(group_id: str, json: GroupName) -> Group:
    """Rename a group."""
    groups.rename_group(get_site(), group_id, json.name)
    return get_group(group_id)


@add_route("DELETE", "/groups/<group_id>", Role.OPERATOR, status=204)
def remove_group(group_id: str) -> None:
    """Remove a group."""
    groups.remove_group(get_site(), group_id)


@add_route("PUT", _MEMBER_PATH, Role.OPERATOR, status=204)
def add_member(group_id: str, person_id: str) -> None:
    """Add a person to a group."""
    groups.set_membership(get_site(), group_id, [person_id], is_member=True)


@add_route("DELETE", _MEMBER_PATH, Role.OPERATOR, status=204)
def remove_member(group_id: str, person_id: str) -> None:
    """Remove a person from a group."""
    groups.set_membership(get_site(), group_id, [person_id], is_member=False)


@add_route("PUT", _PERMIT_PATH, Role.OPERATOR, status=204)
def add_permit(group_id: str, door_id: str, schedule_id: str) -> None:
    """Allow a group at a door (or "all") on a schedule (or "always")."""
    groups.allow_door(get_site(), group_id, *_parse_permit(door_id, schedule_id))


@add_route("DELETE", _PERMIT_PATH, Role.OPERATOR, status=204)
def remove_permit(group_id: str, door_id: str, schedule_id: str) -> None:
    """Remove a permit."""
    groups.disallow_schedule(get_site(), group_id, *_parse_permit(door_id, schedule_id))


@add_route("GET", "/schedules", Role.VIEWER, Page[Schedule])
def list_schedules(query: OffsetQuery) -> dict[str, Any]:
    """List schedules, ordered by name."""
    items = [
        Schedule(
            id=row.id,
            name=row.name,
            hours=format_spans(row.schedule.spans),
            on_holidays=row.schedule.on_holidays,
        )
        for row in schedules.list_schedules(get_site())[query.offset :]
    ]
    return build_offset_page(items, query)
