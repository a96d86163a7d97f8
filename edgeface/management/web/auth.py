"""Authorization: the role that a route requires and the role that a request has."""

from collections.abc import Callable
from contextlib import ExitStack

from flask import current_app, g, request
from werkzeug.exceptions import Forbidden

from edgeface.site.accounts import Role
from edgeface.site.change_log import Actor, set_actor_context

__all__ = [
    "API_PREFIX",
    "Role",
    "authorize_request",
    "get_required_role",
    "has_role",
    "is_api_request",
    "may_read_cards",
    "release_actor",
    "require_role",
]

API_PREFIX = "/api/v1"
_ROLE_ATTRIBUTE = "required_role"


def require_role[View: Callable[..., object]](role: Role) -> Callable[[View], View]:
    """Declare the least role that may call a view. A view that declares none is denied to everyone."""

    def set_required_role(view: View) -> View:
        setattr(view, _ROLE_ATTRIBUTE, role)
        return view

    return set_required_role


def get_required_role(view: Callable[..., object]) -> Role | None:
    return getattr(view, _ROLE_ATTRIBUTE, None)


def has_role(role: Role | str) -> bool:
    """Return whether the current request has at least `role`."""
    current_role: Role | None = g.get("role")
    return current_role is not None and current_role.contains_role(Role(role))


def may_read_cards() -> bool:
    """A card can be cloned from its number, so a viewer can neither read one nor search for it."""
    return has_role(Role.OPERATOR)


def is_api_request() -> bool:
    return request.path.startswith("/api/")


def authorize_request(role: Role, actor: Actor) -> None:
    """Give an authenticated request its role and actor. Raises Forbidden unless the route permits `role`."""
    g.role = role
    g.actor_context = ExitStack()
    g.actor_context.enter_context(set_actor_context(actor))
    if request.endpoint in (None, "static"):  # Without an endpoint, routing raises 404 or 405.
        return
    required_role = get_required_role(current_app.view_functions[str(request.endpoint)])
    if required_role is None:
        raise Forbidden(f"The route {request.endpoint} declares no role.")
    if not has_role(required_role):
        raise Forbidden(f"This requires the role {required_role}, and {actor.name} has the role {role}.")


def release_actor(_error: BaseException | None) -> None:
    if "actor_context" in g:
        g.pop("actor_context").close()
