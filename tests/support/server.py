"""Clients of the `serve` application, in process."""

import re

from edgeface.management.services.accounts import create_account
from edgeface.management.services.tokens import create_token
from edgeface.site.accounts import Role, find_account
from edgeface.site.collection import add_events
from edgeface.site.database import generate_id
from edgeface.site.events import get_newest_event_id, list_events_collected_after

PASSWORD = "correct horse battery"


def extract_csrf_token(html):
    return re.search(r'name="csrf-token" content="([^"]+)"', html)[1]


def submit_form(client, path, **fields):
    """POST as the console's script does."""
    headers = {"X-Console": "1", "X-CSRFToken": extract_csrf_token(client.get("/login").text)}
    return client.post(path, data=fields, headers=headers)


def submit_sign_in(client, name, password=PASSWORD, code="", path="/login", **options):
    csrf_token = extract_csrf_token(client.get("/login").text)
    fields = {"name": name, "password": password, "code": code, "csrf_token": csrf_token}
    return client.post(path, data=fields, **options)


def create_session_client(app, site, role, name=None):
    """Return a client that is signed in as `name`, which defaults to the role's name."""
    name = name or str(role)
    if not find_account(site, name):
        create_account(site, name, Role(role), PASSWORD)
    client = app.test_client()
    assert submit_sign_in(client, name).status_code == 303
    return client


def create_api_client(app, site, role, name=None):
    client = app.test_client()
    secret = create_token(site, name or generate_id(), Role(role))
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
    return client


def is_signed_in(client):
    return client.get("/account").status_code == 200


def store_events(site, door_id, events):
    """Store `events` as if they had been collected, and return them as SiteEvents."""
    newest_id = get_newest_event_id(site)
    add_events(site, door_id, [(None, event) for event in events])
    return list_events_collected_after(site, newest_id)
