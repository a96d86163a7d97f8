"""The `token` commands."""

from dataclasses import asdict
from typing import Annotated

import typer

from edgeface.commandline import JsonFlag, create_app, print_json, print_message, print_table, print_warning
from edgeface.management.cli.options import open_site
from edgeface.management.services import tokens
from edgeface.site.accounts import Role
from edgeface.site.tokens import get_token_by_name, list_tokens

app = create_app()
token_app = create_app("Manage the bearer tokens of the JSON API.")
app.add_typer(token_app, name="token")

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The token's name in the change log.")]


@token_app.command("create")
def create_token(context: typer.Context, name: TokenName, role: Annotated[Role, typer.Option()]) -> None:
    """Create a token and print it."""
    print_message(tokens.create_token(open_site(context), name, role))
    print_warning("Send it as `Authorization: Bearer TOKEN`. It cannot be shown again.")


@token_app.command("list")
def print_tokens(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the tokens, without their secrets."""
    stored_tokens = list_tokens(open_site(context))
    if as_json:
        for token in stored_tokens:
            print_json(asdict(token))
    else:
        print_table(
            ("NAME", "ROLE", "CREATED BY", "ENABLED"),
            [
                (token.name, token.role, token.created_by, "no" if token.disabled else "yes")
                for token in stored_tokens
            ],
        )


@token_app.command("enable")
def enable_token(context: typer.Context, name: TokenName) -> None:
    """Enable a token that a restore disabled."""
    site = open_site(context)
    token = get_token_by_name(site, name)
    tokens.enable_token(site, token.id)
    print_message(f"Enabled {token.name}, with the role {token.role}.")


@token_app.command("revoke")
def revoke_token(context: typer.Context, name: TokenName) -> None:
    """Revoke a token."""
    site = open_site(context)
    token = get_token_by_name(site, name)
    tokens.revoke_token(site, token.id)
    print_message(f"Revoked {token.name}.")
