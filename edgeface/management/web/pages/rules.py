"""The Rules page: the list of groups, weekly schedules and holidays."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from edgeface.access.rules import Schedule
from edgeface.access.schedules import parse_spans
from edgeface.management.dates import parse_date
from edgeface.management.services import rules as rule_service
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site, is_edited, read_field, respond_to_form
from edgeface.site import groups, schedules

blueprint = Blueprint("rules", __name__, url_prefix="/rules")


@blueprint.get("")
@require_role(Role.VIEWER)
def show_rules() -> str:
    return render_template(
        "rules.html",
        groups=groups.list_groups(get_site()),
        schedules=schedules.list_schedules(get_site()),
        holidays=schedules.list_holidays(get_site()),
        time_zone=get_site().get_setting("time_zone"),
    )


def _parse_schedule_fields() -> Schedule:
    with read_field("hours") as hours:
        return Schedule(parse_spans(hours), "on_holidays" in request.form)


@blueprint.post("/schedules")
@require_role(Role.OPERATOR)
def add_schedule() -> ResponseReturnValue:
    with read_field("name") as name:
        rule_service.create_schedule(get_site(), name, _parse_schedule_fields())
    return respond_to_form("Added the schedule.")


@blueprint.post("/schedules/<schedule_id>")
@require_role(Role.OPERATOR)
def save_schedule(schedule_id: str) -> ResponseReturnValue:
    submitted = _parse_schedule_fields()
    with get_site().write(), read_field("name") as name:
        stored = schedules.get_schedule(get_site(), schedule_id).schedule
        schedule = Schedule(
            (submitted if is_edited("hours") else stored).spans,
            (submitted if is_edited("on_holidays") else stored).on_holidays,
        )
        rule_service.update_schedule(
            get_site(),
            schedule_id,
            name=name if is_edited("name") else None,
            schedule=None if schedule == stored else schedule,
        )
    return respond_to_form("Saved the schedule.")


@blueprint.post("/schedules/<schedule_id>/remove")
@require_role(Role.OPERATOR)
def remove_schedule(schedule_id: str) -> ResponseReturnValue:
    rule_service.remove_schedule(get_site(), schedule_id)
    return respond_to_form("Deleted the schedule.")


@blueprint.post("/holidays")
@require_role(Role.OPERATOR)
def add_holiday() -> ResponseReturnValue:
    with read_field("day") as text:
        day = parse_date(text)
    with read_field("name") as name:
        stored_name = rule_service.add_holiday(get_site(), day, name)
    return respond_to_form(f"{day} is a holiday{f': {stored_name}' if stored_name else ''}.")


@blueprint.post("/holidays/remove")
@require_role(Role.OPERATOR)
def remove_holiday() -> ResponseReturnValue:
    rule_service.remove_holiday(get_site(), parse_date(request.form["day"]))
    return respond_to_form("Deleted the holiday.")
