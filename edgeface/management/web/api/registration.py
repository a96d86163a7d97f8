"""Registers the API on the Flask application."""

from flask import Flask

from edgeface.management.web.api import doors, events, groups, people, routing

__all__ = ["doors", "events", "groups", "people", "register_api"]  # Importing a module adds its routes.


def register_api(app: Flask) -> None:
    app.register_blueprint(routing.blueprint)
