"""The page on which an admin manages accounts."""

from flask import Blueprint, current_app, render_template, request
from flask.typing import ResponseReturnValue
from flask_login import current_user

from edgeface.errors import EdgefaceError
from edgeface.management.services import accounts
from edgeface.management.web.auth import Role, require_role
from edgeface.management.web.forms import get_site, parse_choice_field, read_field, respond_to_form
from edgeface.site.accounts import list_accounts
from edgeface.site.names import clean_name

pages = Blueprint("accounts", __name__, url_prefix="/accounts")


def _get_own_account_id() -> str | None:
    return current_user.account.id if current_app.config["IS_SERVER"] else None


@pages.before_request
def reject_own_account() -> None:
    """An admin cannot demote or remove their own account, so the console always keeps one admin."""
    account_id = (request.view_args or {}).get("account_id")
    if account_id and account_id == _get_own_account_id():
        raise EdgefaceError(
            "Change your own password and TOTP on your account page. Ask another admin for the rest."
        )


@pages.get("")
@require_role(Role.ADMIN)
def show_accounts() -> str:
    return render_template(
        "admin/accounts.html", accounts=list_accounts(get_site()), own_id=_get_own_account_id()
    )


@pages.post("")
@require_role(Role.ADMIN)
def create_account() -> ResponseReturnValue:
    with read_field("name") as text:
        name = clean_name(text)
    role = parse_choice_field("role", Role)
    accounts.create_account(get_site(), name, role, request.form["password"])
    return respond_to_form(f"Added {name}.")


@pages.post("/<account_id>/role")
@require_role(Role.ADMIN)
def set_role(account_id: str) -> ResponseReturnValue:
    accounts.set_role(get_site(), account_id, parse_choice_field("role", Role))
    return respond_to_form("Changed the role.")


@pages.post("/<account_id>/password")
@require_role(Role.ADMIN)
def set_password(account_id: str) -> ResponseReturnValue:
    with read_field("password"):
        accounts.set_password(get_site(), account_id, request.form["password"])
    return respond_to_form("Changed the password and ended the account's sessions.")


@pages.post("/<account_id>/totp/disable")
@require_role(Role.ADMIN)
def disable_totp(account_id: str) -> ResponseReturnValue:
    accounts.disable_totp(get_site(), account_id)
    return respond_to_form("The account now signs in with its password only.")


@pages.post("/<account_id>/enable")
@require_role(Role.ADMIN)
def enable_account(account_id: str) -> ResponseReturnValue:
    accounts.enable_account(get_site(), account_id)
    return respond_to_form("Enabled the account.")


@pages.post("/<account_id>/remove")
@require_role(Role.ADMIN)
def remove_account(account_id: str) -> ResponseReturnValue:
    warnings = accounts.remove_account(get_site(), account_id)
    return respond_to_form("Removed the account.", *(("warn", warning) for warning in warnings))
