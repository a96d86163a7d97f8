"""The page on which an admin manages API tokens."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.services import tokens
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site, parse_choice_field, read_field, respond_to_form
from edgeface.site.tokens import list_tokens

pages = Blueprint("tokens", __name__, url_prefix="/tokens")


def _render_tokens(secret: str = "", error: str = "") -> str:
    return render_template("admin/tokens.html", tokens=list_tokens(get_site()), secret=secret, error=error)


@pages.get("")
@require_role(Role.ADMIN)
def show_tokens() -> str:
    return _render_tokens()


@pages.post("")
@require_role(Role.ADMIN)
def create_token() -> ResponseReturnValue:
    """Responds with the page itself, because a flashed message would put the secret in a cookie."""
    try:
        with read_field("name") as name:
            secret = tokens.create_token(get_site(), name, parse_choice_field("role", Role))
    except EdgefaceError as error:
        return _render_tokens(error=str(error)), 400
    return _render_tokens(secret)


@pages.post("/<token_id>/enable")
@require_role(Role.ADMIN)
def enable_token(token_id: str) -> ResponseReturnValue:
    tokens.enable_token(get_site(), token_id)
    return respond_to_form("Enabled the token.")


@pages.post("/<token_id>/revoke")
@require_role(Role.ADMIN)
def revoke_token(token_id: str) -> ResponseReturnValue:
    tokens.revoke_token(get_site(), token_id)
    return respond_to_form("Revoked the token.")
