"""The change log's page."""

from flask import Blueprint, render_template, request

from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site
from edgeface.site.change_log import list_changes

pages = Blueprint("change_log", __name__, url_prefix="/changes")

PAGE_SIZE = 100
_MAX_ROW_ID = 2**63 - 1


@pages.get("")
@require_role(Role.ADMIN)
def show_changes() -> str:
    before_id = max(0, min(request.args.get("before", _MAX_ROW_ID, int), _MAX_ROW_ID))
    changes = list_changes(get_site(), PAGE_SIZE + 1, before_id, request.args.get("person") or None)
    return render_template(
        "admin/changes.html", changes=changes[:PAGE_SIZE], has_older=len(changes) > PAGE_SIZE
    )
