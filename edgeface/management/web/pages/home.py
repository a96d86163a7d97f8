"""The overview page: setup steps for a new site, then people, doors and the latest events."""

from flask import Blueprint, render_template

from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site
from edgeface.management.web.pages.events import load_event_table
from edgeface.management.web.statuses import get_door_statuses
from edgeface.site.events import NO_FILTER
from edgeface.site.people import count_people, list_people

blueprint = Blueprint("home", __name__)

_PORTRAIT_COUNT = 10


@blueprint.get("/")
@require_role(Role.VIEWER)
def show_overview() -> str:
    return render_template(
        "overview.html",
        person_count=count_people(get_site()),
        people=list_people(get_site(), limit=_PORTRAIT_COUNT),
        statuses=get_door_statuses(),
        event_table=load_event_table(NO_FILTER),
    )
