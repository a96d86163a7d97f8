"""Open alarms and their acknowledgement."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from edgeface.management.services import alarms
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.formatting import format_quantity
from edgeface.management.web.forms import get_site, parse_number_field, respond_to_form

blueprint = Blueprint("alarms", __name__, url_prefix="/alarms")


@blueprint.get("")
@require_role(Role.VIEWER)
def list_alarms() -> str:
    return render_template(
        "alarms.html",
        alarms=alarms.list_open_alarms(get_site()),
        alarm_count=alarms.count_open_alarms(get_site()),
    )


@blueprint.post("/<int:event_id>/acknowledge")
@require_role(Role.OPERATOR)
def acknowledge_alarm(event_id: int) -> ResponseReturnValue:
    alarms.acknowledge_alarms(get_site(), [event_id])
    return respond_to_form("Acknowledged the alarm.")


@blueprint.post("/acknowledge")
@require_role(Role.OPERATOR)
def acknowledge_all_alarms() -> ResponseReturnValue:
    """Alarms that arrived after the page was rendered have ids above `up_to_id`, and stay open."""
    alarm_count = alarms.acknowledge_all_alarms(get_site(), parse_number_field("up_to_id", int))
    return respond_to_form(f"Acknowledged {format_quantity(alarm_count, 'alarm')}.")
