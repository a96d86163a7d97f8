"""The `user` commands."""

import sys
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.errors import EdgefaceError
from edgeface.management.cli.options import open_site
from edgeface.management.services import accounts
from edgeface.site.accounts import Account, Role, get_account_by_name, list_accounts
from edgeface.site.database import Site

app = create_app()
user_app = create_app("Manage the accounts that can sign in to `edgeface-enroll serve`.")
app.add_typer(user_app, name="user")

AccountName = Annotated[str, typer.Argument(metavar="NAME", help="The account's name.")]

_MAX_PASSWORD_LINE_BYTES = 8 * accounts.MAX_PASSWORD_LENGTH


def _read_password() -> str:
    """Prompt on a terminal, or else read the first line of standard input."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    try:
        return sys.stdin.buffer.readline(_MAX_PASSWORD_LINE_BYTES).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise EdgefaceError("The password on standard input is not UTF-8.") from None


def _open_account(context: typer.Context, name: str) -> tuple[Site, Account]:
    site = open_site(context)
    return site, get_account_by_name(site, name)


@user_app.command("add")
def add_account(context: typer.Context, name: AccountName, role: Annotated[Role, typer.Option()]) -> None:
    """Create an account. The password is prompted for, or read from standard input."""
    account = accounts.create_account(open_site(context), name, role, _read_password())
    print_message(f"Added {account.name} with the role {role}.")


@user_app.command("list")
def print_accounts(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the accounts."""
    rows = [
        (account.name, account.role, bool(account.totp_secret), not account.disabled)
        for account in list_accounts(open_site(context))
    ]
    if as_json:
        for row in rows:
            print_json(dict(zip(("name", "role", "totp", "enabled"), row, strict=True)))
    else:
        print_table(
            ("NAME", "ROLE", "TOTP", "ENABLED"),
            [(name, role, *("yes" if flag else "no" for flag in flags)) for name, role, *flags in rows],
        )


@user_app.command("password")
def set_password(context: typer.Context, name: AccountName) -> None:
    """Set an account's password and end its sessions."""
    site, account = _open_account(context, name)
    accounts.set_password(site, account.id, _read_password())
    print_message(f"Changed the password of {account.name} and ended its sessions.")


@user_app.command("role")
def set_role(context: typer.Context, name: AccountName, role: Role) -> None:
    """Change an account's role."""
    site, account = _open_account(context, name)
    accounts.set_role(site, account.id, role)
    print_message(f"{account.name} now has the role {role}.")


@user_app.command("reset-totp")
def reset_totp(context: typer.Context, name: AccountName) -> None:
    """Disable TOTP for an account whose authenticator is lost."""
    site, account = _open_account(context, name)
    accounts.disable_totp(site, account.id)
    print_message(f"{account.name} now signs in with the password only.")


@user_app.command("enable")
def enable_account(context: typer.Context, name: AccountName) -> None:
    """Enable an account that a restore disabled."""
    site, account = _open_account(context, name)
    accounts.enable_account(site, account.id)
    print_message(f"Enabled {account.name}, with the role {account.role}.")


@user_app.command("remove")
def remove_account(context: typer.Context, name: AccountName) -> None:
    """Delete an account and end its sessions."""
    site, account = _open_account(context, name)
    for warning in accounts.remove_account(site, account.id):
        print_warning(warning)
    print_message(f"Removed {account.name}.")
