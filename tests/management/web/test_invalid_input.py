"""Malformed form fields and query parameters give an error message, never status 500."""

import random
import time

import pytest

from edgeface.access.events import Event, Kind
from edgeface.management.services.groups import create_group
from edgeface.management.services.people import create_person
from edgeface.management.web.app import MAX_FORM_BYTES
from edgeface.site.capacity import MAX_ROW_COUNTS
from edgeface.site.collection import add_events
from tests.support.sites import add_offline_door, add_weekly_schedule

DAYS = ("2040-01-01", "2040-01-02")
BLUEPRINTS = ("alarms", "doors", "events", "groups", "guests", "importing", "people", "photos", "rules")
# These use the network or a path on the server, or delete a fixture.
EXCLUDED_VIEWS = (
    *("pair_door", "find_doors", "sync_usb_directory"),
    *("remove_door", "remove_person", "remove_guest", "remove_group", "remove_schedule"),
)
FIELDS = (
    *(
        "at",
        "before",
        "card",
        "consent_day",
        "consent_note",
        "day",
        "door",
        "external_id",
        "first_day",
        "groups",
    ),
    *("hours", "kind", "last_day", "mark", "mode", "name", "number", "page", "person", "schedule", "search"),
    *("since", "snapshot_days", "subject_id", "unlocked", "until", "up_to_id", "valid_from", "valid_until"),
)
VALUES = (
    *("", " ", "-1", "9" * 30, "nan", "a\0b", "<b>x</b>", "'\"", "x" * 5000, "%", "²", "any"),
    *("0001-01-01T00:00", "9999-12-31T23:59", "9999-12-31", "999999w", "2027-02-30"),
)


@pytest.mark.parametrize("content_type", ["multipart/form-data", "application/x-www-form-urlencoded"])
def test_form_over_size_limit_is_refused(client, content_type):
    fields = {"name": "x" * MAX_FORM_BYTES}
    response = client.http.post("/rules/groups", data=fields, content_type=content_type)
    assert response.status_code == 413 and "262,144 bytes" in response.text


@pytest.mark.parametrize(
    ("table", "url", "fields"),
    [
        ("groups", "/rules/groups", {}),
        ("schedules", "/rules/schedules", {"hours": "all day"}),
        ("holidays", "/rules/holidays", {}),
        ("accounts", "/accounts", {"role": "viewer", "password": "long enough"}),
        ("api_tokens", "/tokens", {"role": "viewer"}),
    ],
)
def test_row_over_capacity_is_refused(client, monkeypatch, table, url, fields):
    monkeypatch.setitem(MAX_ROW_COUNTS, table, 1)
    first, second = (client.http.post(url, data=fields | {"name": day, "day": day}) for day in DAYS)
    assert first.status_code < 400
    assert second.status_code == 400 and "A site can have at most 1 " in second.text


def test_routes_malformed_values_never_cause_server_error(site, client):
    door_id = add_offline_door(site, "Front")
    add_events(site, door_id, [(None, Event(Kind.ALARM, time.time(), reason="tamper"))])
    arguments = {
        "door_id": door_id,
        "subject_id": create_person(site, "A"),
        "group_id": create_group(site, "G"),
        "schedule_id": add_weekly_schedule(site, "Days"),
        "event_id": 1,
        "sample_id": 1,
        "import_id": "unknown",
    }
    rng, routes, failures = random.Random(0), client.app.url_map.bind("localhost"), []
    for rule in client.app.url_map.iter_rules():
        blueprint, _, view = rule.endpoint.partition(".")
        if blueprint not in BLUEPRINTS or view in EXCLUDED_VIEWS:
            continue
        url = routes.build(rule.endpoint, {name: arguments[name] for name in rule.arguments})
        for value in rng.sample(VALUES, 8):
            fields = dict.fromkeys(rng.sample(FIELDS, rng.choice([3, 10, len(FIELDS)])), value) | {
                "access": "all"
            }
            if "POST" in rule.methods:
                response = client.http.post(url, data=fields, headers={"X-Console": "1"})
            else:
                response = client.http.get(url, query_string=fields)
            if response.status_code >= 500 or (response.mimetype == "text/html" and "<b>x" in response.text):
                failures.append((rule.endpoint, value[:30]))
            response.close()
    assert not failures
