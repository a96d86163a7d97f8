"""Doors: status, pairing, sync, the lock, lockdown, rules and the camera's live view."""

from collections.abc import Iterable
from pathlib import Path

from flask import Blueprint, Response, current_app, render_template, request, url_for
from flask.typing import ResponseReturnValue

from edgeface.access.reasons import describe_reason
from edgeface.access.rules import Mode
from edgeface.management.services import doors as door_service
from edgeface.management.services.access import iter_door_access
from edgeface.management.services.rules import DoorRulesUpdate, update_door_rules
from edgeface.management.sync.client import parse_address
from edgeface.management.sync.delivery import SyncResult
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.formatting import format_quantity
from edgeface.management.web.forms import (
    Message,
    get_site,
    is_edited,
    parse_choice_field,
    parse_number_field,
    read_field,
    respond_to_form,
)
from edgeface.management.web.pages.events import load_event_table
from edgeface.management.web.person_list import load_person_list, parse_requested_time
from edgeface.management.web.statuses import get_door_statuses
from edgeface.protocol.pairing_code import PairingCode
from edgeface.site.door_rules import get_door_rules
from edgeface.site.doors import allocate_door_id, get_door
from edgeface.site.events import EventFilter
from edgeface.site.names import NotFoundError
from edgeface.site.schedules import list_schedules

blueprint = Blueprint("doors", __name__, url_prefix="/doors")

_PERSON_PAGE_SIZE = 20


@blueprint.get("")
@require_role(Role.VIEWER)
def list_doors() -> str:
    statuses = get_door_statuses()
    paired_addresses = {status.door.address for status in statuses}
    discovered_doors = current_app.extensions.get("discovered_doors", ())
    return render_template(
        "doors.html",
        statuses=statuses,
        discovered_doors=[door for door in discovered_doors if door.address not in paired_addresses],
    )


@blueprint.post("/discover")
@require_role(Role.ADMIN)
def find_doors() -> ResponseReturnValue:
    # Deferred, to keep zeroconf out of an idle server's memory.
    from edgeface.management.sync.discovery import discover_doors

    discovered_doors = current_app.extensions["discovered_doors"] = discover_doors()
    if discovered_doors:
        return respond_to_form(f"Found {format_quantity(len(discovered_doors), 'door')}.")
    return respond_to_form(("warn", "No door was found. Type the address that `sudo edgeface pair` prints."))


@blueprint.post("")
@require_role(Role.ADMIN)
def pair_door() -> ResponseReturnValue:
    with read_field("name") as name:
        allocate_door_id(get_site(), name)
    with read_field("address") as address:
        parse_address(address)
    with read_field("code") as code:
        PairingCode.parse(code)
    result = door_service.pair_door(get_site(), name, address, code, replace="replace" in request.form)
    notes: list[Message] = [("warn", note) for note in result.notes]
    return respond_to_form(
        f"Paired {result.door.name}.", *notes, redirect_url=url_for(".show_door", door_id=result.door.id)
    )


@blueprint.get("/<door_id>")
@require_role(Role.VIEWER)
def show_door(door_id: str) -> str:
    site = get_site()
    status = next((status for status in get_door_statuses() if status.door.id == door_id), None)
    if status is None:
        raise NotFoundError("That door has been removed.")
    person_list = load_person_list(door_id=door_id, page_size=_PERSON_PAGE_SIZE)
    (door_access,) = iter_door_access(
        site, door_ids=[door_id], subject_ids=person_list.subject_ids, at=parse_requested_time()
    )
    return render_template(
        "door.html",
        status=status,
        rules=get_door_rules(site, door_id),
        schedules=list_schedules(site),
        person_list=person_list,
        door_access=door_access,
        entries_by_subject={entry.subject.id: entry for entry in door_access.entries},
        event_table=load_event_table(EventFilter(door_id=door_id)),
    )


def _describe_results(results: Iterable[SyncResult], success_text: str, failure_text: str) -> list[Message]:
    """Return one message for all doors that succeeded, and one for each failure or note."""
    confirmed_names = []
    messages: list[Message] = []
    for result in results:
        if result.error:
            messages.append(("bad", f"{result.door}: {failure_text}. {result.error}"))
        else:
            confirmed_names.append(result.door)
        notes = [*result.notes, *map(describe_reason, result.faults)]
        messages += [("warn", f"{result.door}: {note}") for note in notes]
    if confirmed_names:
        messages.append(("good", f"{', '.join(confirmed_names)}: {success_text}."))
    return messages or [("warn", "No door is paired over the network.")]


@blueprint.post("/sync")
@require_role(Role.OPERATOR)
def sync_doors() -> ResponseReturnValue:
    results = door_service.sync_now(get_site(), request.form.getlist("door") or None)
    return respond_to_form(*_describe_results(results, "up to date", "not synced"))


@blueprint.post("/<door_id>/overwrite")
@require_role(Role.ADMIN)
def overwrite_door(door_id: str) -> ResponseReturnValue:
    results = door_service.sync_now(get_site(), [door_id], overwrite=True)
    return respond_to_form(*_describe_results(results, "up to date", "not synced"))


@blueprint.post("/sync/usb")
@require_role(Role.ADMIN)
def sync_usb_directory() -> ResponseReturnValue:
    with read_field("usb_directory") as usb_directory:
        results = door_service.sync_usb_drive(get_site(), Path(usb_directory))
        messages = _describe_results(results, "written to the drive", "not written")
    return respond_to_form(*messages, ("info", "Eject the drive, and run `edgeface usb` on each door."))


@blueprint.post("/lockdown")
@require_role(Role.OPERATOR)
def set_lockdown() -> ResponseReturnValue:
    is_enabled = request.form["enabled"] != "no"
    results = door_service.set_door_lockdown(get_site(), request.form.get("door"), is_enabled)
    if is_enabled:
        return respond_to_form(*_describe_results(results, "in lockdown", "the lockdown is not confirmed"))
    return respond_to_form(
        *_describe_results(results, "lockdown ended", "the end of the lockdown is not confirmed")
    )


@blueprint.post("/<door_id>/unlock")
@require_role(Role.OPERATOR)
def unlock_door(door_id: str) -> ResponseReturnValue:
    door_service.unlock_door(get_site(), door_id)
    return respond_to_form(f"Unlocked {get_door(get_site(), door_id).name}.")


@blueprint.get("/<door_id>/frame")
@require_role(Role.OPERATOR)
def show_camera_frame(door_id: str) -> Response:
    return Response(door_service.fetch_camera_frame(get_site(), door_id), mimetype="image/jpeg")


@blueprint.post("/<door_id>")
@require_role(Role.ADMIN)
def save_door(door_id: str) -> ResponseReturnValue:
    site, update = get_site(), DoorRulesUpdate()
    if is_edited("mode"):
        update["mode"] = parse_choice_field("mode", Mode)
    if is_edited("unlocked"):
        update["unlocked_schedule_id"] = request.form["unlocked"] or None
    for key in ("skip_turn", "snapshots"):
        if is_edited(key):
            update[key] = key in request.form
    with site.write():
        update_door_rules(site, door_id, update)
        with read_field("snapshot_days"):
            if is_edited("snapshot_days"):
                update_door_rules(
                    site, door_id, {"snapshot_retention_days": parse_number_field("snapshot_days", int)}
                )
        with read_field("address") as address:
            if is_edited("address"):
                door_service.move_door(site, door_id, address)
    return respond_to_form("Saved.")


@blueprint.post("/<door_id>/remove")
@require_role(Role.ADMIN)
def remove_door(door_id: str) -> ResponseReturnValue:
    name = get_door(get_site(), door_id).name
    message: Message = ("good", f"Removed {name}. It has erased its people.")
    if not door_service.remove_door(get_site(), door_id, force="force" in request.form):
        message = (
            "warn",
            f"{name} was not reached and still admits its people. Run `edgeface unpair` on it.",
        )
    return respond_to_form(message, redirect_url=url_for(".list_doors"))
