"""The page on which an admin manages alert rules."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.alerts.messages import ALERT_TITLES
from edgeface.management.services import alerts
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site, read_field, respond_to_form
from edgeface.site.alerts import list_alert_rules
from edgeface.site.people import get_person_by_name

pages = Blueprint("alerts", __name__, url_prefix="/alerts")


@pages.get("")
@require_role(Role.ADMIN)
def show_rules() -> str:
    return render_template(
        "admin/alerts.html",
        rules=list_alert_rules(get_site()),
        titles=ALERT_TITLES,
        default_kinds=alerts.DEFAULT_KINDS,
    )


@pages.post("")
@require_role(Role.ADMIN)
def create_rule() -> ResponseReturnValue:
    with read_field("person") as name:
        subject_id = get_person_by_name(get_site(), name).id if name else None
    kinds = [kind for kind in alerts.DEFAULT_KINDS if kind in request.form.getlist("kinds")]
    if not kinds and not subject_id:
        raise EdgefaceError("Select at least one alert, or name a person.")
    rule = alerts.create_alert_rule(
        get_site(), request.form["url"], kinds, subject_id, request.form.get("hours", "")
    )
    return respond_to_form(f"Added a rule for {rule.destination}. Send a test to check it.")


@pages.post("/<int:rule_id>/test")
@require_role(Role.ADMIN)
def send_test_alert(rule_id: int) -> ResponseReturnValue:
    alerts.send_test_alert(get_site(), rule_id)
    return respond_to_form("Sent a test alert.")


@pages.post("/<int:rule_id>/remove")
@require_role(Role.ADMIN)
def remove_rule(rule_id: int) -> ResponseReturnValue:
    alerts.remove_alert_rule(get_site(), rule_id)
    return respond_to_form("Removed the rule.")
