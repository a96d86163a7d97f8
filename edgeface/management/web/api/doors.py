"""API routes for doors: status, unlock and lockdown."""

from typing import Any

from pydantic import AwareDatetime, StrictBool

from edgeface.management.services import doors
from edgeface.management.sync.status import DeliveryState, DoorStatus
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
from edgeface.management.web.statuses import get_door_statuses
from edgeface.site.names import NotFoundError


class Health(ResponseModel):
    locked: bool
    door_open: bool | None
    lockdown: bool
    alarms: list[str]
    faults: list[str]
    paused_methods: list[str]
    camera: str
    clock_trusted: bool


class Restriction(ResponseModel):
    kind: str
    subject_id: str | None
    description: str


class Door(ResponseModel):
    id: str
    name: str
    address: str | None
    state: DeliveryState
    up_to_date: bool
    restrictions: list[Restriction]
    """The restrictions that the door has not confirmed."""
    lockdown: bool
    """The desired state."""
    lockdown_confirmed: bool
    reachable: bool | None
    health: Health | None
    """As of reported_at."""
    reported_at: AwareDatetime | None
    problem: str | None
    version: str | None


class Lockdown(RequestModel):
    active: StrictBool


class DoorResult(ResponseModel):
    door: str
    error: str | None
    """Null if the door confirmed. Otherwise the server keeps retrying."""


class LockdownResult(ResponseModel):
    confirmed: bool
    """Whether every door confirmed."""
    doors: list[DoorResult]


def _serialize_status(status: DoorStatus) -> dict[str, Any]:
    door = status.door
    identity = {"id": door.id, "name": door.name, "address": door.address}
    return identity | {name: getattr(status, name) for name in Door.model_fields.keys() - identity.keys()}


def _apply_lockdown(door_id: str | None, is_active: bool) -> dict[str, Any]:
    results = doors.set_door_lockdown(get_site(), door_id, is_active)
    return {"confirmed": not any(result.error for result in results), "doors": results}


@add_route("GET", "/doors", Role.VIEWER, Page[Door])
def list_doors(query: OffsetQuery) -> dict[str, Any]:
    """List doors with their last known status."""
    return build_offset_page([*map(_serialize_status, get_door_statuses()[query.offset :])], query)


@add_route("GET", "/doors/<door_id>", Role.VIEWER, Door)
def get_door(door_id: str) -> dict[str, Any]:
    """Get a door with its last known status."""
    for status in get_door_statuses():
        if status.door.id == door_id:
            return _serialize_status(status)
    raise NotFoundError("There is no door with that id.")


@add_route("POST", "/doors/<door_id>/unlock", Role.OPERATOR, status=204)
def unlock_door(door_id: str) -> None:
    """Release the lock for its unlock time. It fails in lockdown, and is never retried."""
    doors.unlock_door(get_site(), door_id)


@add_route("PUT", "/doors/<door_id>/lockdown", Role.OPERATOR, LockdownResult)
def set_door_lockdown(door_id: str, json: Lockdown) -> dict[str, Any]:
    """Start or end the lockdown of one door."""
    return _apply_lockdown(door_id, json.active)


@add_route("PUT", "/lockdown", Role.OPERATOR, LockdownResult)
def set_site_lockdown(json: Lockdown) -> dict[str, Any]:
    """Start or end the lockdown of every door."""
    return _apply_lockdown(None, json.active)
