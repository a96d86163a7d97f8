"""The Events and Alarms pages, in-process."""

import time

import pytest

from edgeface.access.events import Event, FaceEvidence, Kind, Method
from edgeface.management.services.alarms import list_open_alarms
from edgeface.management.services.people import create_person
from edgeface.management.web.auth import Role
from edgeface.site.collection import add_events
from edgeface.site.events import get_newest_event_id
from edgeface.site.labels import get_labels
from tests.support.sites import add_offline_door


@pytest.fixture
def add_event(site):
    door_id = add_offline_door(site, "Front")

    def add_door_event(kind, method=None, reason=None, subject_id=None, *, nearest_id=None, detail=None):
        face = nearest_id and FaceEvidence(site.get_setting("extractor_id"), 0.5, 2, 1, 1, nearest_id, 0.4)
        add_events(
            site, door_id, [(None, Event(kind, time.time(), True, method, reason, subject_id, face, detail))]
        )
        return get_newest_event_id(site)

    return add_door_event


def test_events_partial_name_finds_face_refusals_in_page_and_export(site, client, add_event):
    subject_id, other_id = create_person(site, "Zoë Member"), create_person(site, "Other")
    refusal_id = add_event(Kind.DENIED, Method.FACE, "unknown_face", nearest_id=subject_id)
    grant_id = add_event(Kind.GRANTED, Method.CARD, None, other_id)
    assert "Nearest: Zoë Member" in client.get_text("/events?person=zoe", f"event-{refusal_id}")
    assert not client.get_text("/events?person=zoe", f"event-{grant_id}")
    assert len(client.get_html("/events/export?person=zoe").splitlines()) == 2
    assert '"Other"' in client.get_html("/events/attendance")


@pytest.mark.parametrize("path", ["/events", "/events/export", "/events/attendance"])
def test_events_start_after_end_shows_error(client, path):
    assert "is not after the start" in client.get_text(f"{path}?since=2027-02-02&until=2027-02-01")


def test_events_uncollected_door_is_named(client, add_event):
    assert "Front syncs by USB drive" in client.get_text("/events", "gaps")


def test_label_credits_chosen_person_and_is_not_offered_for_lockdown(site, client, add_event):
    nearest_id, chosen_id = create_person(site, "Nearest"), create_person(site, "Chosen")
    refusal_id = add_event(Kind.DENIED, Method.FACE, "unknown_face", nearest_id=nearest_id)
    lockdown_id = add_event(Kind.DENIED, Method.FACE, "lockdown", nearest_id, nearest_id=nearest_id)
    assert "Should have got in" in client.get_text("/events", f"event-{refusal_id}")
    assert "Should have got in" not in client.get_text("/events", f"event-{lockdown_id}")
    client.post_form(f"/events/{refusal_id}/label", mark="refused", person="chosen")
    assert get_labels(site)[refusal_id].subject_id == chosen_id
    assert "Should have got in: Chosen" in client.get_text("/events", f"event-{refusal_id}")
    assert '"refused","Chosen"' in client.get_html("/events/export")
    client.post_form(f"/events/{refusal_id}/label/remove")
    assert not get_labels(site)


def test_events_viewer_sees_liveness_check_but_no_card_number(client, add_event):
    add_event(Kind.DENIED, Method.CARD, "unknown_card", detail="123:45678")
    add_event(Kind.DENIED, Method.FACE, "attack_suspected", detail="scene check failed")
    assert "123:45678" in client.get_html("/events")
    client.role = Role.VIEWER
    text = client.get_text("/events")
    assert "123:45678" not in text and "Scene check failed" in text


def test_alarm_is_shown_on_every_page_until_acknowledged(site, client, add_event):
    first_id, seen_id = add_event(Kind.ALARM, reason="forced_open"), add_event(Kind.ALARM, reason="held_open")
    for path in ("/", "/people", "/rules", "/settings"):
        assert "Front: The door was opened while it was locked" in client.get_text(path, "open-alarms")
    unseen_id = add_event(Kind.ALARM, reason="tamper")
    client.post_form(f"/alarms/{first_id}/acknowledge")
    assert not client.get_text("/alarms", f"alarm-{first_id}")
    client.post_form("/alarms/acknowledge", up_to_id=seen_id)
    assert [alarm.id for alarm in list_open_alarms(site)] == [unseen_id]


@pytest.mark.parametrize("url", ["/people?search=35:20508", "/people/names?search=35:20508"])
def test_search_by_card_number_matches_only_for_operator(site, client, url):
    create_person(site, "Holder", {"cards": ["35:20508"]})
    assert "Holder" in client.get_html(url)
    client.role = Role.VIEWER
    assert "Holder" not in client.get_html(url)
    assert "no person named" in client.get_text("/events?person=35:20508")
