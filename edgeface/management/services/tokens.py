"""Creating and revoking API tokens."""

import secrets

from edgeface.site import tokens
from edgeface.site.accounts import Role
from edgeface.site.change_log import get_actor, record_change
from edgeface.site.database import Site

_TOKEN_PREFIX = "edgeface_"


def create_token(site: Site, name: str, role: Role) -> str:
    """Return the token's secret, which cannot be retrieved later."""
    secret = _TOKEN_PREFIX + secrets.token_hex(32)
    with site.write():
        token = tokens.insert_token(site, name, role, secret, get_actor().name)
        record_change(site, "token.create", f"{token.name}: {role}")
    return secret


def enable_token(site: Site, token_id: str) -> None:
    with site.write():
        record_change(site, "token.enable", tokens.get_token(site, token_id).name)
        tokens.mark_token_enabled(site, token_id)


def revoke_token(site: Site, token_id: str) -> None:
    with site.write():
        record_change(site, "token.revoke", tokens.get_token(site, token_id).name)
        tokens.delete_token(site, token_id)
