"""Shared by all pages: the request's site connection, form parsing and form responses."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from enum import StrEnum
from typing import Literal

from flask import current_app, flash, g, jsonify, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from edgeface.errors import EdgefaceError
from edgeface.management.dates import parse_date
from edgeface.management.web.background import BackgroundJobs
from edgeface.management.web.worker_pool import WorkerPool
from edgeface.site.database import Site

type Severity = Literal["good", "info", "warn", "bad"]
type Message = tuple[Severity, str]


class FieldError(EdgefaceError):
    """An error to display at the form field called `name`."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class ConfirmationRequiredError(Exception):
    """Its message is the question that the operator must confirm."""


def get_site() -> Site:
    """Return this request's connection, opening it on first use."""
    if "site" not in g:
        g.site = Site.open(current_app.config["SITE_DIRECTORY"])
    site: Site = g.site
    return site


def get_background_jobs() -> BackgroundJobs:
    jobs: BackgroundJobs = current_app.extensions["background"]
    return jobs


def get_worker_pool() -> WorkerPool:
    pool: WorkerPool = current_app.extensions["worker_pool"]
    return pool


def is_fetch_request() -> bool:
    """Return whether the page's script sent the request, as opposed to a browser navigation."""
    return "X-Console" in request.headers


@contextmanager
def read_field(name: str) -> Iterator[str]:
    """Yield the field's stripped value. An EdgefaceError raised in the block becomes a FieldError."""
    try:
        yield request.values.get(name, "").strip()
    except FieldError:
        raise
    except EdgefaceError as error:
        raise FieldError(name, str(error)) from None


def is_edited(*names: str) -> bool:
    """Return whether any of the fields differs from its rendered value, sent as `initial_NAME`.

    Saving only edited fields keeps a stale page from reverting a concurrent change.
    """
    form = request.form
    return any(set(form.getlist(name)) != set(form.getlist(f"initial_{name}")) for name in names)


def parse_date_field(name: str) -> date | None:
    with read_field(name) as text:
        return parse_date(text) if text else None


def parse_choice_field[Choice: StrEnum](name: str, choices: type[Choice]) -> Choice:
    with read_field(name) as text:
        if text not in choices:
            raise EdgefaceError(f"Choose one of: {', '.join(choices)}.")
        return choices(text)


def parse_number_field[Number: (int, float)](name: str, number_type: type[Number]) -> Number:
    with read_field(name) as text:
        try:
            return number_type(text)
        except ValueError:
            raise EdgefaceError(f"Enter a {'whole number' if number_type is int else 'number'}.") from None


def require_confirmation(question: str) -> None:
    """Abort the request unless it is confirmed. The page then asks `question` and resubmits the form."""
    if "confirmed" not in request.form:
        raise ConfirmationRequiredError(question)


def respond_with_question(error: ConfirmationRequiredError) -> ResponseReturnValue:
    if is_fetch_request():
        return jsonify(question=str(error)), 409
    return render_template("error.html", message=f"{error} Confirming requires JavaScript.", status=409), 409


def respond_to_form(*messages: str | Message, redirect_url: str | None = None) -> ResponseReturnValue:
    """Show `messages` on the current page, or on the page at `redirect_url`. A plain string is a success."""
    lines = [("good", message) if isinstance(message, str) else message for message in messages]
    if is_fetch_request() and redirect_url is None:
        return jsonify(messages=lines)
    for severity, text in lines:
        flash(text, severity)
    if is_fetch_request():
        return jsonify(redirect_url=redirect_url)
    return redirect(redirect_url or request.referrer or url_for("home.show_overview"), 303)
