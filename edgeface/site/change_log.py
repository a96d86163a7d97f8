"""The change log: which actor changed what, and when."""

import getpass
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from edgeface.site.database import Site

MAX_DETAIL_LENGTH = 500

_SELECT_CHANGES = """
    SELECT changes.id, at, source, actor, action, changes.subject_id, subjects.name, detail
    FROM changes
    LEFT JOIN subjects ON subjects.id = changes.subject_id
    LEFT JOIN change_details ON change_id = changes.id
"""


class Source(StrEnum):
    COMMAND_LINE = "command_line"
    CONSOLE = "console"
    API = "api"
    SYSTEM = "system"


@dataclass(frozen=True)
class Actor:
    source: Source
    name: str
    """The name of the account, the API token or the operating system's user."""


@dataclass(frozen=True)
class Change:
    id: int
    at: float
    source: str
    actor: str
    action: str
    subject_id: str | None
    subject_name: str | None
    """None also for a subject who has been erased."""
    detail: str | None

    @property
    def subject_label(self) -> str:
        return self.subject_name or ("(removed)" if self.subject_id else "")


SYSTEM_ACTOR = Actor(Source.SYSTEM, "edgeface")

_current_actor: ContextVar[Actor | None] = ContextVar("actor", default=None)


@cache
def get_login_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container's uid may have no passwd entry.
        return "unknown"


def get_actor() -> Actor:
    """Return the actor set by `set_actor_context`, or else the user who runs the command."""
    return _current_actor.get() or Actor(Source.COMMAND_LINE, get_login_name())


@contextmanager
def set_actor_context(actor: Actor) -> Iterator[None]:
    """Attribute the changes recorded in this context to `actor`. A new thread does not inherit it."""
    reset_token = _current_actor.set(actor)
    try:
        yield
    finally:
        _current_actor.reset(reset_token)


def record_change(site: Site, action: str, detail: str = "", *, subject_id: str | None = None) -> None:
    """Append a change, in the caller's transaction if there is one.

    `action` is a fixed `noun.verb` such as `card.add`. `detail` must hold no subject's name, card number,
    PIN or other secret. It is deleted with the subject that `subject_id` names.
    """
    actor = get_actor()
    with site.write() as db:
        change_id = db.execute(
            "INSERT INTO changes (at, source, actor, action, subject_id) VALUES (?, ?, ?, ?, ?)",
            (time.time(), actor.source, actor.name, action, subject_id),
        ).lastrowid
        if detail:
            db.execute(
                "INSERT INTO change_details SELECT ?1, ?2, ?3"
                " WHERE ?2 IS NULL OR EXISTS (SELECT 1 FROM subjects WHERE id = ?2)",
                (change_id, subject_id, detail[:MAX_DETAIL_LENGTH]),
            )


def list_changes(
    site: Site, limit: int = 50, before_id: int | None = None, subject_id: str | None = None
) -> list[Change]:
    """Return up to `limit` changes (-1 for all) with ids below `before_id`, newest first."""
    conditions = {"changes.id < ?": before_id, "changes.subject_id = ?": subject_id}
    parameters = {condition: value for condition, value in conditions.items() if value is not None}
    query = f"{_SELECT_CHANGES} WHERE {' AND '.join(['1', *parameters])} ORDER BY changes.id DESC LIMIT ?"
    return [Change(*row) for row in site.db.execute(query, [*parameters.values(), limit])]
