"""Registers the console's blueprints, template filters and template globals on the Flask application."""

from flask import Flask

from edgeface.access.reasons import describe_reason
from edgeface.access.schedules import format_spans
from edgeface.management.services.events import get_display_name
from edgeface.management.services.groups import format_permits
from edgeface.management.services.people import describe_access
from edgeface.management.services.rules import format_schedule
from edgeface.management.web import formatting
from edgeface.management.web.background import BackgroundJobs
from edgeface.management.web.forms import ConfirmationRequiredError, is_fetch_request, respond_with_question
from edgeface.management.web.pages import (
    alarms,
    doors,
    events,
    groups,
    guests,
    home,
    importing,
    people,
    photos,
    rules,
    settings,
    tuning,
)
from edgeface.management.web.statuses import collect_warnings
from edgeface.management.web.worker_pool import WorkerPool
from edgeface.site.labels import list_correction_marks

_PAGE_MODULES = (
    home,
    people,
    guests,
    importing,
    photos,
    doors,
    rules,
    groups,
    events,
    alarms,
    tuning,
    settings,
)
_FILTERS = (
    describe_access,
    describe_reason,
    format_permits,
    format_schedule,
    format_spans,
    get_display_name,
    list_correction_marks,
    formatting.to_sentence_case,
    formatting.format_age,
    formatting.format_identifier,
    formatting.format_message,
    formatting.format_quantity,
    formatting.format_time,
    formatting.format_validity,
)


def register_pages(app: Flask) -> None:
    """Call this before any template is compiled."""
    app.extensions["background"] = BackgroundJobs()
    app.extensions["worker_pool"] = WorkerPool()
    for module in _PAGE_MODULES:
        app.register_blueprint(module.blueprint)
    app.register_error_handler(ConfirmationRequiredError, respond_with_question)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update({function.__name__: function for function in _FILTERS})
    app.jinja_env.filters.update(format_count="{:,}".format)
    app.jinja_env.globals.update(is_fetch_request=is_fetch_request, collect_warnings=collect_warnings)
